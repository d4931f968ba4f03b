"""Keeping writes within a forge's published limits."""

import time
from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

from coralbot.forges.protocol import RateLimited

# A longer wait goes back to the queue, so that the worker can serve other tenants meanwhile.
MAX_SLEEP_SECONDS = 1.0


class WriteLimit(NamedTuple):
    writes: int
    seconds: float


class Throttle:
    def __init__(self, limits: Sequence[WriteLimit]) -> None:
        self._limits = limits
        self._times: deque[float] = deque(maxlen=max((limit.writes for limit in limits), default=0))

    def before_write(self) -> None:
        now, full = time.monotonic(), [limit for limit in self._limits if len(self._times) >= limit.writes]
        wait = max([0, *(limit.seconds - (now - self._times[-limit.writes]) for limit in full)])
        if wait > MAX_SLEEP_SECONDS:
            raise RateLimited("The bot has made as many writes as the forge allows for now", wait)
        time.sleep(wait)
        self._times.append(time.monotonic())
