"""Fitting the plain features and the blend, and judging the result against guessing."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit
from scipy.stats import mannwhitneyu, ttest_1samp
from sklearn.linear_model import LogisticRegression

from coralbot.models.labels.blend import Plain, Scores, Weights, linear
from coralbot.models.labels.inputs import Floats, Reading
from coralbot.models.labels.lexicon import Lexicon, facts, features
from coralbot.training.labels.lessons import base_rates

MOST_FEATURES = 60_000
TAG_FREEDOM = 10.0
NECESSITY_FREEDOM = 0.1
SIGNIFICANCE = 0.05

# What the blend starts from, and stays near while little is held out. The order is that of `signals`.
TAG_PRIOR = np.array([0.5, 0, 0.5, 0, 0, 0, 0])
NECESSITY_PRIOR = np.array([1 / 3, 1 / 3, 1 / 3, 0])
TAG_PULL = 5.0
NECESSITY_PULL = 20.0


def fit_lexicon(readings: Sequence[Reading]) -> Lexicon:
    uses = Counter(
        f"{group}:{feature}"
        for reading in readings
        for group, found in features(reading).items()
        for feature in dict.fromkeys(found)
    )
    kept = {name: count for name, count in uses.most_common(MOST_FEATURES) if count >= 2}
    return Lexicon(list(kept), [1 + math.log(len(readings) / count) for count in kept.values()])


def fit_plain(lexicon: Lexicon, readings: Sequence[Reading], targets: Floats) -> Plain:
    matrix = lexicon.matrix(readings)
    tags = [regression(matrix, column, TAG_FREEDOM) for column in targets.T[:-1]]
    return Plain(
        tags=np.array(tags, np.float32).reshape(len(tags), len(lexicon.names) + 1).T,
        necessity=regression(matrix, targets[:, -1], NECESSITY_FREEDOM),
        facts=regression(np.array([facts(reading) for reading in readings]), targets[:, -1], 1.0),
    )


def regression(matrix: Any, truth: Floats, freedom: float) -> Floats:
    """Logistic weights and then the bias, from the rows whose truth is known."""
    known = np.flatnonzero(np.isfinite(truth))
    if len(np.unique(truth[known])) < 2:
        return np.append(np.zeros(matrix.shape[1], np.float32), logit(base_rates(truth)))
    model = LogisticRegression(C=freedom, solver="liblinear", intercept_scaling=10, random_state=0)
    model.fit(matrix[known], truth[known])
    return np.append(model.coef_, model.intercept_).astype(np.float32)


def fit_weights(opinions: Scores, targets: Floats) -> Weights:
    return Weights(
        _calibrate(opinions.tags, targets[:, :-1], TAG_PRIOR, TAG_PULL),
        _calibrate(opinions.necessity, targets[:, -1], NECESSITY_PRIOR, NECESSITY_PULL),
    )


def _calibrate(opinions: Floats, truth: Floats, prior: np.ndarray, pull: float) -> Floats:
    """A logistic regression that is drawn towards `prior`, where a library's would be drawn to zero."""
    known = np.isfinite(truth)
    values, answers = np.column_stack([opinions[known], np.ones(known.sum())]), truth[known]

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, drift = values @ weights, weights - prior
        gradient = (expit(logits) - answers) @ values + pull * drift
        return _log_loss(logits, answers).sum() + pull * drift @ drift / 2, gradient

    return minimize(cost, prior, jac=True, method="L-BFGS-B").x.astype(np.float32)


def _log_loss(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    loss: np.ndarray = -truth * log_expit(logits) - (1 - truth) * log_expit(-logits)
    return loss


def beats_guessing(opinions: Scores, targets: Floats) -> dict[str, bool]:
    """On held-out requests, each half scored by weights fitted on the other.

    The guess is the other half's rate of each tag. Necessity must rank better than chance.
    """
    gains, necessity = np.zeros(len(targets)), np.zeros(len(targets))
    for scored, fitted in ((np.s_[::2], np.s_[1::2]), (np.s_[1::2], np.s_[::2])):
        weights = fit_weights(Scores(opinions.tags[fitted], opinions.necessity[fitted]), targets[fitted])
        truth = targets[scored, :-1]
        guess = _log_loss(logit(base_rates(targets[fitted, :-1])), truth)
        gains[scored] = np.nansum(
            guess - _log_loss(linear(opinions.tags[scored], weights.tags), truth), axis=1
        )
        necessity[scored] = linear(opinions.necessity[scored], weights.necessity)
    yes, no = necessity[targets[:, -1] == 1], necessity[targets[:, -1] == 0]
    return {
        "tags": bool(gains.any() and ttest_1samp(gains, 0, alternative="greater").pvalue < SIGNIFICANCE),
        "necessity": bool(
            len(yes) and len(no) and mannwhitneyu(yes, no, alternative="greater").pvalue < SIGNIFICANCE
        ),
    }
