"""The `models` and `snapshot` commands, and the options and output of every command that makes a model."""

import time
from pathlib import Path
from typing import Any

import click
import msgspec
from tabulate import tabulate

from coralbot.cli.data import with_current_rules
from coralbot.cli.options import (
    FILE,
    OUTPUT,
    check_replaceable,
    common_options,
    data_option,
    echo_json,
    echo_progress,
    tenant_option,
)
from coralbot.config import load_local_settings
from coralbot.domain import UserError
from coralbot.domain.text import display_time
from coralbot.models.labels.audience import needed_kinds
from coralbot.models.live import READERS, check_model, first_readable, outdated_notice, serving_model
from coralbot.retraining.gate import Gate, describe_outcome
from coralbot.retraining.pipeline import run_scheduled_training
from coralbot.retraining.process import MAX_OUTCOME_LENGTH, enter_training_process
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.model_registry import Model, ModelKind, ModelState
from coralbot.storage.snapshots import is_snapshot
from coralbot.training.labels.workflow import Overrides

KINDS = click.Choice(["reviewers", "labels", "public-labels"], case_sensitive=False)

model_option = click.option(
    "--model", "kind_name", type=KINDS, default="reviewers", show_default=True, help="Which model."
)
force_option = click.option(
    "--force", is_flag=True, help="Learn from the newest changes too, and go live without validation."
)


def gate_for(data: DataFolder, tenant: Tenant, labels: Overrides | None = None) -> Gate:
    """Return a tenant's gate, with the local settings applied."""
    settings = load_local_settings()
    labels = labels or Overrides(settings.labels.not_tags, settings.labels.topic_labels)
    return Gate.of(data, with_current_rules(tenant), labels, settings.training.keep_bundles)


def model_as_json(tenant: Tenant, model: Model) -> dict[str, Any]:
    return {**msgspec.to_builtins(model), "bundle": str(tenant.bundles / model.bundle)}


def echo_outcome(tenant: Tenant, model: Model, as_json: bool, **more: object) -> None:
    if as_json:
        echo_json(model_as_json(tenant, model) | more)
        return
    click.echo(f"M{describe_outcome(model, 'is live')[1:]}.")
    if model.state is not ModelState.LIVE:
        click.echo(f"What served before still does. `coralbot models promote {model.id}` overrules that.")


@click.group(epilog="\b\nExample:\n  coralbot models list")
@data_option
@tenant_option
def models(**shared_options: object) -> None:
    """Show trained models, and choose which serve."""


@models.command("list", epilog="\b\nExample:\n  coralbot models list --json")
@common_options
def list_models(data: Path, tenant: str | None, as_json: bool) -> None:
    """Show the candidates and the gate's verdicts. --json adds the pruned ones, and all figures."""
    chosen = DataFolder(data).existing_tenant(tenant)
    found = [model for kind in ModelKind for model in chosen.registry.models(kind)]
    for kind in ModelKind:
        if notice := serving_model(chosen, kind).damage or outdated_notice(chosen, kind):
            echo_progress(notice)
    if as_json:
        echo_json({"models": msgspec.to_builtins(found)})
        return
    rows = [
        (
            model.id,
            model.kind,
            model.state,
            display_time(model.created_at),
            model.device,
            _figures(model),
            model.note,
        )
        for model in found
        if model.is_kept
    ]
    headers = "Number", "Model", "State", "Trained", "On", "Candidate / current / default", "Verdict"
    click.echo(tabulate(rows, headers, "plain") if rows else "No trained model is kept.")


def _figures(model: Model) -> str:
    return "\n".join(
        f"{name} {each.candidate:.3f} / {'-' if each.current is None else f'{each.current:.3f}'} / "
        f"{each.default:.3f}"
        for name, each in model.figures.items()
    )


@models.command(epilog="\b\nExample:\n  coralbot models promote 7")
@click.argument("number")
@common_options
def promote(number: str, data: Path, tenant: str | None, as_json: bool) -> None:
    """Serve a model from the list, whatever the gate said of it."""
    chosen = DataFolder(data).existing_tenant(tenant)
    if (model := chosen.registry.find(number)) is None:
        raise UserError(f"There is no model {number!r}. `coralbot models list` gives their numbers.")
    if model.is_kept:
        check_model(chosen, model)
    chosen.registry.promote(model)
    _echo_live(model.kind, model, as_json)


