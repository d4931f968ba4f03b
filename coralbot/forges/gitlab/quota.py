"""What is left of the account's request quota, and how fast an import may spend it."""

import time

from coralbot.forges.protocol import QuotaReserved
from coralbot.forges.replies import DEFAULT_WAIT_SECONDS, RESERVED_SHARE

HOUR = 3_600
# GitLab.com's plans: Free, Premium and Ultimate. Replies show the hourly limit only once it is nearly spent.
HOURLY_BY_MINUTE_LIMIT = {100: 5_000, 1_250: 15_000, 2_000: 25_000}
BURST_SECONDS = 60
# Under a very low limit, an import still gets a page through at the start of each period.
MAX_KEPT_SHARE = 0.75


class Quota:
    """Follows the RateLimit headers, and the rate of all requests with a leaky bucket."""

    def __init__(self) -> None:
        self._limit = self._left = self._hourly_limit = 0
        self._resets_at = 0.0
        # When the requests so far would have ended, had they been sent at an import's pace.
        self._paced_until = 0.0

    def count_request(self, limit: int | None, left: int | None, resets_at: int | None) -> None:
        now = time.time()
        if limit and left is not None:
            self._limit, self._left = limit, left
            self._resets_at = min(resets_at or now + DEFAULT_WAIT_SECONDS, now + HOUR)
            self._hourly_limit = HOURLY_BY_MINUTE_LIMIT.get(limit, self._hourly_limit)
        if self._hourly_limit:
            seconds_each = HOUR / (self._hourly_limit * (1 - RESERVED_SHARE))
            self._paced_until = min(max(self._paced_until, now) + seconds_each, now + HOUR)

    def keep_reserve(self, share: float) -> None:
        wait = self._resets_at - time.time()
        if wait > 0 and self._left < self._limit * share:
            raise QuotaReserved("The rest of GitLab's quota is kept for live events", max(wait, 1))

    def before_import(self, cost: int) -> None:
        """Raise `QuotaReserved` unless this many requests would leave enough for live events."""
        if self._limit:
            self.keep_reserve(min(RESERVED_SHARE + cost / self._limit, MAX_KEPT_SHARE))
        ahead = self._paced_until - time.time()
        if ahead > BURST_SECONDS:
            raise QuotaReserved("The import is paced to stay within GitLab's hourly limit", ahead)
