"""Whom the bot has named, so that it can spread the load."""

from sqlite_utils import Database

from coralbot.domain import Change, Timestamp
from coralbot.storage.database import transaction


class NamedPeople:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, tenant: str, change: Change, keys: list[str], now: Timestamp) -> None:
        """Those who stay in the comment keep the time at which they were first named."""
        pull = [change.repo.key, change.number]
        with transaction(self._db):
            since = dict(
                self._db.execute("DELETE FROM named WHERE repo = ? AND number = ? RETURNING person, at", pull)
            )
            rows = [(tenant, *pull, key, since.get(key, now)) for key in keys]
            self._db.conn.executemany("INSERT INTO named VALUES (?, ?, ?, ?, ?)", rows)

    def elsewhere(self, tenant: str, change: Change, since: Timestamp) -> dict[str, int]:
        """By `Person.key`, on how many other pull requests they were named."""
        sql = """SELECT person, count(*) FROM named
                 WHERE tenant = ? AND at >= ? AND (repo, number) != (?, ?) GROUP BY person"""
        return dict(self._db.execute(sql, [tenant, since, change.repo.key, change.number]))
