"""The ranking network in torch, for batches and with gradients. `models.reviewers.network` explains it."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np
import torch
from scipy.sparse import coo_array
from torch import Tensor
from torch.nn.functional import hardtanh, linear, silu
from torch.nn.utils.rnn import pad_sequence

from coralbot.domain.neighbourhood import Flags, Floats
from coralbot.models.reviewers.network import (
    AGE_BASES,
    EDGE_TYPES,
    MAX_DEVIATIONS,
    MAX_LOG_WEIGHT,
    MIN_SHARE,
    SMOOTHING,
    Subgraph,
)
from coralbot.training.reviewers.coral_network import SparseMatrix

MASKED_SCORE = -1e4
BLOCKS = len(EDGE_TYPES) * AGE_BASES

Weights = dict[str, Tensor]


class Batch(NamedTuple):
    """Subgraphs as one graph, padded to one size."""

    changes: Tensor
    adjacency: SparseMatrix
    people: Tensor
    is_absent: Tensor

    @classmethod
    def of(cls, subgraphs: Sequence[Subgraph], device: torch.device) -> Self:
        changes = padded([each.changes for each in subgraphs], device).float()
        people = padded([each.people for each in subgraphs], device)
        is_absent = ~padded([np.ones(len(each.people), bool) for each in subgraphs], device)
        # In a shorter shortlist, the row for everyone else falls among the padding, which is never scored.
        rows, columns = people.shape[1] + 1, changes.shape[1]
        all_columns = len(subgraphs) * columns
        values, row, column = zip(*(each.adjacency(rows, all_columns) for each in subgraphs), strict=True)
        owner = np.arange(len(subgraphs), dtype=np.int32).repeat([len(each) for each in values])
        cells = np.concatenate(row) + owner * (BLOCKS * rows), np.concatenate(column) + owner * columns
        has_prompted = any(len(each.prompted) for each in subgraphs)
        shape = len(subgraphs) * BLOCKS * rows, 2 * all_columns if has_prompted else all_columns
        matrix = coo_array((np.concatenate(values), cells), shape=shape).tocsr()
        return cls(changes, SparseMatrix.of(matrix, device), people, is_absent)


def padded(rows: Sequence[Floats | Flags], device: torch.device) -> Tensor:
    return pad_sequence([torch.from_numpy(row) for row in rows], batch_first=True).to(device)


def batch_scores(weights: Weights, batch: Batch) -> Tensor:
    """Compute `Network.scores` for every subgraph of a batch."""
    shares = _shares(weights, batch, _change_weights(weights, batch.changes))
    x = (torch.cat([(shares + MIN_SHARE).log(), batch.people], 2) - weights["centre"]) / weights["scale"]
    x = x.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    direct = (x @ weights["direct"]).masked_fill(batch.is_absent, MASKED_SCORE)
    hidden = silu(x @ weights["first"] + weights["first_bias"])
    rivals = direct.softmax(1).unsqueeze(1) @ hidden
    mixed = silu(hidden @ weights["second"] + rivals @ weights["second_from_rivals"] + weights["second_bias"])
    return direct + mixed @ weights["last"]


def _change_weights(weights: Weights, changes: Tensor) -> Tensor:
    def standardised_product(name: str, bias: Tensor | float = 0) -> Tensor:
        """Standardise the few weights in place of the many inputs."""
        scaled = weights[name].T / weights["change_scale"]
        return linear(changes.flatten(0, 1), scaled, bias - scaled @ weights["change_centre"])

    hidden = standardised_product("change_hidden", weights["change_hidden_bias"]).relu_()
    log_weights = standardised_product("change_skip").addmm_(hidden, weights["change_out"])
    return hardtanh(log_weights, -MAX_LOG_WEIGHT, MAX_LOG_WEIGHT).exp()


def _shares(weights: Weights, batch: Batch, change_weights: Tensor) -> Tensor:
    if batch.adjacency.edges.num_cols != len(change_weights):
        change_weights = torch.cat([change_weights, change_weights * weights["prompted_weight"].exp()])
    sums = (batch.adjacency @ change_weights).view(len(batch.people), BLOCKS, -1, change_weights.shape[1])
    totals = (sums * weights["edge_weights"].exp().unsqueeze(1)).sum(1)
    return totals[:, :-1] / (totals.sum(1, keepdim=True) + SMOOTHING)
