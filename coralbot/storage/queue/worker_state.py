"""The worker's heartbeat, its recent writes, and what an operator has paused."""

from dataclasses import dataclass
from enum import StrEnum

from sqlite_utils import Database

from coralbot.domain import HOUR, Timestamp
from coralbot.storage.database import Table, as_record

BEAT_SECONDS = 5
SILENT_AFTER_SECONDS = 30
ALL_TENANTS = ""
# The longest period over which a forge limits writes.
WRITE_RETENTION_SECONDS = HOUR


class WorkerState(StrEnum):
    RUNNING = "running"
    STOPPED = "not running"
    SILENT = "dead or frozen"
    STUCK = "stuck"


@dataclass(frozen=True)
class HeartbeatRecord:
    """The latest heartbeat. The worker is stuck if it has made no progress by `stuck_at`."""

    at: float
    stuck_at: float


class Heartbeat:
    """The worker's latest heartbeat, from which other processes tell its state."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "heartbeat")

    def put(self, beat: HeartbeatRecord | None) -> None:
        """Store a heartbeat, or None once the worker has stopped."""
        if beat:
            self._table.insert({"id": 1, "at": beat.at, "stuck_at": beat.stuck_at}, replace=True)
        else:
            self._table.delete_where()

    def get(self) -> HeartbeatRecord | None:
        row = self._table.first()
        return as_record(row, HeartbeatRecord) if row else None

    def state(self, now: float) -> WorkerState:
        if (beat := self.get()) is None:
            return WorkerState.STOPPED
        if abs(now - beat.at) > SILENT_AFTER_SECONDS:
            return WorkerState.SILENT
        return WorkerState.STUCK if beat.at > beat.stuck_at else WorkerState.RUNNING


class RecentWrites:
    """When the bot wrote to a forge, so that its throttle outlasts a restart."""

    def __init__(self, db: Database) -> None:
        self._table = Table(db, "writes")

    def put(self, account: str, at: float) -> None:
        self._table.insert({"account": account, "at": at})

    def times(self, account: str) -> list[float]:
        return [row["at"] for row in self._table.select("at", account=account)]

    def prune(self, now: float) -> None:
        """Delete the writes that no longer count, and those timed by a clock that has been set back since."""
        self._table.delete_where("abs(? - at) > ?", [now, WRITE_RETENTION_SECONDS])


class Pauses:
    """The operator's pauses, each of one tenant or of the whole bot."""

    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, tenant: str | None, now: Timestamp) -> None:
        Table(self._db, "pauses").insert({"tenant": tenant or ALL_TENANTS, "since": now}, ignore=True)

    def lift(self, tenant: str | None) -> bool:
        """End a tenant's pause, or every pause if no tenant is given. Return whether there was any."""
        deleted = self._db.execute("DELETE FROM pauses WHERE tenant = coalesce(?, tenant)", [tenant])
        return deleted.rowcount > 0

    def since(self, tenant: str | None = None) -> Timestamp | None:
        """Return when the earliest pause of this tenant, or of the whole bot, began."""
        query = "SELECT min(since) FROM pauses WHERE tenant IN (?, ?)"
        since: Timestamp | None = self._db.execute(query, [ALL_TENANTS, tenant]).fetchone()[0]
        return since
