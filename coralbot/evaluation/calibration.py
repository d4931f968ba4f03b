"""Whether a ranker's probabilities can be believed, and what staying quiet below one would buy."""

from dataclasses import dataclass

import numpy as np

from coralbot.evaluation.metrics import MIN_SAMPLE, hits
from coralbot.evaluation.predictions import NAMED, Prediction

BINS = 10
CUTOFFS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7)

Forecast = tuple[float, bool]
"""A suggestion's probability, and whether that person reviewed."""


@dataclass(frozen=True)
class Bin:
    n: int
    probability: float
    reviewed: float


@dataclass(frozen=True)
class Reliability:
    """`error` is the expected calibration error. Empty bins are left out."""

    error: float
    bins: list[Bin]


@dataclass(frozen=True)
class Cutoff:
    """If only people this likely were named: the changes that get a name, and the names that are right.

    `precision` is None where too few names are left to tell.
    """

    probability: float
    coverage: float
    precision: float | None


@dataclass(frozen=True)
class Calibration:
    top3: Reliability
    first: Reliability
    cutoffs: list[Cutoff]


def calibration(predictions: list[Prediction]) -> Calibration | None:
    """None where nobody was suggested."""
    named = [_forecasts(prediction) for prediction in predictions]
    if not any(named):
        return None
    return Calibration(
        top3=reliability([forecast for forecasts in named for forecast in forecasts]),
        first=reliability([forecasts[0] for forecasts in named if forecasts]),
        cutoffs=[_cutoff(named, least) for least in CUTOFFS],
    )


def _forecasts(prediction: Prediction) -> list[Forecast]:
    probabilities = [suggestion.probability for suggestion in prediction.suggestions[:NAMED]]
    return list(zip(probabilities, hits(prediction)[:NAMED], strict=True))


def reliability(forecasts: list[Forecast]) -> Reliability:
    probability, reviewed = np.array(forecasts).T
    place = np.minimum((probability * BINS).astype(int), BINS - 1)
    bins = [
        Bin(int(inside.sum()), float(probability[inside].mean()), float(reviewed[inside].mean()))
        for inside in (place == number for number in np.unique(place))
    ]
    error = sum(each.n * abs(each.probability - each.reviewed) for each in bins) / len(forecasts)
    return Reliability(error, bins)


def _cutoff(named: list[list[Forecast]], least: float) -> Cutoff:
    kept = [[hit for probability, hit in forecasts if probability >= least] for forecasts in named]
    count = sum(map(len, kept))
    return Cutoff(
        least, sum(map(bool, kept)) / len(kept), sum(map(sum, kept)) / count if count >= MIN_SAMPLE else None
    )
