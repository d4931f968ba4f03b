"""From requests and their briefing to a label bundle, here or on another host."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from coralbot.exporters.label_bundle import write_label_bundle
from coralbot.models.bundles import BundleOrigin
from coralbot.storage.registry import ModelKind
from coralbot.storage.snapshots import TrainingInputs
from coralbot.training.device import device_name
from coralbot.training.holdout import label_requests, left_out_labels
from coralbot.training.labels.fit import TrainedLabeller, fit_labels
from coralbot.training.labels.material import LabelTrainingData
from coralbot.training.labels.presets import Preset
from coralbot.training.probes import label_answers


def train_label_model(
    kind: ModelKind,
    material: LabelTrainingData,
    training_inputs: TrainingInputs,
    preset: Preset,
    out: Path,
    progress: Callable[[str], object],
) -> TrainedLabeller | None:
    """Call it inside `process_group`. Only the leader gets the model.

    Until then a checkpoint lies beside `out`.
    """
    source, terms = material.items, material.terms
    before, checkpoint = training_inputs.learn_before[kind], out.with_name(f"{out.name}.checkpoint")
    if workflow := left_out_labels(source, training_inputs, before):
        progress(f"Leaving out workflow labels: {', '.join(sorted(workflow))}")
    progress(f"Training on the {device_name()}")
    trained = fit_labels(label_requests(source, training_inputs, before), terms, preset, progress, checkpoint)
    if trained is None:
        return None
    probe = label_answers(trained.predictor) if trained.predictor else []
    origin = BundleOrigin(kind, training_inputs.lineage, before, device_name(), probe)
    manifest = replace(trained.manifest, public_sources=material.public_sources)
    write_label_bundle(manifest, trained.predictor, out, origin)
    checkpoint.unlink(missing_ok=True)
    return trained
