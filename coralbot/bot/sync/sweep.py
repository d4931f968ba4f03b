"""The sweep, which finds what webhooks missed: new tenants, their repositories, and what changed in each."""

from dataclasses import replace

from coralbot.bot.sync.repositories import RepositorySync
from coralbot.bot.tenants import TenantCache, kind_of
from coralbot.config.instance import WatchingSettings
from coralbot.domain import DAY, Change, Delivery, Event, Intent, SubjectKind, Timestamp
from coralbot.domain.sync import RecentUpdate, TenantStatus
from coralbot.domain.text import digest
from coralbot.forges.http import RESERVED_SHARE
from coralbot.forges.protocol import QuotaReserved
from coralbot.storage.graph.retention import next_work_items
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import Task
from coralbot.storage.queue.last_seen import LastSeen
from coralbot.storage.queue.repositories import BackfillProgress, WatchedRepo

# Each look starts this long before the last, since a forge's clock and its lists can lag.
OVERLAP_SECONDS = 600
# Forges give whole seconds, so a state that was read sooner than this may have changed under the same time.
SETTLE_SECONDS = 2
IDLE_AFTER = DAY
IDLE_INTERVALS = 12
# Catching up after a long downtime, or from an old backup, must not wake abandoned pull requests.
ABANDONED_AFTER = 14 * DAY


def is_worth_sweeping(watched: WatchedRepo, now: Timestamp, interval: int) -> bool:
    """A forge's time of last activity overlooks some events, so an idle repository is still swept, seldom."""
    active_at = max(watched.active_at, watched.listing.last_activity or 0)
    intervals = IDLE_INTERVALS if watched.swept_at - active_at > IDLE_AFTER else 1
    return not 0 <= now - watched.swept_at < (intervals - 0.5) * interval


def after_clock_reset(watched: WatchedRepo, now: Timestamp) -> WatchedRepo:
    """Once the clock has been set back, only the latest find, which the forge timed, is sure to be past."""
    if watched.swept_at <= now:
        return watched
    return replace(watched, since=min(watched.since, now), swept_at=min(watched.active_at, now))


def has_changed(touched: RecentUpdate, mark: LastSeen) -> bool:
    settled_at = touched.updated_at + touched.blind_seconds + SETTLE_SECONDS
    return touched.updated_at > mark.updated_at or mark.read_at < settled_at


def first_intent(touched: RecentUpdate, mark: LastSeen, since: Timestamp, now: Timestamp) -> Intent:
    """Of a pull request that was seen before, only a reading can tell what is owed."""
    is_new = touched.is_change and mark == LastSeen()
    is_owed = is_new and _is_owed(touched.created_at, touched.updated_at, since, now)
    return Intent.SUGGEST if is_owed else Intent.RECORD


def _is_owed(created_at: Timestamp, updated_at: Timestamp, since: Timestamp, now: Timestamp) -> bool:
    return created_at >= since and now - updated_at < ABANDONED_AFTER


def seen_after(
    mark: LastSeen, change: Change, intent: Intent, since: Timestamp, read_at: Timestamp
) -> LastSeen:
    """After the bot has handled this state with this intent, in a repository watched from `since`."""
    seen = LastSeen(change.updated_at or change.created_at, read_at)
    if change.is_draft or change.closed_at is not None:
        return seen
    if not (mark.is_answered or intent is Intent.SUGGEST):
        is_owed = _is_owed(change.created_at, seen.updated_at, since, read_at)
        return replace(seen, owed=Intent.SUGGEST) if is_owed else seen
    content = digest(change.title, change.body, change.files, change.diff)
    if intent is Intent.RECORD and content != mark.digest:
        return replace(seen, is_answered=True, digest=mark.digest, owed=Intent.REFRESH)
    return replace(seen, is_answered=True, digest=content)


SWEEP = "sweep"
"""Stands for a delivery's id in what a sweep has found."""

WORK_ITEM_CHECK_SECONDS = 300
WORK_ITEMS_PER_CHECK = 100
PLACEHOLDER_CHECK_SECONDS = 14 * DAY


