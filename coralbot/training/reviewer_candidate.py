"""From a graph and its briefing to a reviewers' bundle, here or on another host."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from coralbot.domain import UserError
from coralbot.exporters.bundle import write_bundle
from coralbot.models.bundles import BundleOrigin
from coralbot.models.reviewers.head import Head
from coralbot.storage.graph import Graph
from coralbot.storage.registry import ModelKind
from coralbot.storage.snapshots import TrainingInputs
from coralbot.training.device import device_name
from coralbot.training.head_fit import HeadInput, batch_scores
from coralbot.training.past import HistoryView
from coralbot.training.probes import shortlist_for
from coralbot.training.prompts import Exposures
from coralbot.training.ranker_fit import MIN_EXAMPLES, TrainedRanker, fit_ranker
from coralbot.training.recipes import Recipe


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
