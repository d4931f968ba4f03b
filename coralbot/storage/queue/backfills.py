"""How far the import of each repository's history has come."""

from dataclasses import dataclass

import msgspec
from sqlite_utils import Database

from coralbot.domain import Repo, Timestamp


@dataclass(frozen=True)
class BackfillProgress:
    """Once it is done, the graph has all that happened before `started_at`."""

    repo: Repo
    started_at: Timestamp
    cursor: str | None = None
    imported: int = 0
    total: int | None = None
    is_done: bool = False
    has_placeholders: bool = False

    @property
    def has_begun(self) -> bool:
        return self.is_done or self.cursor is not None


class Backfills:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, tenant: str, progress: BackfillProgress) -> None:
        record = msgspec.json.encode(progress).decode()
        self._db.execute("REPLACE INTO backfills VALUES (?, ?, ?)", [tenant, progress.repo.key, record])

    def get(self, tenant: str, repo: Repo) -> BackfillProgress | None:
        query = "SELECT record FROM backfills WHERE tenant = ? AND repo = ?"
        row = self._db.execute(query, [tenant, repo.key]).fetchone()
        return msgspec.json.decode(row[0], type=BackfillProgress) if row else None

    def of(self, tenant: str) -> list[BackfillProgress]:
        rows = self._db.execute("SELECT record FROM backfills WHERE tenant = ?", [tenant])
        return [msgspec.json.decode(record, type=BackfillProgress) for (record,) in rows]

    def put_bookmark(self, tenant: str, repo: Repo, created_before: Timestamp, cursor: str) -> None:
        self._db.execute(
            "REPLACE INTO bookmarks VALUES (?, ?, ?, ?)", [tenant, repo.key, created_before, cursor]
        )

    def cursor_for(self, tenant: str, repo: Repo, created_at: Timestamp) -> str | None:
        """The nearest that leads to a pull request of this age. None is the first page's."""
        query = """SELECT cursor FROM bookmarks WHERE tenant = ? AND repo = ? AND created_before > ?
                   ORDER BY created_before LIMIT 1"""
        row = self._db.execute(query, [tenant, repo.key, created_at]).fetchone()
        return row[0] if row else None