class Sweep:
    def __init__(
        self, queue: Queue, clients: TenantCache, roster: RepositorySync, settings: WatchingSettings
    ) -> None:
        self._queue = queue
        self._tenants = clients
        self._repositories = roster
        self._settings = settings
        # Those that were swept in full since the start, or since they were last inactive.
        self._caught_up: set[str] = set()
        # For each tenant, the last issue that was read again, and when.
        self._items_checked: dict[str, tuple[str | None, Timestamp]] = {}

    def begin(self, now: Timestamp) -> None:
        with self._queue.atomically():
            for name in [*(kind.unplaced for kind in self._tenants.hosts), *self.known_tenants()]:
                self.request(name, now)
            self._queue.jobs.pull_forward(now)
            self._queue.deliveries.prune(now - self._settings.keep_deliveries_days * DAY)
            self._queue.marks.prune(now - self._settings.keep_deliveries_days * DAY)
        self._tenants.state.prune(now)

    def known_tenants(self) -> list[str]:
        return [each.name for each in self._queue.tenants.all() if kind_of(each.name) in self._tenants.hosts]

    def request(self, tenant: str, now: Timestamp) -> None:
        self._queue.jobs.ensure(Task.SWEEP, Event(tenant, SubjectKind.TENANT), now)

    def check_tenant(self, name: str, now: Timestamp) -> TenantStatus:
        standing = self._repositories.check_tenant(name, now)
        if standing is not TenantStatus.ACTIVE:
            self._caught_up.discard(name)
        return standing

    def host(self, unplaced: str, now: Timestamp) -> str:
        new = set(self._tenants.host(unplaced).tenants()) - set(self.known_tenants())
        for name in sorted(new):
            self.request(name, now)
        return f"found {len(new):,} new tenants" if new else ""

    def tenant(self, name: str, now: Timestamp) -> str:
        if self.check_tenant(name, now) is not TenantStatus.ACTIVE:
            return "purged" if self._repositories.purge_tenant(name, now) else ""
        listings = [each for each in self._tenants.forge(name).repositories() if each.tenant == name]
        jobs, interval = self._queue.jobs, self._settings.sweep_seconds
        is_full = name not in self._caught_up
        for listing in listings:
            watched = self._repositories.watch(listing, now)
            is_due = (is_full and watched.since < now) or is_worth_sweeping(watched, now, interval)
            if is_due and not listing.is_archived:
                jobs.ensure(Task.SWEEP, Event(name, SubjectKind.REPO, listing.repo), now)
        listed = {listing.repo.key for listing in listings}
        for watched in self._queue.repos.of(name):
            # A list that shifts between its pages can leave one out, so absence is only a reason to ask.
            if watched.removed_at is None and watched.listing.repo.key not in listed:
                jobs.add(Event(name, SubjectKind.REPO, watched.listing.repo), now, SWEEP)
        if is_full:
            jobs.retry([job for job in jobs.failed(name) if job.task is Task.BACKFILL], now)
        self._caught_up.add(name)
        self._repositories.purge_repos(name, now)
        self._check_work_items(name, now)
        self._import_placeholders_again(name, listed, now)
        return f"listed {len(listings):,} repositories" if is_full else ""

    def _check_work_items(self, name: str, now: Timestamp) -> None:
        """Read a few stored issues again, each in its turn, as no list of changes shows a deleted one."""
        last_key, checked_at = self._items_checked.get(name, (None, 0))
        if 0 <= now - checked_at < WORK_ITEM_CHECK_SECONDS or not self._tenants.tenant(name).has_graph:
            return
        graph = self._tenants.tenant(name).graph
        if keys := next_work_items(graph, last_key, WORK_ITEMS_PER_CHECK):
            try:
                self._tenants.forge(name).keep_reserve(RESERVED_SHARE)
            except QuotaReserved:
                return
            graph.put_work_items(self._tenants.forge(name).work_items(*keys))
        self._items_checked[name] = keys[-1] if keys else None, now

    def _import_placeholders_again(self, name: str, listed: set[str], now: Timestamp) -> None:
        """Reassigning an imported account's work marks nothing as changed, so only a new import finds it."""
        for progress in self._queue.backfills.of(name):
            is_due = progress.is_done and now - progress.started_at >= PLACEHOLDER_CHECK_SECONDS
            if is_due and progress.has_placeholders and progress.repo.key in listed:
                with self._queue.atomically():
                    self._queue.backfills.put(name, BackfillProgress(progress.repo, now))
                    self._queue.jobs.ensure(Task.BACKFILL, Event(name, SubjectKind.REPO, progress.repo), now)

    def _keep_reserve(self, tenant: str) -> None:
        if not self._tenants.is_polling(tenant):
            self._tenants.forge(tenant).keep_reserve(RESERVED_SHARE)

    def repo(self, watched: WatchedRepo, now: Timestamp) -> str:
        watched = after_clock_reset(watched, now)
        tenant, repo, marks = watched.listing.tenant, watched.listing.repo, self._queue.marks
        # What came before the repository was watched is the backfill's.
        since = max(watched.swept_at - OVERLAP_SECONDS, watched.since)
        self._keep_reserve(tenant)
        found = self._tenants.forge(tenant).touched_since(repo, since)
        missed = {event: marks.get(event) for event in marks.owed(tenant, repo)}
        for touched in found:
            kind = SubjectKind.CHANGE if touched.is_change else SubjectKind.WORK_ITEM
            event = Event(tenant, kind, repo, touched.number)
            if has_changed(touched, mark := marks.get(event)):
                event = replace(event, intent=first_intent(touched, mark, watched.since, now))
                missed[event] = replace(mark, updated_at=touched.updated_at, read_at=now)
        for event, mark in missed.items():
            with self._queue.atomically():
                self._queue.receive(Delivery(SWEEP, "found by a sweep", (event,)), now)
                marks.put(event, replace(mark, owed=Intent.RECORD))
        active_at = max([watched.active_at, *(touched.updated_at for touched in found)])
        self._queue.repos.put(replace(watched, swept_at=now, active_at=active_at))
        return f"found {len(missed):,} to catch up with" if missed else ""
