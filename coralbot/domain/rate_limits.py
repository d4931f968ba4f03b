"""Rate limits over sliding windows of time, counted in memory."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

from cachetools import LRUCache

MAX_KEYS = 10_000
# A use may be booked a moment ahead. One that is further ahead was counted before the clock was set back.
MAX_SECONDS_AHEAD = 10


class RateLimit(NamedTuple):
    """The number of uses that are allowed in a period."""

    uses: int
    seconds: float


class RateLimiter:
    """Counts the uses of each key against some limits. Callers that share one between threads lock it."""

    def __init__(self, limits: Sequence[RateLimit]) -> None:
        self.limits = limits
        self._kept = max((limit.uses for limit in limits), default=1)
        self._times: LRUCache[Hashable, list[float]] = LRUCache(MAX_KEYS)

    def seconds_to_wait(self, now: float, key: Hashable = None) -> float:
        """Return how long it is until the next use is allowed, which is 0 if it is allowed now."""
        times = sorted(at for at in self._times.get(key, []) if at <= now + MAX_SECONDS_AHEAD)
        return max(
            [0, *(times[-uses] + seconds - now for uses, seconds in self.limits if len(times) >= uses)]
        )

    def count(self, at: float, key: Hashable = None, uses: int = 1) -> None:
        self._times[key] = [*self._times.get(key, []), *[at] * uses][-self._kept :]
