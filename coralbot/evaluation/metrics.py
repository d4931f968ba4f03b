"""A replay's predictions and their metrics: top-k accuracy, reciprocal rank, calibration and load."""

import json
import math
from collections import Counter, deque
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from coralbot.domain import DAY, HOUR, Change, Suggestion, Timestamp
from coralbot.domain.choice import DEFAULT_STRENGTH, MAX_TURNS, TURN_PERIOD_SECONDS
from coralbot.domain.ranking import Ranking

RANKED = 10
"""MRR counts this many names."""

NAMED = 3
"""The bot names this many."""

TOPS = (1, 3, 5, 7)
FIGURES = (*(f"top{k}" for k in TOPS), "mrr")
RESAMPLES = 2_000
SEED = 0
MIN_SAMPLE = 20
"""No figure is reported from fewer cases than this."""
Outcomes = NDArray[np.float64]
"""A row for each change, and a column for each of `FIGURES`."""
BINS = 10
THRESHOLDS = (0.0, 0.1, 0.2, 0.3, 0.5, 0.7)
Forecast = tuple[float, bool]
"""A suggestion's probability, and whether that person reviewed."""
STRENGTHS = (0.0, 0.1, 0.2, 0.5, 1.5)
MAX_REQUEST_DELAY_SECONDS = HOUR


@dataclass(frozen=True)
class Prediction:
    """The ranking for one tested change, best first. Probabilities mean something only if calibrated.

    `ranking` adds the change's areas, where they were asked for and the ranker has any.
    """

    change: Change
    suggestions: list[Suggestion]
    ranking: Ranking | None = None


def to_json_line(prediction: Prediction) -> str:
    change = prediction.change
    logins = [suggestion.person.login for suggestion in prediction.suggestions[:RANKED]]
    return json.dumps({"repo": change.repo.name, "number": change.number, "reviewers": logins}) + "\n"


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
    """Return whether each ranked person went on to review."""
    reviewers = {person.key for person in prediction.change.reviewers}
    return [suggestion.person.key in reviewers for suggestion in prediction.suggestions[:RANKED]]


def outcomes(predictions: list[Prediction]) -> Outcomes:
    ranks = np.array([found.index(True) + 1 if any(found) else np.inf for found in map(hits, predictions)])
    return np.column_stack([*(ranks <= k for k in TOPS), 1 / ranks])


def summarise(rows: Outcomes, lowest: float = 0) -> Scores:
    """Return the scores. For a paired test, pass two rankers' difference and a `lowest` of -1."""
    means = dict(zip(FIGURES, rows.mean(axis=0).tolist(), strict=True))
    return Scores(len(rows), **means, intervals=dict(zip(FIGURES, _intervals(rows, lowest), strict=True)))


def _intervals(rows: NDArray[np.float64], lowest: float = 0) -> list[tuple[float, float]]:
    """Return the 95% bootstrap interval of each column's mean."""
    # Few rows are distinct, so resampling their counts is the same as resampling them, and far quicker.
    distinct, counts = np.unique(rows, axis=0, return_counts=True)
    resampled = np.random.default_rng(SEED).multinomial(len(rows), counts / len(rows), RESAMPLES)
    low, high = np.percentile(resampled @ distinct / len(rows), [2.5, 97.5], axis=0)
    # Where all outcomes agree, so do all resamples. The exact binomial bound says what share may yet differ.
    unseen = np.where(np.ptp(rows, axis=0) == 0, 1 - 0.025 ** (1 / len(rows)), 0)
    low, high = (low + unseen * (lowest - low)).tolist(), (high + unseen * (1 - high)).tolist()
    return list(zip(low, high, strict=True))


def busiest_share(predictions: list[Prediction]) -> float:
    """Return the share of changes on which the most frequent first name is named first."""
    firsts = Counter(first.person.key for prediction in predictions for first in prediction.suggestions[:1])
    return max(firsts.values(), default=0) / len(predictions)


@dataclass(frozen=True)
class AskingOne:
    """How often one of the people who were really asked reviewed within a day, by how they are picked.

    `gain` is `ranked` minus `random`. It and `ranked` have 95% intervals.
    """

    n: int
    ranked: float
    random: float
    hindsight: float
    gain: float
    intervals: dict[str, tuple[float, float]]


def asking_one(predictions: list[Prediction]) -> AskingOne | None:
    """Score the changes on which several people were asked at once, or return None if there are too few."""
    rows = []
    for prediction in predictions:
        if len(answered := _answers(prediction.change)) >= 2:
            at_random = list(answered.values()).count(True) / len(answered)
            keys = (suggestion.person.key for suggestion in prediction.suggestions[:RANKED])
            best_ranked = next((answered[key] for key in keys if key in answered), at_random)
            rows.append((best_ranked, at_random, any(answered.values())))
    if len(rows) < MIN_SAMPLE:
        return None
    ranked, random, hindsight = np.array(rows, float).T
    gain = ranked - random
    intervals = {"ranked": _intervals(ranked[:, None])[0], "gain": _intervals(gain[:, None], lowest=-1)[0]}
    return AskingOne(len(rows), ranked.mean(), random.mean(), hindsight.mean(), gain.mean(), intervals)


