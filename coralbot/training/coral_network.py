"""The two-layer relational GCN of the Coral paper, equation 4."""

from typing import NamedTuple, cast

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize
from torch_geometric import EdgeIndex
from torch_geometric.nn import Linear

from coralbot.domain.relations import Kind
from coralbot.domain.timeline import Floats, Ints
from coralbot.training.coral_graph import CoralGraph
from coralbot.training.recipes import WORD_WORD, Bond, Recipe

Embeddings = dict[Kind, Tensor]


class Route(NamedTuple):
    """One direction of a bond. `edges` has a row for each receiver, and keeps its own transpose."""

    name: str
    sender: Kind
    receiver: Kind
    edges: EdgeIndex
    weight: Tensor


def route_to_source(bond: Bond) -> str:
    return f"from_{bond.name}"


def build_routes(graph: CoralGraph, device: torch.device) -> list[Route]:
    def route(name: str, sender: Kind, receiver: Kind, ends: tuple[Ints, Ints], weight: Floats) -> Route:
        size = graph.size(receiver), graph.size(sender)
        pairs = torch.stack([torch.from_numpy(end) for end in ends])
        edges, order = EdgeIndex(pairs.to(device), sparse_size=size).sort_by("row", stable=True)
        return Route(name, sender, receiver, edges.fill_cache_(), torch.from_numpy(weight).to(device)[order])

    routes = []
    for bond, (source, target, _) in graph.links.items():
        if not len(source):
            continue
        to_sources, to_targets = graph.normalised(bond)
        routes.append(route(f"to_{bond.name}", bond.source, bond.target, (target, source), to_targets))
        if bond is not WORD_WORD:  # Its links already run both ways.
            routes.append(
                route(route_to_source(bond), bond.target, bond.source, (source, target), to_sources)
            )
    return routes


class Layer(nn.Module):
    """Each relation's term is one sparse product, so no message is ever built for each edge."""

    def __init__(self, kinds: list[Kind], routes: list[Route], dimensions: int) -> None:
        super().__init__()
        names = [kind.name for kind in kinds] + [route.name for route in routes]
        self.weights = nn.ModuleDict({name: Linear(dimensions, dimensions, bias=False) for name in names})

    def term(self, x: Embeddings, route: Route) -> Tensor:
        receivers, senders = route.edges.sparse_size()
        linear = self.weights[route.name]
        # The weights commute with the sum, so they go on whichever side has fewer nodes.
        if senders <= receivers:
            return cast(Tensor, route.edges.matmul(linear(x[route.sender]), route.weight))
        return cast(Tensor, linear(route.edges.matmul(x[route.sender], route.weight)))

    def forward(self, x: Embeddings, routes: list[Route], kind: Kind) -> Tensor:
        own: Tensor = self.weights[kind.name](x[kind])
        return sum((self.term(x, route) for route in routes if route.receiver is kind), start=own)


class CoralNetwork(nn.Module):
    """The second layer has no activation: after a ReLU no link could score below one half."""

    def __init__(self, graph: CoralGraph, routes: list[Route], recipe: Recipe) -> None:
        super().__init__()
        self.routes = routes
        self.kinds = list(graph.nodes)
        self.length = recipe.embedding_length
        # One-hot features times a weight matrix are a table of embeddings.
        self.features = nn.ParameterDict(
            {
                kind.name: recipe.feature_size * torch.randn(graph.size(kind), recipe.dimensions)
                for kind in self.kinds
            }
        )
        for kind in self.kinds:
            self.features[kind.name].requires_grad_(kind not in recipe.fixed_kinds)
        self.prominence = {
            kind: torch.from_numpy(graph.activity(kind) ** recipe.activity_power).to(routes[0].weight.device)
            for kind in self.kinds
        }
        self.first = Layer(self.kinds, routes, recipe.dimensions)
        self.second = Layer(self.kinds, routes, recipe.dimensions)
        self.dropout = nn.Dropout(recipe.dropout)

    def hidden(self) -> Embeddings:
        x = {kind: self.features[kind.name] * self.prominence[kind].unsqueeze(1) for kind in self.kinds}
        return {kind: torch.relu(self.first(x, self.routes, kind)) for kind in self.kinds}

    def embed(self, hidden: Embeddings, kind: Kind) -> Tensor:
        embedded: Tensor = self.second(hidden, self.routes, kind)
        return self.length * normalize(embedded) if self.length else embedded

    def embed_as_new(self, hidden: Embeddings, routes: list[Route]) -> Tensor:
        """Equation 6: a change from its neighbours alone."""
        first, *others = (self.second.term(hidden, route) for route in routes)
        return sum(others, start=first)
