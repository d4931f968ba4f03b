"""What a sweep looks at, and what it makes of it: values in, values out."""

from dataclasses import replace

from coralbot.bot.digests import digest
from coralbot.domain import DAY, Change, Intent, Timestamp
from coralbot.domain.watching import RecentUpdate
from coralbot.storage.queue.marks import LastSeen
from coralbot.storage.queue.watched import WatchedRepo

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
