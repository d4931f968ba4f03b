"""The worker's sign of life, which other processes judge."""

from dataclasses import dataclass
from enum import StrEnum

from sqlite_utils import Database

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
