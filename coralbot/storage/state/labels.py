"""The labels that the bot added or created, and its failed forecasts."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from sqlite_utils import Database

from coralbot.domain import LabelEdit, Repo, Timestamp
from coralbot.storage.database import Table, as_record, transaction
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.schema import PullKey


class AddedLabel(NamedTuple):
    """A label that the bot added to a pull request. `removed_at` is when a person first removed it."""

    repo: str
    number: int
    name: str
    at: Timestamp
    removed_at: Timestamp | None


class AddedLabels:
    """The lasting record of the labels that the bot added, and of those that a person then removed."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._db = db
        self._table = Table(db, "added_labels")
        self._people_file = people_file

    def put(self, pull: PullKey, names: Iterable[str], now: Timestamp, is_confirmed: bool) -> None:
        row = {**pull._asdict(), "at": now, "is_confirmed": is_confirmed}
        kept = [name for name in names if not self._people_file.erased.are_named_in(name)]
        with transaction(self._db):
            self._table.insert_all((row | {"name": name} for name in kept), replace=True)

    def follow(self, pull: PullKey, edits: Sequence[LabelEdit]) -> None:
        """Apply the forge's label events: confirm writes whose replies were lost, and record removals."""
        where = "WHERE repo = ? AND number = ? AND name = ?"
        with transaction(self._db):
            for edit in edits:
                label, is_by_bot = [pull.repo, pull.number, edit.name], edit.user and edit.user.is_bot
                if is_by_bot and not edit.is_removal:
                    self._db.execute(f"UPDATE added_labels SET is_confirmed = 1 {where}", label)
                elif edit.is_removal and not is_by_bot:
                    sql = f"UPDATE added_labels SET removed_at = coalesce(removed_at, ?) {where}"
                    self._db.execute(sql, [edit.at, *label])

    def of_tenant(self, tenant: str) -> list[AddedLabel]:
        rows = self._table.select("at, name", tenant=tenant, is_confirmed=True)
        return [as_record(row, AddedLabel) for row in rows]


class OwnLabels:
    """The bot's own labels that each repository has had, so that a deleted one is not created again."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "own_labels")

    def has_had(self, repo: Repo, name: str) -> bool:
        return self._table.first(repo=repo.key, name=name.casefold()) is not None

    def put(self, tenant: str, repo: Repo, name: str) -> None:
        self._table.insert({"tenant": tenant, "repo": repo.key, "name": name.casefold()}, replace=True)


class ForecastFailures:
    """Why each tenant's latest forecast failed, if it did. It fails no job, so `status` looks here."""

    def __init__(self, db: Database, people_file: PeopleFile) -> None:
        self._table = Table(db, "forecast_failures")
        self._people_file = people_file

    def get(self, tenant: str) -> str | None:
        row = self._table.first(tenant=tenant)
        return row["cause"] if row else None

    def put(self, tenant: str, cause: str) -> None:
        self._table.insert({"tenant": tenant, "cause": self._people_file.erased.blanked(cause)}, replace=True)

    def clear(self, tenant: str) -> None:
        self._table.delete_where("tenant = ?", [tenant])
