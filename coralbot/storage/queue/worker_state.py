"""The worker's heartbeat, and what an operator has paused."""

from dataclasses import dataclass
from enum import StrEnum

from sqlite_utils import Database

from coralbot.domain import Timestamp

BEAT_SECONDS = 5
SILENT_AFTER_SECONDS = 30


class WorkerState(StrEnum):
    RUNNING = "running"
    STOPPED = "not running"
    SILENT = "dead or frozen"
    STUCK = "stuck"


@dataclass(frozen=True)
class HeartbeatRecord:
    """`stuck_at` is when the worker will have gone too long without ending a job or finding none."""

    at: float
    stuck_at: float


class Heartbeat:
    def __init__(self, db: Database) -> None:
        self._db = db

    def put(self, beat: HeartbeatRecord | None) -> None:
        """None once the worker has stopped."""
        if beat:
            self._db.execute("REPLACE INTO heartbeat VALUES (1, ?, ?)", [beat.at, beat.stuck_at])
        else:
            self._db.execute("DELETE FROM heartbeat")

    def get(self) -> HeartbeatRecord | None:
        row = self._db.execute("SELECT at, stuck_at FROM heartbeat").fetchone()
        return HeartbeatRecord(*row) if row else None

    def state(self, now: float) -> WorkerState:
        if (beat := self.get()) is None:
            return WorkerState.STOPPED
        if abs(now - beat.at) > SILENT_AFTER_SECONDS:
            return WorkerState.SILENT
        return WorkerState.STUCK if beat.at > beat.stuck_at else WorkerState.RUNNING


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
