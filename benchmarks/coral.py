"""Time an epoch of the published model against PyG's RGCNConv, and check that their outputs are equal.

With no HISTORY, 13,000 changes are generated.
"""

import time
from collections.abc import Iterator
from copy import deepcopy
from itertools import accumulate
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import torch
import torch_geometric
from torch import Tensor, nn
from torch_geometric.nn import RGCNConv
from torch_geometric.typing import OptTensor

from benchmarks.figures import Figure, echo_figures, histories
from benchmarks.ranking import Clock, clock_option
from coralbot.domain.relations import NodeKind
from coralbot.storage.graph import Graph
from coralbot.training.reviewers.coral_fit import link_loss, step
from coralbot.training.reviewers.coral_graph import CoralGraph
from coralbot.training.reviewers.coral_network import (
    Adjacency,
    CoralNetwork,
    Embeddings,
    Layer,
    build_adjacencies,
)
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.recipes import PUBLISHED

EPOCHS = 7


class WeightedConv(RGCNConv):
    """RGCNConv takes no edge weights, which equation 4 needs. It sends one relation's messages at a time."""

    edge_weights: Iterator[Tensor]

    def message(self, x_j: Tensor, edge_type_ptr: OptTensor) -> Tensor:
        return x_j * next(self.edge_weights).unsqueeze(1)


class ConvLayer(nn.Module):
    """A `Layer` as one RGCNConv for each kind of receiver, so that it too computes only what is asked for."""

    def __init__(self, layer: Layer) -> None:
        super().__init__()
        self._weights = {name: linear.weight.detach().T for name, linear in layer.weights.items()}
        self._edges: dict[str, tuple[Tensor, Tensor]] = {}
        self.convs = nn.ModuleDict()

    def forward(self, x: Embeddings, adjacencies: list[Adjacency], kind: NodeKind) -> Tensor:
        adjacencies, name = [each for each in adjacencies if each.receiver is kind], kind.name
        senders = list(dict.fromkeys(adjacency.sender for adjacency in adjacencies))
        if name not in self.convs:
            starts = accumulate((len(x[sender]) for sender in senders), initial=0)
            self._build(kind, adjacencies, dict(zip(senders, starts, strict=False)))
        self.convs[name].edge_weights = (adjacency.matrix.weight for adjacency in adjacencies)
        sent = torch.cat([x[kind][:0], *(x[sender] for sender in senders)])
        return self.convs[name]((sent, x[kind]), *self._edges[name])

    def _build(self, kind: NodeKind, adjacencies: list[Adjacency], starts: dict[NodeKind, int]) -> None:
        root = self._weights[kind.name]
        conv = self.convs[kind.name] = WeightedConv(*root.shape, len(adjacencies), aggr="add", bias=False)
        pairs, types = [torch.zeros(2, 0, dtype=torch.long)], [torch.zeros(0, dtype=torch.long)]
        for number, adjacency in enumerate(adjacencies):
            conv.weight.data[number] = self._weights[adjacency.name]
            receiver, sender = adjacency.matrix.edges.as_tensor().long()
            pairs.append(torch.stack([sender + starts[adjacency.sender], receiver]))
            types.append(torch.full_like(sender, number))
        conv.root.data.copy_(root)
        self._edges[kind.name] = torch.cat(pairs, 1), torch.cat(types)


def measure(graph: CoralGraph, clock: Clock) -> Iterator[Figure]:
    torch.manual_seed(0)
    ours = CoralNetwork(graph, build_adjacencies(graph, torch.device("cpu")), PUBLISHED)
    theirs = deepcopy(ours, {id(ours.adjacencies): ours.adjacencies})
    theirs.first, theirs.second = ConvLayer(ours.first), ConvLayer(ours.second)
    with torch.no_grad():
        outputs = [
            torch.cat([network.embed(network.hidden(), kind) for kind in (NodeKind.PERSON, NodeKind.CHANGE)])
            for network in (ours, theirs)
        ]
        link_loss(theirs, graph)  # Builds its layers, so that the optimiser finds their weights.
    difference = float((outputs[0] - outputs[1]).abs().max() / outputs[0].abs().max())

    times: dict[CoralNetwork, list[float]] = {ours: [], theirs: []}
    optimisers = {
        each: torch.optim.Adam(each.parameters(), PUBLISHED.learning_rate, fused=True) for each in times
    }
    for _ in range(EPOCHS + 1):
        for network, seconds in times.items():
            started = clock()
            step(optimisers[network], link_loss(network, graph))
            seconds.append(clock() - started)
    own, other = (median(seconds[1:]) for seconds in times.values())
    yield Figure("An epoch", own, "s")
    yield Figure("On RGCNConv", other, "s")
    yield Figure("Against RGCNConv", other / own, "times", at_least=3)
    yield Figure("Outputs differ by", difference, "of the largest", at_most=1e-4)


@click.command(help=__doc__)
@click.argument("paths", metavar="[HISTORY]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@clock_option
def main(paths: tuple[Path, ...], cpu_time: bool) -> None:
    torch_geometric.backend.use_segment_matmul = False  # It needs pyg-lib.
    clock = time.process_time if cpu_time else time.perf_counter
    with TemporaryDirectory() as folder:
        for name, history in histories(paths, Path(folder)):
            graph = Graph.open()
            graph.put_changes(history)
            coral_graph = HistoryView(graph).coral_graph(PUBLISHED, history[-1].created_at)
            echo_figures(name, list(measure(coral_graph, clock)))


if __name__ == "__main__":
    main()
