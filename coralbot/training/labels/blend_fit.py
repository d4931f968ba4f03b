"""Fitting the plain features and the blend, and judging the result against guessing."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator
from scipy.special import expit, log_expit, logit
from scipy.stats import mannwhitneyu, ttest_1samp
from threadpoolctl import threadpool_limits

from coralbot.models.labels.blend import NetworkScores, Plain, Weights, linear
from coralbot.models.labels.inputs import Floats, ParsedRequest
from coralbot.models.labels.lexicon import Lexicon, facts, features
from coralbot.training.labels.examples import base_rates

MAX_FEATURES = 60_000
TAG_FREEDOM = 10.0
NECESSITY_FREEDOM = 0.3
NEWEST_OVER_OLDEST = 4.0
MIN_SPREAD = 0.2
# The bias is the weight of a constant feature of this size, so the penalty on it is slight.
BIAS_SCALE = 10.0
STEP_TOLERANCE = 1e-9
SIGNIFICANCE = 0.05

# What the blend starts from, and stays near while little is held out. The order is that of `signals`.
TAG_PRIOR = np.array([0.5, 0, 0.5, 0, 0, 0, 0])
PULL = 5.0

NECESSITY_MIX = np.array([0.15, 0.55, 0.3])
"""Fixed, since a few hundred outcomes are too noisy to weigh three opinions. Only its scale is fitted."""


def fit_lexicon(readings: Sequence[ParsedRequest]) -> Lexicon:
    uses = Counter(
        f"{group}:{feature}"
        for reading in readings
        for group, found in features(reading).items()
        for feature in dict.fromkeys(found)
    )
    kept = {name: count for name, count in uses.most_common(MAX_FEATURES) if count >= 2}
    return Lexicon(list(kept), [1 + math.log(len(readings) / count) for count in kept.values()])


def fit_plain(lexicon: Lexicon, readings: Sequence[ParsedRequest], targets: Floats) -> Plain:
    matrix = lexicon.matrix(readings)
    recency = np.geomspace(1, NEWEST_OVER_OLDEST, len(readings))
    recency /= recency.mean()
    tags = [regression(matrix, column, TAG_FREEDOM, recency) for column in targets.T[:-1]]
    return Plain(
        tags=np.array(tags, np.float32).reshape(len(tags), len(lexicon.names) + 1).T,
        necessity=regression(matrix, targets[:, -1], NECESSITY_FREEDOM, recency),
        facts=_fit_facts(np.array([facts(reading) for reading in readings]), targets[:, -1], recency),
    )


def _fit_facts(values: np.ndarray, truth: Floats, worth: np.ndarray) -> Floats:
    """Standardised for the fit, so that the penalty falls on each fact alike."""
    mean, spread = values.mean(axis=0), np.maximum(values.std(axis=0), MIN_SPREAD)
    fitted = regression((values - mean) / spread, truth, 1.0, worth)
    weights = fitted[:-1] / spread
    return np.append(weights, fitted[-1] - weights @ mean)


def regression(matrix: Any, truth: Floats, freedom: float, worth: np.ndarray | None = None) -> Floats:
    """Logistic weights and then the bias, from the rows whose truth is known."""
    known = np.flatnonzero(np.isfinite(truth))
    if len(np.unique(truth[known])) < 2:
        return np.append(np.zeros(matrix.shape[1], np.float32), logit(base_rates(truth)))
    values, answers = matrix[known].astype(np.float64), truth[known]
    importance = freedom * (np.ones(len(known)) if worth is None else worth[known])

    def logits_of(weights: np.ndarray) -> Any:
        return values @ weights[:-1] + BIAS_SCALE * weights[-1]

    def summed_by_feature(by_row: np.ndarray) -> np.ndarray:
        return np.append(values.T @ by_row, BIAS_SCALE * by_row.sum())

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = logits_of(weights)
        gradient = summed_by_feature(importance * (expit(logits) - answers)) + weights
        return importance @ _log_loss(logits, answers) + weights @ weights / 2, gradient

    def hessian(weights: np.ndarray) -> Any:
        chances = expit(logits_of(weights))
        curvature = importance * chances * (1 - chances)
        return LinearOperator(
            (len(weights), len(weights)),
            lambda step: summed_by_feature(curvature * logits_of(step)) + step,
            dtype=np.float64,
        )

    # Its products are short, and on a busy machine BLAS threads spend far longer waiting for each other.
    with threadpool_limits(1):
        fitted = minimize(
            cost,
            np.zeros(values.shape[1] + 1),
            jac=True,
            hess=hessian,
            method="Newton-CG",
            tol=STEP_TOLERANCE,
        ).x
    return np.append(fitted[:-1], BIAS_SCALE * fitted[-1]).astype(np.float32)


def fit_weights(opinions: NetworkScores, targets: Floats) -> Weights:
    mixed = (opinions.necessity @ NECESSITY_MIX)[:, None]
    scale, bias = _calibrate(mixed, targets[:, -1], np.array([1.0, 0.0]))
    return Weights(
        _calibrate(opinions.tags, targets[:, :-1], TAG_PRIOR), np.append(scale * NECESSITY_MIX, bias)
    )


def _calibrate(opinions: Floats, truth: Floats, prior: np.ndarray) -> Floats:
    """A logistic regression that is drawn towards `prior`, where a library's would be drawn to zero."""
    known = np.isfinite(truth)
    values, answers = np.column_stack([opinions[known], np.ones(known.sum())]), truth[known]

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, drift = values @ weights, weights - prior
        gradient = (expit(logits) - answers) @ values + PULL * drift
        return _log_loss(logits, answers).sum() + PULL * drift @ drift / 2, gradient

    return minimize(cost, prior, jac=True, method="L-BFGS-B").x.astype(np.float32)


def _log_loss(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    loss: np.ndarray = -truth * log_expit(logits) - (1 - truth) * log_expit(-logits)
    return loss


def beats_guessing(opinions: NetworkScores, targets: Floats) -> dict[str, bool]:
    """On held-out requests, by more than luck would."""
    gains = _gains_over_rates(opinions.tags, targets[:, :-1])
    yes, no = (opinions.necessity[targets[:, -1] == outcome] @ NECESSITY_MIX for outcome in (1, 0))
    return {
        "tags": bool(gains.any() and ttest_1samp(gains, 0, alternative="greater").pvalue < SIGNIFICANCE),
        "necessity": bool(
            len(yes) and len(no) and mannwhitneyu(yes, no, alternative="greater").pvalue < SIGNIFICANCE
        ),
    }


def _gains_over_rates(opinions: Floats, truth: Floats) -> np.ndarray:
    """The log loss that each request saves over each tag's rate. Each half is scored by the other's fit."""
    gains = np.zeros(len(truth))
    for scored, fitted in ((np.s_[::2], np.s_[1::2]), (np.s_[1::2], np.s_[::2])):
        blended = linear(opinions[scored], _calibrate(opinions[fitted], truth[fitted], TAG_PRIOR))
        guessed = logit(base_rates(truth[fitted]))
        gains[scored] = np.nansum(
            _log_loss(guessed, truth[scored]) - _log_loss(blended, truth[scored]), axis=1
        )
    return gains
