"""The sparse matrices along which Coral passes messages."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor
from torch_geometric import EdgeIndex

from coralbot.domain.relations import Kind
from coralbot.domain.timeline import Ints
from coralbot.training.coral_graph import CoralGraph
from coralbot.training.recipes import WORD_WORD, Bond


class Matrix(NamedTuple):
    edges: EdgeIndex
    weight: Tensor

    @classmethod
    def of(cls, matrix: csr_array, device: torch.device) -> "Matrix":
        entries = matrix.tocoo()
        pairs = torch.from_numpy(np.stack(entries.coords)).to(device)
        edges = EdgeIndex(pairs, sparse_size=entries.shape, sort_order="row")
        return cls(edges, torch.from_numpy(entries.data).to(device))

    def __matmul__(self, senders: Tensor) -> Tensor:
        summed: Tensor = self.edges.matmul(senders, self.weight)
        return summed


@dataclass(frozen=True, eq=False)
class Route:
    """One direction of a bond. Its matrices are built on first use, as a recipe may need few of them."""

    name: str
    sender: Kind
    receiver: Kind
    device: torch.device
    build: Callable[[], csr_array]

    @cached_property
    def adjacency(self) -> csr_array:
        """A row for each receiver."""
        return self.build()

    @cached_property
    def matrix(self) -> Matrix:
        return Matrix.of(self.adjacency, self.device)


def route_to_source(bond: Bond) -> str:
    return f"from_{bond.name}"


def build_routes(graph: CoralGraph, device: torch.device) -> list[Route]:
    routes = []
    for bond, links in graph.links.items():
        if not len(links.source):
            continue
        there, back = (partial(_adjacency, graph, bond, is_to_source) for is_to_source in (False, True))
        routes.append(Route(f"to_{bond.name}", bond.source, bond.target, device, there))
        # Links between words already run both ways.
        if bond is not WORD_WORD:
            routes.append(Route(route_to_source(bond), bond.target, bond.source, device, back))
    return routes


def _adjacency(graph: CoralGraph, bond: Bond, is_to_source: bool) -> csr_array:
    source, target, _ = graph.links[bond]
    to_sources, to_targets = graph.normalised(bond)
    sources, targets = graph.size(bond.source), graph.size(bond.target)
    if is_to_source:
        return csr_array((to_sources, (source, target)), (sources, targets))
    return csr_array((to_targets, (target, source)), (targets, sources))


def narrow(routes: list[Route], receivers: Ints) -> tuple[list[Route], dict[Kind, Ints]]:
    """The routes into only these receivers, and by kind the senders that remain. All people remain."""
    parts = {route: route.adjacency[receivers] for route in routes}
    senders: dict[Kind, Ints] = {
        kind: np.unique(np.concatenate([parts[route].indices for route in routes if route.sender is kind]))
        for kind in {route.sender for route in routes} - {Kind.PERSON}
    }

    def from_senders(route: Route) -> csr_array:
        return parts[route][:, senders[route.sender]] if route.sender in senders else parts[route]

    return [replace(route, build=partial(from_senders, route)) for route in routes], senders
