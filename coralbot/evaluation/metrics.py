"""Top-k accuracy and mean reciprocal rank, with bootstrap intervals."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coralbot.evaluation.predictions import RANKED, Prediction

TOPS = (1, 3, 5, 7)
FIGURES = (*(f"top{k}" for k in TOPS), "mrr")
RESAMPLES = 2_000
SEED = 0
MIN_SAMPLE = 20
"""No figure is reported from fewer cases than this."""

Outcomes = NDArray[np.float64]
"""A row for each change, and a column for each of `FIGURES`."""


@dataclass(frozen=True)
class Scores:
    """Means over `n` changes, each with its 95% interval."""

    n: int
    top1: float
    top3: float
    top5: float
    top7: float
    mrr: float
    intervals: dict[str, tuple[float, float]]


def hits(prediction: Prediction) -> list[bool]:
    """Whether each ranked person went on to review."""
    reviewers = {person.key for person in prediction.change.reviewers}
    return [suggestion.person.key in reviewers for suggestion in prediction.suggestions[:RANKED]]


def outcomes(predictions: list[Prediction]) -> Outcomes:
    ranks = np.array([found.index(True) + 1 if any(found) else np.inf for found in map(hits, predictions)])
    return np.column_stack([*(ranks <= k for k in TOPS), 1 / ranks])


def summarise(rows: Outcomes, lowest: float = 0) -> Scores:
    """Given the difference of two rankers' outcomes, whose `lowest` is -1, this is the paired bootstrap."""
    # Few rows are distinct, so resampling their counts is the same as resampling them, and far quicker.
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    resampled = np.random.default_rng(SEED).multinomial(len(rows), counts / len(rows), RESAMPLES)
    low, high = np.percentile(resampled @ distinct / len(rows), [2.5, 97.5], axis=0)
    # Where all outcomes agree, so do all resamples. The exact binomial bound says what share may yet differ.
    unseen = np.where(np.ptp(rows, axis=0) == 0, 1 - 0.025 ** (1 / len(rows)), 0)
    low, high = (low + unseen * (lowest - low)).tolist(), (high + unseen * (1 - high)).tolist()
    means = dict(zip(FIGURES, rows.mean(axis=0).tolist(), strict=True))
    intervals = dict(zip(FIGURES, zip(low, high, strict=True), strict=True))
    return Scores(len(rows), **means, intervals=intervals)


def busiest_share(predictions: list[Prediction]) -> float:
    """The share of changes on which the person who is most often named first is named first."""
    firsts = Counter(first.person.key for prediction in predictions for first in prediction.suggestions[:1])
    return max(firsts.values(), default=0) / len(predictions)
