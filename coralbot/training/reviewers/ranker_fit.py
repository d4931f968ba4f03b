"""Training one tenant's ranker on what had happened by some moment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from coralbot.domain import Timestamp, UserError
from coralbot.exporters.bundle import write_bundle
from coralbot.models.bundles import BundleOrigin
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.network import Network, Subgraph, default_network
from coralbot.models.reviewers.ranker import Ranker
from coralbot.storage.graph import Graph
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.snapshots import TrainingInputs
from coralbot.training.device import device_name, training_device
from coralbot.training.exposure import Exposures
from coralbot.training.holdout import MIN_REVIEWER_EXAMPLES
from coralbot.training.probes import subgraph_for
from coralbot.training.reviewers.coral_fit import fit_coral
from coralbot.training.reviewers.history import HistoryView, TrainingExample
from coralbot.training.reviewers.network import Batch, batch_scores
from coralbot.training.reviewers.network_fit import (
    BATCH_SIZE,
    FitSettings,
    NetworkInput,
    fit_network,
    network_input_of,
    tensors_of,
)
from coralbot.training.reviewers.recipes import Recipe

MAX_EXAMPLES = 4_000
EXAMPLE_HALF_LIFE = 2_000
EPOCHS = 3
MIN_STEPS = 20
LEARNING_RATE = 0.001
# The share of the examples from which the network learns how far to trust the published model.
PUBLISHED_SHARE = 0.25
# Without its graph layers the head has to learn afresh, so it gets more and larger steps.
WITHOUT_GRAPH_LAYERS = FitSettings(400, 0.006, augment=Subgraph.without_edges)


@dataclass(frozen=True)
class TrainedRanker:
    """A ranker, with the number of its training examples and of its epochs."""

    ranker: Ranker
    example_count: int
    epochs: int = 0


def fit_ranker(
    history: HistoryView,
    before: Timestamp,
    recipe: Recipe | None = None,
    report: Callable[[str], object] = lambda _: None,
) -> TrainedRanker:
    """Tune the shipped weights, and with a recipe add the paper's model. Too few examples fit nothing."""
    examples = history.examples(before, MAX_EXAMPLES)
    if len(examples) < MIN_REVIEWER_EXAMPLES:
        return TrainedRanker(Ranker(), len(examples))
    if recipe is None:
        report(f"Tuning the network on {len(examples):,} changes")
        return TrainedRanker(Ranker(_tune(_inputs(history, examples))), len(examples), EPOCHS)

    # The network would overrate a model that had seen its targets, so it learns from one that has not.
    report("Training the published model without the newest changes")
    cut = examples[-int(len(examples) * PUBLISHED_SHARE)].query.now
    early = fit_coral(history.coral_graph(recipe, cut), recipe)
    report(f"Tuning the network on {len(examples):,} changes")
    network = _tune(_inputs(history, examples, early.coral if early else None, cut))
    report("Training the published model on everything")
    if final := fit_coral(history.coral_graph(recipe, before), recipe):
        return TrainedRanker(Ranker(network, final.coral), len(examples), final.epochs)
    return TrainedRanker(Ranker(network), len(examples))


def fit_without_graph_layers(history: HistoryView, before: Timestamp) -> Ranker:
    """Fit the same network with no messages reaching people, to show what the graph layers add."""
    shipped = default_network()
    start = replace(shipped, edge_weights=np.full_like(shipped.edge_weights, -np.inf))
    inputs = _inputs(history, history.examples(before, MAX_EXAMPLES))
    return Ranker(fit_network(start, inputs, _recency(inputs), WITHOUT_GRAPH_LAYERS) if inputs else start)


def _inputs(
    history: HistoryView, examples: list[TrainingExample], coral: Coral | None = None, since: Timestamp = 0
) -> list[NetworkInput]:
    return [
        network_input_of(evidence, each.reviewers, each.named, coral if each.query.now >= since else None)
        for each in examples
        if (evidence := history.evidence(each.query))
    ]


def _tune(inputs: list[NetworkInput]) -> Network:
    if not inputs:
        return default_network()
    settings = FitSettings(max(MIN_STEPS, EPOCHS * len(inputs) // BATCH_SIZE), LEARNING_RATE)
    return fit_network(default_network(), inputs, _recency(inputs), settings)


def _recency(inputs: list[NetworkInput]) -> np.ndarray:
    return np.exp2(np.arange(-len(inputs), 0) / EXAMPLE_HALF_LIFE)


def train_reviewers(
    graph: Graph,
    training_inputs: TrainingInputs,
    recipe: Recipe | None,
    out: Path,
    progress: Callable[[str], object],
) -> TrainedRanker:
    """Train a tenant's reviewer model, and write its bundle to `out`."""
    before = training_inputs.learn_before[ModelKind.REVIEWERS]
    progress(f"Reading the newest of {graph.count_changes():,} changes, to train on the {device_name()}")
    with graph.snapshot():
        trained = fit_ranker(HistoryView(graph, Exposures(training_inputs.named)), before, recipe, progress)
    if trained.example_count < MIN_REVIEWER_EXAMPLES:
        raise UserError(
            f"Training needs {MIN_REVIEWER_EXAMPLES} reviewed changes besides the validation set, "
            f"and found {trained.example_count}."
        )
    probe = _probe_scores(trained.ranker.network)
    origin = BundleOrigin(ModelKind.REVIEWERS, training_inputs.lineage, before, device_name(), probe)
    write_bundle(trained.ranker, out, origin)
    return trained


def _probe_scores(network: Network) -> list[float]:
    device = training_device()
    return batch_scores(tensors_of(network, device), Batch.of([subgraph_for(network)], device))[0].tolist()
