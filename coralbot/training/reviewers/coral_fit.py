"""Fitting the published model by the paper's link loss, and exporting it as arrays."""

from copy import deepcopy
from dataclasses import dataclass
from statistics import mean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from coralbot.domain import Change, Repo, UserError
from coralbot.domain.neighbourhood import Query
from coralbot.domain.relations import NodeKind, Relation
from coralbot.models.reviewers.coral import UNUSED, Coral, message_key
from coralbot.training.device import training_device
from coralbot.training.reviewers.coral_graph import CoralGraph
from coralbot.training.reviewers.coral_network import CoralNetwork, adjacency_to_source, build_adjacencies
from coralbot.training.reviewers.recipes import EdgeType, Recipe

LINKS_PER_EDGE_TYPE = 20_000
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


def fit_coral(graph: CoralGraph, recipe: Recipe) -> CoralFit | None:
    """Train Coral with early stopping and export it. Return None if the graph holds no review."""
    if not graph.has_reviews:
        return None
    torch.manual_seed(0)
    device = training_device()
    network = CoralNetwork(graph, build_adjacencies(graph, device), recipe).to(device)
    epochs = _train(network, graph, recipe)
    coral = export_coral(network, graph)
    check_export(network, graph, coral)
    return CoralFit(coral, epochs)


def _train(network: CoralNetwork, graph: CoralGraph, recipe: Recipe) -> int:
    """Train the network, restore the weights of its best epoch, and return that epoch."""
    optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate, fused=True)
    best, best_epoch, lowest = None, 0, np.inf
    for epoch in range(EPOCHS_PER_CHECK, recipe.max_epochs + 1, EPOCHS_PER_CHECK):
        # The paper watches the training loss.
        loss = mean(step(optimiser, link_loss(network, graph)) for _ in range(EPOCHS_PER_CHECK))
        if loss < lowest - MIN_IMPROVEMENT:
            best, best_epoch, lowest = deepcopy(network.state_dict()), epoch, loss
        elif best is None or epoch >= best_epoch + recipe.patience:
            break
    if best is None:
        raise UserError("Coral's loss is not a number, so no model was written.")
    network.load_state_dict(best)
    return best_epoch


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
            sources = _take(embedded[edge_type.source], torch.from_numpy(links.source)[chosen])
            targets = embedded[edge_type.target]
            positive.append((sources * _take(targets, torch.from_numpy(links.target)[chosen])).sum(1))
            negative.append((sources * _take(targets, torch.randint(len(targets), (len(chosen),)))).sum(1))
    scores = torch.cat(positive + negative)
    is_positive = torch.arange(len(scores), device=scores.device) < len(scores) // 2
    return binary_cross_entropy_with_logits(scores, is_positive.float())


def _take(table: Tensor, rows: Tensor) -> Tensor:
    """Select rows. Plain indexing would sum their gradients in an order that varies from run to run."""
    return table.index_select(0, rows.to(table.device))


def _edge_types_of_changes(graph: CoralGraph) -> list[EdgeType]:
    return [
        each for each, links in graph.links.items() if each.source is NodeKind.CHANGE and len(links.source)
    ]


@torch.no_grad()
def export_coral(network: CoralNetwork, graph: CoralGraph) -> Coral:
    """Precompute the messages and person embeddings that serving needs."""
    hidden, edge_types = network.hidden(), _edge_types_of_changes(graph)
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
def check_export(network: CoralNetwork, graph: CoralGraph, coral: Coral) -> None:
    """Raise UserError unless the exported arrays score the newest changes as the network does."""
    changes, hidden = range(graph.size(NodeKind.CHANGE))[-PARITY_CHANGES:], network.hidden()
    people = network.embed(hidden, NodeKind.PERSON)
    expected = (network.embed_as_new(hidden)[-PARITY_CHANGES:] @ people.T).cpu().numpy()
    found = [coral.score(_query(graph, change), graph.nodes[NodeKind.PERSON]) for change in changes]
    gap = np.abs(found - expected).max()
    if not gap <= PARITY_RELATIVE_TOLERANCE * np.abs(expected).max() + PARITY_ABSOLUTE_TOLERANCE:
        raise UserError(f"The exported Coral differs from the trained one by {gap:.2g}, so it is not used.")


def _query(graph: CoralGraph, change: int) -> Query:
    """Return a query that holds only the change's edges, which are all that Coral reads."""
    edges = [
        (edge_type.relations[0], node)
        for edge_type, links in graph.links.items()
        if edge_type.source is NodeKind.CHANGE
        for node in graph.nodes[edge_type.target][links.target[links.source == change]]
    ]
    relations, nodes = np.array(edges, np.int64).reshape(-1, 2).T
    return Query(Change(Repo(""), 0, 0), 0, 0, 0, 0, 0, relations, nodes, [], [], [])
