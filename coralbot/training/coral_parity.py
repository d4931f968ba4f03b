"""Checking that Coral's exported arrays score people as its network does."""

from collections.abc import Sequence

import numpy as np
import torch

from coralbot.domain import Change, Repo, UserError
from coralbot.domain.relations import Kind
from coralbot.domain.timeline import Query
from coralbot.models.reviewers.coral import Coral
from coralbot.training.coral_graph import CoralGraph
from coralbot.training.coral_network import CoralNetwork
from coralbot.training.coral_routes import Route, narrow, route_to_source

CHANGES = 8
# Of the largest score. The arrays are in half precision.
TOLERANCE = 0.02
NEGLIGIBLE = 1e-4


@torch.no_grad()
def check_export(network: CoralNetwork, graph: CoralGraph, routes: list[Route], coral: Coral) -> None:
    """On the newest changes, taken as new. `routes` are those that serve."""
    changes = np.arange(graph.size(Kind.CHANGE))[-CHANGES:]
    narrowed, senders = narrow(routes, changes)
    hidden = network.eval().hidden(senders)
    expected = (network.embed_as_new(hidden, narrowed) @ network.embed(hidden, Kind.PERSON).T).cpu().numpy()
    found = [coral.score(_query(graph, routes, change), graph.nodes[Kind.PERSON]) for change in changes]
    gap = np.abs(found - expected).max()
    if not gap <= TOLERANCE * np.abs(expected).max() + NEGLIGIBLE:
        raise UserError(f"The exported Coral differs from the trained one by {gap:.2g}, so it is not used.")


def _query(graph: CoralGraph, routes: Sequence[Route], change: int) -> Query:
    """Coral reads only its trails."""
    names = {route.name for route in routes}
    trails = [
        (bond.relations[0], node)
        for bond, links in graph.links.items()
        if route_to_source(bond) in names
        for node in graph.nodes[bond.target][links.target[links.source == change]]
    ]
    relations, nodes = np.array(trails, np.int64).reshape(-1, 2).T
    return Query(Change(Repo(""), 0, 0), 0, 0, 0, 0, 0, relations, nodes, [])
