"""The loop that takes jobs from the queue, and what becomes of a job that fails."""

import fcntl
import logging
import time
from collections.abc import Callable

from coralbot.bot.handler import Handler
from coralbot.config import Settings
from coralbot.domain import UserError
from coralbot.forges.protocol import Forge, ForgeError, RateLimited, Refused
from coralbot.storage import StorageError
from coralbot.storage.instance import Instance
from coralbot.storage.jobs import Job
from coralbot.storage.tenants import DataFolder

log = logging.getLogger(__name__)

# Waits of 2, 4, 8... seconds, which ride out an outage of about an hour.
MAX_ATTEMPTS = 12
# A forge can answer 404 for a moment after it announces a pull request, so a refusal gets a few tries too.
MAX_REFUSED_ATTEMPTS = 3
# The label model runs native code on an author's text, so a job that kills the worker goes without it.
MAX_DEATHS_WITH_FORECAST = 2

IDLE_SECONDS = 0.05
STORAGE_RETRY_SECONDS = 2


class Worker:
    def __init__(
        self,
        data: DataFolder,
        settings: Settings,
        forge_for: Callable[[str], Forge],
        clock: Callable[[], float] = time.time,
    ) -> None:
        self._data = data
        self._settings = settings
        self._forge_for = forge_for
        self._clock = clock
        self._instance = Instance.open(data)
        self._handlers: dict[str, Handler] = {}

    def run(self, should_stop: Callable[[], bool]) -> None:
        """Work until told to stop, which is asked only between jobs."""
        # The system frees the lock when its holder dies, so a restarted worker has no lease to wait out.
        with (self._data.root / "worker.lock").open("w") as lock:
            if not _take_lock(lock.fileno(), should_stop):
                return
            log.info("The worker is ready.")
            while not should_stop():
                try:
                    if not self.run_next():
                        time.sleep(IDLE_SECONDS)
                except StorageError as error:
                    log.error("The job queue is unavailable: %s", error)
                    time.sleep(STORAGE_RETRY_SECONDS)

    def run_next(self) -> bool:
        """Run one job, and say whether any was due."""
        jobs = self._instance.jobs
        job = jobs.claim(self._clock())
        if job is None:
            return False
        if job.attempts > MAX_ATTEMPTS:
            self._fail(job, "the worker died while running it", MAX_ATTEMPTS)
            return True
        may_forecast = job.unfinished <= MAX_DEATHS_WITH_FORECAST
        try:
            outcome = self._handler(job.event.tenant).handle(job.event, int(self._clock()), may_forecast)
        except RateLimited as limit:
            log.warning("%s waits %.0f s: %s", job.event.tenant, limit.seconds, limit)
            jobs.postpone(job, str(limit), self._clock() + limit.seconds)
        except Refused as refusal:
            self._fail(job, str(refusal), MAX_REFUSED_ATTEMPTS)
        except (ForgeError, UserError) as error:
            self._fail(job, str(error), MAX_ATTEMPTS)
        except Exception as error:
            log.exception("%s: unexpected error", job.event.subject)
            self._fail(job, f"{type(error).__name__}: {error}", MAX_ATTEMPTS)
        else:
            jobs.finish(job)
            log.info("%s %s: %s.", job.event.tenant, job.event.subject, outcome)
        return True

    def _handler(self, tenant: str) -> Handler:
        if tenant not in self._handlers:
            forge = self._forge_for(tenant)
            self._handlers[tenant] = Handler(self._data.tenant(tenant), forge, self._instance, self._settings)
        return self._handlers[tenant]

    def _fail(self, job: Job, cause: str, max_attempts: int) -> None:
        retry_at = self._clock() + 2**job.attempts if job.attempts < max_attempts else None
        self._instance.jobs.fail(job, cause, retry_at)
        fate = "set aside" if retry_at is None else "will be retried"
        log.warning("%s %s: %s: %s", job.event.tenant, job.event.subject, fate, cause)


def _take_lock(descriptor: int, should_stop: Callable[[], bool]) -> bool:
    has_waited = False
    while not should_stop():
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return True
        except BlockingIOError:
            if not has_waited:
                log.warning("Another worker has this data folder. Waiting for it to stop.")
            has_waited = True
            time.sleep(IDLE_SECONDS)
    return False
