"""models.db: a tenant's candidate models and their metrics, which ones are live, and the training queue."""

from dataclasses import asdict, dataclass, field
from enum import StrEnum
from secrets import token_hex

import msgspec
from sqlite_utils import Database, Migrations

from coralbot.domain import Timestamp, UserError
from coralbot.storage.database import Table, as_record, to_json, transaction

migrations = Migrations("models")


@migrations()
def create_registry(db: Database) -> None:
    db.execute("""
        CREATE TABLE models (
            id INTEGER PRIMARY KEY AUTOINCREMENT,
            kind TEXT NOT NULL,
            bundle TEXT NOT NULL UNIQUE,
            created_at INTEGER NOT NULL,
            learned_before INTEGER NOT NULL,
            device TEXT NOT NULL,
            state TEXT NOT NULL,
            note TEXT NOT NULL,
            figures TEXT NOT NULL,
            promotion INTEGER,  -- rises with each promotion
            is_pruned INTEGER NOT NULL DEFAULT 0
        )""")
    db.execute("CREATE UNIQUE INDEX one_live_model ON models (kind) WHERE state = 'live'")
    db.execute("CREATE TABLE lineage (token TEXT NOT NULL)")
    db.execute("INSERT INTO lineage VALUES (?)", (token_hex(16),))
    db.execute("""
        CREATE TABLE trainings (
            kind TEXT PRIMARY KEY,
            clock_seen_at INTEGER,              -- times in the schedule up to here have been queued
            reason TEXT,                        -- null while nothing is queued
            is_requested INTEGER NOT NULL DEFAULT 0,
            version INTEGER NOT NULL DEFAULT 0, -- rises with each request
            attempts INTEGER NOT NULL DEFAULT 0,
            run_at INTEGER NOT NULL DEFAULT 0,
            started_at INTEGER,                 -- null once the attempt has an outcome
            ended_at INTEGER,
            outcome TEXT,
            has_failed INTEGER NOT NULL DEFAULT 0
        )""")


@migrations()
def add_training_cause(db: Database) -> None:
    db.execute("ALTER TABLE trainings ADD COLUMN cause TEXT  /* of the latest request that is made once */")


@migrations()
def update_training_outcomes(db: Database) -> None:
    """Drop the outcomes that a training by hand has outdated, and put the others in the past tense."""
    db.execute("""UPDATE trainings SET outcome = NULL, has_failed = 0
                  WHERE ended_at < (SELECT max(created_at) FROM models WHERE kind = trainings.kind)""")
    db.execute("UPDATE trainings SET outcome = replace(outcome, ', is live:', ', went live:')")


@migrations()
def retrain_reviewer_models(db: Database) -> None:
    """The graph network cannot read an earlier reviewer bundle, so a new one is trained from the graph."""
    outdated = db.execute("""
        UPDATE models SET note = printf('it was %s until an upgrade: %s', state, note), state = 'outdated'
        WHERE kind = 'reviewers' AND state != 'discarded'""")
    if outdated.rowcount:
        db.execute("INSERT OR IGNORE INTO trainings (kind) VALUES ('reviewers')")
        db.execute("""UPDATE trainings SET reason = 'coralbot was upgraded', is_requested = 1,
                      version = version + 1, attempts = 0, run_at = 0 WHERE kind = 'reviewers'""")


@migrations()
def add_personal_flag(db: Database) -> None:
    db.execute("ALTER TABLE models ADD COLUMN is_personal INTEGER NOT NULL DEFAULT 1")


class ModelKind(StrEnum):
    REVIEWERS = "reviewers"
    LABELS = "labels"
    PUBLIC_LABELS = "public-labels"

    @property
    def is_for_labels(self) -> bool:
        return self is not ModelKind.REVIEWERS


class ModelState(StrEnum):
    LIVE = "live"
    REPLACED = "replaced"
    ROLLED_BACK = "rolled back"
    REFUSED = "refused"
    UNJUDGED = "unjudged"
    DISCARDED = "discarded"
    OUTDATED = "outdated"


@dataclass(frozen=True)
class GateMetric:
    """One metric's means over `changes` changes. `current` is None if no trained model was serving."""

    changes: int
    candidate: float
    current: float | None
    default: float


@dataclass(frozen=True)
class Model:
    """A model trained on what happened before `learned_before`. `note` gives the gate's verdict.

    One that `is_personal` holds people's embeddings or their text. A default reviewer model holds neither.
    """

    kind: ModelKind
    bundle: str
    created_at: Timestamp
    learned_before: Timestamp
    device: str = ""
    state: ModelState = ModelState.LIVE
    note: str = ""
    figures: dict[str, GateMetric] = field(default_factory=dict)
    id: int = 0
    is_pruned: bool = False
    is_personal: bool = True

    @property
    def is_kept(self) -> bool:
        return not self.is_pruned and self.state is not ModelState.DISCARDED


