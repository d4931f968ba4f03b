"""From a graph and its briefing to a reviewers' bundle, here or on another host."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch

from coralbot.domain import UserError
from coralbot.exporters.bundle import write_bundle
from coralbot.models.bundles import Origin
from coralbot.models.reviewers.head import Head
from coralbot.storage.graph import Graph
from coralbot.storage.registry import ModelKind
from coralbot.storage.snapshots import Briefing
from coralbot.training.device import device_name
from coralbot.training.head_fit import Example, batch_scores
from coralbot.training.past import Past
from coralbot.training.probes import shortlist_for
from coralbot.training.prompts import Prompts
from coralbot.training.ranker_fit import FEWEST_LESSONS, Trained, fit_ranker
from coralbot.training.recipes import Recipe


def train_reviewers(
    graph: Graph, briefing: Briefing, recipe: Recipe, out: Path, progress: Callable[[str], object]
) -> Trained:
    before = briefing.learn_before[ModelKind.REVIEWERS]
    progress(f"Reading {graph.count_changes():,} changes, to train on the {device_name()}")
    with graph.snapshot():
        past = Past(graph, graph.iter_changes())
        trained = fit_ranker(past, before, recipe, progress, unprompted=Prompts(briefing.named).is_unprompted)
    if trained.lessons < FEWEST_LESSONS:
        raise UserError(
            f"Training needs {FEWEST_LESSONS} reviewed changes on which the bot named nobody, "
            f"besides those that judge it, and found {trained.lessons}."
        )
    probe = _network_answers(trained.ranker.head)
    write_bundle(
        trained.ranker, out, Origin(ModelKind.REVIEWERS, briefing.lineage, before, device_name(), probe)
    )
    return trained


def _network_answers(head: Head) -> list[float]:
    features, coral = shortlist_for(head)
    example = Example(features, coral, np.zeros(len(features), bool), 0, 1, ())
    weights = {name: torch.tensor(array) for name, array in vars(head).items()}
    return batch_scores(weights, [example])[0].tolist()