def _answers(change: Change) -> dict[str, bool]:
    """Return, for each person asked in the first hour, whether their first review followed within a day."""
    reviewed_at = {person.key: at for person, at in change.reviewers.items()}
    answered: dict[str, bool] = {}
    for request in sorted(change.requests, key=lambda request: request.at):
        key = request.user.key
        wait = reviewed_at.get(key, math.inf) - request.at
        is_volunteer = request.by is not None and request.by.key == key
        is_early = request.at - change.created_at < MAX_REQUEST_DELAY_SECONDS
        if change.is_peer(request.user) and is_early and wait > 0 and not is_volunteer:
            answered.setdefault(key, wait <= DAY)
    return answered


@dataclass(frozen=True)
class Bin:
    n: int
    probability: float
    reviewed: float


@dataclass(frozen=True)
class Reliability:
    """A reliability curve without its empty bins. `error` is the expected calibration error."""

    error: float
    bins: list[Bin]


@dataclass(frozen=True)
class Cutoff:
    """Coverage and precision at a probability threshold. `precision` is None if too few names are left."""

    probability: float
    coverage: float
    precision: float | None


@dataclass(frozen=True)
class Calibration:
    top3: Reliability
    first: Reliability
    cutoffs: list[Cutoff]


def calibration(predictions: list[Prediction]) -> Calibration | None:
    """Return how well the probabilities are calibrated, or None if nobody was suggested."""
    named = [_forecasts(prediction) for prediction in predictions]
    if not any(named):
        return None
    return Calibration(
        top3=reliability([forecast for forecasts in named for forecast in forecasts]),
        first=reliability([forecasts[0] for forecasts in named if forecasts]),
        cutoffs=[_cutoff(named, threshold) for threshold in THRESHOLDS],
    )


def _forecasts(prediction: Prediction) -> list[Forecast]:
    probabilities = [suggestion.probability for suggestion in prediction.suggestions[:NAMED]]
    return list(zip(probabilities, hits(prediction)[:NAMED], strict=True))


def reliability(forecasts: list[Forecast]) -> Reliability:
    probability, reviewed = np.array(forecasts).T
    bin_of = np.minimum((probability * BINS).astype(int), BINS - 1)
    bins = [
        Bin(int(inside.sum()), float(probability[inside].mean()), float(reviewed[inside].mean()))
        for inside in (bin_of == number for number in np.unique(bin_of))
    ]
    error = sum(each.n * abs(each.probability - each.reviewed) for each in bins) / len(forecasts)
    return Reliability(error, bins)


def _cutoff(named: list[list[Forecast]], threshold: float) -> Cutoff:
    kept = [[hit for probability, hit in forecasts if probability >= threshold] for forecasts in named]
    count = sum(map(len, kept))
    precision = sum(each.count(True) for each in kept) / count if count >= MIN_SAMPLE else None
    return Cutoff(threshold, len([each for each in kept if each]) / len(kept), precision)


@dataclass(frozen=True)
class LoadPoint:
    strength: float
    top3: float
    busiest_share: float


def balanced(predictions: list[Prediction], strength: float) -> list[Prediction]:
    """Put first the three whom the bot would name, had it named people on each earlier tested change."""
    if not strength:
        return predictions
    done = []
    turns: deque[tuple[Timestamp, str]] = deque(maxlen=MAX_TURNS)
    for prediction in predictions:
        change = prediction.change
        while turns and turns[0][0] < change.created_at - TURN_PERIOD_SECONDS:
            turns.popleft()
        ranking = prediction.ranking or Ranking(change.files, prediction.suggestions)
        chosen = [
            each for each, _ in ranking.choose(NAMED, change.author, [key for _, key in turns], strength)
        ]
        turns.extend((change.created_at, first.person.key) for first in chosen[:1])
        named = {each.person.key for each in chosen}
        rest = [each for each in prediction.suggestions if each.person.key not in named]
        done.append(Prediction(change, [*chosen, *rest][:RANKED]))
    return done


def load_curve(predictions: list[Prediction], chosen: float) -> list[LoadPoint]:
    """Return accuracy and load at several strengths, among them the default and the chosen one."""
    curve = []
    for strength in sorted({*STRENGTHS, DEFAULT_STRENGTH, chosen}):
        reordered = balanced(predictions, strength)
        top3 = float(outcomes(reordered)[:, FIGURES.index("top3")].mean())
        curve.append(LoadPoint(strength, top3, busiest_share(reordered)))
    return curve
