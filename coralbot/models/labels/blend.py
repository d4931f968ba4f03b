"""The network's scores and the plain features', joined into calibrated probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, log_softmax

from coralbot.models.labels.inputs import Floats, ParsedRequest
from coralbot.models.labels.lexicon import Lexicon, facts, mentions


@dataclass(frozen=True)
class NetworkScores:
    """For each request, a row of `tags` and one `necessity`."""

    tags: Floats
    necessity: Floats


@dataclass(frozen=True)
class Plain:
    """Logistic regressions on the plain features. The last row of each set of weights is the bias."""

    tags: Floats
    necessity: Floats
    facts: Floats


@dataclass(frozen=True)
class Weights:
    """What each signal counts for, fitted on held-out requests. The last of each is the bias."""

    tags: Floats
    necessity: Floats


def signals(
    readings: Sequence[ParsedRequest],
    network: NetworkScores,
    tags: Sequence[str],
    lexicon: Lexicon,
    plain: Plain,
) -> NetworkScores:
    """The opinions that are blended, along a last axis."""
    matrix = lexicon.matrix(readings)
    among_tags = log_softmax(network.tags, axis=1) if tags else network.tags
    opinions = np.stack([network.tags, among_tags, matrix @ plain.tags[:-1] + plain.tags[-1]], axis=-1)
    by_words = matrix @ plain.necessity[:-1] + plain.necessity[-1]
    by_facts = linear(np.array([facts(reading) for reading in readings]), plain.facts)
    return NetworkScores(
        np.concatenate([opinions, mentions(readings, tags)], axis=-1),
        np.stack([network.necessity, by_words, by_facts], axis=-1),
    )


def plain_opinion(opinions: NetworkScores) -> NetworkScores:
    """The logits of the plain features, without the network."""
    return NetworkScores(opinions.tags[..., 2], opinions.necessity[:, 1:].mean(axis=1))


def linear(values: Floats, weights: Floats) -> Floats:
    result: Floats = values @ weights[:-1] + weights[-1]
    return result


def probabilities(opinions: NetworkScores, weights: Weights) -> NetworkScores:
    return NetworkScores(
        expit(linear(opinions.tags, weights.tags)), expit(linear(opinions.necessity, weights.necessity))
    )
