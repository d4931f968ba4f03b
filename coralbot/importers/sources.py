"""Paths that the user names, each read as whatever it is."""

from collections.abc import Callable, Iterable
from pathlib import Path

from coralbot.domain import Change, UserError
from coralbot.importers.git import read_clone
from coralbot.importers.history import read_history
from coralbot.importers.identities import reconcile


def read_changes(path: Path) -> list[Change]:
    """A folder is a git clone, and anything else is a history file. One with no changes is a fault."""
    if path.is_dir():
        changes, advice = read_clone(path), " If it is a shallow clone, run `git fetch --unshallow`."
    else:
        changes, advice = read_history(path), ""
    if not changes:
        raise UserError(f"{path} holds no changes.{advice}")
    return changes


def read_all(paths: Iterable[Path], announce: Callable[[Path], object] = lambda _: None) -> list[Change]:
    """Several paths as one history. The error names the faults of them all."""
    changes = []
    faults = []
    for path in paths:
        announce(path)
        try:
            changes += read_changes(path)
        except UserError as error:
            faults.append(str(error))
    if faults:
        raise UserError("\n".join(faults))
    return reconcile(changes)
