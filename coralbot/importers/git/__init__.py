"""Git clones: their history, and the work on the current branch. See docs/file-formats.md."""

from coralbot.importers.git.branch import read_branch
from coralbot.importers.git.changes import read_clone

__all__ = ["read_branch", "read_clone"]
