"""Limits on the work that people who are not members of a public repository can cause."""

import threading
from collections.abc import Sequence

from coralbot.domain import HOUR, Delivery, Person
from coralbot.domain.rate_limits import RateLimit, RateLimiter

MINUTE = 60

# GitHub takes one write a second, and 500 an hour. The rest of them is kept for suggestions and members.
COMMAND_WRITES_FOR_EACH = (RateLimit(4, MINUTE), RateLimit(20, HOUR))
COMMAND_WRITES_FOR_ALL = (RateLimit(15, MINUTE), RateLimit(100, HOUR))
SUGGESTION_WRITES_FOR_EACH = (RateLimit(30, HOUR),)
SUGGESTION_WRITES_FOR_ALL = (RateLimit(200, HOUR),)
EVENTS_FOR_EACH = (RateLimit(20, HOUR),)


class Allowance:
    """Limits for each outsider, and for all of them together."""

    def __init__(self, for_each: Sequence[RateLimit], for_all: Sequence[RateLimit]) -> None:
        self._each, self._all = RateLimiter(for_each), RateLimiter(for_all)

    def allows(self, person: Person | None, now: float) -> bool:
        own_wait = self._each.seconds_to_wait(now, person and person.key)
        return max(own_wait, self._all.seconds_to_wait(now)) == 0

    def count(self, person: Person | None, now: float, uses: int) -> None:
        self._each.count(now, person and person.key, uses)
        self._all.count(now, uses=uses)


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
            is_allowed = self._events.seconds_to_wait(now, key) == 0
            if is_allowed:
                self._events.count(now, key)
        return is_allowed
