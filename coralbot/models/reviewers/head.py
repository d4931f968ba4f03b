"""The head: a softmax over the shortlist, from the evidence and Coral's score.

The head first blends each person's many shares into a few weighted means. Their logarithms and the reviewer
features go through a linear term and a small network, which also sees a summary of the other candidates.
The softmax has one more outcome, with a score of 0, for "someone who is not on the shortlist".
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any

import msgspec
import numpy as np

from coralbot.domain.neighbourhood import Floats
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.evidence import Evidence

DEFAULT_WEIGHTS = "default_head.json"
CORAL_INPUTS = 2
CORAL_FLOOR = -8
MAX_SHARE = 0.999
# The blends' weights must move further than the others in a fit, so they are stored scaled down.
BLEND_GAIN = 6
MIN_BLEND = 0.004
# Inputs are clipped at this many standard deviations, so that an odd history is not extrapolated from.
MAX_DEVIATIONS = 4


@dataclass(frozen=True)
class Head:
    """The head's weights. The field names are keys in bundles and in the shipped weights."""

    blends: Floats
    centre: Floats
    scale: Floats
    direct: Floats
    first: Floats
    first_bias: Floats
    second: Floats
    second_from_rivals: Floats
    second_bias: Floats
    last: Floats
    coral: Floats
    calibration: Floats

    def scores(self, features: Floats, coral: Floats) -> Floats:
        shares, personal = np.hsplit(features, [len(self.blends)])
        mix = np.exp(BLEND_GAIN * self.blends)
        blended = np.log(shares @ (mix / mix.sum(0)) + MIN_BLEND)
        standardised = (np.hstack([blended, personal]) - self.centre) / self.scale
        x = np.clip(standardised, -MAX_DEVIATIONS, MAX_DEVIATIONS)
        direct = x @ self.direct
        hidden = _silu(x @ self.first + self.first_bias)
        context = np.exp(log_softmax(direct)) @ hidden
        mixed = _silu(hidden @ self.second + context @ self.second_from_rivals + self.second_bias)
        scores: Floats = direct + mixed @ self.last + coral @ self.coral
        return scores

    def probabilities(self, scores: Floats, reviewers_per_change: float) -> Floats:
        """Return each person's probability of reviewing. Several may review, so the sum can exceed 1."""
        inputs = calibration_inputs(scores, reviewers_per_change)
        return np.asarray(1 / (1 + np.exp(-(inputs @ self.calibration))))


def calibration_inputs(scores: Floats, reviewers_per_change: float) -> Floats:
    share = np.clip(np.exp(log_softmax(np.append(scores, 0))[:-1]), 1 - MAX_SHARE, MAX_SHARE)
    ones = np.ones_like(share)
    columns = [np.log(share), -np.log1p(-share), ones * np.log(reviewers_per_change), ones]
    return np.stack(columns, 1, dtype="f4")


def coral_inputs(coral: Coral | None, evidence: Evidence) -> Floats:
    """Return Coral's log-probability of each candidate, and whether the candidate is unknown to it.

    Zeros before any training, and in a public repository, as Coral may have learned from private ones.
    """
    inputs = np.zeros((len(evidence.people), CORAL_INPUTS), np.float32)
    if coral is not None and evidence.query.change.repo.is_private:
        scores = coral.score(evidence.query, evidence.people)
        is_known = np.isfinite(scores)
        inputs[is_known, 0] = np.maximum(log_softmax(scores[is_known]), CORAL_FLOOR) + 3
        inputs[:, 1] = ~is_known
    return inputs


def log_softmax(scores: Floats) -> Floats:
    shifted: Floats = scores - np.logaddexp.reduce(scores)
    return shifted


def _silu(x: Floats) -> Floats:
    half = x / 2
    return half + half * np.tanh(half)


@cache
def default_head() -> Head:
    """Return the shipped weights, fitted on public histories by `coralbot fit-defaults`."""
    return Head(**{name: np.array(values, np.float32) for name, values in _shipped()["weights"].items()})


def feature_names() -> list[str]:
    """Return the names of the head's inputs. A test compares them with what `gather_evidence` computes."""
    return list(_shipped()["features"])


@cache
def _shipped() -> Any:
    return msgspec.json.decode(files(__package__).joinpath(DEFAULT_WEIGHTS).read_bytes())
