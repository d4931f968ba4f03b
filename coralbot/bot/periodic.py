"""All the worker's periodic work, and the APScheduler scheduler that says when each job is due.

The scheduler's thread only marks a job as due. The worker runs it while it holds its lock, so it must
not call a forge. Every job is also due once at the start, which makes up for downtime.
To add one, write a method that is quick and safe to repeat, and list it in `PeriodicWork._jobs`.
"""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime

from apscheduler.executors.debug import DebugExecutor
from apscheduler.schedulers.background import BackgroundScheduler
from apscheduler.triggers.interval import IntervalTrigger

from coralbot.bot.sync.sweep import Sweep
from coralbot.bot.tenants import TenantCache, kind_of
from coralbot.config.operator import WatchingSettings
from coralbot.domain import DAY, Event, SubjectKind
from coralbot.domain.sync import TenantStatus
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.storage.queue import Queue

log = logging.getLogger(__name__)

TRAINING_POLL_SECONDS = 1
FOLLOW_UP_POLL_SECONDS = 1


@dataclass(frozen=True)
class PeriodicJob:
    """Work that repeats. It stays due while it is not ready, and if it raises."""

    run: Callable[[], None]
    interval_seconds: float
    is_ready: Callable[[], bool] = lambda: True


class PeriodicWork:
    """The periodic jobs of one worker."""

    def __init__(
        self,
        queue: Queue,
        tenants: TenantCache,
        sweep: Sweep,
        retraining: TrainingScheduler,
        settings: WatchingSettings,
        clock: Callable[[], float],
    ) -> None:
        self._queue = queue
        self._tenants = tenants
        self._sweep = sweep
        self._retraining = retraining
        self._settings = settings
        self._clock = clock
        self._jobs = {
            "sweep": PeriodicJob(self._enqueue_sweep, settings.sweep_seconds, lambda: sweep.is_finished),
            "retention": PeriodicJob(self._delete_expired_rows, settings.sweep_seconds),
            "follow-ups": PeriodicJob(self.enqueue_follow_ups, FOLLOW_UP_POLL_SECONDS),
            "training": PeriodicJob(self._poll_trainings, TRAINING_POLL_SECONDS),
        }
        self._due: set[str] = set()
        self._checked_at = clock()
        # This executor calls each job in the scheduler's own thread.
        self._scheduler = BackgroundScheduler(executors={"default": DebugExecutor()}, timezone=UTC)

    @contextmanager
    def scheduled(self) -> Iterator[None]:
        """Run the scheduler until the block ends."""
        logging.getLogger("apscheduler").setLevel(logging.WARNING)  # It logs every run.
        self._scheduler.start()
        try:
            self._start_intervals()
            yield
        finally:
            self._scheduler.shutdown()

    def run_due(self, *also: str) -> None:
        """Run the jobs that are due, and those named, in the calling thread."""
        self._due.update(also)
        now = self._clock()
        if now < self._checked_at and self._scheduler.running:
            # The clock was set back, and the scheduler would wait for it to catch up.
            self._start_intervals()
        self._checked_at = now
        for name, job in self._jobs.items():
            if name in self._due and job.is_ready():
                job.run()
                self._due.discard(name)

    def enqueue_follow_ups(self) -> None:
        """Queue an event for each pull request whose timer has run out."""
        now, timers = int(self._clock()), self._tenants.state.follow_up_timers
        if due := timers.due(now):
            for pull in due:
                if watched := self._queue.repos.by_key(pull.repo):
                    event = Event(
                        watched.listing.tenant, SubjectKind.CHANGE, watched.listing.repo, pull.number
                    )
                    self._queue.jobs.add(event, now, "follow-up")
            timers.clear_due(now)

    def _start_intervals(self) -> None:
        self._due.update(self._jobs)
        for name, job in self._jobs.items():
            trigger = _IntervalFromNow(seconds=job.interval_seconds, timezone=UTC)
            self._scheduler.add_job(
                self._due.add, trigger, [name], id=name, replace_existing=True, misfire_grace_time=None
            )

    def _enqueue_sweep(self) -> None:
        self._sweep.begin(int(self._clock()))

    def _delete_expired_rows(self) -> None:
        now = int(self._clock())
        keep_since = now - self._settings.keep_deliveries_days * DAY
        with self._queue.atomically():
            self._queue.deliveries.prune(keep_since)
            self._queue.last_seen.prune(keep_since)
            self._queue.writes.prune(now)
        self._tenants.state.prune(now)

    def _poll_trainings(self) -> None:
        """Queue each training whose cron time has passed since its stored time, and start or collect one."""
        try:
            self._retraining.poll(self._trainable_tenants)
        except Exception:
            log.exception("Retraining failed. The live models go on serving.")

    def _trainable_tenants(self) -> list[str]:
        active = (each.name for each in self._queue.tenants.all() if each.standing is TenantStatus.ACTIVE)
        with_history = set(self._tenants.data.tenant_names())
        served = (name for name in active if kind_of(name) in self._tenants.hosts and name in with_history)
        return [name for name in served if not self._queue.is_paused(name)]


class _IntervalFromNow(IntervalTrigger):  # type: ignore[misc]
    """An interval that skips missed times. APScheduler would list each one after the clock jumps ahead."""

    def get_next_fire_time(self, previous_fire_time: datetime | None, now: datetime) -> datetime:
        next_time: datetime = now + self.interval
        return next_time
