"""Fitting the plain features and the blend, and testing the result against guessing."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy.ndimage import uniform_filter1d
from scipy.optimize import minimize
from scipy.sparse.linalg import LinearOperator
from scipy.special import expit, log_expit, logit
from scipy.stats import mannwhitneyu, ttest_1samp
from threadpoolctl import threadpool_limits

from coralbot.models.labels.blend import BlendWeights, NetworkScores, PlainWeights, effort_matrix, linear
from coralbot.models.labels.effort import shipped_probability, shipped_weights
from coralbot.models.labels.inputs import Floats, ParsedRequest
from coralbot.models.labels.lexicon import Lexicon, features
from coralbot.models.labels.manifest import THRESHOLDS
from coralbot.training.labels.examples import base_rates

MAX_FEATURES = 60_000
# The inverse of the regularisation strength, as scikit-learn's C.
TAG_INVERSE_STRENGTH = 10.0
NECESSITY_INVERSE_STRENGTH = 0.05
EFFORT_INVERSE_STRENGTH = 0.01
CLOSED_SHARE_WINDOW = 100
NEWEST_OVER_OLDEST = 4.0
MIN_STD = 0.2
# The bias is the weight of a constant feature of this size, so the penalty on it is slight.
BIAS_SCALE = 10.0
STEP_TOLERANCE = 1e-9
SIGNIFICANCE = 0.05

# What the blend starts from, and stays near on a small validation set. The order is that of `signals`.
TAG_PRIOR = np.array([0.5, 0, 0.5, 0, 0, 0, 0])
PRIOR_STRENGTH = 5.0

NECESSITY_MIX = np.array([0.15, 0.85, 0.85])
"""Fixed, since a few hundred outcomes are too noisy to weigh three signals. Only its scale is fitted."""


def fit_lexicon(requests: Sequence[ParsedRequest]) -> Lexicon:
    uses = Counter(
        f"{group}:{feature}"
        for parsed in requests
        for group, found in features(parsed).items()
        for feature in dict.fromkeys(found)
    )
    kept = {name: count for name, count in uses.most_common(MAX_FEATURES) if count >= 2}
    return Lexicon(list(kept), [1 + math.log(len(requests) / count) for count in kept.values()])


def fit_plain(lexicon: Lexicon, requests: Sequence[ParsedRequest], targets: Floats) -> PlainWeights:
    matrix, recency = lexicon.matrix(requests), recency_weights(len(requests))
    tags = [regression(matrix, column, TAG_INVERSE_STRENGTH, recency) for column in targets.T[:-1]]
    shipped = np.array([*shipped_weights().values()])
    return PlainWeights(
        np.array(tags, np.float16).reshape(len(tags), len(lexicon.names) + 1).T,
        *fit_necessity(matrix, effort_matrix(requests), targets[:, -1], recency, shipped),
    )


def recency_weights(count: int) -> np.ndarray:
    weights = np.geomspace(1, NEWEST_OVER_OLDEST, count)
    return weights / float(weights.mean())


def fit_necessity(
    words: Any, values: Floats, truth: Floats, sample_weights: np.ndarray, prior: np.ndarray
) -> tuple[Floats, Floats]:
    """Return the weights of the words and of the effort features. The words fit what those leave.

    Quiet requests close first, so a request counts for less where many around it are still open.
    """
    closed_share = uniform_filter1d(np.isfinite(truth).astype(float), CLOSED_SHARE_WINDOW)
    sample_weights = sample_weights * closed_share**3
    facts = fit_effort(values, truth, sample_weights, prior)
    return regression(words, truth, NECESSITY_INVERSE_STRENGTH, sample_weights, linear(values, facts)), facts


def fit_effort(values: Floats, truth: Floats, sample_weights: np.ndarray, prior: np.ndarray) -> Floats:
    """Fit the weights of the effort features, regularised towards `prior`, and return them with the bias.

    The features are standardised, so that the penalty falls on each alike.
    """
    mean, std = values.mean(axis=0), np.maximum(values.std(axis=0), MIN_STD)
    fitted = regression(
        (values - mean) / std, truth, EFFORT_INVERSE_STRENGTH, sample_weights, linear(values, prior)
    )
    weights = fitted[:-1] / std
    return np.array(prior + np.append(weights, fitted[-1] - weights @ mean), np.float32)


def regression(
    matrix: Any,
    truth: Floats,
    inverse_strength: float,
    sample_weights: np.ndarray | None = None,
    offsets: np.ndarray | None = None,
) -> Floats:
    """Fit an L2 logistic regression on the rows with a known target. Return the weights, then the bias.

    With `offsets`, it fits what is to be added to those logits, and the bias is penalised too.
    """
    known = np.flatnonzero(np.isfinite(truth))
    if len(np.unique(truth[known])) < 2:
        bias = logit(base_rates(truth)) if offsets is None else 0
        return np.append(np.zeros(matrix.shape[1], np.float32), bias)
    offset, bias_scale = (0, BIAS_SCALE) if offsets is None else (offsets[known], 1)
    values, labels = matrix[known].astype(np.float64), truth[known]
    importance = inverse_strength * (np.ones(len(known)) if sample_weights is None else sample_weights[known])

    def logits_of(weights: np.ndarray) -> Any:
        return values @ weights[:-1] + bias_scale * weights[-1]

    def summed_by_feature(by_row: np.ndarray) -> np.ndarray:
        return np.append(values.T @ by_row, bias_scale * by_row.sum())

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits = offset + logits_of(weights)
        gradient = summed_by_feature(importance * (expit(logits) - labels)) + weights
        return importance @ _log_loss(logits, labels) + weights @ weights / 2, gradient

    def hessian(weights: np.ndarray) -> Any:
        probabilities = expit(offset + logits_of(weights))
        curvature = importance * probabilities * (1 - probabilities)
        return LinearOperator(
            (len(weights), len(weights)),
            lambda step: summed_by_feature(curvature * logits_of(step)) + step,
            dtype=np.float64,
        )

    # Its products are short, and on a busy machine BLAS threads spend far longer waiting for each other.
    with threadpool_limits(1):
        start = np.zeros(values.shape[1] + 1)
        fitted = minimize(cost, start, jac=True, hess=hessian, method="Newton-CG", tol=STEP_TOLERANCE).x
    return np.append(fitted[:-1], bias_scale * fitted[-1]).astype(np.float32)


def fit_weights(signals: NetworkScores, targets: Floats) -> BlendWeights:
    scale, bias = calibrate_necessity(signals.necessity @ NECESSITY_MIX, targets[:, -1])
    tags = _calibrate(signals.tags, targets[:, :-1], TAG_PRIOR)
    return BlendWeights(tags, np.append(scale * NECESSITY_MIX, bias))


def calibrate_necessity(logits: np.ndarray, truth: Floats) -> tuple[float, float]:
    """Return a scale and a bias. The mean moves only if chance and the open requests cannot explain it."""
    scale, bias = _calibrate(logits[:, None], truth, np.array([1.0, 0.0])).tolist()
    # Two standard errors, at most.
    margin = 1 / math.sqrt(max(np.isfinite(truth).sum(), 1))
    if base_rates(truth) - margin <= expit(logits).mean() <= np.nan_to_num(truth, nan=1).mean() + margin:
        bias = (1 - scale) * logits.mean()
    return scale, bias


def _calibrate(signals: Floats, truth: Floats, prior: np.ndarray) -> Floats:
    """Fit a logistic regression that is regularised towards `prior` instead of zero."""
    known = np.isfinite(truth)
    values, labels = np.column_stack([signals[known], np.ones(known.sum())]), truth[known]

    def cost(weights: np.ndarray) -> tuple[float, np.ndarray]:
        logits, drift = values @ weights, weights - prior
        gradient = (expit(logits) - labels) @ values + PRIOR_STRENGTH * drift
        return _log_loss(logits, labels).sum() + PRIOR_STRENGTH * drift @ drift / 2, gradient

    return minimize(cost, prior, jac=True, method="L-BFGS-B").x.astype(np.float32)


def _log_loss(logits: np.ndarray, truth: np.ndarray) -> np.ndarray:
    loss: np.ndarray = -truth * log_expit(logits) - (1 - truth) * log_expit(-logits)
    return loss


def failed_answers(
    requests: Sequence[ParsedRequest], signals: NetworkScores, targets: Floats
) -> dict[str, str]:
    """Return the reason for each answer that the validation set shows must be switched off."""
    held_out = f"on the {len(requests)} newest requests, which were held out"
    failed = {
        answer: f"it did not beat guessing {held_out}"
        for answer, won in beats_guessing(signals, targets).items()
        if not won
    }
    closed = np.flatnonzero(np.isfinite(targets[:, -1]))
    own = expit(signals.necessity[closed] @ NECESSITY_MIX)
    shipped = np.array([shipped_probability(requests[index].request) for index in closed.tolist()])
    if "necessity" not in failed and is_clearly_worse(own, shipped, targets[closed, -1]):
        failed["necessity"] = f"it was worse than the shipped weights {held_out}"
    return failed


def is_clearly_worse(probabilities: np.ndarray, baseline: np.ndarray, truth: np.ndarray) -> bool:
    """Return whether the Brier score is significantly higher than the baseline's."""
    losses = (probabilities - truth) ** 2 - (baseline - truth) ** 2
    return bool(ttest_1samp(losses, 0, alternative="greater").pvalue < SIGNIFICANCE)


