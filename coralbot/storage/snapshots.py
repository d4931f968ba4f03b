"""A snapshot: one file with a tenant's graph, and all else that training needs on another host."""

import sqlite3
from dataclasses import dataclass, field
from pathlib import Path

import msgspec
from sqlite_utils import Database

from coralbot.domain import LATEST_TIME, Timestamp, UserError
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import NewerVersion, connect, connect_read_only, refuse_newer, transaction
from coralbot.storage.files import atomic_write
from coralbot.storage.graph import Graph
from coralbot.storage.graph.schema import migrations
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.state import BotState

FORMAT = 1

NamedAt = dict[str, dict[int, dict[str, Timestamp]]]
"""When the bot first named each person, by the repository's key, the number and the person's key."""

AddedNames = dict[str, dict[int, list[str]]]
"""The labels that the bot added, by the repository's key and the number."""


@dataclass(frozen=True)
class TrainingInputs:
    """What training must know besides the graph.

    `learn_before` is the time at which each kind of model's validation set begins.
    """

    lineage: str
    named: NamedAt = field(default_factory=dict)
    workflow_labels: tuple[str, ...] = ()
    topic_labels: tuple[str, ...] = ()
    learn_before: dict[ModelKind, Timestamp] = field(default_factory=dict)
    added_labels: AddedNames = field(default_factory=dict)


def write_snapshot(graph: Graph, training_inputs: TrainingInputs, diffs: int, path: Path) -> None:
    """Write one consistent state of the graph to a file. Only the newest `diffs` changes keep a diff."""
    cutoffs = [cutoff for kind, cutoff in training_inputs.learn_before.items() if kind.is_for_labels]
    with atomic_write(path) as partial:
        graph.db.execute("VACUUM INTO ?", (str(partial.absolute()),))
        with connect(partial) as copy:
            # What is deleted must not linger in free pages, or in a journal.
            copy.execute("PRAGMA journal_mode = OFF")
            copy.execute("PRAGMA secure_delete = ON")
            copy.execute("DELETE FROM work_items")  # Their words and parents are among the edges.
            copy.execute(
                """UPDATE changes SET record = json_remove(record, '$.diff')
                   WHERE record ->> 'diff' != '' AND node NOT IN
                       (SELECT node FROM changes WHERE created_at < ? ORDER BY created_at DESC LIMIT ?)""",
                (max(cutoffs, default=LATEST_TIME), diffs),
            )
            copy.execute("CREATE TABLE briefing (format INTEGER NOT NULL, record BLOB NOT NULL)")
            copy.table("briefing").insert({"format": FORMAT, "record": msgspec.json.encode(training_inputs)})
            copy.execute("VACUUM")


def read_snapshot(path: Path) -> tuple[Graph, TrainingInputs]:
    """Open a snapshot, writing nothing to the file or beside it."""
    try:
        db = connect_read_only(path, is_immutable=True)
        found, record = db.execute("SELECT format, record FROM briefing").fetchone()
        if found > FORMAT:
            raise NewerVersion(path)
        refuse_newer(db, migrations, path)
        if db.execute("PRAGMA quick_check(1)").fetchone()[0] != "ok":
            raise sqlite3.DatabaseError("some of its pages are damaged")
        graph = _upgraded(db) if migrations.pending(db) else Graph(db)
        return graph, msgspec.json.decode(record, type=TrainingInputs)
    except (sqlite3.Error, msgspec.DecodeError) as error:
        raise UserError(f"{path} is not a whole file from `coralbot snapshot`: {error}.") from error


def _upgraded(old: Database) -> Graph:
    """Return a migrated copy, in a temporary file that SQLite deletes when it is closed."""
    copy = connect("")
    with old:
        old.conn.backup(copy.conn)
    with transaction(copy):
        migrations.apply(copy)
    graph = Graph(copy)
    graph.redraw_stale()
    return graph


def is_snapshot(path: Path) -> bool:
    try:
        return bool(read_snapshot(path))
    except UserError:
        return False


def read_named(data: DataFolder, tenant: str) -> NamedAt:
    """Return the tenant's exposures. Suggestions made in shadow mode exposed nobody."""
    named: NamedAt = {}
    for record in BotState.inspect(data).suggestions.of_tenant(tenant):
        if not record.is_shadow:
            named.setdefault(record.repo, {}).setdefault(record.number, {})[record.person] = record.at
    return named


def read_added_labels(data: DataFolder, tenant: str) -> AddedNames:
    added: AddedNames = {}
    for label in BotState.inspect(data).added_labels.of_tenant(tenant):
        added.setdefault(label.repo, {}).setdefault(label.number, []).append(label.name)
    return added
