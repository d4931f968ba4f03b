"""The keys of a JSON Lines file: other spellings are accepted, and no key is dropped in silence."""

import re
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, lru_cache

from msgspec import Struct

from coralbot.importers.records import NESTED_RECORDS

MAX_LIST_ENTRIES = 100_000
MAX_UNKNOWN_KEYS = 10_000

# What other tools call our fields. These are pointed out, not accepted, since their meaning can differ.
_OTHER_NAMES = {
    "approvals": "reviews",
    "approvers": "reviews",
    "reviewedby": "reviews",
    "paths": "files",
    "filenames": "files",
    "from": "old",
    "to": "new",
    "user": "author",
    "author": "user",
    "reviewer": "user",
    "login": "user",
    "username": "login",
    "submittedat": "at",
    "createdat": "at",
    "date": "at",
    "time": "at",
    "timestamp": "at",
    "name": "term",
    "description": "definition",
    "alias": "aliases",
    "synonyms": "aliases",
    "body": "body_html",
    "labels": "tags",
    "tag": "tags",
}
# Most files lack these, and harmless keys such as `oid`, `diffs` and `merged_by` resemble them.
_RARELY_MEANT = {
    "id",
    "host",
    "merged_at",
    "merged",
    "diff",
    "renames",
    "parent_items",
    "source",
    "licence",
    "base",
    "head",
    "ref",
    "from_default_branch",
    "outsider",
    "assignees",
}


@dataclass(frozen=True)
class IgnoredKey:
    name: str
    first_line: int
    meant: str | None
    """A field that it resembles and that the file never gives, so that its data would be lost."""


@dataclass
class Keys:
    """Follows the keys through one file."""

    _given: set[tuple[type[Struct], str]] = field(default_factory=set)
    _ignored: dict[tuple[type[Struct], str], int] = field(default_factory=dict)

    def tidy(self, value: object, record: type[Struct], line: int) -> object:
        """The value with its keys spelt as the record spells them, and without nulls and unknown keys."""
        if isinstance(value, list):
            if len(value) > MAX_LIST_ENTRIES:
                raise ValueError(f"a list has over {MAX_LIST_ENTRIES:,} entries")
            return [self.tidy(item, record, line) if isinstance(item, dict) else item for item in value]
        if not isinstance(value, dict):
            return value
        tidied = {}
        for key, item in value.items():
            name = _spellings(record).get(_plain(key))
            if name is None:
                self._ignore(record, key, line)
                continue
            self._given.add((record, name))
            if item is None:
                continue
            if name in tidied:
                raise ValueError(f"`{name}` is given twice, in different spellings")
            tidied[name] = self.tidy(item, NESTED_RECORDS[name], line) if name in NESTED_RECORDS else item
        return tidied

    def ignored(self) -> list[IgnoredKey]:
        return [
            IgnoredKey(key, line, self._missing_field_like(record, key))
            for (record, key), line in self._ignored.items()
        ]

    def _ignore(self, record: type[Struct], key: str, line: int) -> None:
        if (record, key) not in self._ignored:
            if len(self._ignored) == MAX_UNKNOWN_KEYS:
                raise ValueError(f"the file has over {MAX_UNKNOWN_KEYS:,} different unknown keys")
            self._ignored[record, key] = line

    def _missing_field_like(self, record: type[Struct], key: str) -> str | None:
        missing = {
            spelling: name
            for spelling, name in _spellings(record).items()
            if (record, name) not in self._given and name not in _RARELY_MEANT
        }
        plain = _plain(key)
        if (name := _OTHER_NAMES.get(plain)) in missing.values():
            return name
        close = get_close_matches(plain, missing, n=1, cutoff=0.85)
        return missing[close[0]] if close else None


@cache
def _spellings(record: type[Struct]) -> dict[str, str]:
    flags = {f"is{name}": name for name, kind in record.__annotations__.items() if kind is bool}
    return {_plain(name): name for name in record.__struct_fields__} | flags


@lru_cache(maxsize=1_000)
def _plain(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.lower())