def beats_guessing(signals: NetworkScores, targets: Floats) -> dict[str, bool]:
    """Return whether each answer is significantly better than guessing on the validation set."""
    gains = _gains_over_rates(signals.tags, targets[:, :-1])
    yes, no = (signals.necessity[targets[:, -1] == outcome] @ NECESSITY_MIX for outcome in (1, 0))
    return {
        "tags": bool(gains.any() and ttest_1samp(gains, 0, alternative="greater").pvalue < SIGNIFICANCE),
        "necessity": bool(
            len(yes) and len(no) and mannwhitneyu(yes, no, alternative="greater").pvalue < SIGNIFICANCE
        ),
    }


def _gains_over_rates(signals: Floats, truth: Floats) -> np.ndarray:
    """Return each request's gain in log loss over the base rates, by two-fold cross-validation."""
    blended, guessed = _cross_validated(signals, truth)
    gains: np.ndarray = np.nansum(_log_loss(guessed, truth) - _log_loss(blended, truth), axis=1)
    return gains


def held_out_counts(signals: Floats, truth: Floats) -> list[list[tuple[int, int]]]:
    """Return, for each tag and each of `THRESHOLDS`, how often it would be applied, and how often rightly."""
    probabilities = expit(_cross_validated(signals, truth)[0])
    applied = (probabilities[..., None] >= THRESHOLDS) & np.isfinite(truth)[..., None]
    right = applied & (truth == 1)[..., None]
    by_tag = zip(applied.sum(axis=0).tolist(), right.sum(axis=0).tolist(), strict=True)
    return [list(zip(*counts, strict=True)) for counts in by_tag]


def _cross_validated(signals: Floats, truth: Floats) -> tuple[np.ndarray, np.ndarray]:
    """Return the tags' logits by the blend and by base rates, each half as fitted on the other."""
    blended, guessed = np.zeros(truth.shape), np.zeros(truth.shape)
    for scored, fitted in ((np.s_[::2], np.s_[1::2]), (np.s_[1::2], np.s_[::2])):
        blended[scored] = linear(signals[scored], _calibrate(signals[fitted], truth[fitted], TAG_PRIOR))
        guessed[scored] = logit(base_rates(truth[fitted]))
    return blended, guessed
