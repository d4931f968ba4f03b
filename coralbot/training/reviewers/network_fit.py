"""Fitting the ranking network: from scratch for the shipped weights, or by tuning those for one tenant."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, logsigmoid, pad
from torch.nn.utils import clip_grad_norm_
from torch.optim import AdamW
from torch.optim.lr_scheduler import OneCycleLR

from coralbot.domain.neighbourhood import Flags, Floats
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.evidence import Evidence
from coralbot.models.reviewers.network import Network, Subgraph, calibration_inputs
from coralbot.models.reviewers.ranker import published_inputs
from coralbot.training.device import training_device
from coralbot.training.reviewers.network import MASKED_SCORE, Batch, Weights, batch_scores, padded

BATCH_SIZE = 64
# Mostly learn every reviewer, and partly learn to name any one of them, which is what top-k rewards.
ANY_REVIEWER_SHARE = 0.3
# For the few weights that only a tenant's own history can fit.
UNFITTED_LEARNING_RATE = 0.2
# It takes this many changes on which the bot named someone to tell how often people follow it.
MIN_NAMED_EXAMPLES = 30
MIN_PROMPTED_WEIGHT = 0.1
MAX_GRADIENT_NORM = 1
MAX_CALIBRATION_EXAMPLES = 1_500
CALIBRATION_REGULARISATION = 20
_MATRICES = ("change_hidden", "change_out", "change_skip", "first", "second", "second_from_rivals")
_VECTORS = ("change_hidden_bias", "edge_weights", "direct", "first_bias", "second_bias", "last")
_UNFITTED = ("published", "influence")


class NetworkInput(NamedTuple):
    """One training example: a shortlist's subgraph, who on it reviewed, and whom the bot had named."""

    subgraph: Subgraph
    published: Floats
    is_reviewer: Flags
    is_named: Flags
    reviewers_missed: int
    reviewers_per_change: float
    feature_names: tuple[str, ...] = ()


def network_input_of(
    evidence: Evidence, reviewers: Sequence[int], named: Sequence[int] = (), coral: Coral | None = None
) -> NetworkInput:
    shortlist = evidence.people.tolist()
    return NetworkInput(
        subgraph=evidence.subgraph,
        published=published_inputs(coral, evidence),
        is_reviewer=np.array([person in reviewers for person in shortlist]),
        is_named=np.array([person in named for person in shortlist]),
        reviewers_missed=len(set(reviewers).difference(shortlist)),
        reviewers_per_change=evidence.reviewers_per_change,
        feature_names=evidence.feature_names,
    )


@dataclass(frozen=True)
class FitSettings:
    """How to train. `augment` may change each example as it is drawn."""

    steps: int
    learning_rate: float
    weight_decay: float = 0.0
    augment: Callable[[Subgraph], Subgraph] = lambda subgraph: subgraph


def fit_network(
    start: Network, examples: Sequence[NetworkInput], importance: Floats, settings: FitSettings, seed: int = 0
) -> Network:
    """Train and calibrate a network from `start`. Examples are drawn in proportion to their importance."""
    device, rng = training_device(), np.random.default_rng(seed)
    weights = tensors_of(start, device)
    weights["influence"] = torch.zeros(2, device=device)
    optimiser, schedule = _optimiser(weights, settings)
    shows_influence = sum(example.is_named.any() for example in examples) >= MIN_NAMED_EXAMPLES
    chances = importance.astype(float) / importance.astype(float).sum()
    for rows in rng.choice(len(examples), (settings.steps, BATCH_SIZE), p=chances):
        batch = [examples[row] for row in rows]
        inputs = Batch.of([settings.augment(example.subgraph) for example in batch], device)
        published = padded([example.published for example in batch], device) @ weights["published"]
        torch.autograd.backward(_loss(batch_scores(weights, inputs) + published, batch, weights["influence"]))
        clip_grad_norm_([weights[name] for name in _MATRICES], MAX_GRADIENT_NORM)
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()
        if shows_influence:
            weights["prompted_weight"] = _prompted_weight(weights["influence"].detach())
    network = Network(**{name: weights[name].detach().cpu().numpy() for name in vars(start)})
    sample = rng.choice(len(examples), min(len(examples), MAX_CALIBRATION_EXAMPLES), p=chances)
    return _calibrate(network, [examples[row] for row in sample if not examples[row].is_named.any()])


