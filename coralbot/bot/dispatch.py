"""What each kind of job does. Every step is safe to repeat."""

import logging
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace

from coralbot.bot.recovery import Recovery
from coralbot.bot.sync.backfill import Backfill
from coralbot.bot.sync.repositories import RepositorySync
from coralbot.bot.sync.sweep import SWEEP, Sweep, seen_after
from coralbot.bot.tenants import TenantCache, kind_of
from coralbot.config.operator import WatchingSettings
from coralbot.domain import Event, Intent, SubjectKind, Timestamp
from coralbot.domain.sync import RepoListing, TenantStatus
from coralbot.forges.errors import ForgeError, QuotaReserved, RateLimited
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.storage.queue import UNPLACED, Queue
from coralbot.storage.queue.jobs import Job, Task
from coralbot.storage.queue.repositories import WatchedRepo

log = logging.getLogger(__name__)

# The label model runs native code on an author's text, so a job that kills the worker goes without it.
MAX_DEATHS_WITH_FORECAST = 2
# The last of a request quota is kept for suggestions. Comments, which anyone can write, wait for the next.
QUOTA_SHARE_FOR_SUGGESTIONS = 0.05


@dataclass(frozen=True)
class JobResult:
    """What a job did, for the log, and whether it runs again or moves to another tenant."""

    summary: str
    has_more: bool = False
    moves_to: str | None = None


