"""Keeping the worker's jobs and an erasure apart. The system frees a lock when its holder dies."""

import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


@contextmanager
def locked(path: Path) -> Iterator[None]:
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def between_jobs(folder: Path) -> Iterator[None]:
    """Waits for the job in hand. No other starts before the block ends."""
    # With one lock, a busy worker would take it back before the waiter had woken.
    with locked(folder / "erasure.lock"), locked(folder / "job.lock"):
        yield


@contextmanager
def turn_for_a_job(folder: Path) -> Iterator[bool]:
    """Yields whether a job may run. It never waits."""
    with (folder / "job.lock").open("a") as job:
        try:
            with (folder / "erasure.lock").open("a") as erasure:
                fcntl.flock(erasure, fcntl.LOCK_SH | fcntl.LOCK_NB)
                fcntl.flock(job, fcntl.LOCK_SH | fcntl.LOCK_NB)
            is_free = True
        except BlockingIOError:
            is_free = False
        yield is_free
