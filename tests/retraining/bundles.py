"""Bundles made without training. Run as a script, it is a training command: SNAPSHOT BUNDLE [worse]."""

import sys
from dataclasses import replace
from pathlib import Path

from coralbot.exporters.bundle import write_bundle
from coralbot.models.bundles import BundleOrigin
from coralbot.models.reviewers.head import default_head
from coralbot.models.reviewers.ranker import Ranker
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.snapshots import read_snapshot
from coralbot.training.probes import shortlist_for

COMMAND = [sys.executable, __file__, "{snapshot}", "{bundle}"]


def good_head(shift=0.01):
    """It ranks as the shipped one does, and can be told from it by its probabilities."""
    return replace(default_head(), calibration=default_head().calibration + shift)


def upside_down_head():
    return replace(default_head(), direct=-default_head().direct, last=-default_head().last)


def write_candidate(snapshot, path, head=None, **altered):
    head, (_, training_inputs) = head or good_head(), read_snapshot(snapshot)
    before, probe = (
        training_inputs.learn_before[ModelKind.REVIEWERS],
        head.scores(*shortlist_for(head)).tolist(),
    )
    origin = BundleOrigin(ModelKind.REVIEWERS, training_inputs.lineage, before, "CPU", probe)
    write_bundle(Ranker(head), path, replace(origin, **altered))
    return path


if __name__ == "__main__":
    write_candidate(Path(sys.argv[1]), Path(sys.argv[2]), upside_down_head() if sys.argv[3:] else None)
