"""The lasting record of the bot's follow-ups: reminders, further requests and declines."""

from collections.abc import Iterable
from typing import NamedTuple

from sqlite_utils import Database

from coralbot.domain import Timestamp
from coralbot.domain.state import FollowUpKind
from coralbot.storage.database import Table, transaction
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey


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
        return self._select("tenant = ? AND at >= ?", [tenant, since])

    def _select(self, condition: str, values: list[str | int]) -> list[FollowUp]:
        sql = f"SELECT {', '.join(FollowUp._fields)} FROM follow_ups WHERE {condition} ORDER BY at, rowid"
        return [
            FollowUp(repo, number, bool(is_shadow), FollowUpKind(kind), person, at)
            for repo, number, is_shadow, kind, person, at in self._db.execute(sql, values)
        ]
