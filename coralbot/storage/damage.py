"""Finding damage in a database, and quarantining a damaged one."""

import logging
import sqlite3
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

from coralbot.storage.database import LOG_SUFFIXES, connect_read_only, is_busy, is_damage, is_disk_trouble
from coralbot.storage.files import folder_locked

log = logging.getLogger(__name__)

QUARANTINED_FILES = "*.db.damaged-*"


def is_database_fault(error: BaseException | None) -> bool:
    """Return whether an error came from a database, and will not pass as a lock or a full disk does."""
    if isinstance(error, sqlite3.Error):
        # The subclasses for constraints and misuse are bugs, and say nothing of the file.
        is_about_file = type(error) in (sqlite3.DatabaseError, sqlite3.OperationalError)
        return is_about_file and not (is_busy(error) or is_disk_trouble(error))
    return error is not None and is_database_fault(error.__cause__)


def damage_in(path: Path, is_thorough: bool = True) -> str | None:
    """Return the first damage found in a database, or None. Unless thorough, only its schema is read."""
    query = "PRAGMA integrity_check(1)" if is_thorough else "SELECT 'ok', count(*) FROM sqlite_master"
    if not path.exists():
        return None
    if path.stat().st_size == 0:
        # A new file is empty for a moment too. One that was cut short fails a job, and is checked again.
        return "it is empty" if is_thorough else None
    try:
        with connect_read_only(path) as db:
            result = db.execute(query).fetchone()[0]
    except sqlite3.Error as error:
        if not is_damage(error):
            raise
        return str(error)
    return None if result == "ok" else " ".join(result.split())


def quarantine_if_damaged(path: Path, is_thorough: bool = True) -> bool:
    """Rename a damaged database, so that a new one can take its place. Return whether it was damaged."""
    identity = file_id(path)
    if (damage := damage_in(path, is_thorough)) is None:
        return False
    stamp = time.strftime("%Y%m%d-%H%M%S", time.gmtime())
    kept = path.with_name(f"{path.name}.damaged-{stamp}-{token_hex(2)}")
    with folder_locked(path.parent):
        # Another thread or process may have been quicker.
        if file_id(path) == identity:
            for suffix in ("", *LOG_SUFFIXES):
                with suppress(FileNotFoundError):
                    Path(f"{path}{suffix}").rename(f"{kept}{suffix}")
            log.error("%s is damaged (%s). It is kept as %s, and a new one begins.", path, damage, kept.name)
    return True


def quarantined_in(folder: Path) -> Iterator[Path]:
    """Yield a folder's quarantined databases, without their logs."""
    return (path for path in sorted(folder.glob(QUARANTINED_FILES)) if not path.name.endswith(LOG_SUFFIXES))


def delete_quarantined(folder: Path) -> None:
    """Delete a folder's quarantined databases, from which no person or repository can be removed."""
    for path in folder.glob(QUARANTINED_FILES):
        path.unlink(missing_ok=True)


def file_id(path: Path) -> int | None:
    """Return the inode at this path. A connection stays with its file when that is deleted or replaced."""
    try:
        return path.stat().st_ino
    except FileNotFoundError:
        return None
