"""`coralbot train-labels`."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.label_options import LabelOptions, public_option, training_options
from coralbot.cli.models import echo_outcome, force_option, gate_for, model_as_json
from coralbot.cli.options import SOURCE, data_option, echo_json, echo_progress, json_option, tenant_option
from coralbot.domain import Change, UserError

if TYPE_CHECKING:
    from coralbot.retraining.gate import Gate
    from coralbot.retraining.pipeline import TrainingResult
    from coralbot.storage.data_folder import Tenant
    from coralbot.storage.model_registry import ModelKind
    from coralbot.training.labels.examples import Source
    from coralbot.training.labels.fit import TrainedLabeller

    _Result = TrainingResult[TrainedLabeller]


@click.command("train-labels", epilog="\b\nExample:\n  coralbot train-labels --workflow-label easy")
@click.argument("source", required=False, type=SOURCE)
@click.option(
    "--model",
    "kind_name",
    type=click.Choice(["labels", "public-labels"], case_sensitive=False),
    help="Train this model alone. By default, each that the tenant needs.",
)
@force_option
@training_options
@public_option
@data_option
@tenant_option
@json_option
def train_labels(
    source: Path | None,
    kind_name: str | None,
    force: bool,
    data: Path,
    tenant: str | None,
    as_json: bool,
    **options: Any,
) -> None:
    """Train the label model, and serve it if it passes the gate.

    It learns from the tenant's pull requests, or from SOURCE: a history, a question file or a Posts.xml.
    A tenant with both private and public repositories gets a second model, from public data alone.
    A run that was cut short resumes when the same command is given again.
    """
    from coralbot.models.labels.audience import needed_kinds
    from coralbot.retraining.pipeline import exclusive_training
    from coralbot.storage.data_folder import LOCAL_TENANT, DataFolder
    from coralbot.storage.model_registry import ModelKind
    from coralbot.training import require_torch

    folder, choices = DataFolder(data), LabelOptions(**options)
    # First, so that a faulty file leaves no empty tenant behind.
    given = choices.read(source) if source else []
    is_new = source is not None and (tenant is not None or not folder.tenant_names())
    chosen = folder.tenant(tenant or LOCAL_TENANT) if is_new else folder.existing_tenant(tenant)
    require_torch("Training")
    from coralbot.training.device import process_group

    kinds = (
        [ModelKind(kind_name)] if kind_name else [kind for kind in needed_kinds(chosen) if kind.is_for_labels]
    )
    outcomes, reasons = [], []
    with process_group():
        for kind in kinds:
            if len(kinds) > 1:
                echo_progress(f"Training the {kind} model")
            with exclusive_training(folder, chosen, kind, echo_progress) as bundle:
                gate = replace(
                    gate_for(folder, chosen, choices.overrides),
                    source=_prepare_source(given, chosen, choices),
                )
                result = _train(gate, kind, source, choices, force, bundle)
            if isinstance(result, str):
                reasons.append(f"{kind}: {result}" if len(kinds) > 1 else result)
            elif result:
                outcomes.append(result)
    if len(reasons) == len(kinds):
        raise UserError(" ".join(reasons))
    for reason in reasons:
        echo_progress(reason)
    if outcomes:
        _report(chosen, outcomes, as_json)


def _prepare_source(given: "Source", tenant: "Tenant", choices: LabelOptions) -> "Source":
    """Return a file's requests without erased people, and record which of its repositories are public."""
    from coralbot.domain.redaction import redacted_change
    from coralbot.training.labels.examples import register_public_repos

    erased = tenant.graph.people_file.erased
    items = [
        redacted_change(each, erased, tenant.name) if isinstance(each, Change) else each for each in given
    ]
    register_public_repos(tenant.graph, items, choices.are_files_public)
    return items


def _train(
    gate: "Gate", kind: "ModelKind", source: Path | None, choices: LabelOptions, force: bool, bundle: Path
) -> "_Result | str | None":
    """Return the result, or the reason for not training. Under torchrun only the leader gets a result."""
    from coralbot.retraining.pipeline import TrainingSkipped, train_and_admit, waiver_for
    from coralbot.training.holdout import label_changes
    from coralbot.training.labels.fit import train_label_model

    graph = gate.tenant.graph
    data = choices.training_data(graph, kind, gate.source if source else label_changes(graph, kind), source)
    if gate.source and not data.items:
        return (
            f"The model is for public repositories, and nothing in {source} is known to be public. "
            "Add --public if all of it is."
        )
    gate = replace(gate, source=data.items if source else ())
    try:
        result = train_and_admit(
            gate,
            kind,
            lambda inputs: train_label_model(kind, data, inputs, choices.preset, bundle, echo_progress),
            bundle,
            waiver=waiver_for(gate, kind, force),
            progress=echo_progress,
        )
    except TrainingSkipped as reason:
        return f"The live model stays, since {reason}. --force trains without validation."
    if result and result.fit.predictor:
        echo_progress(f"Trained on {len(result.fit.manifest.tags)} tags in {result.seconds} s.")
    return result


def _report(tenant: "Tenant", outcomes: list["_Result"], as_json: bool) -> None:
    """Print the results. In JSON, a second model is under `public` in the first one's object."""
    if as_json:
        first, *others = (_as_json(tenant, outcome) for outcome in outcomes)
        echo_json(first | {"public": others[0]} if others else first)
        return
    for outcome in outcomes:
        if len(outcomes) > 1:
            click.echo(f"The {outcome.model.kind} model:")
        if outcome.fit.predictor:
            echo_outcome(tenant, outcome.model, as_json=False)
        for answer, reason in outcome.fit.manifest.off.items():
            click.echo(f"The forecast of {answer} is off: {reason}.")


def _as_json(tenant: "Tenant", outcome: "_Result") -> dict[str, Any]:
    trained = outcome.fit
    return model_as_json(tenant, outcome.model) | {
        "tags": trained.manifest.tags,
        "off": trained.manifest.off,
        "quantised": trained.is_quantised,
        "int8_agreement": trained.agreement,
        "seconds": outcome.seconds,
    }
