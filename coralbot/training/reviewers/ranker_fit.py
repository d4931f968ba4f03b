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
from coralbot.training.probes import shortlist_for
from coralbot.training.reviewers.coral_fit import CoralFit, fit_coral
from coralbot.training.reviewers.coral_graph import CoralGraph
from coralbot.training.reviewers.head_fit import (
    BATCH,
    FitSettings,
    HeadInput,
    batch_scores,
    fit_head,
    head_input_of,
)
from coralbot.training.reviewers.history import HistoryView, TrainingExample, Unexposed
from coralbot.training.reviewers.recipes import Recipe

MIN_EXAMPLES = 50
MAX_EXAMPLES = 4_000
EXAMPLE_HALF_LIFE = 2_000
PASSES = 4
HEAD_LEARNING_RATE = 0.0012
HELD_OUT_SHARE = 0.25


@dataclass(frozen=True)
class TrainedRanker:
    ranker: Ranker
    lessons: int
    coral_epochs: int = 0


def fit_ranker(
    past: HistoryView,
    before: Timestamp,
    recipe: Recipe | None,
    report: Callable[[str], object] = lambda _: None,
    *,
    unexposed: Unexposed = None,
) -> TrainedRanker:
    """With no recipe, only the head is fitted. With too little to learn from, the shipped weights stay.

    Only `unexposed` changes are lessons: where the bot named the reviewers, it would learn from itself.
    """
    lessons = past.lessons(before, MAX_EXAMPLES, unexposed)
    if len(lessons) < MIN_EXAMPLES:
        return TrainedRanker(Ranker(), len(lessons))
    if recipe is None:
        return TrainedRanker(Ranker(_tune_head(past, lessons, None, before)), len(lessons))

    # The head would trust too much a Coral that had seen the answers, so it learns from one that has not.
    report("Training Coral without the newest changes")
    graph_before = partial(past.coral_graph, recipe, unexposed=unexposed)
    rehearsal, cut = _validation_fit(graph_before, lessons, recipe)
    report("Fitting the head")
    head = _tune_head(past, lessons, rehearsal.coral if rehearsal else None, cut)
    report("Training Coral on everything")
    final = _fit_final(graph_before(before), recipe, rehearsal)
    return TrainedRanker(
        Ranker(head, final.coral if final else None), len(lessons), final.epochs if final else 0
    )


def fit_coral_alone(past: HistoryView, before: Timestamp, recipe: Recipe) -> Coral | None:
    lessons = past.lessons(before, MAX_EXAMPLES)
    graph_before = partial(past.coral_graph, recipe)
    has_validation_fit = lessons and recipe.objective == "reviewers"
    rehearsal = _validation_fit(graph_before, lessons, recipe)[0] if has_validation_fit else None
    final = _fit_final(graph_before(before), recipe, rehearsal)
    return final.coral if final else None


def _validation_fit(
    graph_before: Callable[[Timestamp], CoralGraph], lessons: list[TrainingExample], recipe: Recipe
) -> tuple[CoralFit | None, Timestamp]:
    """Coral as trained before the newest lessons, stopped where it predicts them best; and that moment."""
    held_out = lessons[-max(1, int(len(lessons) * HELD_OUT_SHARE)) :]
    cut = held_out[0].query.now
    return fit_coral(graph_before(cut), recipe, held_out), cut


def _fit_final(graph: CoralGraph, recipe: Recipe, rehearsal: CoralFit | None) -> CoralFit | None:
    if rehearsal and recipe.objective == "reviewers":
        recipe = replace(recipe, max_epochs=rehearsal.epochs)
    return fit_coral(graph, recipe)


def _tune_head(
    past: HistoryView, lessons: list[TrainingExample], coral: Coral | None, coral_since: Timestamp
) -> Head:
    examples = [
        head_input_of(evidence, example.reviewers, coral if example.query.now >= coral_since else None)
        for example in lessons
        if (evidence := past.evidence(example.query))
    ]
    if not examples:
        return default_head()
    importance = np.exp2(np.arange(-len(examples), 0, dtype=np.float32) / EXAMPLE_HALF_LIFE)
    schedule = FitSettings(max(20, PASSES * len(examples) // BATCH), HEAD_LEARNING_RATE)
    return fit_head(default_head(), examples, importance, schedule)


def train_reviewers(
    graph: Graph,
    training_inputs: TrainingInputs,
    recipe: Recipe,
    out: Path,
    progress: Callable[[str], object],
) -> TrainedRanker:
    before = training_inputs.learn_before[ModelKind.REVIEWERS]
    progress(f"Reading {graph.count_changes():,} changes, to train on the {device_name()}")
    with graph.snapshot():
        past = HistoryView(graph, graph.iter_changes())
        trained = fit_ranker(
            past, before, recipe, progress, unexposed=Exposures(training_inputs.named).is_unexposed
        )
    if trained.lessons < MIN_EXAMPLES:
        raise UserError(
            f"Training needs {MIN_EXAMPLES} reviewed changes on which the bot named nobody, "
            f"besides those that judge it, and found {trained.lessons}."
        )
    probe = _network_answers(trained.ranker.head)
    write_bundle(
        trained.ranker,
        out,
        BundleOrigin(ModelKind.REVIEWERS, training_inputs.lineage, before, device_name(), probe),
    )
    return trained


def _network_answers(head: Head) -> list[float]:
    features, coral = shortlist_for(head)
    example = HeadInput(features, coral, np.zeros(len(features), bool), 0, 1, ())
    weights = {name: torch.tensor(array) for name, array in vars(head).items()}
    return batch_scores(weights, [example])[0].tolist()
