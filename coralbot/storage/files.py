"""Atomic writes, and the locks that keep an erasure apart from jobs and backups."""

import fcntl
import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path
from secrets import token_hex
from typing import IO


@contextmanager
def atomic_write(path: Path) -> Iterator[Path]:
    """Yield an empty file that only its owner can read, which replaces `path` if the block succeeds."""
    partial = path.with_name(f"{path.name}.{token_hex(3)}.partial")
    try:
        partial.touch(0o600, exist_ok=False)
        yield partial
        _flush(partial)
        partial.replace(path)
        _flush(path.parent)
    finally:
        partial.unlink(missing_ok=True)


def _flush(path: Path) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def locked(path: Path, mode: int = fcntl.LOCK_EX) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, mode)
        yield


@contextmanager
def folder_locked(folder: Path) -> Iterator[None]:
    """Let nobody else create or rename a database in this folder during the block."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


def try_lock(path: Path) -> IO[str] | None:
    """Lock a file until every process that has it open closes it. Return None if it is already locked."""
    file = path.open("a")
    try:
        fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        file.close()
        return None
    return file


def exclusive_of_erasures(folder: Path) -> AbstractContextManager[None]:
    """Wait for a running erasure, and let no other start during the block. Jobs continue."""
    return locked(folder / "erasure.lock", fcntl.LOCK_SH)


@contextmanager
def exclusive_of_jobs(folder: Path) -> Iterator[None]:
    """Wait for the running jobs, and let no other start during the block."""
    # With one lock, a busy worker would take it back before the waiter had woken.
    with locked(folder / "erasure.lock"), locked(folder / "job.lock"):
        yield


@contextmanager
def try_job_lock(folder: Path) -> Iterator[bool]:
    """Yield whether a job may run now, without waiting."""
    with (folder / "job.lock").open("a") as job:
        try:
            with (folder / "erasure.lock").open("a") as erasure:
                fcntl.flock(erasure, fcntl.LOCK_SH | fcntl.LOCK_NB)
                fcntl.flock(job, fcntl.LOCK_SH | fcntl.LOCK_NB)
            is_free = True
        except BlockingIOError:
            is_free = False
        yield is_free
