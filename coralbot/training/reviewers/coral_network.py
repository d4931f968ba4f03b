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

Embeddings = dict[NodeKind, Tensor]


class SparseMatrix(NamedTuple):
    """A sparse matrix on a device, whose product with a dense tensor has a gradient."""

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
    """One direction of an edge type. Its matrices are built on first use, as a recipe may need few."""

    name: str
    sender: NodeKind
    receiver: NodeKind
    device: torch.device
    build: Callable[[], csr_array]

    @cached_property
    def csr(self) -> csr_array:
        """The matrix, with a row for each receiver."""
        return self.build()

    @cached_property
    def matrix(self) -> SparseMatrix:
        return SparseMatrix.of(self.csr, self.device)


def adjacency_to_source(edge_type: EdgeType) -> str:
    return f"from_{edge_type.name}"


def build_adjacencies(graph: CoralGraph, device: torch.device) -> list[Adjacency]:
    adjacencies = []
    for edge_type, links in graph.links.items():
        if not len(links.source):
            continue
        source, target = edge_type.source, edge_type.target
        forward, backward = (partial(_adjacency, graph, edge_type, to_source) for to_source in (False, True))
        adjacencies.append(Adjacency(f"to_{edge_type.name}", source, target, device, forward))
        # Links between words already run both ways.
        if edge_type is not WORD_WORD:
            adjacencies.append(Adjacency(adjacency_to_source(edge_type), target, source, device, backward))
    return adjacencies


def _adjacency(graph: CoralGraph, edge_type: EdgeType, is_to_source: bool) -> csr_array:
    source, target, _ = graph.links[edge_type]
    to_sources, to_targets = graph.normalised(edge_type)
    sources, targets = graph.size(edge_type.source), graph.size(edge_type.target)
    if is_to_source:
        return csr_array((to_sources, (source, target)), (sources, targets))
    return csr_array((to_targets, (target, source)), (targets, sources))


def narrow(adjacencies: list[Adjacency], receivers: Ints) -> tuple[list[Adjacency], dict[NodeKind, Ints]]:
    """Keep only these receivers' rows, and return by kind the senders that remain. All people remain."""
    parts = {adjacency: adjacency.csr[receivers] for adjacency in adjacencies}
    senders: dict[NodeKind, Ints] = {
        kind: np.unique(np.concatenate([parts[each].indices for each in adjacencies if each.sender is kind]))
        for kind in {adjacency.sender for adjacency in adjacencies} - {NodeKind.PERSON}
    }

    def from_senders(adjacency: Adjacency) -> csr_array:
        part = parts[adjacency]
        return part[:, senders[adjacency.sender]] if adjacency.sender in senders else part

    return [replace(each, build=partial(from_senders, each)) for each in adjacencies], senders


class Layer(nn.Module):
    """One R-GCN layer. Each edge type's term is one sparse product, so no message is built per edge.

    The weights commute with that product. So it is taken only once where the senders are `constant`,
    and otherwise the weights go on whichever side has fewer nodes.
    """

    def __init__(
        self,
        kinds: list[NodeKind],
        adjacencies: list[Adjacency],
        width: int,
        constant: Collection[NodeKind] = (),
    ) -> None:
        super().__init__()
        names = [kind.name for kind in kinds] + [adjacency.name for adjacency in adjacencies]
        self.weights = nn.ModuleDict({name: Linear(width, width, bias=False) for name in names})
        self._width = width
        self._constant = constant
        self._sums: dict[Adjacency, Tensor] = {}

    def forward(
        self, x: Embeddings, adjacencies: list[Adjacency], kind: NodeKind, size: int, rows: Ints | None = None
    ) -> Tensor:
        """Return the output for all nodes of the kind, or only `rows`. A kind that `x` lacks is zeros."""

        def wanted(values: Tensor) -> Tensor:
            return values if rows is None else take(values, torch.from_numpy(rows))

        def add_weighted(name: str, values: Tensor) -> None:
            total.addmm_(wanted(values), self.get_parameter(f"weights.{name}.weight").T)

        total = next(self.parameters()).new_zeros(size if rows is None else len(rows), self._width)
        if kind in x:
            add_weighted(kind.name, x[kind])
        for adjacency in adjacencies:
            if adjacency.receiver is not kind or adjacency.sender not in x:
                continue
            sent = x[adjacency.sender]
            if adjacency.sender in self._constant:
                add_weighted(adjacency.name, self._constant_sum(adjacency, sent))
            elif len(sent) > size:
                add_weighted(adjacency.name, adjacency.matrix @ sent)
            else:
                total += wanted(adjacency.matrix @ self.weights[adjacency.name](sent))
        return total

    def _constant_sum(self, adjacency: Adjacency, sent: Tensor) -> Tensor:
        if adjacency not in self._sums:
            self._sums[adjacency] = SparseMatrix.of(adjacency.csr, adjacency.device) @ sent
        return self._sums[adjacency]


