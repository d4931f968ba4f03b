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

from coralbot.domain.relations import NodeKind
from coralbot.domain.timeline import Ints
from coralbot.training.coral_graph import CoralGraph
from coralbot.training.recipes import WORD_WORD, EdgeType


class SparseMatrix(NamedTuple):
    edges: EdgeIndex
    weight: Tensor

    @classmethod
    def of(cls, matrix: csr_array, device: torch.device) -> "SparseMatrix":
        entries = matrix.tocoo()
        pairs = torch.from_numpy(np.stack(entries.coords)).to(device)
        edges = EdgeIndex(pairs, sparse_size=entries.shape, sort_order="row")
        return cls(edges, torch.from_numpy(entries.data).to(device))

    def __matmul__(self, senders: Tensor) -> Tensor:
        summed: Tensor = self.edges.matmul(senders, self.weight)
        return summed


@dataclass(frozen=True, eq=False)
class Adjacency:
    """One direction of a bond. Its matrices are built on first use, as a recipe may need few of them."""

    name: str
    sender: NodeKind
    receiver: NodeKind
    device: torch.device
    build: Callable[[], csr_array]

    @cached_property
    def adjacency(self) -> csr_array:
        """A row for each receiver."""
        return self.build()

    @cached_property
    def matrix(self) -> SparseMatrix:
        return SparseMatrix.of(self.adjacency, self.device)


def adjacency_to_source(edge_type: EdgeType) -> str:
    return f"from_{edge_type.name}"


def build_adjacencies(graph: CoralGraph, device: torch.device) -> list[Adjacency]:
    routes = []
    for edge_type, links in graph.links.items():
        if not len(links.source):
            continue
        there, back = (partial(_adjacency, graph, edge_type, is_to_source) for is_to_source in (False, True))
        routes.append(Adjacency(f"to_{edge_type.name}", edge_type.source, edge_type.target, device, there))
        # Links between words already run both ways.
        if edge_type is not WORD_WORD:
            routes.append(
                Adjacency(adjacency_to_source(edge_type), edge_type.target, edge_type.source, device, back)
            )
    return routes


def _adjacency(graph: CoralGraph, edge_type: EdgeType, is_to_source: bool) -> csr_array:
    source, target, _ = graph.links[edge_type]
    to_sources, to_targets = graph.normalised(edge_type)
    sources, targets = graph.size(edge_type.source), graph.size(edge_type.target)
    if is_to_source:
        return csr_array((to_sources, (source, target)), (sources, targets))
    return csr_array((to_targets, (target, source)), (targets, sources))


def narrow(routes: list[Adjacency], receivers: Ints) -> tuple[list[Adjacency], dict[NodeKind, Ints]]:
    """The routes into only these receivers, and by kind the senders that remain. All people remain."""
    parts = {route: route.adjacency[receivers] for route in routes}
    senders: dict[NodeKind, Ints] = {
        kind: np.unique(np.concatenate([parts[route].indices for route in routes if route.sender is kind]))
        for kind in {route.sender for route in routes} - {NodeKind.PERSON}
    }

    def from_senders(route: Adjacency) -> csr_array:
        return parts[route][:, senders[route.sender]] if route.sender in senders else parts[route]

    return [replace(route, build=partial(from_senders, route)) for route in routes], senders
