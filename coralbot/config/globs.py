"""Matching users' path patterns in linear time."""

import re
from collections.abc import Iterable
from functools import lru_cache

import re2
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

MAX_PATTERN_LENGTH = 500
# Each ? or range after a star doubles the states that a match may need.
ONE_CHARACTER = re.compile(r"(?<!\\)[?\[]")
_MAX_SINGLE_CHARACTERS = 16
# One RE2 filter has fixed memory for the literal text of its patterns, so a long list takes several.
_BYTES_PER_FILTER = 10_000
_MEMORY_PER_PATTERN = 256 * 1024


class PathPatterns:
    """Patterns in gitignore's syntax, which pathspec translates and RE2 matches in linear time.

    Each comes with whether a folder that it matches brings in all below it. A bad one matches nothing.
    """

    def __init__(self, patterns: Iterable[tuple[str, bool]]) -> None:
        self.invalid_indexes: list[int] = []
        self._filters: list[tuple[re2.Filter, list[int]]] = []
        options = re2.Options()
        options.dot_nl, options.log_errors, options.max_mem = True, False, _MEMORY_PER_PATTERN
        bytes_left = 0
        for index, (pattern, covers_below) in enumerate(patterns):
            if bytes_left <= 0:
                self._filters.append((re2.Filter(), []))
                bytes_left = _BYTES_PER_FILTER
            newest, indexes = self._filters[-1]
            try:
                regex = _as_regex(pattern, covers_below)
                newest.Add(regex, options)
            except (ValueError, re2.error):
                self.invalid_indexes.append(index)
            else:
                indexes.append(index)
                # The filter spells out short ranges, in up to 16 ways.
                bytes_left -= len(regex) * (16 if ONE_CHARACTER.search(pattern) else 1)
        self._filters = [(each, indexes) for each, indexes in self._filters if indexes]
        for each, _ in self._filters:
            each.Compile()

    def matching(self, path: str) -> list[int]:
        """Return the indexes of the patterns that match, in order."""
        text = path.encode(errors="replace")
        return sorted(indexes[hit] for each, indexes in self._filters for hit in each.Match(text) or ())


def _as_regex(pattern: str, covers_below: bool) -> bytes:
    if len(pattern) > MAX_PATTERN_LENGTH or len(ONE_CHARACTER.findall(pattern)) > _MAX_SINGLE_CHARACTERS:
        raise ValueError("too large")
    regex, _ = GitIgnoreSpecPattern.pattern_to_regex(pattern)
    if regex is None:
        raise ValueError("not a pattern")
    return (regex if covers_below else f"{regex}$").encode()


def covers(patterns: tuple[str, ...], path: str) -> bool:
    """Return whether the patterns match the path. As in gitignore, the last match decides and ! negates."""
    indexes = _compiled(patterns).matching(path)
    return bool(indexes) and not patterns[indexes[-1]].startswith("!")


@lru_cache(maxsize=256)
def _compiled(patterns: tuple[str, ...]) -> PathPatterns:
    return PathPatterns((pattern, True) for pattern in patterns)