def take(table: Tensor, rows: Tensor) -> Tensor:
    """Select rows. Plain indexing would sum their gradients in an order that varies from run to run."""
    return table.index_select(0, rows.to(table.device))


class CoralNetwork(nn.Module):
    """Coral's two layers. The second has no activation: after a ReLU no link could score below 0.5."""

    def __init__(self, graph: CoralGraph, adjacencies: list[Adjacency], recipe: Recipe) -> None:
        super().__init__()
        self.adjacencies = adjacencies
        self.sizes = {kind: graph.size(kind) for kind in graph.nodes}
        self.length = recipe.embedding_length
        self.feature_scale: Embeddings = {}
        # One-hot features times a weight matrix are a table of embeddings.
        self.features = nn.ParameterDict()
        for kind in graph.nodes:
            # Changes have no activity, so they get no features where those are scaled by it.
            if (feature_scale := graph.activity(kind) ** recipe.activity_power).any():
                self._add_features(kind, torch.from_numpy(feature_scale).unsqueeze(1), recipe)
        self.first = Layer(list(self.sizes), adjacencies, recipe.dimensions, recipe.fixed_kinds)
        self.second = Layer(list(self.sizes), adjacencies, recipe.dimensions)
        self.dropped = round(256 * recipe.dropout)

    def _add_features(self, kind: NodeKind, feature_scale: Tensor, recipe: Recipe) -> None:
        features = torch.randn(len(feature_scale), recipe.dimensions).mul_(recipe.feature_size)
        if kind in recipe.fixed_kinds:
            self.features[kind.name] = nn.Parameter(features.mul_(feature_scale), requires_grad=False)
        else:
            self.features[kind.name] = features
            self.feature_scale[kind] = feature_scale.to(self.adjacencies[0].device)

    def inputs(self) -> Embeddings:
        x = {NodeKind[name]: features for name, features in self.features.items()}
        return x | {kind: x[kind] * scale for kind, scale in self.feature_scale.items()}

    def hidden(self, only: Mapping[NodeKind, Ints] | None = None) -> Embeddings:
        """Return the first layer's output. For the kinds in `only`, compute just those rows."""
        x, rows = self.inputs(), only or {}
        return {
            kind: self.first(x, self.adjacencies, kind, size, rows.get(kind)).relu_()
            for kind, size in self.sizes.items()
        }

    def embed(self, hidden: Embeddings, kind: NodeKind) -> Tensor:
        embedded: Tensor = self.second(hidden, self.adjacencies, kind, self.sizes[kind])
        return self.length * normalize(embedded) if self.length else embedded

    def embed_as_new(self, hidden: Embeddings, adjacencies: list[Adjacency]) -> Tensor:
        """Embed each receiving change from its neighbours alone, by equation 6."""
        kinds = dict.fromkeys(adjacency.sender for adjacency in adjacencies)
        senders = {kind: self._dropout(hidden[kind]) for kind in kinds}
        embedded: Tensor = self.second(senders, adjacencies, NodeKind.CHANGE, adjacencies[0].csr.shape[0])
        return embedded

    def _dropout(self, x: Tensor) -> Tensor:
        """Apply dropout from one random byte a value, as torch's own mask is slow on a CPU."""
        if not (self.training and self.dropped):
            return x
        noise = x.new_empty(x.numel() // 8 + 1, dtype=torch.int64).random_(-(2**63), None)
        is_kept = noise.view(torch.uint8)[: x.numel()].view_as(x).ge_(self.dropped)
        return x * is_kept.float().mul_(256 / (256 - self.dropped))
