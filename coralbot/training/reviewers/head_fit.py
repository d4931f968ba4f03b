"""Fitting the head: from nothing for the shipped weights, or onward from those for one tenant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad, silu
from torch.nn.utils.rnn import pad_sequence

from coralbot.domain.neighbourhood import Flags, Floats
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.evidence import Evidence
from coralbot.models.reviewers.head import (
    BLEND_GAIN,
    CORAL_INPUTS,
    MAX_DEVIATIONS,
    MIN_BLEND,
    Head,
    calibration_inputs,
    coral_inputs,
)

BLENDS = 32
HIDDEN = 24
BATCH = 128
ABSENT = -1e4
# Mostly learn every reviewer, and partly learn to name any one of them, which is what top-k rewards.
ANY_REVIEWER_SHARE = 0.3

Weights = dict[str, Tensor]


class HeadInput(NamedTuple):
    features: Floats
    coral: Floats
    is_reviewer: Flags
    reviewers_missed: int
    reviewers_per_change: float
    feature_names: tuple[str, ...]


def head_input_of(evidence: Evidence, reviewers: list[int], coral: Coral | None = None) -> HeadInput:
    is_reviewer = np.isin(evidence.people, reviewers)
    missed = len(reviewers) - int(is_reviewer.sum())
    inputs = coral_inputs(coral, evidence)
    return HeadInput(
        evidence.features, inputs, is_reviewer, missed, evidence.reviewers_per_change, evidence.feature_names
    )


@dataclass(frozen=True)
class FitSettings:
    steps: int
    learning_rate: float
    weight_decay: float = 0.0
    dropout: float = 0.05


def random_head(examples: Sequence[HeadInput], seed: int = 0) -> Head:
    features = np.concatenate([example.features for example in examples[:: len(examples) // 5_000 + 1]])
    share_count = sum("/" in name for name in examples[0].feature_names)
    habits = features[:, share_count:]
    rng, width = np.random.default_rng(seed), BLENDS + habits.shape[1]

    def noise(*shape: int) -> Floats:
        return rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(3 * shape[0]))

    return Head(
        blends=0.3 * rng.standard_normal((share_count, BLENDS), np.float32),
        centre=np.append(np.full(BLENDS, -4.5, np.float32), habits.mean(0)),
        scale=np.append(np.full(BLENDS, 1.5, np.float32), habits.std(0) + 0.2),
        direct=np.zeros(width, np.float32),
        first=noise(width, HIDDEN),
        first_bias=noise(HIDDEN),
        second=noise(HIDDEN, HIDDEN // 2),
        second_from_rivals=noise(HIDDEN, HIDDEN // 2),
        second_bias=noise(HIDDEN // 2),
        last=noise(HIDDEN // 2),
        coral=np.zeros(CORAL_INPUTS, np.float32),
        calibration=np.array([1, 1, 1, 0], np.float32),
    )


def fit_head(
    start: Head, examples: Sequence[HeadInput], importance: Floats, schedule: FitSettings, seed: int = 0
) -> Head:
    """Examples are drawn in proportion to their importance."""
    torch.manual_seed(seed)
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in vars(start).items()}
    learned = [
        tensor for name, tensor in weights.items() if name not in ("centre", "scale", "coral", "calibration")
    ]
    # Coral's weights start from zero, so they need larger steps than those that were already fitted.
    groups: list[dict[str, object]] = [{"params": learned}, {"params": [weights["coral"]]}]
    optimiser = torch.optim.AdamW(groups, weight_decay=schedule.weight_decay)
    rates = torch.optim.lr_scheduler.OneCycleLR(
        optimiser, [schedule.learning_rate, 0.01], schedule.steps, pct_start=0.1
    )
    for rows in torch.multinomial(
        torch.from_numpy(importance), schedule.steps * BATCH, replacement=True
    ).view(-1, BATCH):
        batch = [examples[row] for row in rows.tolist()]
        optimiser.zero_grad()
        torch.autograd.backward(_loss(batch_scores(weights, batch, schedule.dropout), batch))
        optimiser.step()
        rates.step()
    head = Head(**{name: tensor.detach().numpy() for name, tensor in weights.items()})
    return _calibrate(head, examples, importance)


def batch_scores(weights: Weights, batch: Sequence[HeadInput], dropout: float = 0) -> Tensor:
    """`Head.scores` for many changes at once, with gradients. Short lists are padded."""
    is_absent = _stack([np.ones(len(example.features), bool) for example in batch]).logical_not()
    features = _stack([example.features for example in batch])
    shares, habits = features.tensor_split([len(weights["blends"])], dim=2)
    # One mask for all of a change's candidates, so that they stay comparable.
    shares = shares * torch.dropout(torch.ones_like(shares[:, :1]), dropout, train=True)
    blended = torch.log(shares @ (BLEND_GAIN * weights["blends"]).softmax(0) + MIN_BLEND)
    x = (torch.cat([blended, habits], 2) - weights["centre"].detach()) / weights["scale"].detach()
    x = x.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    direct = (x @ weights["direct"]).masked_fill(is_absent, ABSENT)
    hidden = silu(x @ weights["first"] + weights["first_bias"])
    rivals = direct.softmax(1).unsqueeze(1) @ hidden
    mixed = silu(hidden @ weights["second"] + rivals @ weights["second_from_rivals"] + weights["second_bias"])
    return direct + mixed @ weights["last"] + _stack([example.coral for example in batch]) @ weights["coral"]


def _loss(scores: Tensor, batch: Sequence[HeadInput]) -> Tensor:
    missed = torch.tensor([[example.reviewers_missed] for example in batch])
    truth = torch.cat([_stack([example.is_reviewer for example in batch]), missed], 1)
    chances = pad(scores, (0, 1)).log_softmax(1)
    every = (chances * truth).sum(1) / truth.sum(1)
    any_one = chances.masked_fill(truth == 0, ABSENT).logsumexp(1)
    return -torch.lerp(every, any_one, ANY_REVIEWER_SHARE).mean()


def _calibrate(head: Head, examples: Sequence[HeadInput], importance: Floats) -> Head:
    """Logistic regression on the top five of each list, pulled towards the calibration that the head had."""
    inputs, outcomes, worth = [], [], []
    for example, weight in zip(examples, importance / importance.max(), strict=True):
        scores = head.scores(example.features, example.coral)
        top = np.argsort(-scores)[:5]
        inputs.append(calibration_inputs(scores, example.reviewers_per_change)[top])
        outcomes.append(example.is_reviewer[top])
        worth.append(np.full(len(top), weight))
    x, y, w = (torch.from_numpy(np.concatenate(part)).float() for part in (inputs, outcomes, worth))
    before = torch.tensor(head.calibration)
    after = before.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([after], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        total = binary_cross_entropy_with_logits(x @ after, y, w) + 20 * (
            after - before
        ).square().sum() / len(y)
        torch.autograd.backward(total)
        return total

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    return replace(head, calibration=after.detach().numpy())


def _stack(rows: Sequence[Floats | Flags]) -> Tensor:
    return pad_sequence([torch.from_numpy(row) for row in rows], batch_first=True)
