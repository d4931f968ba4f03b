"""The worker: it claims jobs from the queue, runs them, retries those that fail, and writes a heartbeat."""

import logging
import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import IO

from structlog.contextvars import bound_contextvars

from coralbot.bot.dispatch import Dispatcher, JobResult
from coralbot.bot.periodic import PeriodicWork
from coralbot.bot.pool import MAX_JOBS_PER_FORGE, may_start
from coralbot.bot.tenants import TenantCache
from coralbot.config import Settings
from coralbot.domain import ForgeKind, UserError
from coralbot.domain.text import printable
from coralbot.forges.errors import ForgeError, QuotaReserved, RateLimited, Refused
from coralbot.forges.protocol import Host
from coralbot.logs import Redactor
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.storage import StorageError
from coralbot.storage.damage import quarantine_if_damaged
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import is_busy, is_damage, is_disk_trouble
from coralbot.storage.files import try_job_lock, try_lock
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.queue import UNPLACED, Queue
from coralbot.storage.queue.jobs import BUSY_CAUSE, DISK_CAUSE, Job, Task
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
    """Runs the queued and periodic jobs of one data folder."""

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
        tenants = TenantCache(data, settings, hosts, self._queue)
        self._lock = tenants.lock
        # Each job on the pool, and when it began by the monotonic clock.
        self._running: dict[Future[None], tuple[Job, float]] = {}
        self._waits_for_erasure = False
        self._dispatch = Dispatcher(self._queue, tenants, self.retraining, settings.watching)
        self.periodic = PeriodicWork(
            self._queue, tenants, self._dispatch.sweep, self.retraining, settings.watching, clock
        )

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Work until told to stop, and then let the running jobs end."""
        # The system frees the lock when its holder dies, so a restarted worker has no lease to wait out.
        if (lock := _wait_for_lock(self._data.root / "worker.lock", should_stop)) is None:
            return
        log.info("The worker is ready.")
        with lock, self._heartbeat.beating(), self.periodic.scheduled():
            try:
                with ThreadPoolExecutor(MAX_JOBS_PER_FORGE * len(ForgeKind), "job") as pool:
                    while not should_stop():
                        self._work_once(pool)
            finally:
                self._running.clear()
                self.retraining.stop()

    def _work_once(self, pool: ThreadPoolExecutor) -> None:
        try:
            self._collect_ended_jobs()
            with self._lock.held():
                self.periodic.run_due()
                self._start_jobs(pool)
            if not self._waits_for_erasure:
                self._heartbeat.note_progress(min((at for _, at in self._running.values()), default=None))
        except (StorageError, OSError, UserError) as error:
            log.error("The job queue is unavailable: %s", error)
            self._heartbeat.note_stuck()
            if is_damage(error):
                with suppress(StorageError, OSError):
                    quarantine_if_damaged(self._data.queue_path)
            time.sleep(STORAGE_RETRY_SECONDS)
        if self._running:
            wait(self._running, IDLE_SECONDS, FIRST_COMPLETED)
        else:
            time.sleep(IDLE_SECONDS)

    def _collect_ended_jobs(self) -> None:
        """Forget the jobs that have ended, and raise if one could not record its outcome."""
        ended = [future for future in self._running if future.done()]
        for future in ended:
            del self._running[future]
        for future in ended:
            future.result()

    def _start_jobs(self, pool: ThreadPoolExecutor) -> None:
        while True:
            with ExitStack() as job_lock:
                if (job := self._claim(job_lock)) is None:
                    return
                future = pool.submit(self._run_and_unlock, job, job_lock.pop_all())
                self._running[future] = job, time.monotonic()

    def run_next(self) -> bool:
        """Run one job in the calling thread, and return whether any was due."""
        with ExitStack() as job_lock:
            with self._lock.held():
                self.periodic.enqueue_follow_ups()
                job = self._claim(job_lock)
            if job:
                self._run_and_unlock(job, job_lock)
        return job is not None

    def _claim(self, job_lock: ExitStack) -> Job | None:
        """Claim a job that may start now. No erasure runs until `job_lock` is closed."""
        # Read first, so that a damaged people.json holds the jobs and costs them no attempt.
        _ = self._people_file.erased
        self._waits_for_erasure = not job_lock.enter_context(try_job_lock(self._data.root))
        if self._waits_for_erasure:
            return None
        running = [job for job, _ in self._running.values()]
        job = self._queue.jobs.claim(self._clock(), running, may_start)
        if job is None or job.task is Task.BACKFILL:
            # No more of this sweep can start. Waiting for that before the next one lets a page of backfill
            # start between any two sweeps.
            self._dispatch.sweep.is_finished = True
        return job

    def _run_and_unlock(self, job: Job, job_lock: ExitStack) -> None:
        event, delivery = job.event, job.delivery or job.task.name.lower()
        fields = bound_contextvars(delivery=delivery, job=job.id, tenant=event.tenant, subject=event.subject)
        with job_lock, self._lock.held(), fields:
            self._run(job)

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
                self._postpone(job, f"{DISK_CAUSE}: {error}", STORAGE_RETRY_SECONDS, Task)
            elif is_busy(error):
                self._postpone(job, BUSY_CAUSE, STORAGE_RETRY_SECONDS, [job.task])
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
        delay: float | None = 2**job.attempts if job.attempts < max_attempts else None
        if job.task is Task.SWEEP:
            # A sweep is what recovers from an outage, so it never gives up.
            delay = min(delay or math.inf, self._sweep_seconds)
        log.warning("%s: %s", "Failed" if delay is None else "Will be retried", cause)
        retry_at = None if delay is None else self._clock() + delay
        self._queue.jobs.fail(job, self._safe_to_print(cause), retry_at)

    def _safe_to_print(self, cause: str) -> str:
        """Return a failure's cause without secrets or erased people, since it may quote a forge's reply."""
        return printable(self._people_file.erased.blanked(self._redact(cause))[:MAX_CAUSE_LENGTH])


class HeartbeatThread:
    """Records that the worker is alive, and the time by which it must next make progress."""

    def __init__(self, data: DataFolder, stuck_after_seconds: float) -> None:
        self._data = data
        self._stuck_after_seconds = stuck_after_seconds
        self._progress_at = time.monotonic()

    def note_progress(self, oldest_job_began_at: float | None = None) -> None:
        self._progress_at = oldest_job_began_at or time.monotonic()

    def note_stuck(self) -> None:
        self._progress_at = time.monotonic() - self._stuck_after_seconds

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
