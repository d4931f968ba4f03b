"""The two-layer relational GCN of the Coral paper, equation 4."""

from dataclasses import dataclass
from functools import cached_property
from typing import cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch_geometric import EdgeIndex
from torch_geometric.nn import Linear

from coralbot.domain.relations import Kind
from coralbot.training.coral_graph import CoralGraph
from coralbot.training.recipes import WORD_WORD, Bond, Recipe

Embeddings = dict[Kind, Tensor]


@dataclass(frozen=True, eq=False)
class Route:
    """One direction of a bond."""

    graph: CoralGraph
    bond: Bond
    is_to_source: bool
    device: torch.device

    @property
    def name(self) -> str:
        return route_to_source(self.bond) if self.is_to_source else f"to_{self.bond.name}"

    @property
    def sender(self) -> Kind:
        return self.bond.target if self.is_to_source else self.bond.source

    @property
    def receiver(self) -> Kind:
        return self.bond.source if self.is_to_source else self.bond.target

    @cached_property
    def matrix(self) -> tuple[EdgeIndex, Tensor]:
        """A row for each receiver, and the weights. Built on first use, as a recipe may need few routes."""
        source, target, _ = self.graph.links[self.bond]
        to_sources, to_targets = self.graph.normalised(self.bond)
        ends, weight = ((source, target), to_sources) if self.is_to_source else ((target, source), to_targets)
        pairs = torch.stack([torch.from_numpy(end) for end in ends]).to(self.device)
        size = self.graph.size(self.receiver), self.graph.size(self.sender)
        edges, order = EdgeIndex(pairs, sparse_size=size).sort_by("row", stable=True)
        return edges.fill_cache_(), torch.from_numpy(weight).to(self.device)[order]


def route_to_source(bond: Bond) -> str:
    return f"from_{bond.name}"


def build_routes(graph: CoralGraph, device: torch.device) -> list[Route]:
    return [
        Route(graph, bond, is_to_source, device)
        for bond, links in graph.links.items()
        if len(links.source)
        # Links between words already run both ways.
        for is_to_source in ((False,) if bond is WORD_WORD else (False, True))
    ]


class Layer(nn.Module):
    """Each relation's term is one sparse product, so no message is ever built for each edge."""

    def __init__(self, kinds: list[Kind], routes: list[Route], dimensions: int) -> None:
        super().__init__()
        names = [kind.name for kind in kinds] + [route.name for route in routes]
        self.weights = nn.ModuleDict({name: Linear(dimensions, dimensions, bias=False) for name in names})

    def term(self, x: Embeddings, route: Route) -> Tensor:
        edges, weight = route.matrix
        receivers, senders = edges.sparse_size()
        linear = self.weights[route.name]
        # The weights commute with the sum, so they go on whichever side has fewer nodes.
        if senders <= receivers:
            return cast(Tensor, edges.matmul(linear(x[route.sender]), weight))
        return cast(Tensor, linear(edges.matmul(x[route.sender], weight)))

    def forward(self, x: Embeddings, routes: list[Route], kind: Kind, size: int) -> Tensor:
        """A kind that `x` lacks counts as zeros."""
        own = self.weights[kind.name]
        total: Tensor = own(x[kind]) if kind in x else own.weight.new_zeros(size, own.out_channels)
        for route in routes:
            if route.receiver is kind and route.sender in x:
                total += self.term(x, route)
        return total


class CoralNetwork(nn.Module):
    """The second layer has no activation: after a ReLU no link could score below one half."""

    def __init__(self, graph: CoralGraph, routes: list[Route], recipe: Recipe) -> None:
        super().__init__()
        self.routes = routes
        self.sizes = {kind: graph.size(kind) for kind in graph.nodes}
        self.length = recipe.embedding_length
        prominence = {kind: graph.activity(kind) ** recipe.activity_power for kind in graph.nodes}
        self.prominence = {
            kind: torch.from_numpy(values).unsqueeze(1).to(routes[0].device)
            for kind, values in prominence.items()
            if values.any()
        }
        # One-hot features times a weight matrix are a table of embeddings.
        self.features = nn.ParameterDict(
            {
                kind.name: recipe.feature_size * torch.randn(graph.size(kind), recipe.dimensions)
                for kind in self.prominence
            }
        )
        for kind in self.prominence:
            self.features[kind.name].requires_grad_(kind not in recipe.fixed_kinds)
        self.first = Layer(list(self.sizes), routes, recipe.dimensions)
        self.second = Layer(list(self.sizes), routes, recipe.dimensions)
        self.dropout = nn.Dropout(recipe.dropout)

    def inputs(self) -> Embeddings:
        """Without the kinds that have no prominence, as changes have none where it follows activity."""
        return {kind: self.features[kind.name] * scale for kind, scale in self.prominence.items()}

    def hidden(self) -> Embeddings:
        x = self.inputs()
        return {kind: self.first(x, self.routes, kind, size).relu_() for kind, size in self.sizes.items()}

    def embed(self, hidden: Embeddings, kind: Kind) -> Tensor:
        embedded: Tensor = self.second(hidden, self.routes, kind, self.sizes[kind])
        return self.length * normalize(embedded) if self.length else embedded

    def embed_as_new(self, hidden: Embeddings, routes: list[Route]) -> Tensor:
        """Equation 6: a change from its neighbours alone."""
        senders = {
            kind: self.dropout(hidden[kind]) for kind in dict.fromkeys(route.sender for route in routes)
        }
        embedded: Tensor = self.second(senders, routes, Kind.CHANGE, self.sizes[Kind.CHANGE])
        return embedded
