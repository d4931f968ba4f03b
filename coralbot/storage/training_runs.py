"""The training queue in models.db: for each kind of model, what is due and how the last run ended."""

from dataclasses import dataclass

from sqlite_utils import Database

from coralbot.domain import Timestamp
from coralbot.storage.database import Table, as_record
from coralbot.storage.model_registry import ModelKind


@dataclass(frozen=True)
class TrainingRun:
    """The training status of one kind of model.

    A run is queued while there is a `reason`. If it `is_requested`, it runs even when little is new.
    """

    kind: ModelKind
    clock_seen_at: Timestamp | None = None
    reason: str | None = None
    is_requested: bool = False
    version: int = 0
    attempts: int = 0
    run_at: Timestamp = 0
    started_at: Timestamp | None = None
    ended_at: Timestamp | None = None
    outcome: str | None = None
    has_failed: bool = False
    cause: str | None = None


class TrainingRuns:
    """One tenant's training queue, with one row for each kind of model."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._table = Table(db, "trainings")

    def of(self, kind: ModelKind) -> TrainingRun:
        row = self._table.first(kind=kind)
        return as_record(row, TrainingRun) if row else TrainingRun(kind)

    def request(self, kind: ModelKind, reason: str, now: Timestamp) -> None:
        """Queue a run. It merges with a waiting run, and follows a running one."""
        self._set(
            kind,
            "reason = :reason, is_requested = 1, version = version + 1, attempts = 0, run_at = :now",
            reason=reason,
            now=now,
        )

    def request_once(self, kind: ModelKind, reason: str, now: Timestamp, cause: str) -> None:
        """Request a training, unless the last such request had the same cause."""
        if self.of(kind).cause != cause:
            self.request(kind, reason, now)
            self._set(kind, "cause = :cause", cause=cause)

    def check_schedule(self, kind: ModelKind, now: Timestamp, is_due: bool) -> None:
        """Record that the schedule was checked, and queue one run if any scheduled time has passed."""
        queue = ", reason = ifnull(reason, 'it is due'), run_at = min(run_at, :now)" if is_due else ""
        self._set(kind, f"clock_seen_at = :now{queue}", now=now)

    def start(self, kind: ModelKind, now: Timestamp) -> TrainingRun:
        self._set(kind, "started_at = :now, attempts = attempts + 1", now=now)
        return self.of(kind)

    def put_back(self, kind: ModelKind) -> None:
        """Undo `start`, so that the attempt does not count."""
        self._set(kind, "started_at = NULL, attempts = max(attempts - 1, 0)")

    def put_outcome(self, kind: ModelKind, now: Timestamp, outcome: str) -> None:
        """Record that a model was trained, by hand or on the schedule. What is queued stays queued."""
        self._set(kind, "ended_at = :now, outcome = :outcome, has_failed = 0", now=now, outcome=outcome)

    def end(
        self,
        run: TrainingRun,
        now: Timestamp,
        outcome: str,
        has_failed: bool,
        retry_at: Timestamp | None = None,
    ) -> None:
        """Record a run's outcome, and dequeue it unless it will be retried or was requested again."""
        self._set(
            run.kind,
            """started_at = NULL, ended_at = :now, outcome = :outcome, has_failed = :has_failed,
               run_at = iif(version = :version, ifnull(:retry_at, :now), run_at),
               reason = iif(version = :version AND :retry_at IS NULL, NULL, reason),
               is_requested = iif(version = :version AND :retry_at IS NULL, 0, is_requested),
               attempts = iif(:retry_at IS NULL, 0, attempts)""",
            now=now,
            outcome=outcome,
            has_failed=has_failed,
            version=run.version,
            retry_at=retry_at,
        )

    def _set(self, kind: ModelKind, assignments: str, **values: object) -> None:
        self._table.insert({"kind": kind}, ignore=True)
        self._db.execute(f"UPDATE trainings SET {assignments} WHERE kind = :kind", {"kind": kind, **values})
