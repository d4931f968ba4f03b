"""What labelling must remember. Who added or removed a pull request's labels is asked of the forge."""

from sqlite_utils import Database

from coralbot.domain import Repo
from coralbot.storage.database import transaction


class OwnLabels:
    """The bot's own labels that each repository has had, so that a deleted one is not created again."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def has_had(self, repo: Repo, name: str) -> bool:
        sql = "SELECT 1 FROM own_labels WHERE repo = ? AND name = ?"
        return self._db.execute(sql, [repo.key, name.casefold()]).fetchone() is not None

    def put(self, repo: Repo, name: str) -> None:
        with transaction(self._db):
            self._db.execute("INSERT OR IGNORE INTO own_labels VALUES (?, ?)", [repo.key, name.casefold()])


class ForecastFailures:
    """Why each tenant's latest forecast failed, if it did. It fails no job, so `status` looks here."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def get(self, tenant: str) -> str | None:
        row = self._db.execute("SELECT cause FROM forecast_failures WHERE tenant = ?", [tenant]).fetchone()
        return str(row[0]) if row else None

    def put(self, tenant: str, cause: str) -> None:
        with transaction(self._db):
            self._db.execute("INSERT OR REPLACE INTO forecast_failures VALUES (?, ?)", [tenant, cause])

    def clear(self, tenant: str) -> None:
        with transaction(self._db):
            self._db.execute("DELETE FROM forecast_failures WHERE tenant = ?", [tenant])
