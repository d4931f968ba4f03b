"""Checking that Coral's exported arrays score people as its network does."""

from collections.abc import Sequence

import numpy as np
import torch

from coralbot.domain import Change, Repo, UserError
from coralbot.domain.neighbourhood import Query
from coralbot.domain.relations import NodeKind
from coralbot.models.reviewers.coral import Coral
from coralbot.training.reviewers.coral_graph import CoralGraph
from coralbot.training.reviewers.coral_network import Adjacency, CoralNetwork, adjacency_to_source, narrow

CHANGES = 8
# Of the largest score. The arrays are in half precision.
TOLERANCE = 0.02
NEGLIGIBLE = 1e-4


@torch.no_grad()
def check_export(network: CoralNetwork, graph: CoralGraph, routes: list[Adjacency], coral: Coral) -> None:
    """On the newest changes, taken as new. `routes` are those that serve."""
    changes = np.arange(graph.size(NodeKind.CHANGE))[-CHANGES:]
    narrowed, senders = narrow(routes, changes)
    hidden = network.eval().hidden(senders)
    expected = (
        (network.embed_as_new(hidden, narrowed) @ network.embed(hidden, NodeKind.PERSON).T).cpu().numpy()
    )
    found = [coral.score(_query(graph, routes, change), graph.nodes[NodeKind.PERSON]) for change in changes]
    gap = np.abs(found - expected).max()
    if not gap <= TOLERANCE * np.abs(expected).max() + NEGLIGIBLE:
        raise UserError(f"The exported Coral differs from the trained one by {gap:.2g}, so it is not used.")


def _query(graph: CoralGraph, routes: Sequence[Adjacency], change: int) -> Query:
    """Coral reads only its trails."""
    names = {route.name for route in routes}
    incoming = [
        (edge_type.relations[0], node)
        for edge_type, links in graph.links.items()
        if adjacency_to_source(edge_type) in names
        for node in graph.nodes[edge_type.target][links.target[links.source == change]]
    ]
    relations, nodes = np.array(incoming, np.int64).reshape(-1, 2).T
    return Query(Change(Repo(""), 0, 0), 0, 0, 0, 0, 0, relations, nodes, [])
