"""Kaplan-Meier estimates of waiting times. A wait that has not ended counts for as long as it has lasted."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np


class Wait(NamedTuple):
    seconds: float
    has_ended: bool


class Estimate(NamedTuple):
    value: float
    variance: float


class SurvivalCurve:
    """The share that still waits after each time, with Greenwood's variance."""

    def __init__(self, waits: Sequence[Wait], weighted_by: Sequence[float] = ()) -> None:
        """There must be at least one wait."""
        seconds, has_ended = np.array([*zip(*waits, strict=True)], float)
        weights = np.array(weighted_by) if weighted_by else np.ones(len(waits))
        self._times, place = np.unique(seconds, return_inverse=True)
        at_risk = np.bincount(place, weights)[::-1].cumsum()[::-1]
        effective_at_risk = at_risk**2 / np.bincount(place, weights**2)[::-1].cumsum()[::-1]
        hazard = np.bincount(place, weights * has_ended) / at_risk
        self._waiting = np.cumprod(1 - hazard)
        divisor = (1 - hazard) * effective_at_risk
        self._variances = np.divide(hazard, divisor, out=np.zeros(len(hazard)), where=hazard < 1)

    def quantile(self, share: float) -> float | None:
        """Return the time by which this share had ended, or None if it has not yet."""
        reached = self._times[(1 - self._waiting).round(9) >= share]
        return float(reached[0]) if len(reached) else None

    def ended_within(self, seconds: float) -> Estimate:
        count = int(self._times.searchsorted(seconds, "right"))
        waiting = float(self._waiting[count - 1]) if count else 1.0
        return Estimate(1 - waiting, waiting**2 * float(self._variances[:count].sum()))

    def mean_log(self, shortest: float, longest: float) -> Estimate:
        """Return the restricted mean of the waits' logarithms: each wait is clipped to these limits."""
        steps = np.append(np.log(self._times.clip(shortest, longest)), math.log(longest))
        areas = self._waiting * np.diff(steps)
        remaining = areas[::-1].cumsum()[::-1]
        return Estimate(float(steps[0] + areas.sum()), float(remaining**2 @ self._variances))
