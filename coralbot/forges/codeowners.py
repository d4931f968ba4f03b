"""CODEOWNERS, in GitHub's dialect and in GitLab's."""

import logging
import re
import time
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import islice
from typing import assert_never

from coralbot.config.globs import ONE_CHARACTER, PathPatterns
from coralbot.domain import ForgeKind

log = logging.getLogger(__name__)

PATHS = {
    ForgeKind.GITHUB: (".github/CODEOWNERS", "CODEOWNERS", "docs/CODEOWNERS"),
    ForgeKind.GITLAB: ("CODEOWNERS", "docs/CODEOWNERS", ".gitlab/CODEOWNERS"),
}
MAX_FILE_BYTES = 3 * 1024 * 1024
MAX_RULES = 20_000
MAX_STARS = 50_000
MAX_SINGLE_CHARACTERS = 1_000
MAX_SECTIONS = 1_000
MAX_OWNERS = 100
MAX_PATH_LENGTH = 4_096
# Measured in this thread's processor time, which a busy machine does not use up.
MAX_SECONDS = 5

_ENTRY = re.compile(r"((?:\\.|[^\s\\])++)(\s.*|)")
# A header's owners end at any other character, such as a comma.
_HEADER = re.compile(r"(\^?)\[([^\]]+)\](?:\[([^\]]*)\])?([@\w./\s-]*).*")
_EMAIL = r"[\w.+-]++@[\w-]++(?:\.[\w-]++)+"
_GITHUB_OWNER = re.compile(rf"@\w[\w-]*(?:/[\w.-]+)?|{_EMAIL}")
_GITLAB_OWNER = re.compile(
    rf"(?<![\w@.+-])(?:@@(?i:developer|maintainer|owner)s?\b|@\w(?:[\w./-]*[\w-])?|{_EMAIL})"
)


@dataclass(frozen=True, slots=True)
class OwnerGroup:
    """Paths that have the same owners. `section` is empty outside GitLab's sections."""

    owners: tuple[str, ...]
    paths: tuple[str, ...]
    section: str = ""
    approvals: int = 1
    is_optional: bool = False


@dataclass(slots=True, eq=False)
class _Section:
    name: str = ""
    approvals: int = 1
    is_optional: bool = False


@dataclass(frozen=True, slots=True)
class _Rule:
    """One line of CODEOWNERS. `pattern` is in gitignore's syntax."""

    pattern: str
    covers_below: bool
    owners: tuple[str, ...]
    section: _Section
    excludes: bool = False


class CodeOwners:
    """A parsed CODEOWNERS file. `problem` says why the whole file was ignored, and is empty otherwise."""

    def __init__(self, rules: Iterable[_Rule] = (), problem: str = "") -> None:
        self.problem = problem
        self._rules = list(rules)
        self._patterns = PathPatterns((rule.pattern, rule.covers_below) for rule in self._rules)

    def groups_for(self, paths: Iterable[str]) -> list[OwnerGroup]:
        """Group the paths by their owners, largest group first.

        The list is empty if matching takes too long, since a partial result would mislead.
        """
        deadline = time.thread_time() + MAX_SECONDS
        owned: dict[tuple[_Section, frozenset[str]], list[str]] = defaultdict(list)
        as_written: dict[frozenset[str], tuple[str, ...]] = {}
        for path in dict.fromkeys(path for path in paths if len(path) <= MAX_PATH_LENGTH):
            if time.thread_time() > deadline:
                log.warning("CODEOWNERS took over %s s to match, so it names no owners here.", MAX_SECONDS)
                return []
            for rule in self._winning_rules(path):
                owners = frozenset(map(str.casefold, rule.owners))
                as_written.setdefault(owners, rule.owners)
                owned[rule.section, owners].append(path)
        groups = (
            OwnerGroup(as_written[owners], tuple(files), section.name, section.approvals, section.is_optional)
            for (section, owners), files in owned.items()
        )
        return sorted(groups, key=lambda group: -len(group.paths))

    def _winning_rules(self, path: str) -> list[_Rule]:
        """Return the last match in each section. An exclusion applies to its whole section."""
        matches = [self._rules[index] for index in self._patterns.matching(path)]
        excluded = {rule.section for rule in matches if rule.excludes}
        last = {rule.section: rule for rule in matches}
        return [rule for section, rule in last.items() if rule.owners and section not in excluded]


