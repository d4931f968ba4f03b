"""The two-layer relational GCN of the Coral paper (equation 4), and the sparse matrices that it uses."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch_geometric import EdgeIndex
from torch_geometric.nn import Linear

from coralbot.domain.neighbourhood import Ints
from coralbot.domain.relations import NodeKind
from coralbot.training.reviewers.coral_graph import CoralGraph
from coralbot.training.reviewers.recipes import WORD_WORD, EdgeType, Recipe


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


Embeddings = dict[NodeKind, Tensor]


class Layer(nn.Module):
    """Each relation's term is one sparse product, so no message is ever built for each edge.

    The weights commute with that product. So it is taken only once where the senders are `constant`,
    and otherwise the weights go on whichever side has fewer nodes.
    """

    def __init__(
        self,
        kinds: list[NodeKind],
        routes: list[Adjacency],
        dimensions: int,
        constant: Collection[NodeKind] = (),
    ) -> None:
        super().__init__()
        names = [kind.name for kind in kinds] + [route.name for route in routes]
        self.weights = nn.ModuleDict({name: Linear(dimensions, dimensions, bias=False) for name in names})
        self._dimensions = dimensions
        self._constant = constant
        self._sums: dict[Adjacency, Tensor] = {}

    def forward(
        self, x: Embeddings, routes: list[Adjacency], kind: NodeKind, size: int, rows: Ints | None = None
    ) -> Tensor:
        """For all `size` nodes of the kind, or only `rows`. A kind that `x` lacks counts as zeros."""

        def wanted(values: Tensor) -> Tensor:
            return values if rows is None else take(values, torch.from_numpy(rows))

        def add_weighted(name: str, values: Tensor) -> None:
            total.addmm_(wanted(values), self.get_parameter(f"weights.{name}.weight").T)

        total = next(self.parameters()).new_zeros(size if rows is None else len(rows), self._dimensions)
        if kind in x:
            add_weighted(kind.name, x[kind])
        for route in routes:
            if route.receiver is not kind or route.sender not in x:
                continue
            sent = x[route.sender]
            if route.sender in self._constant:
                add_weighted(route.name, self._constant_sum(route, sent))
            elif len(sent) > size:
                add_weighted(route.name, route.matrix @ sent)
            else:
                total += wanted(route.matrix @ self.weights[route.name](sent))
        return total

    def _constant_sum(self, route: Adjacency, sent: Tensor) -> Tensor:
        if route not in self._sums:
            self._sums[route] = SparseMatrix.of(route.adjacency, route.device) @ sent
        return self._sums[route]


def take(table: Tensor, rows: Tensor) -> Tensor:
    """Plain indexing would sum its gradients in an order that varies from run to run."""
    return table.index_select(0, rows.to(table.device))


class CoralNetwork(nn.Module):
    """The second layer has no activation: after a ReLU no link could score below one half."""

    def __init__(self, graph: CoralGraph, routes: list[Adjacency], recipe: Recipe) -> None:
        super().__init__()
        self.routes = routes
        self.sizes = {kind: graph.size(kind) for kind in graph.nodes}
        self.length = recipe.embedding_length
        self.feature_scale: Embeddings = {}
        # One-hot features times a weight matrix are a table of embeddings.
        self.features = nn.ParameterDict()
        for kind in graph.nodes:
            # Changes have no prominence where it follows activity, and so no features.
            if (feature_scale := graph.activity(kind) ** recipe.activity_power).any():
                self._add_features(kind, torch.from_numpy(feature_scale).unsqueeze(1), recipe)
        self.first = Layer(list(self.sizes), routes, recipe.dimensions, recipe.fixed_kinds)
        self.second = Layer(list(self.sizes), routes, recipe.dimensions)
        self.dropped = round(256 * recipe.dropout)

    def _add_features(self, kind: NodeKind, feature_scale: Tensor, recipe: Recipe) -> None:
        features = torch.randn(len(feature_scale), recipe.dimensions).mul_(recipe.feature_size)
        if kind in recipe.fixed_kinds:
            self.features[kind.name] = nn.Parameter(features.mul_(feature_scale), requires_grad=False)
        else:
            self.features[kind.name] = features
            self.feature_scale[kind] = feature_scale.to(self.routes[0].device)

    def inputs(self) -> Embeddings:
        x = {NodeKind[name]: features for name, features in self.features.items()}
        return x | {kind: x[kind] * scale for kind, scale in self.feature_scale.items()}

    def hidden(self, only: Mapping[NodeKind, Ints] | None = None) -> Embeddings:
        """Of the kinds in `only`, just those rows."""
        x, rows = self.inputs(), only or {}
        return {
            kind: self.first(x, self.routes, kind, size, rows.get(kind)).relu_()
            for kind, size in self.sizes.items()
        }

    def embed(self, hidden: Embeddings, kind: NodeKind) -> Tensor:
        embedded: Tensor = self.second(hidden, self.routes, kind, self.sizes[kind])
        return self.length * normalize(embedded) if self.length else embedded

    def embed_as_new(self, hidden: Embeddings, routes: list[Adjacency]) -> Tensor:
        """Equation 6: each change that the routes lead to, from its neighbours alone."""
        senders = {
            kind: self._dropout(hidden[kind]) for kind in dict.fromkeys(route.sender for route in routes)
        }
        embedded: Tensor = self.second(senders, routes, NodeKind.CHANGE, routes[0].adjacency.shape[0])
        return embedded

    def _dropout(self, x: Tensor) -> Tensor:
        """Decided by one random byte each. On a CPU, torch's own dropout is slow to draw its mask."""
        if not (self.training and self.dropped):
            return x
        noise = x.new_empty(x.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        is_kept = noise.view(torch.uint8)[: x.numel()].view_as(x).ge_(self.dropped)
        return x * is_kept.float().mul_(256 / (256 - self.dropped))
