"""History files: JSON Lines, one pull request a line. See docs/history.md."""

from pathlib import Path

from coralbot.domain import Change
from coralbot.importers.identities import reconcile
from coralbot.importers.json_lines import read_json_lines
from coralbot.importers.records import ChangeRecord, to_change


def read_history(path: Path) -> list[Change]:
    """The file's changes in its own order, each once. Any fault is a UserError that names the line."""
    return reconcile(read_json_lines(path, ChangeRecord, to_change))
