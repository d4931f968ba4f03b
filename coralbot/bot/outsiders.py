"""Limits on the work that people who are not members of a public repository can cause."""

import threading
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from cachetools import LRUCache

from coralbot.domain import Delivery, Person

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
SUGGESTION_WRITES_FOR_ALL = (RateLimit(200, HOUR),)
EVENTS_FOR_EACH = (RateLimit(20, HOUR),)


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


class Allowance:
    """Limits for each outsider, and for all of them together."""

    def __init__(self, for_each: Sequence[RateLimit], for_all: Sequence[RateLimit]) -> None:
        self._each, self._all = RateLimiter(for_each), RateLimiter(for_all)

    def allows(self, person: Person | None, now: float) -> bool:
        return self._each.allows(person and person.key, now) and self._all.allows(None, now)

    def count(self, person: Person | None, now: float, uses: int) -> None:
        self._each.count(person and person.key, now, uses)
        self._all.count(None, now, uses)


class OutsiderWrites:
    """The writes that outsiders have caused in one tenant, across all of its pull requests."""

    def __init__(self) -> None:
        self.commands = Allowance(COMMAND_WRITES_FOR_EACH, COMMAND_WRITES_FOR_ALL)
        self.suggestions = Allowance(SUGGESTION_WRITES_FOR_EACH, SUGGESTION_WRITES_FOR_ALL)


class OutsiderWebhooks:
    """Decides which of an outsider's webhooks get a job. The sweep reads the rest together."""

    def __init__(self) -> None:
        self._events = RateLimiter(EVENTS_FOR_EACH)
        self._lock = threading.Lock()

    def admit(self, delivery: Delivery, now: float) -> bool:
        if not delivery.outsider:
            return True
        # Counted separately, so that a long discussion holds up neither a command nor a new pull request.
        intent = max(event.intent for event in delivery.events)
        key = delivery.outsider, intent, "/suggest" in delivery.text.lower()
        with self._lock:
            is_allowed = self._events.allows(key, now)
            if is_allowed:
                self._events.count(key, now)
        return is_allowed
