"""The worker: it claims jobs from the queue, runs them, retries those that fail, and writes a heartbeat."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager
from pathlib import Path
from typing import IO

from structlog.contextvars import bound_contextvars

from coralbot.bot.dispatch import Dispatcher, JobResult
from coralbot.bot.periodic import PeriodicWork
from coralbot.bot.tenants import TenantCache
from coralbot.config import Settings
from coralbot.domain import ForgeKind, UserError
from coralbot.domain.text import printable
from coralbot.forges.protocol import ForgeError, Host, QuotaReserved, RateLimited, Refused
from coralbot.logs import Redactor
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.storage import StorageError
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import is_disk_trouble
from coralbot.storage.files import try_job_lock, try_lock
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.queue import UNPLACED, Queue
from coralbot.storage.queue.jobs import Job, Task
from coralbot.storage.queue.worker_state import BEAT_SECONDS, HeartbeatRecord

log = logging.getLogger(__name__)


# Waits of 2, 4, 8... seconds, which ride out an outage of about an hour.
MAX_ATTEMPTS = 12
# A forge can answer 404 for a moment after it announces a pull request, so a refusal gets a few tries too.
MAX_REFUSED_ATTEMPTS = 3

IDLE_SECONDS = 0.05
STORAGE_RETRY_SECONDS = 2
MAX_CAUSE_LENGTH = 1_000


class Worker:
    """Runs the queued and periodic jobs of one data folder, one at a time."""

    def __init__(
        self,
        data: DataFolder,
        settings: Settings,
        hosts: Mapping[ForgeKind, Host],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._data = data
        self._clock = clock
        self._sweep_seconds = settings.watching.sweep_seconds
        self._redact = Redactor(settings)
        self._queue = Queue.open(data)
        self._queue.commit_without_sync()
        self._people_file = PeopleFile(data.root)
        self._heartbeat = HeartbeatThread(data, settings.operations.stuck_after_seconds)
        self.retraining = TrainingScheduler(data, settings, clock)
        tenants = TenantCache(data, settings, hosts)
        self._dispatch = Dispatcher(self._queue, tenants, self.retraining, settings.watching)
        self._periodic = PeriodicWork(
            self._queue, tenants, self._dispatch.sweep, self.retraining, settings.watching, clock
        )

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Work until told to stop, which is asked only between jobs."""
        # The system frees the lock when its holder dies, so a restarted worker has no lease to wait out.
        if (lock := _wait_for_lock(self._data.root / "worker.lock", should_stop)) is None:
            return
        log.info("The worker is ready.")
        with lock, self._heartbeat.beating(), self._periodic.scheduled():
            try:
                while not should_stop():
                    self._work_once()
            finally:
                self.retraining.stop()

    def _work_once(self) -> None:
        try:
            self._periodic.run_due()
            if not self.run_next():
                time.sleep(IDLE_SECONDS)
            self._heartbeat.note_progress()
        except (StorageError, OSError, UserError) as error:
            log.error("The job queue is unavailable: %s", error)
            time.sleep(STORAGE_RETRY_SECONDS)

    def sweep_if_due(self) -> None:
        """Queue a sweep and delete expired rows, without waiting for the scheduler."""
        self._periodic.run_due("sweep", "retention")

    def poll_retraining(self) -> None:
        """Queue, start or collect trainings, without waiting for the scheduler."""
        self._periodic.run_due("training")

    def run_next(self) -> bool:
        """Run one job, and return whether any was due."""
        self._periodic.enqueue_follow_ups()
        # Read first, so that a damaged people.json holds the jobs and costs them no attempt.
        _ = self._people_file.erased
        with try_job_lock(self._data.root) as is_free:
            return is_free and self._claim_and_run()

    def _claim_and_run(self) -> bool:
        job = self._queue.jobs.claim(self._clock())
        if job is None or job.task is Task.BACKFILL:
            # A backfill is claimed only when no sweep job is due, so the sweep is over. Waiting for this
            # before the next one lets a page of backfill run between any two sweeps.
            self._dispatch.sweep.is_finished = True
        if job is None:
            return False
        event, task = job.event, job.task.name.lower()
        with bound_contextvars(
            delivery=job.delivery or task, job=job.id, tenant=event.tenant, subject=event.subject
        ):
            self._run(job)
        return True

    def _run(self, job: Job) -> None:
        if job.attempts > MAX_ATTEMPTS and job.unfinished_attempts > 1:
            self._fail(job, "the worker died while running it", MAX_ATTEMPTS)
            return
        try:
            result = self._dispatch.run(job, int(self._clock()))
        except RateLimited as limit:
            self._postpone(job, str(limit), limit.seconds, _tasks_held_by(limit, job))
        except Refused as refusal:
            self._fail(job, str(refusal), MAX_REFUSED_ATTEMPTS)
        except Exception as error:
            if is_disk_trouble(error):
                self._postpone(job, f"the disk cannot be written: {error}", STORAGE_RETRY_SECONDS, Task)
            elif isinstance(error, ForgeError | UserError):
                self._fail(job, str(error), MAX_ATTEMPTS)
            else:
                log.exception("Unexpected error.")
                self._fail(job, f"{type(error).__name__}: {error}", MAX_ATTEMPTS)
        else:
            self._succeed(job, result)

    def _succeed(self, job: Job, result: JobResult) -> None:
        if result.moves_to:
            self._queue.jobs.move(job, result.moves_to)
        elif result.has_more:
            self._queue.jobs.repeat(job)
        else:
            self._queue.jobs.finish(job)
        if result.summary:
            log.info("Done: %s.", result.summary)

    def _postpone(self, job: Job, cause: str, seconds: float, held: Iterable[Task]) -> None:
        log.warning("Waiting %.0f s: %s", seconds, cause)
        self._queue.jobs.postpone(job, self._safe_to_print(cause), self._clock() + seconds, held)

    def _fail(self, job: Job, cause: str, max_attempts: int) -> None:
        wait: float | None = 2**job.attempts if job.attempts < max_attempts else None
        if job.task is Task.SWEEP:
            # A sweep is what recovers from an outage, so it never gives up.
            wait = min(wait or math.inf, self._sweep_seconds)
        log.warning("%s: %s", "Failed" if wait is None else "Will be retried", cause)
        self._queue.jobs.fail(job, self._safe_to_print(cause), None if wait is None else self._clock() + wait)

    def _safe_to_print(self, cause: str) -> str:
        """Return a failure's cause without secrets or erased people, since it may quote a forge's reply."""
        return printable(self._people_file.erased.blanked(self._redact(cause))[:MAX_CAUSE_LENGTH])


