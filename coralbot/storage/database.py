"""Opening and writing to a SQLite file that several processes share."""

import errno
import sqlite3
from collections.abc import Iterator
from contextlib import contextmanager
from enum import Enum, auto
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import sqlite_utils.db
from sqlite_utils import Database, Migrations

from coralbot.domain import UserError
from coralbot.storage.files import folder_locked

BUSY_SECONDS = 60
LOG_SUFFIXES = ("-wal", "-shm")
AMONG = "IN (SELECT value FROM json_each(?))"
"""A SQL condition whose parameter is a list, passed through `to_json`."""

Row = dict[str, Any]
Record = TypeVar("Record")


class Mode(Enum):
    """How a database is opened. Except in `CREATE`, a missing file reads as an empty database."""

    CREATE = auto()  # Create the file if it is missing, and migrate it.
    EXISTING = auto()  # Migrate the file if it exists.
    READ_ONLY = auto()  # Never write, and so never keep a writer waiting.


class Table(sqlite_utils.db.Table):
    """A table that a migration created. A write commits at once, or joins the open transaction.

    Do not use `upsert`: it tests SQLite's features by creating and dropping a table in the database.
    """

    def exists(self) -> bool:
        # Otherwise sqlite-utils would create a missing table on insert, and read it as empty.
        return True

    def select(self, order_by: str | None = None, **values: object) -> list[Row]:
        """Return the rows whose columns equal these values."""
        where = " AND ".join(f"{column} = :{column}" for column in values)
        return list(self.rows_where(where or None, values, order_by))

    def first(self, **values: object) -> Row | None:
        """Return the first row whose columns equal these values, if there is one."""
        return next(iter(self.select(None, **values)), None)


class NewerVersion(UserError):
    """The data was written by a newer coralbot, so this version must neither read nor change it."""

    def __init__(self, what: object) -> None:
        super().__init__(
            f"{what} was written by a newer coralbot, and is left as it is. "
            "Upgrade coralbot, or restore a backup that this version wrote."
        )


def open_database(path: Path | None, migrations: Migrations, mode: Mode = Mode.CREATE) -> Database:
    """Open a database in the current format. With no path, it is in memory."""
    if path and mode is not Mode.CREATE and not path.exists():
        path = None
    if path and mode is Mode.READ_ONLY:
        return _open_read_only(path, migrations)
    try:
        if path and not path.exists():
            _create(path)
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
        advice = " It is damaged, and `coralbot doctor` says what to do." if is_damage(error) else ""
        raise UserError(f"Cannot open {path}: {error}.{advice}") from error
    if pending:
        with transaction(db):
            migrations.apply(db)
    return db


def _create(path: Path) -> None:
    """Create an empty file that only its owner can read. SQLite gives its log the same permissions."""
    with folder_locked(path.parent):
        # Opening and closing an existing file would drop this process's locks on it.
        if not path.exists():
            # Connections to a deleted database still use its log, which must not be shared with this one.
            for suffix in LOG_SUFFIXES:
                Path(f"{path}{suffix}").unlink(missing_ok=True)
            path.touch(0o600)


def connect(path: Path | str) -> Database:
    """Connect to the file as it is, with no migration."""
    # The worker's threads take turns on one connection.
    connection = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    return Database(connection, execute_plugins=False)


def connect_read_only(path: Path, is_immutable: bool = False) -> Database:
    """Connect for reading, with no migration. For an immutable file, SQLite creates nothing beside it."""
    uri = f"{path.absolute().as_uri()}?{'immutable=1' if is_immutable else 'mode=ro'}"
    return Database(sqlite3.connect(uri, uri=True, isolation_level=None), execute_plugins=False)


def refuse_newer(db: Database, migrations: Migrations, name: object) -> None:
    """Close the database and raise `NewerVersion` if it has a migration that this version lacks."""
    known = {each.name for each in migrations.pending(connect(":memory:"))}
    if any(each.name not in known for each in migrations.applied(db)):
        db.close()
        raise NewerVersion(name)


def is_damage(error: BaseException | None) -> bool:
    """Return whether an error was caused by a database's content."""
    return _error_code(error).startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB"))


def is_disk_trouble(error: BaseException | None) -> bool:
    """Return whether an error was caused by a full or unwritable disk."""
    return _error_code(error).startswith(("SQLITE_FULL", "SQLITE_IOERR", "ENOSPC", "EDQUOT", "EFBIG"))


def is_busy(error: BaseException | None) -> bool:
    """Return whether an error was caused by another connection's lock on a database."""
    return _error_code(error).startswith("SQLITE_BUSY")


def _error_code(error: BaseException | None) -> str:
    """Return the name of SQLite's or the system's code for an error, or else for its cause."""
    if isinstance(error, OSError):
        return errno.errorcode.get(error.errno or 0, "")
    # An error that Python's sqlite3 module raises itself has no code.
    return "" if error is None else getattr(error, "sqlite_errorname", "") or _error_code(error.__cause__)


def limit_wait_for_lock(db: Database, seconds: float) -> None:
    db.execute(f"PRAGMA busy_timeout = {round(1_000 * seconds)}")


@contextmanager
def transaction(db: Database) -> Iterator[None]:
    """Run the block in a write transaction, or as part of the one that is already open."""
    if db.conn.in_transaction:
        yield
        return
    # Take the write lock first: a deferred transaction fails at once when it loses a write race.
    db.execute("BEGIN IMMEDIATE")
    try:
        yield
        db.commit()
    except BaseException:
        db.rollback()
        raise


def as_record(row: Row, shape: type[Record]) -> Record:
    """Convert a row to a dataclass or named tuple by column name, ignoring any other columns."""
    fields = getattr(shape, "_fields", None)
    return msgspec.convert([row[name] for name in fields] if fields else row, shape, strict=False)


def to_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def _open_read_only(path: Path, migrations: Migrations) -> Database:
    try:
        db = connect_read_only(path)
        refuse_newer(db, migrations, path)
    except sqlite3.Error as error:
        raise UserError(f"Cannot read {path}: {error}.") from error
    if not migrations.pending(db):
        return db
    with db:
        if migrations.applied(db):
            raise UserError(f"{path} is in an older format. `coralbot status` upgrades it.")
    # Another process is just creating it.
    return open_database(None, migrations)


def compact(path: Path) -> bool:
    """Rewrite a database without its deleted rows. Return False if a reader still holds an older state."""
    with connect(path) as db:
        db.execute("VACUUM")
        is_blocked, *_ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    return not is_blocked