class StaleTraining(UserError):
    """The live model changed while a candidate model was being compared with it."""


class ModelRegistry:
    """One tenant's models, of which at most one of each kind is live."""

    def __init__(self, db: Database) -> None:
        self._db = db
        self._models = Table(db, "models")

    def lineage(self) -> str:
        """Return the token that ties snapshots and bundles to this tenant's graph since its last erasure."""
        return str(self._db.execute("SELECT token FROM lineage").fetchone()[0])

    def check_lineage(self, lineage: str) -> None:
        if lineage != self.lineage():
            raise UserError(
                "The bundle was trained on another tenant's graph, or on a snapshot from before this "
                "tenant's models were discarded. Take a new snapshot of this tenant, and train on that."
            )

    def models(self, kind: ModelKind) -> list[Model]:
        """Return every model of this kind, oldest first."""
        return self._select("kind = ?", kind)

    def find(self, number_or_bundle: str) -> Model | None:
        return next(iter(self._select("?1 IN (CAST(id AS TEXT), bundle)", number_or_bundle)), None)

    def succession(self, kind: ModelKind) -> list[Model]:
        """Return the live model and then its predecessors that are still kept, newest first."""
        return self._select(
            "kind = ? AND state IN ('live', 'replaced') AND NOT is_pruned", kind, order_by="promotion DESC"
        )

    def add(self, model: Model, lineage: str, compared_with: list[Model] | None = None) -> Model:
        """Register a model, which serves at once if its state is live.

        `compared_with` is the `succession` that the gate saw. If that has changed, nothing is added.
        """
        with transaction(self._db):
            self.check_lineage(lineage)
            if compared_with not in (None, self.succession(model.kind)):
                raise StaleTraining("The live model changed while this one was evaluated. Try again.")
            # Only one model of a kind can be live, so `_make_live` sets that state.
            state = ModelState.UNJUDGED if model.state is ModelState.LIVE else model.state
            row = {"id": None, "state": state, "figures": to_json(model.figures), "is_pruned": False}
            self._models.insert(asdict(model) | row)
            if model.state is ModelState.LIVE:
                self._make_live(model)
            return self._select("bundle = ?", model.bundle)[0]

    def promote(self, model: Model) -> None:
        with transaction(self._db):
            if not self._select("id = ?", model.id)[0].is_kept:
                raise UserError(f"The bundle of model {model.id} is no longer kept, so it cannot serve.")
            self._make_live(model)

    def roll_back(self, live: Model, to: Model | None) -> None:
        """Go back to an earlier model in the succession, or to none. Later ones leave the succession."""
        with transaction(self._db):
            succession = self.succession(live.kind)
            if succession[:1] != [live] or to not in (None, *succession):
                raise StaleTraining("The live model has just changed. Look at `coralbot models list` again.")
            for model in succession[: succession.index(to) if to else None]:
                self._models.update(model.id, {"state": ModelState.ROLLED_BACK})
            if to:
                self._make_live(to)

    def mark_pruned(self, model: Model) -> bool:
        """Mark a model as pruned, unless it has become live. Return whether its bundle may be deleted."""
        sql = "UPDATE models SET is_pruned = 1 WHERE id = ? AND state != 'live'"
        return self._db.execute(sql, (model.id,)).rowcount == 1

    def discard_personal(self, *kinds: ModelKind) -> None:
        """Discard the personal models of these kinds, and refuse bundles from any earlier snapshot."""
        with transaction(self._db):
            self._db.execute("UPDATE lineage SET token = ?", (token_hex(16),))
            for kind in kinds:
                self._db.execute(
                    "UPDATE models SET state = 'discarded' WHERE kind = ? AND is_personal", (kind,)
                )
                if succession := self.succession(kind):
                    self._make_live(succession[0])

    def _make_live(self, model: Model) -> None:
        self._db.execute(
            "UPDATE models SET state = 'replaced' WHERE kind = ? AND state = 'live'", (model.kind,)
        )
        self._db.execute(
            """UPDATE models SET state = 'live',
               promotion = (SELECT ifnull(max(promotion), 0) + 1 FROM models) WHERE bundle = ?""",
            (model.bundle,),
        )

    def _select(self, where: str, value: object, order_by: str = "id") -> list[Model]:
        rows = self._models.rows_where(where, [value], order_by)
        return [as_record(row | {"figures": msgspec.json.decode(row["figures"])}, Model) for row in rows]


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
