"""How both forges' clients read text: descriptions, diffs, notes and linked issues."""

import re
import time
from collections.abc import Iterable
from dataclasses import replace

from coralbot.domain import Change, Note, WorkItem

MAX_LINKED_ISSUES = 20
MAX_ISSUE_DEPTH = 8
MAX_ASSIGNMENTS = 20
_NOT_PROSE = re.compile(r"<!--.*?(?:-->|\Z)|```.*?(?:```|\Z)|`[^`\n]*`", re.DOTALL)
_COMMAND_START = re.compile(r"^\W{0,8}/", re.MULTILINE)
MAX_DIFF_CHARACTERS = 6_000
# So that a lock file at the top of the list leaves room for the code below it.
MAX_PATCH_CHARACTERS = 1_500


def may_hold_a_command(note: Note) -> bool:
    return not note.is_ours and _COMMAND_START.search(note.body) is not None


def has_same_files(stored: Change | None, head_commit: str | None, base: str, first: Iterable[str]) -> bool:
    """Whether a stored change has the files of this commit and base branch, of which these are the first."""
    is_same = stored and head_commit and (stored.head_commit, stored.base_branch) == (head_commit, base)
    return bool(stored and is_same and set(first) <= set(stored.files))


def with_files_of(stored: Change | None, change: Change) -> Change:
    """Complete a change, of which only the first page of files was read, from its stored state."""
    if stored is None:
        return change
    return replace(change, files=stored.files, renames=stored.renames, diff=stored.diff or change.diff)


def blank_work_item(key: str) -> WorkItem:
    """Return the work item that erases the stored text of a deleted issue."""
    return WorkItem(key, updated_at=int(time.time()))


def prose_of(description: str) -> str:
    """Replace code and HTML comments with full stops, so that no keyword reaches across one."""
    return _NOT_PROSE.sub(" . ", description)


def bounded_diff(patches: Iterable[tuple[str, str | None]]) -> str:
    """Build a diff of limited size from paths and their patches. A binary or huge file has no patch."""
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