@models.command(epilog="\b\nExample:\n  coralbot models rollback --model labels")
@model_option
@common_options
def rollback(kind_name: str, data: Path, tenant: str | None, as_json: bool) -> None:
    """Go back to the model before the live one.

    From the first, it goes back to the untrained default.
    """
    chosen, kind = DataFolder(data).existing_tenant(tenant), ModelKind(kind_name)
    succession = chosen.registry.succession(kind)
    if not succession:
        cause = outdated_notice(chosen, kind) or f"No trained {kind} model is live."
        raise UserError(f"There is nothing to roll back. {cause}")
    earlier = first_readable(chosen, succession[1:], READERS[kind]).model
    chosen.registry.roll_back(succession[0], to=earlier)
    if earlier is None and any(each.state is ModelState.OUTDATED for each in chosen.registry.models(kind)):
        echo_progress("The models before it are from an earlier version, and this one cannot use them.")
    _echo_live(kind, earlier, as_json)


def _echo_live(kind: str, model: Model | None, as_json: bool) -> None:
    if as_json:
        echo_json({"kind": kind, "live": model and model.id})
    elif model:
        click.echo(f"Model {model.id} is the live {kind} model.")
    else:
        click.echo("The shipped weights serve." if kind == "reviewers" else f"No {kind} model is live.")


@models.command("import", epilog="\b\nExample:\n  coralbot models import reviewers.npz")
@click.argument("bundle", type=FILE)
@common_options
def import_bundle(bundle: Path, data: Path, tenant: str | None, as_json: bool) -> None:
    """Validate a bundle from another host, and serve it if it passes.

    The exit status is 1 unless it goes live.
    """
    folder = DataFolder(data)
    gate = gate_for(folder, folder.existing_tenant(tenant))
    echo_progress(f"Validating {click.format_filename(bundle)}")
    model = gate.admit(bundle, int(time.time()))
    echo_outcome(gate.tenant, model, as_json)
    if model.state is not ModelState.LIVE:
        raise click.exceptions.Exit(1)


@models.command("run-scheduled", hidden=True)
def run_scheduled() -> None:
    """Run one scheduled training for the worker, and print one line for `status`."""
    job = enter_training_process()

    try:
        click.echo(run_scheduled_training(job)[:MAX_OUTCOME_LENGTH])
    except Exception as error:
        cause = str(error) if isinstance(error, UserError) else f"{type(error).__name__}: {error}"
        click.echo(" ".join(cause.split())[:MAX_OUTCOME_LENGTH])
        raise


@click.command(epilog="\b\nExample:\n  coralbot snapshot --out snapshot.db")
@click.option(
    "--out",
    type=OUTPUT,
    help="Where to write it. By default it goes in the tenant's folder, and is deleted after a week.",
)
@click.option("--model", "kind_name", type=KINDS, help="For this model alone. Only label models need diffs.")
@common_options
def snapshot(out: Path | None, kind_name: str | None, data: Path, tenant: str | None, as_json: bool) -> None:
    """Write all that training needs to one file, for `coralbot train` on another host."""
    folder, now = DataFolder(data), int(time.time())
    gate = gate_for(folder, folder.existing_tenant(tenant))
    if out:
        check_replaceable(out, is_snapshot, "snapshot")
    echo_progress(f"Reading the tenant {gate.tenant.display_name}")
    kinds = [ModelKind(kind_name)] if kind_name else needed_kinds(gate.tenant)
    splits = {kind: gate.split(kind) for kind in kinds}
    for kind, split in splits.items():
        if split.shortfall:
            echo_progress(f"It is too early for the {kind} model: {split.shortfall}.")
    gate.tenant.prune(gate.keep_bundles)
    path = out or gate.tenant.new_snapshot_path(now)
    gate.snapshot(splits, path)
    if as_json:
        echo_json({"snapshot": str(path), "learn_before": {k: s.learn_before for k, s in splits.items()}})
    else:
        click.echo(path)
