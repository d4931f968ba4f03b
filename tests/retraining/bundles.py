"""Bundles made without training. Run as a script, it is a training command: SNAPSHOT BUNDLE [worse]."""

import sys
from dataclasses import replace
from pathlib import Path

import numpy as np

from coralbot.domain.relations import Relation
from coralbot.exporters.bundle import write_bundle
from coralbot.models.bundles import BundleOrigin
from coralbot.models.reviewers.coral import UNUSED, Coral
from coralbot.models.reviewers.network import default_network
from coralbot.models.reviewers.ranker import Ranker
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.snapshots import read_snapshot
from coralbot.training.probes import subgraph_for

COMMAND = [sys.executable, __file__, "{snapshot}", "{bundle}"]


def good_network(shift=0.01):
    """It ranks as the shipped one does, and can be told from it by its probabilities."""
    return replace(default_network(), calibration=default_network().calibration + shift)


def upside_down_network():
    return replace(default_network(), direct=-default_network().direct, last=-default_network().last)


def published_model():
    """It knows one person, and nothing of any change."""
    unused = np.full(max(Relation) + 1, UNUSED)
    return Coral(unused, np.zeros(0, int), np.zeros((0, 2)), np.array([1]), np.ones((1, 2)))


def write_candidate(snapshot, path, network=None, coral=None, **altered):
    network, (_, training_inputs) = network or good_network(), read_snapshot(snapshot)
    before, probe = (
        training_inputs.learn_before[ModelKind.REVIEWERS],
        network.scores(subgraph_for(network)).tolist(),
    )
    origin = BundleOrigin(ModelKind.REVIEWERS, training_inputs.lineage, before, "CPU", probe)
    write_bundle(Ranker(network, coral), path, replace(origin, **altered))
    return path


if __name__ == "__main__":
    write_candidate(Path(sys.argv[1]), Path(sys.argv[2]), upside_down_network() if sys.argv[3:] else None)