def _optimiser(weights: Weights, settings: FitSettings) -> tuple[AdamW, OneCycleLR]:
    def group(names: Sequence[str], weight_decay: float = 0) -> dict[str, object]:
        return {"params": [weights[name].requires_grad_() for name in names], "weight_decay": weight_decay}

    optimiser = AdamW([group(_MATRICES, settings.weight_decay), group(_VECTORS), group(_UNFITTED)])
    rates = [settings.learning_rate, settings.learning_rate, UNFITTED_LEARNING_RATE]
    return optimiser, OneCycleLR(optimiser, rates, settings.steps, pct_start=0.1, cycle_momentum=False)


def tensors_of(network: Network, device: torch.device) -> Weights:
    return {name: torch.tensor(array, device=device) for name, array in vars(network).items()}


def _loss(scores: Tensor, batch: Sequence[NetworkInput], influence: Tensor) -> Tensor:
    missed = torch.tensor([[example.reviewers_missed] for example in batch], device=scores.device)
    truth = torch.cat([padded([example.is_reviewer for example in batch], scores.device), missed], 1)
    is_named = pad(padded([example.is_named for example in batch], scores.device), (0, 1))
    log_probabilities = _with_influence(pad(scores, (0, 1)).log_softmax(1), is_named, influence)
    every = (log_probabilities * truth).sum(1) / truth.sum(1)
    any_one = log_probabilities.masked_fill(truth == 0, MASKED_SCORE).logsumexp(1)
    return -torch.lerp(every, any_one, ANY_REVIEWER_SHARE).mean()


def _with_influence(unprompted: Tensor, is_named: Tensor, influence: Tensor) -> Tensor:
    """Mix in the chance that a reviewer came because the bot named them. Ranking uses only `unprompted`.

    `influence` learns how often people follow the bot, and how much they favour its better names.
    """
    follow, preference = influence
    among_named = (preference * unprompted.detach()).masked_fill(~is_named, MASKED_SCORE).log_softmax(1)
    mixed = torch.logaddexp(logsigmoid(-follow) + unprompted, logsigmoid(follow) + among_named)
    return torch.where(is_named.any(1, keepdim=True), mixed, unprompted)


def _prompted_weight(influence: Tensor) -> Tensor:
    """Return the logarithm of a prompted review's weight: the square of the chance of not following the bot.

    Learned by its own gradient, it stays too high, and the bot narrows to those whom it already names.
    """
    return (2 * logsigmoid(-influence[:1])).clamp(min=np.log(MIN_PROMPTED_WEIGHT))


def _calibrate(network: Network, examples: Sequence[NetworkInput]) -> Network:
    """Fit a logistic regression on each list's top five, regularised towards the old calibration."""
    if not examples:
        return network
    inputs, outcomes = [], []
    for example in examples:
        scores = network.scores(example.subgraph) + example.published @ network.published
        top = np.argsort(-scores)[:5]
        inputs.append(calibration_inputs(scores, example.reviewers_per_change)[top])
        outcomes.append(example.is_reviewer[top])
    x, y = (torch.from_numpy(np.concatenate(part)).float() for part in (inputs, outcomes))
    before = torch.tensor(network.calibration)
    after = before.clone().requires_grad_()
    optimiser = torch.optim.LBFGS([after], max_iter=50, line_search_fn="strong_wolfe")

    def loss() -> Tensor:
        optimiser.zero_grad()
        error = binary_cross_entropy_with_logits(x @ after, y)
        total = error + CALIBRATION_REGULARISATION * (after - before).square().sum() / len(y)
        torch.autograd.backward(total)
        return total

    optimiser.step(loss)  # type: ignore[no-untyped-call]
    return replace(network, calibration=after.detach().numpy())
