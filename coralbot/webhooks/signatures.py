"""The record of which recent webhooks were authentic, for the status page."""

import threading
from collections import deque
from dataclasses import dataclass
from itertools import groupby

from coralbot.domain import ForgeKind

MAX_DELIVERIES_KEPT = 20


@dataclass(frozen=True)
class Refusals:
    """How many of a forge's `total` latest webhooks were refused, and when the last of them was."""

    forge: ForgeKind
    count: int
    total: int
    last_at: float


class SignatureLog:
    """The latest checks of each forge's webhooks. They stay in memory, so a stranger causes no write."""

    def __init__(self) -> None:
        self._checks: dict[ForgeKind, deque[tuple[bool, float]]] = {
            kind: deque(maxlen=MAX_DELIVERIES_KEPT) for kind in ForgeKind
        }
        self._lock = threading.Lock()

    def record(self, forge: ForgeKind, is_authentic: bool, now: float) -> None:
        with self._lock:
            self._checks[forge].append((is_authentic, now))

    def refusals(self) -> list[Refusals]:
        """Return the forges whose latest webhook was refused, or whose refusals recur among good ones."""
        found = []
        with self._lock:
            for forge, checks in self._checks.items():
                times = [at for is_authentic, at in checks if not is_authentic]
                runs = [is_authentic for is_authentic, _ in groupby(each for each, _ in checks)]
                if times and (not runs[-1] or runs.count(False) > 1):
                    found.append(Refusals(forge, len(times), len(checks), times[-1]))
        return found