def read_codeowners(content: bytes, kind: ForgeKind) -> CodeOwners:
    """Parse a CODEOWNERS file, skipping bad lines.

    A file past the limits names no owners, since a part of it could name wrong ones.
    """
    if len(content) > MAX_FILE_BYTES:
        return CodeOwners(problem=f"CODEOWNERS is larger than {MAX_FILE_BYTES // 1024**2} MiB")
    text = content.decode("utf-8-sig", errors="replace")
    if "\0" in text:
        return CodeOwners(problem="CODEOWNERS is not saved as UTF-8")
    lines = (line for line in map(str.strip, text.splitlines()) if line and not line.startswith("#"))
    entries = list(islice(lines, MAX_RULES + 1))
    if len(entries) > MAX_RULES:
        return CodeOwners(problem=f"CODEOWNERS has more than {MAX_RULES:,} rules")
    match kind:
        case ForgeKind.GITHUB:
            rules = list(_github_rules(entries))
        case ForgeKind.GITLAB:
            rules = list(_gitlab_rules(entries))
        case _:
            assert_never(kind)
    patterns = "\n".join(rule.pattern for rule in rules)
    for things, count, limit in (
        ("stars", len(re.findall(r"\*+", patterns)), MAX_STARS),
        ("question marks and ranges", len(ONE_CHARACTER.findall(patterns)), MAX_SINGLE_CHARACTERS),
        ("sections", len({rule.section for rule in rules}), MAX_SECTIONS),
    ):
        if count > limit:
            return CodeOwners(problem=f"CODEOWNERS has more than {limit:,} {things}")
    return CodeOwners(rules)


def _github_rules(lines: list[str]) -> Iterator[_Rule]:
    whole_file = _Section()
    for entry in filter(None, map(_ENTRY.fullmatch, lines)):
        pattern, words = entry[1], entry[2].partition("#")[0].replace(",", " ").split()
        owners = _distinct(filter(_GITHUB_OWNER.fullmatch, words))
        is_unsupported = re.search(r"^!|^\\#|(?<!\\)\[", pattern)
        # No owner clears ownership, which a line whose owners are all mistyped must not do.
        if not is_unsupported and (owners or not words):
            yield _Rule(pattern, not pattern.endswith("/*"), owners, whole_file)


def _gitlab_rules(lines: list[str]) -> Iterable[_Rule]:
    """Parse GitLab's dialect. A pattern repeated in a section keeps its first position and last owners."""
    rules: dict[tuple[_Section, str, bool], _Rule] = {}
    sections: dict[str, _Section] = {}
    section = _Section()
    default_owners: tuple[str, ...] = ()
    for line in lines:
        if header := _HEADER.fullmatch(line):
            section, default_owners = _section(header, sections), _distinct(_GITLAB_OWNER.findall(header[4]))
        elif entry := _ENTRY.fullmatch(line):
            pattern = entry[1].removeprefix("!")
            owners = _distinct(_GITLAB_OWNER.findall(entry[2])) if entry[2] else default_owners
            if pattern:
                rule = _Rule(_as_gitignore(pattern), pattern.endswith("/"), owners, section, line[0] == "!")
                rules[section, rule.pattern, rule.excludes] = rule
    return rules.values()


def _as_gitignore(pattern: str) -> str:
    """Convert a GitLab pattern. GitLab matches with Ruby's fnmatch, in which a final ** is the same as *."""
    rooted = pattern if pattern.startswith("/") else f"/**/{pattern}"
    return f"{rooted}**" if rooted.endswith("/") else re.sub(r"/\*\*$", "/*", rooted)


def _section(header: re.Match[str], known: dict[str, _Section]) -> _Section:
    """Return a header's section. Headers of one name share a section, as strict as the strictest of them."""
    name, count = header[2].strip(), (header[3] or "").strip()
    section = known.setdefault(name.casefold(), _Section(name, approvals=0, is_optional=True))
    if not header[1]:
        section.is_optional = False
        section.approvals = max(section.approvals, int(count) if re.fullmatch("[0-9]{1,4}", count) else 0, 1)
    return section


def _distinct(owners: Iterable[str]) -> tuple[str, ...]:
    return tuple({owner.casefold(): owner for owner in owners}.values())[:MAX_OWNERS]
