"""Opening and writing to a SQLite file that several processes share."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import msgspec
from sqlite_utils import Database, Migrations

from coralbot.domain import UserError

BUSY_SECONDS = 60
AMONG = "IN (SELECT value FROM json_each(?))"
"""Takes a `json_list`."""


def open_database(path: Path | None, migrations: Migrations) -> Database:
    """Open the file, creating and migrating it as needed. With no path the database is in memory."""
    try:
        connection = sqlite3.connect(path or ":memory:", timeout=BUSY_SECONDS, isolation_level=None)
        db = Database(connection, execute_plugins=False)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        pending = migrations.pending(db)
    except sqlite3.Error as error:
        raise UserError(f"Cannot open {path}: {error}.") from error
    if pending:
        with transaction(db):
            migrations.apply(db)
    if len(migrations.applied(db)) > len(migrations.pending(Database(memory=True, execute_plugins=False))):
        raise UserError(f"{path} was written by a newer coralbot. Upgrade coralbot to open it.")
    return db


@contextmanager
def transaction(db: Database) -> Iterator[None]:
    """Takes the write lock first: a deferred transaction fails at once when it loses a write race."""
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.commit()
    except BaseException:
        db.rollback()
        raise


def json_list(values: Sequence[int] | Sequence[str]) -> str:
    return msgspec.json.encode(values).decode()
