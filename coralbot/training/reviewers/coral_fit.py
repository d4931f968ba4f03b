"""Fitting Coral, by the paper's link loss or through the formula that serves, and exporting it as arrays."""

import warnings
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass
from statistics import mean
from typing import Any

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from coralbot.domain import Change, Repo, UserError
from coralbot.domain.neighbourhood import Floats, Ints, Query
from coralbot.domain.relations import NodeKind, Relation
from coralbot.models.reviewers.coral import UNUSED, Coral, message_key
from coralbot.models.reviewers.head import CORAL_FLOOR, log_softmax
from coralbot.training.device import training_device
from coralbot.training.reviewers.coral_graph import CoralGraph
from coralbot.training.reviewers.coral_network import (
    Adjacency,
    CoralNetwork,
    SparseMatrix,
    adjacency_to_source,
    build_adjacencies,
    narrow,
    take,
)
from coralbot.training.reviewers.history import TrainingExample
from coralbot.training.reviewers.recipes import EdgeType, Recipe

LINKS_PER_EDGE_TYPE = 20_000
# Past this many pairs of change and reviewer, each epoch draws its own sample of the reviews.
MAX_SCORES = 150_000_000
SCORES_PER_CHUNK = 4_000_000
EPOCHS_PER_CHECK = 5
MIN_IMPROVEMENT = 0.002

PARITY_CHANGES = 8
# Of the largest score. The arrays are in half precision.
PARITY_RELATIVE_TOLERANCE = 0.02
PARITY_ABSOLUTE_TOLERANCE = 1e-4


@dataclass(frozen=True)
class CoralFit:
    """A trained Coral, and the epoch at which its loss was lowest."""

    coral: Coral
    epochs: int


def fit_coral(
    graph: CoralGraph, recipe: Recipe, validation: Sequence[TrainingExample] = ()
) -> CoralFit | None:
    """Train Coral with early stopping and export it. Return None if the graph holds no review."""
    if not len(graph.reviews.source):
        return None
    torch.manual_seed(0)
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        device = training_device()
        network = CoralNetwork(graph, build_adjacencies(graph, device), recipe).to(device)
        epochs = _train(network, graph, recipe, validation)
        coral = export_coral(network, graph)
        check_export(network, graph, serving_adjacencies(network, graph), coral)
    return CoralFit(coral, epochs)


def _train(
    network: CoralNetwork, graph: CoralGraph, recipe: Recipe, validation: Sequence[TrainingExample]
) -> int:
    """Train the network, restore the weights of its best epoch, and return that epoch."""
    loss_of = link_loss if recipe.objective == "links" else reviewer_loss
    learned = {name: weights for name, weights in network.named_parameters() if weights.requires_grad}
    optimiser = torch.optim.Adam(learned.values(), recipe.learning_rate, fused=True)
    best, best_epoch, lowest = None, 0, np.inf
    for epoch in range(EPOCHS_PER_CHECK, recipe.max_epochs + 1, EPOCHS_PER_CHECK):
        # The paper watches the training loss.
        loss = mean(step(optimiser, loss_of(network.train(), graph)) for _ in range(EPOCHS_PER_CHECK))
        if validation and loss_of is reviewer_loss:
            loss = validation_loss(export_coral(network, graph), validation)
        if loss < lowest - MIN_IMPROVEMENT:
            best, best_epoch, lowest = deepcopy(learned), epoch, loss
        elif best is None or epoch >= best_epoch + recipe.patience:
            break
    if best is None:
        raise UserError("Coral's loss is not a number, so no model was written.")
    network.load_state_dict(best, strict=False)
    return best_epoch


def validation_loss(coral: Coral, examples: Sequence[TrainingExample]) -> float:
    """Return the softmax loss on the validation set, for the reviewers whom Coral knows."""
    total = 0.0
    for example in examples:
        scores = log_softmax(coral.person_embeddings @ coral.embed(example.query))
        total -= float(np.maximum(scores[np.isin(coral.people, example.reviewers)], CORAL_FLOOR).sum())
    return total / len(examples)


