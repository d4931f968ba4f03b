"""Opening and writing to a SQLite file that several processes share."""

import errno
import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
from sqlite_utils import Database, Migrations

from coralbot.domain import UserError

BUSY_SECONDS = 60
AMONG = "IN (SELECT value FROM json_each(?))"
"""Takes a `json_list`."""


class NewerVersion(UserError):
    """Data that this version must neither read nor change."""

    def __init__(self, what: object) -> None:
        super().__init__(
            f"{what} was written by a newer coralbot, and is left as it is. "
            "Upgrade coralbot, or restore a backup that this version wrote."
        )


def open_database(path: Path | None, migrations: Migrations) -> Database:
    """Open the file, creating and migrating it as needed. With no path the database is in memory."""
    try:
        if path:
            # For its owner alone, and SQLite gives the log the same mode. Opening one that exists, only to
            # close it again, would drop this process's locks on it.
            with suppress(FileExistsError):
                path.touch(0o600, exist_ok=False)
        db = connect(path or ":memory:")
        refuse_newer(db, migrations, path)
        db.execute("PRAGMA journal_mode = WAL")
        db.execute("PRAGMA synchronous = FULL")
        # Only some builds overwrite deleted rows by default.
        db.execute("PRAGMA secure_delete = ON")
        # Otherwise the log of a large import keeps its size for as long as any process has the file open.
        db.execute(f"PRAGMA journal_size_limit = {64 << 20}")
        pending = migrations.pending(db)
    except (sqlite3.Error, OSError) as error:
        raise UserError(f"Cannot open {path}: {error}.") from error
    if pending:
        with transaction(db):
            migrations.apply(db)
    return db


def connect(path: Path | str) -> Database:
    """As the file is, with no migration."""
    return Database(sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None), execute_plugins=False)


def refuse_newer(db: Database, migrations: Migrations, name: object) -> None:
    """Only reads."""
    known = {each.name for each in migrations.pending(connect(":memory:"))}
    if any(each.name not in known for each in migrations.applied(db)):
        db.close()
        raise NewerVersion(name)


def is_disk_trouble(error: BaseException | None) -> bool:
    """Whether the disk is full or takes no writes, which is no fault of the work in hand."""
    if isinstance(error, sqlite3.OperationalError):
        return error.sqlite_errorname.startswith(("SQLITE_FULL", "SQLITE_IOERR"))
    if isinstance(error, OSError):
        return error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
    return error is not None and is_disk_trouble(error.__cause__)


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
