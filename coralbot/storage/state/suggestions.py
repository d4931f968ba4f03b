"""The lasting record of whom the bot named, and of where it would name nobody."""

from collections.abc import Collection, Iterable
from typing import NamedTuple

from sqlite_utils import Database

from coralbot.domain import SkipReason, Timestamp
from coralbot.domain.state import PostedReviewer
from coralbot.storage.database import AMONG, json_list, transaction
from coralbot.storage.state.schema import PullKey


class SuggestionRecord(NamedTuple):
    """`at` and `probability` are those of the first time. A shadow naming was seen by nobody."""

    repo: str
    number: int
    is_shadow: bool
    person: str
    at: Timestamp
    probability: float | None
    requested_at: Timestamp | None


class Abstention(NamedTuple):
    """`reason` is the name of a `SkipReason`."""

    repo: str
    number: int
    is_shadow: bool
    reason: str
    at: Timestamp


class SuggestionLog:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, pull: PullKey, is_shadow: bool, listed: Iterable[PostedReviewer], now: Timestamp) -> None:
        """These are in the comment now. Those who have left it stay on record."""
        rows = [(*pull, is_shadow, each.key, each.graph_key, now, each.probability) for each in listed]
        with transaction(self._db):
            sql = "UPDATE named SET is_listed = 0 WHERE repo = ? AND number = ? AND is_shadow = ?"
            self._db.execute(sql, [pull.repo, pull.number, is_shadow])
            self._db.conn.executemany(
                """INSERT INTO named VALUES (?, ?, ?, ?, ?, ?, ?, ?, 1, NULL)
                   ON CONFLICT DO UPDATE SET is_listed = 1""",
                rows,
            )

    def put_requested(self, pull: PullKey, is_shadow: bool, keys: Iterable[str], now: Timestamp) -> None:
        sql = """UPDATE named SET requested_at = coalesce(requested_at, ?)
                 WHERE repo = ? AND number = ? AND is_shadow = ? AND person = ?"""
        with transaction(self._db):
            self._db.conn.executemany(sql, [(now, pull.repo, pull.number, is_shadow, key) for key in keys])

    def ever_on(self, pull: PullKey, is_shadow: bool) -> set[str]:
        sql = "SELECT person FROM named WHERE repo = ? AND number = ? AND is_shadow = ?"
        return {key for (key,) in self._db.execute(sql, [pull.repo, pull.number, is_shadow])}

    def listed_on(self, pull: PullKey) -> dict[str, Timestamp]:
        """Those in the real comment, with when each was first named."""
        sql = "SELECT person, at FROM named WHERE repo = ? AND number = ? AND is_listed AND NOT is_shadow"
        return dict(self._db.execute(sql, [pull.repo, pull.number]))

    def elsewhere(
        self, pull: PullKey, is_shadow: bool, since: Timestamp, repos: Collection[str] | None = None
    ) -> dict[str, int]:
        """Count the tenant's other pull requests that list each person, by both of their keys.

        With `repos`, only those in the repositories with these keys count.
        """
        sql = f"""WITH lately AS (
                      SELECT * FROM named WHERE tenant = ? AND (repo, number) != (?, ?)
                                            AND at >= ? AND is_listed AND is_shadow <= ?
                                            AND (? OR repo {AMONG}))
                  SELECT person, count(*) FROM (
                      SELECT person, repo, number FROM lately UNION SELECT graph_key, repo, number FROM lately
                  ) GROUP BY person"""
        return dict(
            self._db.execute(sql, [*pull, since, is_shadow, repos is None, json_list(list(repos or ()))])
        )

    def of_tenant(self, tenant: str) -> list[SuggestionRecord]:
        sql = f"SELECT {', '.join(SuggestionRecord._fields)} FROM named WHERE tenant = ? ORDER BY at, rowid"
        rows = self._db.execute(sql, [tenant])
        return [
            SuggestionRecord(repo, number, bool(is_shadow), *rest) for repo, number, is_shadow, *rest in rows
        ]


class Abstentions:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, pull: PullKey, is_shadow: bool, reason: SkipReason, now: Timestamp) -> None:
        sql = "INSERT OR IGNORE INTO abstentions VALUES (?, ?, ?, ?, ?, ?)"
        with transaction(self._db):
            self._db.execute(sql, [*pull, is_shadow, reason.name, now])

    def of_tenant(self, tenant: str) -> list[Abstention]:
        sql = f"SELECT {', '.join(Abstention._fields)} FROM abstentions WHERE tenant = ? ORDER BY at, rowid"
        rows = self._db.execute(sql, [tenant])
        return [Abstention(repo, number, bool(is_shadow), *rest) for repo, number, is_shadow, *rest in rows]
