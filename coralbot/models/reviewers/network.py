"""The Coral network that ranks, in NumPy: a two-layer relational graph convolution and a head.

Layer 1 turns each past change's messages and features into a positive weight for each channel. Layer 2 sums
those along each person's edges, with learned weights for each edge's type and age, which gives the person's
share of each channel. The head scores the shares and the person's features. No node has a learned vector, so
the weights hold nothing about any person. `training.reviewers.network` is the same network in torch.
"""

from dataclasses import dataclass
from functools import cache
from importlib.resources import files
from typing import Any, NamedTuple

import msgspec
import numpy as np
from scipy.sparse import coo_array

from coralbot.domain.neighbourhood import Floats, Ints

DEFAULT_WEIGHTS = "default_weights.json"
EDGE_TYPES = ("writes", "reviews", "comments", "requests", "declines")
# Each edge counts twice: as 1, and as a freshness that has halved after this long.
FRESH_DAYS = 0.5
AGE_BASES = 2
MAX_LOG_WEIGHT = 20
# Added to each channel's total, so that a share of very little evidence is a small share.
SMOOTHING = 0.1
MIN_SHARE = 0.001
MAX_SHARE = 0.999
# Inputs are clipped at this many standard deviations, so that an odd history is not extrapolated from.
MAX_DEVIATIONS = 5
NO_EDGES = np.zeros(0, np.int64)


class PersonEdges(NamedTuple):
    """Edges from past changes to people, each with its place in `EDGE_TYPES` and its age in days."""

    change: Ints
    person: Ints
    type: Ints
    age: Floats


class Subgraph(NamedTuple):
    """The network's input. An edge to one past the last person is to someone who is not shortlisted.

    `prompted` are the places of the edges that the bot's own suggestions may have caused.
    """

    changes: Floats
    edges: PersonEdges
    people: Floats
    prompted: Ints = NO_EDGES

    def adjacency(self, rows: int, columns: int) -> tuple[Floats, Ints, Ints]:
        """Return a sparse matrix's values, rows and columns.

        It has a block of rows for each type and age basis, and a second block of columns for prompted edges.
        """
        change, person, edge_type, age = self.edges
        row, change = edge_type * (AGE_BASES * rows) + person, change.astype(np.int32)
        change[self.prompted] += columns
        values = np.concatenate([np.ones_like(age), FRESH_DAYS / (age + FRESH_DAYS)])
        return values, np.concatenate([row, row + rows]), np.concatenate([change, change])

    def without_edges(self) -> "Subgraph":
        """Return an input on which the graph layers give nothing, so that only people's features count."""
        return Subgraph(self.changes[:1], PersonEdges._make(column[:0] for column in self.edges), self.people)


@dataclass(frozen=True)
class Network:
    """The network's weights. The field names are keys in bundles and in the shipped weights."""

    change_centre: Floats
    change_scale: Floats
    change_hidden: Floats
    change_hidden_bias: Floats
    change_out: Floats
    change_skip: Floats
    edge_weights: Floats
    prompted_weight: Floats
    centre: Floats
    scale: Floats
    direct: Floats
    first: Floats
    first_bias: Floats
    second: Floats
    second_from_rivals: Floats
    second_bias: Floats
    last: Floats
    published: Floats
    calibration: Floats

    def scores(self, subgraph: Subgraph) -> Floats:
        """Return each person's score, in a softmax in which "someone else" has a score of 0."""
        shares = self._shares(subgraph, self._change_weights(subgraph.changes))
        standardised = (np.hstack([np.log(shares + MIN_SHARE), subgraph.people]) - self.centre) / self.scale
        x = np.clip(standardised, -MAX_DEVIATIONS, MAX_DEVIATIONS)
        direct = x @ self.direct
        hidden = _silu(x @ self.first + self.first_bias)
        rivals = np.exp(log_softmax(direct)) @ hidden
        mixed = _silu(hidden @ self.second + rivals @ self.second_from_rivals + self.second_bias)
        scores: Floats = direct + mixed @ self.last
        return scores

    def _change_weights(self, changes: Floats) -> Floats:
        x = (changes - self.change_centre) / self.change_scale
        hidden = np.maximum(x @ self.change_hidden + self.change_hidden_bias, 0)
        log_weights = hidden @ self.change_out + x @ self.change_skip
        return np.asarray(np.exp(np.clip(log_weights, -MAX_LOG_WEIGHT, MAX_LOG_WEIGHT)))

    def _shares(self, subgraph: Subgraph, change_weights: Floats) -> Floats:
        blocks, rows = len(self.edge_weights), len(subgraph.people) + 1
        values, *cells = subgraph.adjacency(rows, len(change_weights))
        sent = np.vstack([change_weights, change_weights * np.exp(self.prompted_weight)])
        sums = coo_array((values, cells), shape=(blocks * rows, len(sent))) @ sent
        totals = np.einsum("bpc,bc->pc", sums.reshape(blocks, rows, -1), np.exp(self.edge_weights))
        return np.asarray(totals[:-1] / (totals.sum(0) + SMOOTHING))

    def probabilities(self, scores: Floats, reviewers_per_change: float) -> Floats:
        """Return each person's probability of reviewing. Several may review, so the sum can exceed 1."""
        inputs = calibration_inputs(scores, reviewers_per_change)
        return np.asarray(1 / (1 + np.exp(-(inputs @ self.calibration))))


def calibration_inputs(scores: Floats, reviewers_per_change: float) -> Floats:
    share = np.clip(np.exp(log_softmax(np.append(scores, 0))[:-1]), 1 - MAX_SHARE, MAX_SHARE)
    ones = np.ones_like(share)
    columns = [np.log(share), -np.log1p(-share), ones * np.log(reviewers_per_change), ones]
    return np.stack(columns, 1, dtype="f4")


def log_softmax(scores: Floats) -> Floats:
    shifted: Floats = scores - np.logaddexp.reduce(scores)
    return shifted


def _silu(x: Floats) -> Floats:
    half = x / 2
    return half + half * np.tanh(half)


@cache
def default_network() -> Network:
    """Return the shipped weights, fitted on public histories by `coralbot fit-defaults`."""
    return Network(**{name: np.array(values, np.float32) for name, values in _shipped()["weights"].items()})


def feature_names() -> list[str]:
    """Return the names of the network's inputs. A test compares them with what `gather_evidence` computes."""
    return list(_shipped()["features"])


@cache
def _shipped() -> Any:
    return msgspec.json.decode(files(__package__).joinpath(DEFAULT_WEIGHTS).read_bytes())
