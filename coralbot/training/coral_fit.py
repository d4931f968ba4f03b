"""Fitting Coral, by the paper's link loss or through the formula that serves."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits

from coralbot.domain import UserError
from coralbot.domain.relations import Kind, Relation
from coralbot.models.reviewers.coral import UNUSED, Coral, message_key
from coralbot.models.reviewers.head import CORAL_FLOOR, log_softmax
from coralbot.training.coral_graph import CoralGraph
from coralbot.training.coral_network import CoralNetwork, Route, build_routes, route_to_source
from coralbot.training.device import training_device
from coralbot.training.past import Lesson
from coralbot.training.recipes import Bond, Recipe

LINKS_PER_BOND = 20_000
# Past this many pairs of change and reviewer, each epoch draws its own sample of the reviews.
MOST_SCORES = 150_000_000
EPOCHS_PER_CHECK = 5
NEGLIGIBLE = 0.002


@dataclass(frozen=True)
class CoralFit:
    coral: Coral
    epochs: int


def fit_coral(graph: CoralGraph, recipe: Recipe, held_out: Sequence[Lesson] = ()) -> CoralFit | None:
    """Train until the loss stops falling, and keep the best. None where the graph holds no review."""
    if not len(graph.reviews.source):
        return None
    torch.manual_seed(0)
    loss_of = link_loss if recipe.objective == "links" else reviewer_loss
    best, lowest = None, np.inf
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")
        device = training_device()
        network = CoralNetwork(graph, build_routes(graph, device), recipe).to(device)
        optimiser = torch.optim.Adam(network.parameters(), recipe.learning_rate, fused=True)
        for epoch in range(EPOCHS_PER_CHECK, recipe.most_epochs + 1, EPOCHS_PER_CHECK):
            losses = [step(optimiser, loss_of(network.train(), graph)) for _ in range(EPOCHS_PER_CHECK)]
            coral = export_coral(network, graph)
            # The paper watches the training loss.
            loss = held_out_loss(coral, held_out) if held_out and loss_of is reviewer_loss else mean(losses)
            if loss < lowest - NEGLIGIBLE:
                best, lowest = CoralFit(coral, epoch), loss
            elif best is None or epoch >= best.epochs + recipe.patience:
                break
    if best is None:
        raise UserError("Coral's loss is not a number, so no model was written.")
    return best


def held_out_loss(coral: Coral, lessons: Sequence[Lesson]) -> float:
    """The softmax loss on later changes, for the reviewers whom Coral knows."""
    total = 0.0
    for lesson in lessons:
        chances = log_softmax(coral.person_embeddings @ coral.embed(lesson.query))
        total -= float(np.maximum(chances[np.isin(coral.people, lesson.reviewers)], CORAL_FLOOR).sum())
    return total / len(lessons)


def step(optimiser: torch.optim.Optimizer, loss: Tensor) -> float:
    optimiser.zero_grad()
    torch.autograd.backward(loss)
    optimiser.step()
    return loss.item()


def link_loss(network: CoralNetwork, graph: CoralGraph) -> Tensor:
    """Equation 5, on a sample of each relation's edges and as many edges with a random end."""
    hidden = network.hidden()
    embedded = {kind: network.embed(hidden, kind) for kind in hidden}
    real, false = [], []
    for bond, links in graph.links.items():
        if len(links.source):
            chosen = torch.randperm(len(links.source))[:LINKS_PER_BOND]
            sources = _rows(embedded[bond.source], torch.from_numpy(links.source)[chosen])
            targets = embedded[bond.target]
            real.append((sources * _rows(targets, torch.from_numpy(links.target)[chosen])).sum(1))
            false.append((sources * _rows(targets, torch.randint(len(targets), (len(chosen),)))).sum(1))
    scores = torch.cat(real + false)
    is_real = torch.arange(len(scores), device=scores.device) < len(scores) // 2
    return binary_cross_entropy_with_logits(scores, is_real.float())


def _rows(table: Tensor, rows: Tensor) -> Tensor:
    """Plain indexing would sum its gradients in an order that varies from run to run."""
    return table.index_select(0, rows.to(table.device))


def reviewer_loss(network: CoralNetwork, graph: CoralGraph) -> Tensor:
    """Embed each change as if it were new, and take a softmax over people. Recent changes weigh more."""
    hidden = network.hidden()
    changes = network.embed_as_new(hidden, serving_routes(network, graph))
    people = network.embed(hidden, Kind.PERSON)
    change, person, weight = (torch.from_numpy(column).to(people.device) for column in graph.reviews)
    reviewers, reviewer = torch.unique(person, return_inverse=True)
    if len(changes) * len(reviewers) > MOST_SCORES:
        drawn = torch.multinomial(weight, MOST_SCORES // len(reviewers), replacement=True)
        change, reviewer, weight = change[drawn], reviewer[drawn], torch.ones_like(weight[drawn])
    taught, lesson = torch.unique(change, return_inverse=True)
    chances = (_rows(changes, taught) @ _rows(people, reviewers).T).log_softmax(1)
    return -(chances[lesson, reviewer] @ weight) / weight.sum()


def serving_bonds(graph: CoralGraph) -> list[Bond]:
    """The relations that a change has from the moment it is opened."""
    return [
        bond
        for bond, links in graph.links.items()
        if bond.source is Kind.CHANGE and bond.relations[0] is not Relation.REVIEWS and len(links.source)
    ]


def serving_routes(network: CoralNetwork, graph: CoralGraph) -> list[Route]:
    names = {route_to_source(bond) for bond in serving_bonds(graph)}
    return [route for route in network.routes if route.name in names]


@torch.no_grad()
def export_coral(network: CoralNetwork, graph: CoralGraph) -> Coral:
    hidden = network.eval().hidden()
    bond_of_relation = np.full(max(Relation) + 1, UNUSED)
    keys, messages = [], []
    for number, bond in enumerate(serving_bonds(graph)):
        # A query's REVIEWS trail holds the changes that its author reviewed, which is no edge of its own.
        bond_of_relation[[how for how in bond.relations if how is not Relation.REVIEWS]] = number
        targets = np.flatnonzero(np.bincount(graph.links[bond].target))
        linear = network.second.weights[route_to_source(bond)]
        scale = np.maximum(graph.target_degrees(bond)[targets, None], 1) ** -0.5
        keys.append(message_key(graph.nodes[bond.target][targets], number))
        messages.append(linear(hidden[bond.target][targets]).cpu().numpy() * scale)
    order = np.argsort(np.concatenate(keys))
    people = network.embed(hidden, Kind.PERSON).cpu().numpy()
    return Coral(
        bond_of_relation,
        np.concatenate(keys)[order],
        np.concatenate(messages)[order],
        graph.nodes[Kind.PERSON],
        people,
    )
