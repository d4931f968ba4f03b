"""What an operator has paused: the whole instance, or some tenants."""

from sqlite_utils import Database

from coralbot.domain import Timestamp

EVERYONE = ""


class Pauses:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, tenant: str | None, now: Timestamp) -> None:
        self._db.execute("INSERT OR IGNORE INTO pauses VALUES (?, ?)", [tenant or EVERYONE, now])

    def lift(self, tenant: str | None) -> bool:
        """With no tenant, every pause. Says whether there was any."""
        return (
            self._db.execute("DELETE FROM pauses WHERE tenant = coalesce(?, tenant)", [tenant]).rowcount > 0
        )

    def since(self, tenant: str | None = None) -> Timestamp | None:
        """A tenant is paused by its own pause, and by the instance's."""
        query = "SELECT min(since) FROM pauses WHERE tenant IN (?, ?)"
        since: Timestamp | None = self._db.execute(query, [EVERYONE, tenant]).fetchone()[0]
        return since
