"""Training one tenant's ranker on what had happened by some moment."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import torch

from coralbot.domain import Timestamp, UserError
from coralbot.exporters.bundle import write_bundle
from coralbot.models.bundles import BundleOrigin
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.head import Head, default_head
from coralbot.models.reviewers.ranker import Ranker
from coralbot.storage.graph import Graph
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.snapshots import TrainingInputs
from coralbot.training.device import device_name
from coralbot.training.exposure import Exposures
from coralbot.training.holdout import MIN_REVIEWER_EXAMPLES
from coralbot.training.probes import shortlist_for
from coralbot.training.reviewers.coral_fit import CoralFit, fit_coral
from coralbot.training.reviewers.coral_graph import CoralGraph
from coralbot.training.reviewers.head_fit import (
    BATCH_SIZE,
    FitSettings,
    HeadInput,
    batch_scores,
    fit_head,
    head_input_of,
)
from coralbot.training.reviewers.history import HistoryView, TrainingExample, Unexposed
from coralbot.training.reviewers.recipes import Recipe

MAX_EXAMPLES = 4_000
EXAMPLE_HALF_LIFE = 2_000
HEAD_EPOCHS = 4
HEAD_LEARNING_RATE = 0.0012
VALIDATION_SHARE = 0.25


@dataclass(frozen=True)
class TrainedRanker:
    """A ranker, with the number of its training examples and of Coral's epochs."""

    ranker: Ranker
    example_count: int
    coral_epochs: int = 0


def fit_ranker(
    history: HistoryView,
    before: Timestamp,
    recipe: Recipe | None,
    report: Callable[[str], object] = lambda _: None,
    *,
    unexposed: Unexposed = None,
) -> TrainedRanker:
    """Fit Coral and the head, or with no recipe the head alone. With too few examples, fit nothing.

    Only `unexposed` changes are examples: where the bot named the reviewers, it would learn from itself.
    """
    examples = history.examples(before, MAX_EXAMPLES, unexposed)
    if len(examples) < MIN_REVIEWER_EXAMPLES:
        return TrainedRanker(Ranker(), len(examples))
    if recipe is None:
        return TrainedRanker(Ranker(_tune_head(history, examples, None, before)), len(examples))

    # The head would overrate a Coral that had seen its targets, so it learns from one that has not.
    report("Training Coral without the newest changes")
    graph_before = partial(history.coral_graph, recipe, unexposed=unexposed)
    validation_fit, cut = _validation_fit(graph_before, examples, recipe)
    report("Fitting the head")
    head = _tune_head(history, examples, validation_fit.coral if validation_fit else None, cut)
    report("Training Coral on everything")
    final = _fit_final(graph_before(before), recipe, validation_fit)
    if final is None:
        return TrainedRanker(Ranker(head), len(examples))
    return TrainedRanker(Ranker(head, final.coral), len(examples), final.epochs)


def fit_coral_alone(history: HistoryView, before: Timestamp, recipe: Recipe) -> Coral | None:
    examples = history.examples(before, MAX_EXAMPLES)
    graph_before = partial(history.coral_graph, recipe)
    has_validation_fit = examples and recipe.objective == "reviewers"
    validation_fit = _validation_fit(graph_before, examples, recipe)[0] if has_validation_fit else None
    final = _fit_final(graph_before(before), recipe, validation_fit)
    return final.coral if final else None


def _validation_fit(
    graph_before: Callable[[Timestamp], CoralGraph], examples: list[TrainingExample], recipe: Recipe
) -> tuple[CoralFit | None, Timestamp]:
    """Fit Coral with early stopping on the newest examples, and return it with their start time."""
    validation = examples[-max(1, int(len(examples) * VALIDATION_SHARE)) :]
    cut = validation[0].query.now
    return fit_coral(graph_before(cut), recipe, validation), cut


def _fit_final(graph: CoralGraph, recipe: Recipe, validation_fit: CoralFit | None) -> CoralFit | None:
    if validation_fit and recipe.objective == "reviewers":
        recipe = replace(recipe, max_epochs=validation_fit.epochs)
    return fit_coral(graph, recipe)


def _tune_head(
    history: HistoryView, examples: list[TrainingExample], coral: Coral | None, coral_since: Timestamp
) -> Head:
    inputs = [
        head_input_of(evidence, example.reviewers, coral if example.query.now >= coral_since else None)
        for example in examples
        if (evidence := history.evidence(example.query))
    ]
    if not inputs:
        return default_head()
    importance = np.exp2(np.arange(-len(inputs), 0, dtype=np.float32) / EXAMPLE_HALF_LIFE)
    settings = FitSettings(max(20, HEAD_EPOCHS * len(inputs) // BATCH_SIZE), HEAD_LEARNING_RATE)
    return fit_head(default_head(), inputs, importance, settings)


def train_reviewers(
    graph: Graph,
    training_inputs: TrainingInputs,
    recipe: Recipe,
    out: Path,
    progress: Callable[[str], object],
) -> TrainedRanker:
    """Train a tenant's reviewer model, and write its bundle to `out`."""
    before = training_inputs.learn_before[ModelKind.REVIEWERS]
    progress(f"Reading {graph.count_changes():,} changes, to train on the {device_name()}")
    with graph.snapshot():
        history = HistoryView(graph, graph.iter_changes())
        unexposed = Exposures(training_inputs.named).is_unexposed
        trained = fit_ranker(history, before, recipe, progress, unexposed=unexposed)
    if trained.example_count < MIN_REVIEWER_EXAMPLES:
        raise UserError(
            f"Training needs {MIN_REVIEWER_EXAMPLES} reviewed changes on which the bot named nobody, "
            f"besides the validation set, and found {trained.example_count}."
        )
    probe = _probe_scores(trained.ranker.head)
    origin = BundleOrigin(ModelKind.REVIEWERS, training_inputs.lineage, before, device_name(), probe)
    write_bundle(trained.ranker, out, origin)
    return trained


def _probe_scores(head: Head) -> list[float]:
    features, coral = shortlist_for(head)
    example = HeadInput(features, coral, np.zeros(len(features), bool), 0, 1, ())
    weights = {name: torch.tensor(array) for name, array in vars(head).items()}
    return batch_scores(weights, [example])[0].tolist()
