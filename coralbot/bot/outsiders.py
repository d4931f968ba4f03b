"""Limits on the work that people who are not members of a public repository can cause."""

import threading
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from coralbot.domain import Change, Delivery, Person

MINUTE = 60
HOUR = 3_600
MAX_TRACKED = 10_000


class RateLimit(NamedTuple):
    uses: int
    seconds: int


# GitHub takes one write a second, and 500 an hour. The rest of them is kept for suggestions and members.
COMMAND_WRITES_FOR_EACH = (RateLimit(4, MINUTE), RateLimit(20, HOUR))
COMMAND_WRITES_FOR_ALL = (RateLimit(15, MINUTE), RateLimit(100, HOUR))
SUGGESTION_WRITES_FOR_EACH = (RateLimit(30, HOUR),)
COMMENTS_FOR_EACH = (RateLimit(20, HOUR),)


class RateLimiter:
    """Counts uses for each key over sliding windows of time, in memory."""

    def __init__(self, limits: Sequence[RateLimit]) -> None:
        self._limits = limits
        self._kept = max(limit.uses for limit in limits)
        self._times: LRUCache[Hashable, list[float]] = LRUCache(MAX_TRACKED)

    def allows(self, key: Hashable, now: float) -> bool:
        times = self._times.get(key, [])
        return all(sum(0 <= now - at < seconds for at in times) < uses for uses, seconds in self._limits)

    def count(self, key: Hashable, now: float, uses: int = 1) -> None:
        self._times[key] = [*self._times.get(key, []), *[now] * uses][-self._kept :]


class OutsiderWrites:
    """The writes that outsiders have caused in one tenant, across all of its pull requests."""

    def __init__(self) -> None:
        self._by_each = RateLimiter(COMMAND_WRITES_FOR_EACH)
        self._by_all = RateLimiter(COMMAND_WRITES_FOR_ALL)
        self._suggestions = RateLimiter(SUGGESTION_WRITES_FOR_EACH)

    def allows_command(self, author: Person, now: float) -> bool:
        return self._by_each.allows(author.key, now) and self._by_all.allows(None, now)

    def count_command(self, author: Person, now: float, writes: int) -> None:
        self._by_each.count(author.key, now, writes)
        self._by_all.count(None, now, writes)

    def allows_suggestion(self, change: Change, now: float) -> bool:
        return not change.is_by_outsider or self._suggestions.allows(_author_key(change), now)

    def count_suggestion(self, change: Change, now: float, writes: int) -> None:
        if change.is_by_outsider:
            self._suggestions.count(_author_key(change), now, writes)


def _author_key(change: Change) -> str:
    return change.author.key if change.author else ""


class OutsiderComments:
    """Decides which webhooks about outsiders' comments get a job. The sweep reads the rest together."""

    def __init__(self) -> None:
        self._comments = RateLimiter(COMMENTS_FOR_EACH)
        self._lock = threading.Lock()

    def admit(self, delivery: Delivery, now: float) -> bool:
        if not delivery.outsider:
            return True
        # Counted separately, so that a long discussion does not hold up the same person's command.
        key = delivery.outsider, "/suggest" in delivery.text.lower()
        with self._lock:
            is_allowed = self._comments.allows(key, now)
            if is_allowed:
                self._comments.count(key, now)
        return is_allowed
