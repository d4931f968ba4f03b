"""The two-layer relational GCN of the Coral paper (equation 4), and the sparse matrices that it uses."""

import warnings
from typing import NamedTuple

import numpy as np
import torch
from scipy.sparse import csr_array
from torch import Tensor, nn
from torch_geometric import EdgeIndex
from torch_geometric.nn import Linear

from coralbot.domain.relations import NodeKind
from coralbot.training.reviewers.coral_graph import CoralGraph
from coralbot.training.reviewers.recipes import WORD_WORD, EdgeType, Recipe

# torch gives these notices at the first sparse product, and they ask nothing of whoever trains.
warnings.filterwarnings("ignore", "Sparse (CSR tensor support|invariant checks)")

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


class Adjacency(NamedTuple):
    """One direction of an edge type. Its matrix has a row for each receiver."""

    name: str
    sender: NodeKind
    receiver: NodeKind
    matrix: SparseMatrix


def adjacency_to_source(edge_type: EdgeType) -> str:
    return f"from_{edge_type.name}"


def build_adjacencies(graph: CoralGraph, device: torch.device) -> list[Adjacency]:
    adjacencies = []
    for edge_type, links in graph.links.items():
        if not len(links.source):
            continue
        source, target, matrix = edge_type.source, edge_type.target, graph.normalised(edge_type)
        to_targets = SparseMatrix.of(matrix.T.tocsr(), device)
        adjacencies.append(Adjacency(f"to_{edge_type.name}", source, target, to_targets))
        # Links between words already run both ways.
        if edge_type is not WORD_WORD:
            to_sources = SparseMatrix.of(matrix, device)
            adjacencies.append(Adjacency(adjacency_to_source(edge_type), target, source, to_sources))
    return adjacencies


class Layer(nn.Module):
    """One R-GCN layer. Each edge type's term is one sparse product, so no message is built per edge.

    The weights commute with that product, so they go on whichever side has fewer nodes.
    """

    def __init__(self, kinds: list[NodeKind], adjacencies: list[Adjacency], width: int) -> None:
        super().__init__()
        names = [kind.name for kind in kinds] + [adjacency.name for adjacency in adjacencies]
        self.weights = nn.ModuleDict({name: Linear(width, width, bias=False) for name in names})

    def forward(self, x: Embeddings, adjacencies: list[Adjacency], kind: NodeKind) -> Tensor:
        """Return the output for all nodes of one kind."""
        total: Tensor = self.weights[kind.name](x[kind])
        for name, sender, receiver, matrix in adjacencies:
            if receiver is not kind:
                continue
            if len(x[sender]) > len(total):
                total.addmm_(matrix @ x[sender], self.get_parameter(f"weights.{name}.weight").T)
            else:
                total += matrix @ self.weights[name](x[sender])
        return total


class CoralNetwork(nn.Module):
    """The paper's two layers. The second has no activation: after a ReLU no link could score below 0.5."""

    def __init__(self, graph: CoralGraph, adjacencies: list[Adjacency], recipe: Recipe) -> None:
        super().__init__()
        self.adjacencies = adjacencies
        # One-hot features times a weight matrix are a table of embeddings.
        self.features = nn.ParameterDict()
        for kind in graph.nodes:
            self.features[kind.name] = torch.randn(graph.size(kind), recipe.dimensions) * recipe.feature_size
        self.first = Layer(list(graph.nodes), adjacencies, recipe.dimensions)
        self.second = Layer(list(graph.nodes), adjacencies, recipe.dimensions)

    def hidden(self) -> Embeddings:
        """Return the first layer's output."""
        x = {NodeKind[name]: features for name, features in self.features.items()}
        return {kind: self.first(x, self.adjacencies, kind).relu_() for kind in x}

    def embed(self, hidden: Embeddings, kind: NodeKind) -> Tensor:
        embedded: Tensor = self.second(hidden, self.adjacencies, kind)
        return embedded

    def embed_as_new(self, hidden: Embeddings) -> Tensor:
        """Embed each change from its neighbours alone, by equation 6."""
        return self.embed(
            hidden | {NodeKind.CHANGE: torch.zeros_like(hidden[NodeKind.CHANGE])}, NodeKind.CHANGE
        )
