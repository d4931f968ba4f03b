"""Following tenants and repositories as they come, change and go."""

import logging
import shutil
from dataclasses import replace

from coralbot.bot.tenants import TenantCache
from coralbot.config.operator import WatchingSettings
from coralbot.domain import DAY, Event, Repo, SubjectKind, Timestamp
from coralbot.domain.sync import RepoListing, TenantStatus
from coralbot.storage.damage import delete_quarantined
from coralbot.storage.database import compact
from coralbot.storage.maintenance import SHARED_DATABASES
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import Task
from coralbot.storage.queue.repositories import BackfillProgress, WatchedRepo, WatchedTenant

log = logging.getLogger(__name__)

# A pull request that has been idle for longer counts as abandoned, and gets no suggestion from a sweep.
MAX_CATCH_UP_SECONDS = 14 * DAY


class RepositorySync:
    """Keeps the stored tenants and repositories in step with the forges."""

    def __init__(self, queue: Queue, tenants: TenantCache, settings: WatchingSettings) -> None:
        self._queue = queue
        self._tenants = tenants
        self._purge_delay_seconds = settings.purge_after_days * DAY

    def check_tenant(self, name: str, now: Timestamp) -> TenantStatus:
        """Fetch and store a tenant's status. One that is not active has its jobs held."""
        standing, credentials = self._tenants.forge(name).standing(), self._tenants.credentials(name)
        known = self._queue.tenants.get(name)
        if known is None and standing is TenantStatus.REMOVED:
            return standing
        tenant = replace(known or WatchedTenant(name, standing), standing=standing)
        if standing is not TenantStatus.REMOVED:
            tenant = replace(tenant, credentials=credentials, removed_at=None)
        elif tenant.credentials != credentials:
            tenant = replace(tenant, removed_at=None)
        elif tenant.removed_at is None:
            tenant = replace(tenant, removed_at=now)
            for watched in self._queue.repos.of(name):
                self.remove(name, watched.listing.repo, now)
        if tenant != known:
            self._queue.tenants.put(tenant)
            log.info("The tenant %s is %s.", name, standing)
        return standing

    def check_repo(self, tenant: str, repo: Repo, now: Timestamp) -> WatchedRepo | str | None:
        """Fetch and store a repository. If it has left the tenant, return its new tenant, if any."""
        listing = self._tenants.forge(tenant).repository(repo)
        if listing and listing.tenant == tenant:
            return self.watch(listing, now)
        new_tenant = listing.tenant if listing else None
        self.remove(tenant, repo, now, new_tenant)
        return new_tenant

    def watch(self, listing: RepoListing, now: Timestamp) -> WatchedRepo:
        """Serve a repository as it is now. One that is new, or back, has its history imported."""
        tenant, repo, queue = listing.tenant, listing.repo, self._queue
        if (latest := queue.repos.latest(repo)) and latest.listing.tenant != tenant:
            self.remove(latest.listing.tenant, repo, now, new_tenant=tenant)
        known = queue.repos.get(tenant, repo)
        if known is None or known.listing.repo != repo or known.removed_at is not None:
            self._tenants.tenant(tenant).graph.put_repo(repo, now)
            self._tenants.forget(tenant, repo)
        served = known if known and known.removed_at is None else None
        stored_since = self._tenants.state.watched_since.get(repo)
        # If only coralbot.db knows it, the queue was lost, and a sweep finds the events that went with it.
        since = min(stored_since, now) if known is None and stored_since is not None else now
        watched = replace(
            served or WatchedRepo(listing, since, swept_at=max(since, now - MAX_CATCH_UP_SECONDS)),
            listing=listing,
            credentials=self._tenants.credentials(tenant),
        )
        if watched == known and watched.since == stored_since:
            return watched
        with queue.atomically():
            queue.repos.put(watched)
            # If only the queue knows it, coralbot.db was lost, and a backfill finds people's preferences.
            if served is None or stored_since is None:
                self.start_backfill(tenant, repo, now)
            if since < now or (served and served.listing.is_archived != listing.is_archived):
                queue.jobs.ensure(Task.SWEEP, Event(tenant, SubjectKind.REPO, repo), now)
        self._tenants.state.watched_since.put(tenant, repo, watched.since)
        return watched

    def start_backfill(self, tenant: str, repo: Repo, now: Timestamp) -> None:
        """Queue an import of a repository's whole history."""
        with self._queue.atomically():
            self._queue.backfills.put(tenant, BackfillProgress(repo, now))
            self._queue.jobs.ensure(Task.BACKFILL, Event(tenant, SubjectKind.REPO, repo), now)

    def remove(self, tenant: str, repo: Repo, now: Timestamp, new_tenant: str | None = None) -> None:
        """Stop serving a repository. Its data stays until the purge, and its events go to its next tenant."""
        known = self._queue.repos.get(tenant, repo)
        if known is None or known.removed_at is not None:
            return
        # It may no longer be public, so reasons must stop quoting it.
        self._tenants.tenant(tenant).graph.put_repo(replace(known.listing.repo, is_private=True), now)
        self._tenants.forget(tenant, repo)
        # Other credentials may just not see it, and then it is never purged.
        credentials = known.credentials if known.credentials == self._tenants.credentials(tenant) else None
        with self._queue.atomically():
            self._queue.repos.put(replace(known, credentials=credentials, removed_at=now))
            if new_tenant:
                self._queue.jobs.hand_over(tenant, repo, new_tenant)
            self._queue.jobs.drop(tenant, repo)
        self._tenants.state.watched_since.delete(repo)
        log.info("%s has left the tenant %s.", known.listing.repo.name, tenant)

    def purge_tenant(self, name: str, now: Timestamp) -> bool:
        """Delete a tenant's data if that is due. Call this just after the forge confirms its removal."""
        tenant = self._queue.tenants.get(name)
        if tenant is None or not self._is_purge_due(name, tenant, now) or self._tenants.has_other_jobs(name):
            return False
        for watched in self._queue.repos.of(name):
            self._forget_unless_moved(watched)
        self._tenants.state.forget_tenant(name)
        self._tenants.close(name)
        shutil.rmtree(self._tenants.data.tenant(name).folder)
        delete_quarantined(self._tenants.data.root)
        # Last, so that a purge that is cut short is still due.
        self._queue.forget_tenant(name)
        for path in (self._tenants.data.root / each for each in SHARED_DATABASES):
            if not compact(path):
                log.warning("A reader keeps purged rows in the log of %s until it is next reused.", path.name)
        return True

    def purge_repos(self, tenant: str, now: Timestamp) -> None:
        """Delete the repositories that are due. Call this just after the forge has listed the tenant's."""
        for watched in self._queue.repos.of(tenant):
            repo = watched.listing.repo
            if self._is_purge_due(tenant, watched, now) and not isinstance(
                self.check_repo(tenant, repo, now), WatchedRepo
            ):
                self._tenants.tenant(tenant).graph.remove_repo(repo)
                for folder in (self._tenants.data.root, self._tenants.tenant(tenant).folder):
                    delete_quarantined(folder)
                self._forget_unless_moved(watched)
                self._queue.forget_repo(tenant, repo)
                log.info("Purged %s from the tenant %s.", repo.name, tenant)

    def _is_purge_due(self, tenant: str, subject: WatchedTenant | WatchedRepo, now: Timestamp) -> bool:
        if subject.removed_at is None or subject.credentials != self._tenants.credentials(tenant):
            return False
        return now >= subject.removed_at + self._purge_delay_seconds

    def _forget_unless_moved(self, watched: WatchedRepo) -> None:
        """Delete the bot's state of a repository, unless it follows the repository to another tenant."""
        if self._queue.repos.latest(watched.listing.repo) == watched:
            self._tenants.state.forget_repo(watched.listing.repo)
