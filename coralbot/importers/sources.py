"""Reading changes from the paths that the user names, whether files or clones."""

from collections.abc import Callable, Iterable
from pathlib import Path

from coralbot.domain import Change, UserError
from coralbot.importers.git import read_clone
from coralbot.importers.git.clone import Clone
from coralbot.importers.git.known import KnownClones
from coralbot.importers.history import read_history, reconcile
from coralbot.storage.graph import Graph


def read_changes(path: Path) -> list[Change]:
    """Read a folder as a git clone, and anything else as a history file. No changes is an error."""
    if changes := read_clone(path) if path.is_dir() else read_history(path):
        return changes
    if not path.is_dir():
        raise UserError(f"{path} holds no changes.")
    if Clone.containing(path).shallow_commits():
        raise UserError(f"{path} holds no changes. It is a shallow clone, so run `git fetch --unshallow`.")
    raise UserError(f"{path} holds no changes: it has no commits yet. Commit or pull some first.")


def read_all(
    paths: Iterable[Path], announce: Callable[[Path], object] = lambda _: None, graph: Graph | None = None
) -> list[Change]:
    """Read several paths as one history, to be added to `graph`. One error lists all their problems."""
    clones = KnownClones(graph)
    changes = []
    errors = []
    for path in paths:
        announce(path)
        try:
            found = read_changes(path)
            changes += clones.add(Clone.containing(path), found) if path.is_dir() else found
        except UserError as error:
            errors.append(str(error))
    if errors:
        raise UserError("\n".join(errors))
    return reconcile(changes)
