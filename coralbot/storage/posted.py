"""The comment that the bot posted on each pull request."""

from sqlite_utils import Database

from coralbot.domain import Change
from coralbot.storage.database import transaction


class PostedComments:
    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, change: Change) -> int | None:
        row = self._db.execute(
            "SELECT comment_id FROM posted_comments WHERE repo = ? AND number = ?",
            [change.repo.key, change.number],
        ).fetchone()
        return int(row[0]) if row else None

    def put(self, change: Change, comment_id: int) -> None:
        with transaction(self._db):
            self._db.execute(
                "INSERT OR REPLACE INTO posted_comments VALUES (?, ?, ?)",
                [change.repo.key, change.number, comment_id],
            )