class HeartbeatThread:
    """Records that the worker is alive, and the time by which it must next make progress."""

    def __init__(self, data: DataFolder, stuck_after_seconds: float) -> None:
        self._data = data
        self._stuck_after_seconds = stuck_after_seconds
        self._progress_at = time.monotonic()

    def note_progress(self) -> None:
        self._progress_at = time.monotonic()

    @contextmanager
    def beating(self) -> Iterator[None]:
        self.note_progress()
        ended = threading.Event()
        thread = threading.Thread(target=self._beat_until, args=[ended], daemon=True)
        thread.start()
        try:
            yield
        finally:
            ended.set()
            thread.join()

    def _beat_until(self, ended: threading.Event) -> None:
        self._write(is_alive=True)
        while not ended.wait(min(BEAT_SECONDS, self._stuck_after_seconds)):
            self._write(is_alive=True)
        self._write(is_alive=False)

    def _write(self, is_alive: bool) -> None:
        now, busy_for = time.time(), time.monotonic() - self._progress_at
        try:
            with closing(Queue.open(self._data)) as queue:
                queue.heartbeat.put(
                    HeartbeatRecord(now, now - busy_for + self._stuck_after_seconds) if is_alive else None
                )
        except (StorageError, UserError) as error:
            log.error("The heartbeat cannot be written: %s", error)


def _tasks_held_by(limit: RateLimited, job: Job) -> list[Task]:
    """Return the tasks of the job's tenant that must wait with it."""
    if job.event.tenant in UNPLACED:
        return []
    if isinstance(limit, QuotaReserved):
        # Backfill and sweeps may draw on different quotas, so each finds out for itself.
        return [job.task] if job.task.is_background else []
    return list(Task)


def _wait_for_lock(path: Path, should_stop: Callable[[], bool]) -> IO[str] | None:
    if (lock := try_lock(path)) is None:
        log.warning("Another worker has this data folder. Waiting for it to stop.")
    while lock is None and not should_stop():
        time.sleep(IDLE_SECONDS)
        lock = try_lock(path)
    return lock
