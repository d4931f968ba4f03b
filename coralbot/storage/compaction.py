"""Leaving nothing of deleted rows in a database's free pages, in the gaps of its pages, or in its log."""

from contextlib import closing
from pathlib import Path

from coralbot.storage.database import connect


def compact(path: Path) -> bool:
    """Writers wait for it. Returns False where a reader went on holding an older state."""
    with closing(connect(path)) as db:
        db.execute("VACUUM")
        is_blocked, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_blocked
