"""Reading JSON Lines files, gzipped or not. Each error names its file, line and cause."""

import gzip
import logging
import re
import zlib
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from difflib import get_close_matches
from functools import cache, lru_cache
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from coralbot.domain import UserError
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
    "prompted",
    "assignees",
    "requests",
    "removed_at",
    "removed_by",
    "additions",
    "deletions",
    "ready_at",
    "people",
    "participants",
}
MAX_LINE_CHARACTERS = 16_000_000
# Real histories unpack to between 4 and 9 times their size.
MAX_EXPANSION = 100
ALWAYS_ALLOWED_BYTES = 32 * 2**20
MAX_ERRORS_SHOWN = 10
MAX_KEYS_SHOWN = 30
Record = TypeVar("Record", bound=msgspec.Struct)
Value = TypeVar("Value")
log = logging.getLogger(__name__)


@dataclass(frozen=True)
class IgnoredKey:
    """A key that no record has."""

    name: str
    first_line: int
    meant: str | None
    """A field that it resembles and that the file never gives, so that its data would be lost."""


@dataclass
class KeyTracker:
    """The keys that one file gives, known and unknown."""

    _given: set[tuple[type[Struct], str]] = field(default_factory=set)
    _ignored: dict[tuple[type[Struct], str], int] = field(default_factory=dict)

    def normalise(self, value: object, record: type[Struct], line: int) -> object:
        """The value with its keys spelt as the record spells them, and without nulls and unknown keys."""
        if isinstance(value, list):
            if len(value) > MAX_LIST_ENTRIES:
                raise ValueError(f"a list has over {MAX_LIST_ENTRIES:,} entries")
            return [self.normalise(item, record, line) if isinstance(item, dict) else item for item in value]
        if not isinstance(value, dict):
            return value
        normalised = {}
        for key, item in value.items():
            name = _spellings(record).get(_canonical(key))
            if name is None:
                self._ignore(record, key, line)
                continue
            self._given.add((record, name))
            if item is None:
                continue
            if name in normalised:
                raise ValueError(f"`{name}` is given twice, in different spellings")
            normalised[name] = (
                self.normalise(item, NESTED_RECORDS[name], line) if name in NESTED_RECORDS else item
            )
        return normalised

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
        plain = _canonical(key)
        if (name := _OTHER_NAMES.get(plain)) in missing.values():
            return name
        close = get_close_matches(plain, missing, n=1, cutoff=0.85)
        return missing[close[0]] if close else None


def read_json_lines(path: Path, record: type[Record], convert: Callable[[Record], Value]) -> list[Value]:
    """Read one value a line. Any error, even a ValueError from `convert`, is a UserError with its line."""
    keys = KeyTracker()
    values: list[Value] = []
    errors: list[str] = []
    for number, line in _lines(path):
        if not values and not errors and line.lstrip().startswith("["):
            raise UserError(f"{path} is a JSON array, not one object a line. Convert it with `jq -c '.[]'`.")
        try:
            values.append(convert(_parse(line, number, record, keys)))
        except ValueError as error:
            errors.append(f"{path}, line {number}: {error}.")
            if len(errors) == MAX_ERRORS_SHOWN:
                errors.append(f"Stopped after {MAX_ERRORS_SHOWN} bad lines.")
                break
    ignored = keys.ignored()
    errors += [
        f"{path}, line {key.first_line}: unknown key {key.name!r}. Rename it to `{key.meant}`, or remove it."
        for key in ignored
        if key.meant
    ]
    if errors:
        raise UserError("\n".join(errors))
    if ignored:
        names = ", ".join(f"{key.name[:50]!r} (line {key.first_line})" for key in ignored[:MAX_KEYS_SHOWN])
        more = " and more" if len(ignored) > MAX_KEYS_SHOWN else ""
        log.warning("%s: ignoring unknown keys: %s%s.", path, names, more)
    return values


@cache
def _spellings(record: type[Struct]) -> dict[str, str]:
    flags = {f"is{name}": name for name, kind in record.__annotations__.items() if kind is bool}
    return {_canonical(name): name for name in record.__struct_fields__} | flags


@lru_cache(maxsize=1_000)
def _canonical(key: str) -> str:
    return re.sub(r"[\s_-]", "", key.lower())


def _lines(path: Path) -> Iterator[tuple[int, str]]:
    """Yield numbered lines. Bytes that are not UTF-8 stay as escapes, so the parser can name their line."""
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    number = 0
    try:
        if opener is gzip.open and path.is_file():
            _check_expansion(path)
        with opener(path, "rt", encoding="utf-8-sig", errors="surrogateescape") as file:
            while line := file.readline(MAX_LINE_CHARACTERS + 1):
                number += 1
                if len(line.removesuffix("\n")) > MAX_LINE_CHARACTERS:
                    raise UserError(f"{path}, line {number}: over {MAX_LINE_CHARACTERS:,} characters long.")
                if line.strip():
                    yield number, line
    except EOFError as error:
        raise UserError(f"{path} is cut short after line {number}. Copy or export it again.") from error
    except (gzip.BadGzipFile, zlib.error) as error:
        raise UserError(f"{path} is not a sound gzip file: {error}.") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error


def _check_expansion(path: Path) -> None:
    """Refuse a file that unpacks too far. A damaged one is left to the reader, which can name the line."""
    limit = max(ALWAYS_ALLOWED_BYTES, MAX_EXPANSION * path.stat().st_size)
    with suppress(EOFError), gzip.open(path) as file:
        if file.seek(limit + 1) > limit:
            raise UserError(
                f"{path} unpacks to over {MAX_EXPANSION} times its size. If that is right, unpack it first."
            )


def _parse(line: str, number: int, record: type[Record], keys: KeyTracker) -> Record:
    try:
        fields = msgspec.json.decode(line.encode())
    except UnicodeError as error:
        raise ValueError(
            "not UTF-8 text; save the file as UTF-8, and name it .gz if it is gzipped"
        ) from error
    except (msgspec.DecodeError, RecursionError) as error:
        raise ValueError(f"not one whole JSON object ({error}){_text_at(error, line)}") from error
    try:
        return msgspec.convert(keys.normalise(fields, record, number), record, strict=False)
    except msgspec.ValidationError as error:
        raise ValueError(str(error).replace(" - at `$.", " at `")) from error


def _text_at(error: Exception, line: str) -> str:
    """Quote the text at a syntax error, which is clearer than a byte offset."""
    found = re.search(r"invalid character \(byte (\d+)", str(error))
    return f", at {line.encode()[int(found[1]) :][:12].decode(errors='ignore').rstrip()!r}" if found else ""
