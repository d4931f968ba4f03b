"""Fitting the head: from scratch for the shipped weights, or by fine-tuning those for one tenant."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, pad, silu
from torch.nn.utils.rnn import pad_sequence
from torch.optim.lr_scheduler import OneCycleLR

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

BLEND_COUNT = 32
HIDDEN_UNITS = 24
BATCH_SIZE = 128
MASKED_SCORE = -1e4
# Mostly learn every reviewer, and partly learn to name any one of them, which is what top-k rewards.
ANY_REVIEWER_SHARE = 0.3
CALIBRATION_REGULARISATION = 20

Weights = dict[str, Tensor]


class HeadInput(NamedTuple):
    """One training example for the head: a shortlist, and who on it reviewed."""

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
    personal = features[:, share_count:]
    rng, width = np.random.default_rng(seed), BLEND_COUNT + personal.shape[1]

    def noise(*shape: int) -> Floats:
        return rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(3 * shape[0]))

    return Head(
        blends=0.3 * rng.standard_normal((share_count, BLEND_COUNT), np.float32),
        centre=np.append(np.full(BLEND_COUNT, -4.5, np.float32), personal.mean(0)),
        scale=np.append(np.full(BLEND_COUNT, 1.5, np.float32), personal.std(0) + 0.2),
        direct=np.zeros(width, np.float32),
        first=noise(width, HIDDEN_UNITS),
        first_bias=noise(HIDDEN_UNITS),
        second=noise(HIDDEN_UNITS, HIDDEN_UNITS // 2),
        second_from_rivals=noise(HIDDEN_UNITS, HIDDEN_UNITS // 2),
        second_bias=noise(HIDDEN_UNITS // 2),
        last=noise(HIDDEN_UNITS // 2),
        coral=np.zeros(CORAL_INPUTS, np.float32),
        calibration=np.array([1, 1, 1, 0], np.float32),
    )


def fit_head(
    start: Head, examples: Sequence[HeadInput], importance: Floats, settings: FitSettings, seed: int = 0
) -> Head:
    """Train and calibrate a head from `start`. Examples are drawn in proportion to their importance."""
    torch.manual_seed(seed)
    weights = {name: torch.tensor(array, requires_grad=True) for name, array in vars(start).items()}
    learned = [weights[name] for name in weights if name not in ("centre", "scale", "coral", "calibration")]
    # Coral's weights start from zero, so they need larger steps than those that were already fitted.
    groups: list[dict[str, object]] = [{"params": learned}, {"params": [weights["coral"]]}]
    optimiser = torch.optim.AdamW(groups, weight_decay=settings.weight_decay)
    rates = OneCycleLR(optimiser, [settings.learning_rate, 0.01], settings.steps, pct_start=0.1)
    drawn = torch.multinomial(torch.from_numpy(importance), settings.steps * BATCH_SIZE, replacement=True)
    for rows in drawn.view(-1, BATCH_SIZE):
        batch = [examples[row] for row in rows.tolist()]
        optimiser.zero_grad()
        torch.autograd.backward(_loss(batch_scores(weights, batch, settings.dropout), batch))
        optimiser.step()
        rates.step()
    head = Head(**{name: tensor.detach().numpy() for name, tensor in weights.items()})
    return _calibrate(head, examples, importance)


def batch_scores(weights: Weights, batch: Sequence[HeadInput], dropout: float = 0) -> Tensor:
    """Compute `Head.scores` for many changes at once, with gradients. Short lists are padded."""
    is_absent = _stack([np.ones(len(example.features), bool) for example in batch]).logical_not()
    features = _stack([example.features for example in batch])
    shares, personal = features.tensor_split([len(weights["blends"])], dim=2)
    # One mask for all of a change's candidates, so that they stay comparable.
    shares = shares * torch.dropout(torch.ones_like(shares[:, :1]), dropout, train=True)
    blended = torch.log(shares @ (BLEND_GAIN * weights["blends"]).softmax(0) + MIN_BLEND)
    x = (torch.cat([blended, personal], 2) - weights["centre"].detach()) / weights["scale"].detach()
    x = x.clamp(-MAX_DEVIATIONS, MAX_DEVIATIONS)
    direct = (x @ weights["direct"]).masked_fill(is_absent, MASKED_SCORE)
    hidden = silu(x @ weights["first"] + weights["first_bias"])
    context = direct.softmax(1).unsqueeze(1) @ hidden
    second = hidden @ weights["second"] + context @ weights["second_from_rivals"]
    mixed = silu(second + weights["second_bias"])
    return direct + mixed @ weights["last"] + _stack([example.coral for example in batch]) @ weights["coral"]


def _loss(scores: Tensor, batch: Sequence[HeadInput]) -> Tensor:
    missed = torch.tensor([[example.reviewers_missed] for example in batch])
    truth = torch.cat([_stack([example.is_reviewer for example in batch]), missed], 1)
    log_probabilities = pad(scores, (0, 1)).log_softmax(1)
    every = (log_probabilities * truth).sum(1) / truth.sum(1)
    any_one = log_probabilities.masked_fill(truth == 0, MASKED_SCORE).logsumexp(1)
    return -torch.lerp(every, any_one, ANY_REVIEWER_SHARE).mean()


def _calibrate(head: Head, examples: Sequence[HeadInput], importance: Floats) -> Head:
    """Fit a logistic regression on each list's top five, regularised towards the old calibration."""
    inputs, outcomes, sample_weights = [], [], []
    for example, weight in zip(examples, importance / importance.max(), strict=True):
        scores = head.scores(example.features, example.coral)
        top = np.argsort(-scores)[:5]
        inputs.append(calibration_inputs(scores, example.reviewers_per_change)[top])
        outcomes.append(example.is_reviewer[top])
        sample_weights.append(np.full(len(top), weight))
    x, y, w = (torch.from_numpy(np.concatenate(part)).float() for part in (inputs, outcomes, sample_weights))
    before = torch.tensor(head.calibration)
    after = before.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([after], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        error = binary_cross_entropy_with_logits(x @ after, y, w)
        total = error + CALIBRATION_REGULARISATION * (after - before).square().sum() / len(y)
        torch.autograd.backward(total)
        return total

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    return replace(head, calibration=after.detach().numpy())


def _stack(rows: Sequence[Floats | Flags]) -> Tensor:
    return pad_sequence([torch.from_numpy(row) for row in rows], batch_first=True)
