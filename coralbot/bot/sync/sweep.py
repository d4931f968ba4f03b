"""The sweep, which finds what webhooks missed: new tenants, their repositories, and what changed in each."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from coralbot.bot.sync.repositories import RepositorySync
from coralbot.bot.tenants import TenantCache, kind_of
from coralbot.config.operator import WatchingSettings
from coralbot.domain import DAY, Change, Delivery, Event, ForgeKind, Intent, SubjectKind, Timestamp
from coralbot.domain.sync import RecentUpdate, RepoListing, TenantOverview, TenantStatus
from coralbot.domain.text import digest, plural
from coralbot.forges.errors import QuotaReserved
from coralbot.forges.http import RESERVED_SHARE
from coralbot.storage.graph.retention import next_work_items
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import Task
from coralbot.storage.queue.repositories import LastSeen, WatchedRepo

# Each sweep starts this long before the last, since a forge's clock and its lists can lag.
OVERLAP_SECONDS = 600
# Forges give whole seconds, so a state that was read sooner than this may have changed under the same time.
SETTLE_SECONDS = 2
# The most that `RecentUpdate.blind_seconds` can be.
MAX_BLIND_SECONDS = 60
IDLE_AFTER_SECONDS = DAY
IDLE_INTERVALS = 12
# Catching up after a long downtime, or from an old backup, must not wake abandoned pull requests.
ABANDONED_AFTER_SECONDS = 14 * DAY
WORK_ITEM_CHECK_SECONDS = 300
# Where tenants share a quota, the checks of their issues are this far apart for each of their repositories.
WORK_ITEM_CHECK_SECONDS_PER_REPO = 10
# How often an inactive tenant, or an invalid settings file, is looked at again.
RECHECK_SECONDS = 600
WORK_ITEMS_PER_CHECK = 100
# Raise it when a backfill stores new facts, so that history is read again.
BACKFILL_VERSION = 2
PLACEHOLDER_CHECK_SECONDS = 14 * DAY

# The delivery id of the events that a sweep finds.
SWEEP = "sweep"


def is_worth_sweeping(watched: WatchedRepo, now: Timestamp, interval: int) -> bool:
    """Whether a repository is due, if the forge did not say when it last changed. Idle ones seldom are."""
    active_at = max(watched.active_at, watched.listing.last_activity or 0)
    intervals = IDLE_INTERVALS if watched.swept_at - active_at > IDLE_AFTER_SECONDS else 1
    return not 0 <= now - watched.swept_at < (intervals - 0.5) * interval


def may_have_news(watched: WatchedRepo, last_update: Timestamp, now: Timestamp) -> bool:
    """Whether a repository is due, given when the forge says that it last changed."""
    is_in_range = last_update >= max(watched.swept_at - OVERLAP_SECONDS, watched.since)
    is_unsettled = watched.swept_at < last_update + MAX_BLIND_SECONDS + SETTLE_SECONDS
    if is_in_range and (last_update > watched.active_at or is_unsettled):
        return True
    # In case the forge is wrong, each is asked within a day. Their ids spread them over its second half.
    return not 0 <= now - watched.swept_at < DAY // 2 + (watched.listing.repo.id or 0) % 12 * DAY // 24


def after_clock_reset(watched: WatchedRepo, now: Timestamp) -> WatchedRepo:
    """Return a repository with its times moved back, if the clock has been set back past them.

    Only the last update found, which the forge timed, is then sure to be in the past.
    """
    if watched.swept_at <= now:
        return watched
    return replace(watched, since=min(watched.since, now), swept_at=min(watched.active_at, now))


def has_changed(update: RecentUpdate, last_seen: LastSeen) -> bool:
    settled_at = update.updated_at + update.blind_seconds + SETTLE_SECONDS
    return update.updated_at > last_seen.updated_at or last_seen.read_at < settled_at


def first_intent(update: RecentUpdate, last_seen: LastSeen, since: Timestamp, now: Timestamp) -> Intent:
    """Return the intent of a found update. A pull request seen before is read before more is decided."""
    is_new = update.is_change and last_seen == LastSeen()
    needs_suggestions = is_new and _needs_suggestions(update.created_at, update.updated_at, since, now)
    return Intent.SUGGEST if needs_suggestions else Intent.RECORD


def _needs_suggestions(
    created_at: Timestamp, updated_at: Timestamp, since: Timestamp, now: Timestamp
) -> bool:
    return created_at >= since and now - updated_at < ABANDONED_AFTER_SECONDS


def seen_after(
    last_seen: LastSeen, change: Change, intent: Intent, since: Timestamp, read_at: Timestamp
) -> LastSeen:
    """Return what was last seen of a change, once the bot has handled it with this intent."""
    seen = LastSeen(change.updated_at or change.created_at, read_at)
    if change.is_draft or change.closed_at is not None:
        return seen
    if not (last_seen.is_answered or intent is Intent.SUGGEST):
        needs_suggestions = _needs_suggestions(change.created_at, seen.updated_at, since, read_at)
        return replace(seen, owed=Intent.SUGGEST) if needs_suggestions else seen
    content = digest(change.title, change.body, change.files, change.diff)
    if intent is Intent.RECORD and content != last_seen.digest:
        return replace(seen, is_answered=True, digest=last_seen.digest, owed=Intent.REFRESH)
    return replace(seen, is_answered=True, digest=content)


class Sweep:
    """The three levels of a sweep: a forge, a tenant and a repository. Each queues jobs for the next."""

    def __init__(
        self, queue: Queue, tenants: TenantCache, repositories: RepositorySync, settings: WatchingSettings
    ) -> None:
        self._queue = queue
        self._tenants = tenants
        self._repositories = repositories
        self._settings = settings
        # The worker sets this once it has run all the jobs of the last sweep.
        self.is_finished = True
        # The tenants that were swept in full since the start, or since they were last inactive.
        self._caught_up: set[str] = set()
        # For each tenant, the last issue that was read again, and when.
        self._last_item_checked: dict[str, tuple[str | None, Timestamp]] = {}
        # What the sweep of a forge learned of each tenant, until that tenant's sweep has used it.
        self._overviews: dict[str, TenantOverview] = {}
        # For each forge, the number of repositories in its overview.
        self._shared_repos: dict[ForgeKind, int] = {}
        self._status_checked_at: dict[str, Timestamp] = {}

    def begin(self, now: Timestamp) -> None:
        """Queue a sweep of every forge."""
        with self._queue.atomically():
            for kind in self._tenants.hosts:
                self.request(kind.unplaced, now)
            self._queue.jobs.pull_forward(now)
        self.is_finished = False

    def known_tenants(self) -> list[str]:
        return [each.name for each in self._queue.tenants.all() if kind_of(each.name) in self._tenants.hosts]

    def request(self, tenant: str, now: Timestamp) -> None:
        """Queue a sweep that asks the forge afresh."""
        self._overviews.pop(tenant, None)
        self._queue.jobs.ensure(Task.SWEEP, Event(tenant, SubjectKind.TENANT), now)

    def check_tenant(self, name: str, now: Timestamp) -> TenantStatus:
        standing = self._repositories.check_tenant(name, now)
        self._status_checked_at[name] = now
        if standing is not TenantStatus.ACTIVE:
            self._caught_up.discard(name)
        return standing

    def sweep_host(self, unplaced: str, now: Timestamp) -> str:
        """Queue a sweep of each of a forge's tenants, with what one overview says of them all."""
        overviews = self._tenants.host(unplaced).overview(now)
        self._shared_repos[kind_of(unplaced)] = sum(len(each.listings or ()) for each in overviews.values())
        known = {
            each.name: each for each in self._queue.tenants.all() if kind_of(each.name) is kind_of(unplaced)
        }
        active = {name for name, each in overviews.items() if each.status is TenantStatus.ACTIVE}
        with self._queue.atomically():
            for name in sorted(known.keys() | overviews.keys()):
                is_inactive = (
                    name not in active and name in known and known[name].standing is not TenantStatus.ACTIVE
                )
                # Telling a suspension from a removal can take the whole list again.
                if not (is_inactive and 0 <= now - self._status_checked_at.get(name, 0) < RECHECK_SECONDS):
                    self.request(name, now)
        self._overviews |= {name: overviews[name] for name in active}
        new = overviews.keys() - known.keys()
        return f"found {plural(len(new), 'new tenant')}" if new else ""

    def sweep_tenant(self, name: str, now: Timestamp) -> str:
        """Update a tenant's repositories, queue sweeps of those that are due, and purge what has expired."""
        overview = self._overviews.pop(name, None)
        is_known_active = overview is not None and self._is_served(name)
        if not is_known_active and self.check_tenant(name, now) is not TenantStatus.ACTIVE:
            return "purged" if self._repositories.purge_tenant(name, now) else ""
        may_be_old = overview is not None and overview.listings is not None
        if overview is None or overview.listings is None:
            overview = self._tenants.forge(name).overview()
        jobs, is_full = self._queue.jobs, name not in self._caught_up
        served = self._watch_all(name, overview.listings or (), may_be_old, is_full, now)
        for watched in self._due(name, served, overview.last_updates, is_full, now):
            jobs.ensure(Task.SWEEP, Event(name, SubjectKind.REPO, watched.listing.repo), now)
        listed = {watched.listing.repo.key for watched in served}
        for watched in self._queue.repos.of(name):
            # A list that shifts between its pages can leave one out, so absence is only a reason to ask.
            if watched.removed_at is None and watched.listing.repo.key not in listed:
                jobs.add(Event(name, SubjectKind.REPO, watched.listing.repo), now, SWEEP)
        if is_full:
            jobs.retry([job for job in jobs.failed(name) if job.task is Task.BACKFILL], now)
        self._caught_up.add(name)
        self._repositories.purge_repos(name, now)
        self._check_work_items(name, now)
        self._repeat_backfills(name, listed, now)
        return f"listed {len(listed):,} repositories" if is_full else ""

    def _is_served(self, name: str) -> bool:
        known = self._queue.tenants.get(name)
        credentials = self._tenants.credentials(name)
        return known is not None and (known.standing, known.credentials) == (TenantStatus.ACTIVE, credentials)

    def _watch_all(
        self, name: str, listings: Sequence[RepoListing], may_be_old: bool, is_full: bool, now: Timestamp
    ) -> list[WatchedRepo]:
        """Store the listings that are the tenant's. Most are unchanged, and one query finds those."""
        stored = [] if is_full else self._queue.repos.of(name)
        credentials = self._tenants.credentials(name)
        same = {x.listing: x for x in stored if x.removed_at is None and x.credentials == credentials}
        served = [same[listing] for listing in listings if listing in same]
        for listing in (each for each in listings if each not in same):
            current = self._confirmed(listing) if may_be_old else listing
            if current and current.tenant == name:
                served.append(self._repositories.watch(current, now))
        return served

    def _confirmed(self, listing: RepoListing) -> RepoListing | None:
        """Fetch a listing again if it contradicts what is stored, which a webhook may have brought since."""
        known = self._queue.repos.latest(listing.repo)
        if known is None:
            return listing
        is_same = (
            known.removed_at is None
            and replace(known.listing, last_activity=listing.last_activity) == listing
        )
        return listing if is_same else self._tenants.forge(listing.tenant).repository(listing.repo)

    def _due(
        self,
        name: str,
        served: Sequence[WatchedRepo],
        last_updates: Mapping[str, Timestamp],
        is_full: bool,
        now: Timestamp,
    ) -> Iterator[WatchedRepo]:
        owing = self._queue.last_seen.repos_with_owed(name)
        # A push that mends a settings file changes no pull request.
        invalid = self._tenants.state.settings_files.problems()
        for watched in served:
            key = watched.listing.repo.key
            if key in last_updates:
                is_due = may_have_news(watched, last_updates[key], now) or key in owing
                is_due |= key in invalid and now - watched.swept_at >= RECHECK_SECONDS
            else:
                is_due = is_full and watched.since < now
                is_due |= is_worth_sweeping(watched, now, self._settings.sweep_seconds)
            if is_due and not watched.listing.is_archived:
                yield watched

    def sweep_repo(self, watched: WatchedRepo, now: Timestamp) -> str:
        """Queue an event for each pull request or issue that changed since the bot last saw it."""
        watched = after_clock_reset(watched, now)
        tenant, repo, marks = watched.listing.tenant, watched.listing.repo, self._queue.last_seen
        # What came before the repository was watched is the backfill's.
        since = max(watched.swept_at - OVERLAP_SECONDS, watched.since)
        if not self._tenants.is_polling(tenant):
            self._tenants.forge(tenant).keep_reserve(RESERVED_SHARE)
        found = self._tenants.forge(tenant).updated_since(repo, since)
        missed = {event: marks.get(event) for event in marks.owed(tenant, repo)}
        for update in found:
            kind = SubjectKind.CHANGE if update.is_change else SubjectKind.WORK_ITEM
            event = Event(tenant, kind, repo, update.number)
            if has_changed(update, last_seen := marks.get(event)):
                event = replace(event, intent=first_intent(update, last_seen, watched.since, now))
                missed[event] = replace(last_seen, updated_at=update.updated_at, read_at=now)
        for event, last_seen in missed.items():
            with self._queue.atomically():
                self._queue.receive(Delivery(SWEEP, "found by a sweep", (event,)), now)
                marks.put(event, replace(last_seen, owed=Intent.RECORD))
        active_at = max([watched.active_at, *(update.updated_at for update in found)])
        self._queue.repos.put_sweep_times(replace(watched, swept_at=now, active_at=active_at))
        return f"found {len(missed):,} to catch up with" if missed else ""

    def _check_work_items(self, name: str, now: Timestamp) -> None:
        """Read a few stored issues again, each in its turn, as no list of changes shows a deleted one."""
        last_key, checked_at = self._last_item_checked.get(name, (None, 0))
        shared_repos = self._shared_repos.get(kind_of(name), 0)
        interval = max(WORK_ITEM_CHECK_SECONDS, shared_repos * WORK_ITEM_CHECK_SECONDS_PER_REPO)
        if 0 <= now - checked_at < interval or not self._tenants.tenant(name).has_graph:
            return
        graph = self._tenants.tenant(name).graph
        if keys := next_work_items(graph, last_key, WORK_ITEMS_PER_CHECK):
            try:
                self._tenants.forge(name).keep_reserve(RESERVED_SHARE)
            except QuotaReserved:
                return
            graph.put_work_items(self._tenants.forge(name).work_items(*keys))
        self._last_item_checked[name] = keys[-1] if keys else None, now

    def _repeat_backfills(self, name: str, listed: set[str], now: Timestamp) -> None:
        """Repeat each backfill that an older version made, or that met placeholder accounts.

        Reassigning a placeholder's work marks nothing as changed, so only a new import finds it.
        """
        for progress in self._queue.backfills.of(name):
            is_old = now - progress.started_at >= PLACEHOLDER_CHECK_SECONDS
            is_due = progress.version < BACKFILL_VERSION or (progress.has_placeholders and is_old)
            if is_due and progress.is_done and progress.repo.key in listed:
                self._repositories.start_backfill(name, progress.repo, now)
