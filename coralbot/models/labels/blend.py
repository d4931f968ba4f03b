"""The network's scores and the plain features', joined into calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy.special import expit, log_softmax

from coralbot.models.labels.effort import effort_features
from coralbot.models.labels.inputs import Floats, ParsedRequest
from coralbot.models.labels.lexicon import Lexicon, mentions


@dataclass(frozen=True)
class NetworkScores:
    """Logits or probabilities: for each request, a row of `tags` and one `necessity`."""

    tags: Floats
    necessity: Floats


@dataclass(frozen=True)
class PlainWeights:
    """Logistic regressions on the plain features. The last row of each set of weights is the bias.

    `facts` weighs the features of review effort, and `necessity` corrects their logit by the words.
    """

    tags: NDArray[np.float16 | np.float32]
    necessity: Floats
    facts: Floats


@dataclass(frozen=True)
class BlendWeights:
    """The weight of each signal in the blend, fitted on the validation set. The last of each is the bias."""

    tags: Floats
    necessity: Floats


def signals(
    requests: Sequence[ParsedRequest],
    network: NetworkScores,
    tags: Sequence[str],
    lexicon: Lexicon,
    plain: PlainWeights,
) -> NetworkScores:
    """Return the signals that are blended, stacked along a last axis."""
    matrix = lexicon.matrix(requests)
    among_tags = log_softmax(network.tags, axis=1) if tags else network.tags
    # The tags' weights are held in 16 bits, so only the rows in use are widened.
    used = np.unique(matrix.indices)
    by_features = matrix[:, used] @ plain.tags[used].astype(np.float32) + plain.tags[-1]
    logits = np.stack([network.tags, among_tags, by_features], axis=-1)
    by_words = matrix @ plain.necessity[:-1] + plain.necessity[-1]
    # An older bundle has weights for the first features alone.
    by_facts = linear(effort_matrix(requests)[:, : len(plain.facts) - 1], plain.facts)
    return NetworkScores(
        np.concatenate([logits, mentions(requests, tags)], axis=-1),
        np.stack([network.necessity, by_words, by_facts], axis=-1),
    )


def effort_matrix(requests: Sequence[ParsedRequest]) -> Floats:
    rows = [[*effort_features(each.request, each.prose, each.code).values()] for each in requests]
    return np.array(rows, np.float32)


def plain_logits(stacked: NetworkScores) -> NetworkScores:
    """Return the logits of the plain features, without the network."""
    return NetworkScores(stacked.tags[..., 2], stacked.necessity[:, 1:].sum(axis=1))


def linear(values: Floats, weights: Floats) -> Floats:
    result: Floats = values @ weights[:-1] + weights[-1]
    return result


def probabilities(stacked: NetworkScores, weights: BlendWeights) -> NetworkScores:
    tags, necessity = linear(stacked.tags, weights.tags), linear(stacked.necessity, weights.necessity)
    return NetworkScores(expit(tags), expit(necessity))
