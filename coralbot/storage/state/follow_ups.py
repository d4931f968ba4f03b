"""The lasting record of reminders, further requests and declines, and the timers for those to come."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlite_utils import Database

from coralbot.domain import Timestamp
from coralbot.domain.state import FollowUpKind
from coralbot.storage.database import AMONG, Table, to_json, transaction
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey

_AT_ONCE = 0


class FollowUp(NamedTuple):
    """One follow-up about one person on one pull request. `repo` and `person` are keys."""

    repo: str
    number: int
    is_shadow: bool
    kind: FollowUpKind
    person: str
    at: Timestamp


class FollowUpLog:
    """The first follow-up of each kind about each person on each pull request."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._table = Table(db, "follow_ups")
        self._people_file = people_file

    def put(
        self, pull: PullKey, is_shadow: bool, kind: FollowUpKind, keys: Iterable[str], now: Timestamp
    ) -> None:
        row = {**pull._asdict(), "is_shadow": is_shadow, "kind": kind.value, "at": now}
        with transaction(self._db):
            for key in keys:
                if not self._people_file.erased.covers_key(key):
                    self._table.insert(row | {"person": key}, ignore=True)

    def of_tenant(self, tenant: str, since: Timestamp = 0) -> list[FollowUp]:
        """Return a tenant's follow-ups, oldest first."""
        sql = """SELECT repo, number, is_shadow, kind, person, at FROM follow_ups
                 WHERE tenant = ? AND at >= ? ORDER BY at, rowid"""
        return [
            FollowUp(repo, number, bool(is_shadow), FollowUpKind(kind), person, at)
            for repo, number, is_shadow, kind, person, at in self._db.execute(sql, [tenant, since])
        ]


class FollowUpTimers:
    """When each pull request must be read again, although no event comes."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._people_file = people_file

    def put(self, pull: PullKey, due_at: Timestamp | None) -> None:
        """Set or clear a timer. One that `wake` set meanwhile stays, since this event did not know why."""
        with transaction(self._db):
            sql = "DELETE FROM follow_up_timers WHERE repo = ? AND number = ? AND due_at != ?"
            self._db.execute(sql, [pull.repo, pull.number, _AT_ONCE])
            if due_at is not None:
                self._db.execute(
                    "INSERT OR IGNORE INTO follow_up_timers VALUES (?, ?, ?, ?)", [*pull, due_at]
                )

    def wake(self, key: str, other_than: PullKey, is_outsider: bool) -> None:
        """Make due the pull requests that wait for a person, in every tenant.

        Anyone can leave reviews in public, so for an outsider only the bot's own requests count.
        """
        sql = f"""INSERT OR REPLACE INTO follow_up_timers
                  SELECT open_reviews.tenant, repo, number, ?
                  FROM open_reviews LEFT JOIN named USING (repo, number, person)
                  WHERE person {AMONG} AND (repo, number) != (?, ?) AND (NOT ? OR requested_at NOT NULL)"""
        keys = to_json(self._people_file.links.keys_of(key))
        self._db.execute(sql, [_AT_ONCE, keys, other_than.repo, other_than.number, is_outsider])

    def due(self, now: Timestamp) -> list[PullKey]:
        sql = "SELECT tenant, repo, number FROM follow_up_timers WHERE due_at <= ? ORDER BY due_at"
        return [PullKey(*row) for row in self._db.execute(sql, [now])]

    def clear_due(self, now: Timestamp) -> None:
        self._db.execute("DELETE FROM follow_up_timers WHERE due_at <= ?", [now])
