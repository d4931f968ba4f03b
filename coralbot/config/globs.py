"""Patterns that users write. None of them can make a match backtrack for long."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

import re2
from pathspec.patterns.gitignore.spec import GitIgnoreSpecPattern

LONGEST_PATTERN = 500


def name_matches(name: str, pattern: str) -> bool:
    """Ignores letter case. Only * is special, since names such as "[Type] Bug" are common."""
    return fnmatchcase(name.casefold(), re.sub(r"[\[?]", r"[\g<0>]", pattern.casefold()))


class PathPatterns:
    """Patterns in gitignore's syntax, which pathspec translates and RE2 matches in linear time."""

    def __init__(self) -> None:
        self._filter = re2.Filter()
        self._count = 0
        self._is_compiled = False
        self._options = re2.Options()
        self._options.dot_nl, self._options.log_errors = True, False

    def add(self, pattern: str, covers_below: bool = True) -> None:
        """Raises ValueError for a bad pattern. Without `covers_below`, it must match a path to its end."""
        try:
            regex, _ = GitIgnoreSpecPattern.pattern_to_regex(pattern)
            if regex is None or len(pattern) > LONGEST_PATTERN:
                raise ValueError
            self._filter.Add(regex if covers_below else f"{regex}$", self._options)
        except (ValueError, re2.error):
            raise ValueError("it is not a path pattern, such as docs/ or src/*.py") from None
        self._count += 1

    def matching(self, path: str) -> list[int]:
        """The places of the patterns that match, in the order of adding. None can be added afterwards."""
        if not self._count:
            return []
        if not self._is_compiled:
            self._filter.Compile()
            self._is_compiled = True
        return sorted(self._filter.Match(path.encode(errors="replace")) or ())


def covers(patterns: tuple[str, ...], path: str) -> bool:
    """As in gitignore, the last match decides, and a leading ! takes a path out again."""
    places = _compiled(patterns).matching(path)
    return bool(places) and not patterns[places[-1]].startswith("!")


@lru_cache(maxsize=256)
def _compiled(patterns: Iterable[str]) -> PathPatterns:
    compiled = PathPatterns()
    for pattern in patterns:
        compiled.add(pattern)
    return compiled
