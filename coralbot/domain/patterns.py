"""Patterns for names, and the branches whose pull requests are ignored."""

import re
from dataclasses import dataclass
from fnmatch import translate
from functools import lru_cache

from coralbot.domain.values import Change


def name_matches(name: str, *patterns: str) -> bool:
    """Whether the name matches any of the patterns, in any letter case.

    Only * is special, since names such as "[Type] Bug" are common.
    """
    return bool(patterns and _compiled(patterns).match(name.casefold()))


@lru_cache(maxsize=4_096)
def _compiled(patterns: tuple[str, ...]) -> re.Pattern[str]:
    escaped = (re.sub(r"[\[?]", r"[\g<0>]", pattern.casefold()) for pattern in patterns)
    return re.compile("|".join(map(translate, escaped)))


@dataclass(frozen=True, slots=True)
class IgnoredBranches:
    """Patterns for the base and the head branch of pull requests that are ignored."""

    base: tuple[str, ...] = ()
    head: tuple[str, ...] = ()

    def covers(self, change: Change) -> bool:
        """One from the default branch is always ignored. An unknown branch matches no pattern, not even *."""
        branches = (change.base_branch, self.base), (change.head_branch, self.head)
        return change.is_from_default_branch or any(
            name and name_matches(name, *patterns) for name, patterns in branches
        )
