"""Limits on how much of a pull request's links and diff is read, on either forge."""

import re
from collections.abc import Iterable

MAX_LINKED_ISSUES = 20
MAX_ISSUE_DEPTH = 8

_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)


def prose_of(description: str) -> str:
    """Code and HTML comments become full stops, so that no keyword reaches across one."""
    return _NOT_PROSE.sub(" . ", description)


MAX_DIFF_CHARACTERS = 6_000
# So that a lock file at the top of the list leaves room for the code below it.
MAX_PATCH_CHARACTERS = 1_500


def bounded_diff(patches: Iterable[tuple[str, str | None]]) -> str:
    """From each path and its patch. GitHub gives none for a binary or huge file."""
    diff = ""
    for path, patch in patches:
        # A line break in a path would pass for a line of the diff.
        if not patch or not path.isprintable():
            continue
        header = f"diff --git a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n"
        room = min(MAX_PATCH_CHARACTERS, MAX_DIFF_CHARACTERS - len(diff) - len(header))
        whole_lines = f"{patch}\n"[: max(room, 0)].rpartition("\n")[0]
        # The first line is only the hunk's heading.
        if "\n" in whole_lines:
            diff += f"{header}{whole_lines}\n"
    return diff
