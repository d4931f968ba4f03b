"""The group of each pull request in the experiment. Rows are never changed, and are not pruned."""

from typing import NamedTuple

from sqlite_utils import Database

from coralbot.domain import Timestamp
from coralbot.storage.database import Table, as_record
from coralbot.storage.state.schema import PullKey


class Assignment(NamedTuple):
    """One pull request's group. `share` is `experiment.holdout` as it was `at` the time of assignment."""

    repo: str
    number: int
    is_held_out: bool
    share: float
    at: Timestamp


class Assignments:
    """The pull requests that are in the experiment, held out or treated."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "assignments")

    def put(self, pull: PullKey, is_held_out: bool, share: float, now: Timestamp) -> None:
        """Record a pull request's group, unless it has one."""
        row = {**pull._asdict(), "is_held_out": is_held_out, "share": share, "at": now}
        self._table.insert(row, ignore=True)

    def get(self, repo_key: str, number: int) -> Assignment | None:
        row = self._table.first(repo=repo_key, number=number)
        return as_record(row, Assignment) if row else None

    def is_held_out(self, pull: PullKey) -> bool:
        return self._table.first(repo=pull.repo, number=pull.number, is_held_out=True) is not None

    def count(self, tenant: str, limit: int) -> int:
        """Count a tenant's assignments, up to a limit."""
        return len(list(self._table.rows_where("tenant = ?", [tenant], select="at", limit=limit)))

    def of_tenant(self, tenant: str) -> list[Assignment]:
        """Return a tenant's assignments, oldest first."""
        return [as_record(row, Assignment) for row in self._table.select("at, rowid", tenant=tenant)]
