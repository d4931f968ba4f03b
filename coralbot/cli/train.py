import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from coralbot.cli.candidates import (
    FILE,
    FORCED,
    KINDS,
    check_out,
    echo_outcome,
    force_option,
    gate_for,
    turn_to_train,
)
from coralbot.cli.label_options import Choices, training_options
from coralbot.cli.options import data_option, echo_json, echo_progress, json_option, tenant_option
from coralbot.cli.train_labels import train_labels
from coralbot.domain import UserError

if TYPE_CHECKING:
    from coralbot.storage.graph import Graph
    from coralbot.storage.snapshots import Briefing


@click.command(epilog="\b\nExample:\n  coralbot train snapshot.db --out reviewers.npz")
@click.argument("snapshot", required=False, type=FILE)
@click.option("--out", type=click.Path(dir_okay=False, path_type=Path), help="The bundle, from a SNAPSHOT.")
@click.option("--model", "kind_name", type=KINDS, default="reviewers", show_default=True, help="Which one.")
@click.option(
    "--recipe",
    type=click.Choice(["default", "published"]),
    default="default",
    show_default=True,
    help="How to train Coral. `published` is the paper's link loss.",
)
@force_option
@training_options
@data_option
@tenant_option
@json_option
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
    The options from --preset to --rare-below are for `--model labels`.
    """
    if (snapshot is None) != (out is None):
        raise click.UsageError("Give SNAPSHOT and --out together, or neither.")
    if snapshot and force:
        raise click.UsageError("A bundle is judged where it is imported, so --force does not apply.")
    if snapshot and out:
        _train_on_snapshot(snapshot, out, kind_name, recipe, Choices(**label_options), as_json)
    elif kind_name == "labels":
        context.invoke(train_labels, force=force, data=data, tenant=tenant, as_json=as_json, **label_options)
    elif any(context.get_parameter_source(name) is ParameterSource.COMMANDLINE for name in label_options):
        raise click.UsageError("The options from --preset to --rare-below need `--model labels`.")
    else:
        _train_here(data, tenant, recipe, force, as_json)


def _train_here(data: Path, tenant: str | None, recipe: str, force: bool, as_json: bool) -> None:
    from coralbot.storage.graph_arrays import newest_event
    from coralbot.storage.registry import ModelKind
    from coralbot.storage.tenants import DataFolder
    from coralbot.training import require_torch
    from coralbot.training.recipes import RECIPES

    folder, kind = DataFolder(data), ModelKind.REVIEWERS
    chosen = folder.existing_tenant(tenant)
    require_torch("Training")
    with turn_to_train(folder, chosen, kind) as bundle:
        gate, started = gate_for(folder, chosen), time.monotonic()
        split = gate.split(kind)
        if split.lack and not force:
            if as_json:
                echo_json({"bundle": None, "state": "skipped", "note": split.lack})
            else:
                stays = "The live model stays" if gate.current(kind) else "The shipped weights serve"
                click.echo(f"{stays}, since {split.lack}. --force needs none to judge it.")
            return
        from coralbot.training.reviewer_candidate import train_reviewers

        briefing = gate.brief({kind: newest_event(chosen.graph) + 1 if force else split.learn_before})
        trained = train_reviewers(chosen.graph, briefing, RECIPES[recipe], bundle, echo_progress)
        model = gate.admit(bundle, int(time.time()), FORCED if force else None)
    seconds = round(time.monotonic() - started, 1)
    echo_progress(f"Trained in {seconds} s, Coral for {trained.coral_epochs} epochs.")
    echo_outcome(gate, model, as_json, coral_epochs=trained.coral_epochs, seconds=seconds)


def _train_on_snapshot(
    snapshot: Path, out: Path, kind_name: str, recipe: str, choices: Choices, as_json: bool
) -> None:
    from coralbot.models.bundles import is_bundle, read_origin
    from coralbot.storage.registry import ModelKind
    from coralbot.storage.snapshots import read_snapshot
    from coralbot.training import require_torch
    from coralbot.training.recipes import RECIPES

    kind, started, (graph, briefing) = ModelKind(kind_name), time.monotonic(), read_snapshot(snapshot)
    if kind not in briefing.learn_before:
        raise UserError(f"{snapshot} was taken for the other model. Take one with `--model {kind}`.")
    check_out(out, is_bundle, "bundle")
    require_torch("Training")
    if kind is ModelKind.REVIEWERS:
        from coralbot.training.reviewer_candidate import train_reviewers

        train_reviewers(graph, briefing, RECIPES[recipe], out, echo_progress)
    elif not _train_labels_on(graph, briefing, choices, out):
        return
    seconds, device = round(time.monotonic() - started, 1), read_origin(out).device
    if as_json:
        echo_json({"bundle": str(out), "kind": kind, "device": device, "seconds": seconds})
    else:
        click.echo(f"Trained on the {device} in {seconds} s. Bring {out} to `coralbot models import`.")


def _train_labels_on(graph: "Graph", briefing: "Briefing", choices: Choices, out: Path) -> bool:
    """Says whether this process wrote the bundle: under torchrun only one does."""
    from coralbot.storage.registry import ModelKind
    from coralbot.training.holdout import recent_changes
    from coralbot.training.label_candidate import train_label_model
    from coralbot.training.labels.lessons import gather_terms

    asked_for = {name.casefold() for name in choices.topic_labels}
    workflow = [name for name in briefing.workflow_labels if name.casefold() not in asked_for]
    briefing = replace(
        briefing,
        workflow_labels=(*choices.workflow_labels, *workflow),
        topic_labels=(*choices.topic_labels, *briefing.topic_labels),
    )
    changes = recent_changes(graph, briefing.learn_before[ModelKind.LABELS])
    terms = gather_terms(graph.label_descriptions(), None, choices.glossaries)
    return train_label_model(changes, terms, briefing, choices.preset, out, echo_progress) is not None


@click.command(
    "fit-defaults", epilog="\b\nExample:\n  coralbot fit-defaults one.jsonl two.jsonl --out default_head.json"
)
@click.argument("histories", nargs=-1, required=True, type=click.Path(exists=True, path_type=Path))
@click.option("--out", required=True, type=click.Path(dir_okay=False, writable=True, path_type=Path))
@click.option(
    "--share",
    type=click.FloatRange(0, 1, min_open=True, max_open=True),
    default=0.8,
    show_default=True,
    help="The older share of each history's reviewed changes to learn from.",
)
def fit_defaults(histories: tuple[Path, ...], out: Path, share: float) -> None:
    """Refit the weights that coralbot ships."""
    from coralbot.exporters.bundle import write_default_head
    from coralbot.importers.sources import read_changes
    from coralbot.training import require_torch

    require_torch("Fitting")
    from coralbot.training.defaults import examples_from, fit_default_head

    examples = []
    for path in histories:
        echo_progress(f"Gathering evidence from {path}")
        examples.append(examples_from(read_changes(path), share))
    echo_progress(f"Fitting the head on {sum(map(len, examples)):,} examples")
    names = [path.name.partition(".")[0] for path in histories]
    write_default_head(fit_default_head(examples), examples[0][0].feature_names, names, out)
    click.echo(f"Wrote {out}.")