def step(optimiser: torch.optim.Optimizer, loss: Tensor) -> float:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    optimiser.step()
    return loss.item()


def link_loss(network: CoralNetwork, graph: CoralGraph) -> Tensor:
    """Return equation 5's loss, on a sample of each type's edges and as many negative samples."""
    hidden = network.hidden()
    embedded = {kind: network.embed(hidden, kind) for kind in hidden}
    positive, negative = [], []
    for edge_type, links in graph.links.items():
        if len(links.source):
            chosen = torch.randperm(len(links.source))[:LINKS_PER_EDGE_TYPE]
            sources = take(embedded[edge_type.source], torch.from_numpy(links.source)[chosen])
            targets = embedded[edge_type.target]
            positive.append((sources * take(targets, torch.from_numpy(links.target)[chosen])).sum(1))
            negative.append((sources * take(targets, torch.randint(len(targets), (len(chosen),)))).sum(1))
    scores = torch.cat(positive + negative)
    is_positive = torch.arange(len(scores), device=scores.device) < len(scores) // 2
    return binary_cross_entropy_with_logits(scores, is_positive.float())


def reviewer_loss(network: CoralNetwork, graph: CoralGraph) -> Tensor:
    """Return a softmax loss over people, with each change embedded as new. Recent ones weigh more."""
    change, reviewer, weight = graph.reviews
    is_reviewer = np.bincount(reviewer) > 0
    reviewers, adjacencies, senders = np.flatnonzero(is_reviewer), serving_adjacencies(network, graph), None
    if graph.size(NodeKind.CHANGE) * len(reviewers) > MAX_SCORES:
        drawn = _draw(weight, MAX_SCORES // len(reviewers))
        sampled, change = np.unique(change[drawn], return_inverse=True)
        reviewer, weight = reviewer[drawn], np.ones_like(weight[drawn])
        adjacencies, senders = narrow(adjacencies, sampled)
    hidden = network.hidden(senders)
    changes = network.embed_as_new(hidden, adjacencies)
    people = take(network.embed(hidden, NodeKind.PERSON), torch.from_numpy(reviewers))
    places = change, (is_reviewer.cumsum() - 1)[reviewer]
    targets = csr_array((weight / weight.sum(), places), (len(changes), len(people)))
    return _cross_entropy(changes, people, targets)


def _cross_entropy(changes: Tensor, people: Tensor, targets: csr_array) -> Tensor:
    row_weights = torch.from_numpy(targets.sum(1)).to(people.device)
    normaliser: Tensor = _Normaliser.apply(changes, people, row_weights)  # type: ignore[no-untyped-call]
    return normaliser - (changes * (SparseMatrix.of(targets, people.device) @ people)).sum()


class _Normaliser(torch.autograd.Function):
    """`(changes @ people.T).logsumexp(1) @ row_weights`, in chunks, keeping no score for the gradient."""

    @staticmethod
    def forward(context: Any, changes: Tensor, people: Tensor, row_weights: Tensor) -> Tensor:
        total, to_changes, to_people = row_weights.new_zeros(()), [], torch.zeros_like(people)
        rows = max(SCORES_PER_CHUNK // len(people), 1)
        for chunk, weight in zip(torch.split(changes, rows), torch.split(row_weights, rows), strict=True):
            scores = chunk @ people.T
            probabilities = scores.softmax(1)
            total += (scores.amax(1) - probabilities.amax(1).log()) @ weight
            to_changes.append(probabilities @ people * weight[:, None])
            to_people.addmm_(probabilities.T, chunk * weight[:, None])
        context.save_for_backward(torch.cat(to_changes), to_people)
        return total

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:
        to_changes, to_people = context.saved_tensors
        return gradient * to_changes, gradient * to_people, None


def _draw(weight: Floats, count: int) -> Ints:
    """Sample indices by weight, like torch.multinomial, which refuses more than 16 million."""
    ends = weight.cumsum(dtype=np.float64)
    return np.asarray(ends.searchsorted(torch.rand(count, dtype=torch.float64).numpy() * ends[-1]))


def serving_edge_types(graph: CoralGraph) -> list[EdgeType]:
    """Return the edge types that a change has from the moment it is opened."""
    return [
        edge_type
        for edge_type, links in graph.links.items()
        if edge_type.source is NodeKind.CHANGE
        and edge_type.relations[0] is not Relation.REVIEWS
        and len(links.source)
    ]


def serving_adjacencies(network: CoralNetwork, graph: CoralGraph) -> list[Adjacency]:
    names = {adjacency_to_source(edge_type) for edge_type in serving_edge_types(graph)}
    return [adjacency for adjacency in network.adjacencies if adjacency.name in names]


@torch.no_grad()
def export_coral(network: CoralNetwork, graph: CoralGraph) -> Coral:
    """Precompute the messages and person embeddings that serving needs."""
    hidden, edge_types = network.eval().hidden(), serving_edge_types(graph)
    linked = [np.flatnonzero(np.bincount(graph.links[edge_type].target)) for edge_type in edge_types]
    keys = [message_key(graph.nodes[each.target][linked[n]], n) for n, each in enumerate(edge_types)]
    all_keys = np.sort(np.concatenate(keys))
    # Half precision, since a large tenant has millions of these and serving holds them all.
    messages = torch.empty(len(all_keys), hidden[NodeKind.PERSON].shape[1], dtype=torch.float16)
    edge_type_of = np.full(max(Relation) + 1, UNUSED)
    for number, (edge_type, targets) in enumerate(zip(edge_types, linked, strict=True)):
        # A query's REVIEWS edge list holds the changes that its author reviewed, which is no edge of its own.
        edge_type_of[[each for each in edge_type.relations if each is not Relation.REVIEWS]] = number
        linear = network.second.weights[adjacency_to_source(edge_type)]
        terms = linear(hidden[edge_type.target][targets]).cpu()
        scale = torch.from_numpy(np.maximum(graph.target_degrees(edge_type)[targets, None], 1) ** -0.5)
        messages[all_keys.searchsorted(keys[number])] = terms.mul_(scale).half()
    people = network.embed(hidden, NodeKind.PERSON).cpu().numpy()
    return Coral(edge_type_of, all_keys, messages.numpy(), graph.nodes[NodeKind.PERSON], people)


@torch.no_grad()
def check_export(
    network: CoralNetwork, graph: CoralGraph, adjacencies: list[Adjacency], coral: Coral
) -> None:
    """Raise UserError unless the exported arrays score the newest changes as the network does."""
    changes = np.arange(graph.size(NodeKind.CHANGE))[-PARITY_CHANGES:]
    narrowed, senders = narrow(adjacencies, changes)
    hidden = network.eval().hidden(senders)
    people = network.embed(hidden, NodeKind.PERSON)
    expected = (network.embed_as_new(hidden, narrowed) @ people.T).cpu().numpy()
    nodes = graph.nodes[NodeKind.PERSON]
    found = [coral.score(_query(graph, adjacencies, change), nodes) for change in changes]
    gap = np.abs(found - expected).max()
    if not gap <= PARITY_RELATIVE_TOLERANCE * np.abs(expected).max() + PARITY_ABSOLUTE_TOLERANCE:
        raise UserError(f"The exported Coral differs from the trained one by {gap:.2g}, so it is not used.")


def _query(graph: CoralGraph, adjacencies: Sequence[Adjacency], change: int) -> Query:
    """Return a query that holds only the change's edges, which are all that Coral reads."""
    names = {adjacency.name for adjacency in adjacencies}
    edges = [
        (edge_type.relations[0], node)
        for edge_type, links in graph.links.items()
        if adjacency_to_source(edge_type) in names
        for node in graph.nodes[edge_type.target][links.target[links.source == change]]
    ]
    relations, nodes = np.array(edges, np.int64).reshape(-1, 2).T
    return Query(Change(Repo(""), 0, 0), 0, 0, 0, 0, 0, relations, nodes, [])
