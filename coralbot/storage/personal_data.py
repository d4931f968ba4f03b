"""Finding, exporting and erasing personal data in every database except the graphs."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import msgspec
from sqlite_utils import Database

from coralbot.domain import Timestamp
from coralbot.domain.erasures import Erasures
from coralbot.domain.redaction import is_named_in_file, redacted_comment_state, redacted_decision
from coralbot.domain.state import CandidateRecord, CommandRun, CommentState, Decision
from coralbot.storage.data_folder import MODELS_FILE, QUEUE_FILE, STATE_FILE, DataFolder
from coralbot.storage.database import Mode, Row, open_database, to_json, transaction
from coralbot.storage.maintenance import DATABASES, database_files

PERSON_TABLES = ("preferences", "survey_consents", "survey_questions", "named", "open_reviews", "follow_ups")
"""The tables of coralbot.db with a column `person`."""

_FREE_TEXT = {
    STATE_FILE: [
        ("forecast_failures", "cause"),
        ("settings_files", "problem"),
        ("survey_questions", "reason"),
        ("survey_questions", "area"),
    ],
    QUEUE_FILE: [("jobs", "cause")],
    MODELS_FILE: [("trainings", "outcome"), ("models", "note")],
}
_ROLES = ("named", "dropped", "runners_up", "commands")


def people_in_state(data: DataFolder) -> Iterator[tuple[str, str, Timestamp]]:
    """Yield each person's key in coralbot.db, with a login and its time if a decision has one."""
    with _open(data.state_path) as db:
        for (key,) in db.execute(" UNION ".join(f"SELECT person FROM {table}" for table in PERSON_TABLES)):
            yield key, "", 0
        for _, decision in _records(db, "decisions", Decision):
            yield from ((entry.key, entry.login, decision.at) for _, entry in _entries(decision))


def rows_on(data: DataFolder, subject: Erasures) -> dict[str, list[Row]]:
    """Return a person's rows by table. Of a record about several people, only their part is included."""
    with _open(data.state_path) as db:
        _add_sql_functions(db, subject)
        found = {
            table: list(db.query(f"SELECT * FROM {table} WHERE covers(person)")) for table in PERSON_TABLES
        }
        found["decisions"] = [
            pull | {"at": decision.at, "role": role} | msgspec.to_builtins(entry)
            for pull, decision in _records(db, "decisions", Decision)
            for role, entry in _entries(decision)
            if subject.covers_key(entry.key)
        ]
        found["bot_comments"] = [
            pull | {"comment_id": state.comment_id}
            for pull, state in _records(db, "threads", CommentState)
            if redacted_comment_state(state, subject) != state
        ]
        sql = "SELECT tenant, repo FROM settings_files WHERE is_named_in_file(last_valid)"
        found["settings_files"] = list(db.query(sql))
        found["added_labels"] = list(db.query("SELECT * FROM added_labels WHERE is_named(name)"))
    found["other_texts"] = []
    for path in _files(data):
        with _open(path) as db:
            _add_sql_functions(db, subject)
            for table, column in _FREE_TEXT[path.name]:
                (count,) = db.execute(f"SELECT count(*) FROM {table} WHERE is_named({column})").fetchone()
                if count:
                    file = str(path.relative_to(data.root))
                    found["other_texts"].append({"file": file, "column": f"{table}.{column}", "rows": count})
    return found


def remove_rows(data: DataFolder, erased: Erasures) -> int:
    """Remove erased people from the databases. Return how many rows were deleted or rewritten."""
    count = 0
    for path in _files(data):
        with _open(path) as db, transaction(db):
            _add_sql_functions(db, erased)
            before = db.conn.total_changes
            if path.name == STATE_FILE:
                _remove_from_state(db, erased)
            for table, column in _FREE_TEXT[path.name]:
                db.execute(f"UPDATE {table} SET {column} = blanked({column}) WHERE is_named({column})")
            count += db.conn.total_changes - before
    return count


def _remove_from_state(db: Database, erased: Erasures) -> None:
    for table in PERSON_TABLES:
        db.execute(f"DELETE FROM {table} WHERE covers(person)")
    db.execute("UPDATE named SET graph_key = person WHERE covers(graph_key)")
    db.execute("DELETE FROM added_labels WHERE is_named(name)")
    db.execute("UPDATE settings_files SET last_valid = NULL WHERE is_named_in_file(last_valid)")
    _rewrite(db, "decisions", Decision, lambda decision: redacted_decision(decision, erased))
    _rewrite(db, "threads", CommentState, lambda state: redacted_comment_state(state, erased))


def _rewrite(db: Database, table: str, shape: type, redacted: Callable[[Any], object]) -> None:
    updates = []
    for row, record in db.execute(f"SELECT rowid, record FROM {table}"):
        stored: object = msgspec.json.decode(record, type=shape)
        if (value := redacted(stored)) != stored:
            updates.append((to_json(value), row))
    db.conn.executemany(f"UPDATE {table} SET record = ? WHERE rowid = ?", updates)


def _records(db: Database, table: str, shape: type) -> Iterator[tuple[Row, Any]]:
    for row in db.query(f"SELECT tenant, repo, number, record FROM {table}"):
        record = row.pop("record")
        yield row, msgspec.json.decode(record, type=shape)


def _entries(decision: Decision) -> list[tuple[str, CandidateRecord | CommandRun]]:
    return [(role, entry) for role in _ROLES for entry in getattr(decision, role)]


def _files(data: DataFolder) -> list[Path]:
    return [path for path in database_files(data) if path.name in _FREE_TEXT]


def _open(path: Path) -> Database:
    return open_database(path, DATABASES[path.name], Mode.EXISTING)


def _add_sql_functions(db: Database, erased: Erasures) -> None:
    db.conn.create_function("covers", 1, erased.covers_key)
    db.conn.create_function("is_named", 1, lambda text: erased.are_named_in(text or ""))
    db.conn.create_function("is_named_in_file", 1, lambda content: is_named_in_file(content or b"", erased))
    db.conn.create_function("blanked", 1, erased.blanked)