class Dispatcher:
    """Routes each job to the code that runs it."""

    def __init__(
        self, queue: Queue, tenants: TenantCache, retraining: TrainingScheduler, settings: WatchingSettings
    ) -> None:
        self._queue = queue
        self._tenants = tenants
        self._retraining = retraining
        self._repositories = RepositorySync(queue, tenants, settings)
        self._recovery = Recovery(queue, tenants, self._repositories)
        self.sweep = Sweep(queue, tenants, self._repositories, settings)
        self._first_pages_tried: set[tuple[str, str]] = set()

    def run(self, job: Job, now: Timestamp) -> JobResult:
        tenant = job.event.tenant
        # Otherwise a sweep's older list of repositories could undo what a check has just found.
        syncing = self._tenants.lock.exclusive("sync", tenant)
        with (
            self._tenants.in_use(tenant),
            syncing if job.task in (Task.CHECK, Task.SWEEP) else nullcontext(),
            self._recovery.around(job, now),
        ):
            return self._route(job, now)

    def _route(self, job: Job, now: Timestamp) -> JobResult:
        event = job.event
        if job.task is Task.SWEEP and kind_of(event.tenant) not in self._tenants.hosts:
            return JobResult("")
        if event.kind is SubjectKind.TENANT:
            return JobResult(self._run_tenant_job(job, now))
        if event.tenant in UNPLACED:
            return _move_or_skip(self._tenants.host(event.tenant).tenant_of(event.repo))
        if self._queue.tenants.get(event.tenant) is None:
            if self.sweep.check_tenant(event.tenant, now) is TenantStatus.REMOVED:
                return _move_or_skip(None)
            self.sweep.request(event.tenant, now)
            return JobResult("", has_more=True)
        if job.task.is_background:
            return self._run_sweep_or_backfill(job, now)
        return self._run_event(job, now)

    def _run_tenant_job(self, job: Job, now: Timestamp) -> str:
        name = job.event.tenant
        if job.task is Task.SWEEP:
            return (
                self.sweep.sweep_host(name, now) if name in UNPLACED else self.sweep.sweep_tenant(name, now)
            )
        if name in UNPLACED:
            for known in self.sweep.known_tenants():
                if kind_of(known) is kind_of(name):
                    self._queue.jobs.add(replace(job.event, tenant=known), now, job.delivery)
            self.sweep.request(name, now)
            return "checking each tenant"
        self._tenants.forget(name, None)
        standing = self.sweep.check_tenant(name, now)
        self.sweep.request(name, now)
        return standing

    def _run_event(self, job: Job, now: Timestamp) -> JobResult:
        tenant, repo = job.event.tenant, job.event.repo
        watched = self._queue.repos.get(tenant, repo)
        is_served = watched and watched.removed_at is None and watched.listing.repo.name == repo.name
        if watched is None or not is_served or job.task is Task.CHECK:
            self._tenants.forget(tenant, repo)
            found = self._repositories.check_repo(tenant, repo, now)
            if not isinstance(found, WatchedRepo):
                return _move_or_skip(found)
            watched = found
        if job.task is Task.CHECK:
            # A push may have broken or mended the settings file, which the status page shows.
            self._tenants.handler(tenant).settings_of(watched.listing.repo, now)
            return JobResult("checked")
        self._tenants.check_writable(tenant)
        event = replace(job.event, repo=watched.listing.repo)
        if event.intent is Intent.RECORD:
            self._tenants.forge(tenant).keep_reserve(QUOTA_SHARE_FOR_SUGGESTIONS)
        if event.kind is SubjectKind.WORK_ITEM:
            return JobResult(self._tenants.handler(tenant).handle(event, now, False))
        self._import_first_page(watched.listing, now)
        summary, pending = self._handle(job, event, watched, now)
        if job.delivery == SWEEP and pending > event.intent:
            summary, _ = self._handle(job, replace(event, intent=pending), watched, now)
        return JobResult(summary)

    def _handle(self, job: Job, event: Event, watched: WatchedRepo, now: Timestamp) -> tuple[str, Intent]:
        """Handle a pull request, and return a summary and the intent that is still pending."""
        may_forecast = job.unfinished_attempts <= MAX_DEATHS_WITH_FORECAST
        summary = self._tenants.handler(event.tenant).handle(event, now, may_forecast)
        change = self._tenants.tenant(event.tenant).graph.change(event.repo, event.number)
        if change is None:
            return summary, Intent.RECORD
        seen = seen_after(self._queue.last_seen.get(event), change, event.intent, watched.since, now)
        self._queue.last_seen.put(event, seen)
        return summary, seen.owed

    def _import_first_page(self, listing: RepoListing, now: Timestamp) -> None:
        """Import one page of a new repository's history, so that its first pull request has evidence."""
        if not self._needs_first_page(listing):
            return
        with self._one_page_at_a_time(listing):
            try:
                if self._needs_first_page(listing):
                    self._backfill(listing).step(now)
            except ForgeError as error:
                if isinstance(error, RateLimited) and not isinstance(error, QuotaReserved):
                    raise
                self._first_pages_tried.add((listing.tenant, listing.repo.key))
                log.warning("%s is served without its history: %s", listing.repo.name, error)

    def _needs_first_page(self, listing: RepoListing) -> bool:
        progress = self._queue.backfills.get(listing.tenant, listing.repo)
        was_tried = (listing.tenant, listing.repo.key) in self._first_pages_tried
        return not (progress is None or progress.has_begun or was_tried)

    def _one_page_at_a_time(self, listing: RepoListing) -> AbstractContextManager[None]:
        return self._tenants.lock.exclusive("backfill", listing.tenant, listing.repo.key)

    def _run_sweep_or_backfill(self, job: Job, now: Timestamp) -> JobResult:
        watched = self._queue.repos.get(job.event.tenant, job.event.repo)
        if watched is None or watched.removed_at is not None:
            return _move_or_skip(None)
        if job.task is Task.SWEEP:
            if watched.listing.repo.key in self._tenants.state.settings_files.problems():
                self._tenants.handler(job.event.tenant).settings_of(watched.listing.repo, now)
            return JobResult(self.sweep.sweep_repo(watched, now))
        self._tenants.check_writable(job.event.tenant)
        with self._one_page_at_a_time(watched.listing):
            progress = self._backfill(watched.listing).step(now)
        if not progress.is_done:
            return JobResult(f"backfill has read {progress.imported:,} pull requests", has_more=True)
        if progress.imported:
            # Ignored branches must be out of the graph before anything is trained on it.
            self._tenants.handler(job.event.tenant).settings_of(watched.listing.repo, now)
        self._train_after_first_backfill(job)
        return JobResult(f"backfill ended with {progress.imported:,} pull requests")

    def _backfill(self, listing: RepoListing) -> Backfill:
        name, tenants = listing.tenant, self._tenants
        return Backfill(
            tenants.forge(name), listing.repo, tenants.tenant(name), self._queue.backfills, tenants.state
        )

    def _train_after_first_backfill(self, last: Job) -> None:
        tenant = self._queue.tenants.get(last.event.tenant)
        if tenant is None or tenant.is_backfilled or not self._queue.jobs.is_last_of_task(last):
            return
        if self._tenants.tenant(tenant.name).graph.count_changes():
            self._retraining.request(tenant.name, "the first backfill ended")
            self._queue.tenants.put(replace(tenant, is_backfilled=True))


def _move_or_skip(tenant: str | None) -> JobResult:
    if tenant is None:
        return JobResult("skipped, as the repository is not accessible to the bot")
    return JobResult(f"moved to {tenant}", moves_to=tenant)
