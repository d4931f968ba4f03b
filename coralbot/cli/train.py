"""The `train` and `fit-defaults` commands."""

import time
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import click

from coralbot.cli.label_options import LabelOptions, public_option, training_options
from coralbot.cli.models import echo_outcome, force_option, gate_for, model_option
from coralbot.cli.options import (
    FILE,
    OUTPUT,
    SOURCE,
    check_replaceable,
    common_options,
    echo_json,
    echo_progress,
    finite,
    is_given,
)
from coralbot.cli.train_labels import train_labels
from coralbot.domain import UserError
from coralbot.exporters.bundle import is_default_weights, write_default_weights
from coralbot.importers.sources import read_changes
from coralbot.models.bundles import is_bundle, read_origin
from coralbot.retraining.pipeline import TrainingSkipped, exclusive_training, train_and_admit, waiver_for
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.graph import Graph
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.snapshots import TrainingInputs, read_snapshot
from coralbot.training import require_torch
from coralbot.training.holdout import label_changes


@click.command(epilog="\b\nExample:\n  coralbot train\n  coralbot train snapshot.db --out reviewers.npz")
@click.argument("snapshot", required=False, type=FILE)
@click.option("--out", type=OUTPUT, help="The bundle, from a SNAPSHOT.")
@model_option
@click.option(
    "--recipe",
    type=click.Choice(["default", "published"]),
    default="default",
    show_default=True,
    help="`published` adds the paper's own model, with an embedding for each node.",
)
@force_option
@training_options
@public_option
@common_options
@click.pass_context
def train(
    context: click.Context,
    /,
    snapshot: Path | None,
    out: Path | None,
    kind_name: str,
    recipe: str,
    force: bool,
    data: Path,
    tenant: str | None,
    as_json: bool,
    **label_options: Any,
) -> None:
    """Train a model, and serve it if it passes the gate.

    With a SNAPSHOT it writes a bundle for `coralbot models import`, and needs no data folder or settings.
    The options from --preset to --public are for `--model labels`.
    """
    if (snapshot is None) != (out is None):
        raise click.UsageError("Give SNAPSHOT and --out together, or neither.")
    if snapshot and force:
        raise click.UsageError("A bundle is validated where it is imported, so --force does not apply.")
    if kind_name != "reviewers" and is_given(context, "recipe"):
        raise click.UsageError("--recipe is for the reviewers model. The label model has --preset.")
    if kind_name == "reviewers" and any(is_given(context, name) for name in label_options):
        raise click.UsageError("The options from --preset to --public need `--model labels`.")
    if snapshot and out:
        _train_on_snapshot(snapshot, out, kind_name, recipe, LabelOptions(**label_options), as_json)
    elif kind_name != "reviewers":
        only = kind_name if kind_name == "public-labels" else None
        context.invoke(
            train_labels,
            kind_name=only,
            force=force,
            data=data,
            tenant=tenant,
            as_json=as_json,
            **label_options,
        )
    else:
        _train_here(data, tenant, recipe, force, as_json)


def _train_here(data: Path, tenant: str | None, recipe: str, force: bool, as_json: bool) -> None:
    folder, kind = DataFolder(data), ModelKind.REVIEWERS
    chosen = folder.existing_tenant(tenant)
    require_torch("Training")
    with exclusive_training(folder, chosen, kind, echo_progress) as bundle:
        gate, fit = gate_for(folder, chosen), partial(_fit_reviewers, chosen.graph, recipe, bundle)
        try:
            result = train_and_admit(
                gate, kind, fit, bundle, waiver=waiver_for(gate, kind, force), progress=echo_progress
            )
        except TrainingSkipped as reason:
            if as_json:
                echo_json({"bundle": None, "state": "skipped", "note": str(reason)})
            else:
                stays = "The live model stays" if gate.current(kind) else "The shipped weights serve"
                click.echo(f"{stays}, since {reason}. --force trains without validation.")
            return
    if result:
        echo_progress(f"Trained in {result.seconds} s, for {result.fit} epochs.")
        echo_outcome(chosen, result.model, as_json, coral_epochs=result.fit, seconds=result.seconds)


def _fit_reviewers(graph: Graph, recipe: str, out: Path, training_inputs: TrainingInputs) -> int:
    """Train the ranker, and return its number of epochs."""
    from coralbot.training.reviewers.ranker_fit import train_reviewers
    from coralbot.training.reviewers.recipes import PUBLISHED

    published = PUBLISHED if recipe == "published" else None
    return train_reviewers(graph, training_inputs, published, out, echo_progress).epochs


def _train_on_snapshot(
    snapshot: Path, out: Path, kind_name: str, recipe: str, choices: LabelOptions, as_json: bool
) -> None:
    kind, started, (graph, training_inputs) = ModelKind(kind_name), time.monotonic(), read_snapshot(snapshot)
    if kind not in training_inputs.learn_before:
        raise UserError(f"{snapshot} was not taken for this model. Take one with `--model {kind}`.")
    check_replaceable(out, is_bundle, "bundle")
    require_torch("Training")
    if kind is ModelKind.REVIEWERS:
        _fit_reviewers(graph, recipe, out, training_inputs)
    elif not _train_labels_on(graph, training_inputs, kind, choices, out):
        return
    seconds, device = round(time.monotonic() - started, 1), read_origin(out).device
    if as_json:
        echo_json({"bundle": str(out), "kind": kind, "device": device, "seconds": seconds})
    else:
        click.echo(f"Trained on the {device} in {seconds} s. Bring {out} to `coralbot models import`.")


def _train_labels_on(
    graph: Graph, training_inputs: TrainingInputs, kind: ModelKind, choices: LabelOptions, out: Path
) -> bool:
    """Train a label model, and return whether this process wrote it. Under torchrun only one does."""
    from coralbot.training.device import process_group
    from coralbot.training.labels.fit import train_label_model

    labels = choices.merged_with(training_inputs.workflow_labels, training_inputs.topic_labels)
    training_inputs = replace(
        training_inputs, workflow_labels=(*labels.workflow,), topic_labels=(*labels.topics,)
    )
    changes = label_changes(graph, kind, training_inputs.learn_before[kind])
    training_data = choices.training_data(graph, kind, changes)
    with process_group():
        trained = train_label_model(kind, training_data, training_inputs, choices.preset, out, echo_progress)
    return trained is not None


@click.command(
    "fit-defaults",
    epilog="\b\nExample:\n  coralbot fit-defaults one.jsonl two.jsonl --out default_weights.json",
)
@click.argument("histories", nargs=-1, required=True, type=SOURCE)
@click.option("--out", required=True, type=OUTPUT, help="The file of weights to write.")
@click.option(
    "--share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.8,
    show_default=True,
    callback=finite,
    help="The older share of each history's reviewed changes to learn from.",
)
def fit_defaults(histories: tuple[Path, ...], out: Path, share: float) -> None:
    """Refit the weights that coralbot ships."""
    check_replaceable(out, is_default_weights, "file of weights")
    require_torch("Fitting")
    from coralbot.training.reviewers.default_weights import examples_from, fit_default_weights

    examples = []
    for path in histories:
        echo_progress(f"Gathering evidence from {path}")
        examples.append(examples_from(read_changes(path), share))
    echo_progress(f"Fitting the network on {sum(map(len, examples)):,} examples")
    names = [path.name.partition(".")[0] for path in histories]
    write_default_weights(fit_default_weights(examples), examples[0][0].feature_names, names, out)
    click.echo(f"Wrote {out}.")
