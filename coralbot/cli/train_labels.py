import time
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.candidates import FORCED, echo_outcome, force_option, gate_for, turn_to_train
from coralbot.cli.label_options import Choices, training_options
from coralbot.cli.options import SOURCE, data_option, echo_progress, json_option, tenant_option
from coralbot.domain import Change, UserError

if TYPE_CHECKING:
    from coralbot.domain import Timestamp
    from coralbot.evaluation.gate import Gate
    from coralbot.storage.registry import Model
    from coralbot.training.labels.fit import Trained

FIRST = "it is the first, and each answer that is on beat guessing on held-out requests"


@click.command("train-labels", epilog="\b\nExample:\n  coralbot train-labels --workflow-label easy")
@click.argument("source", required=False, type=SOURCE)
@force_option
@training_options
@data_option
@tenant_option
@json_option
def train_labels(
    source: Path | None, force: bool, data: Path, tenant: str | None, as_json: bool, **options: Any
) -> None:
    """Train the label model, and serve it if it passes the gate.

    It learns from the tenant's pull requests, or from SOURCE: a history, a question file or a Posts.xml.
    A run that was cut short resumes when the same command is given again.
    """
    from coralbot.domain.redaction import redacted_change
    from coralbot.storage.registry import ModelKind
    from coralbot.storage.tenants import LOCAL_TENANT, DataFolder
    from coralbot.training import require_torch
    from coralbot.training.holdout import recent_changes

    folder, started, choices = DataFolder(data), time.monotonic(), Choices(**options)
    # First, so that a faulty file leaves no empty tenant behind.
    given = choices.read(source) if source else []
    is_new = source is not None and (tenant is not None or not folder.tenant_names())
    chosen = folder.tenant(tenant or LOCAL_TENANT) if is_new else folder.existing_tenant(tenant)
    require_torch("Training")
    from coralbot.training.label_candidate import train_label_model

    with turn_to_train(folder, chosen, ModelKind.LABELS) as bundle:
        erased = chosen.graph.register.erased
        given = [
            redacted_change(each, erased, chosen.name) if isinstance(each, Change) else each for each in given
        ]
        terms = choices.terms(source, chosen.graph)
        gate = replace(gate_for(folder, chosen, choices.overrides), source=given)
        items = given if source else recent_changes(chosen.graph)
        before, waiver = _terms_of_entry(gate, force)
        briefing = gate.brief({ModelKind.LABELS: before})
        trained = train_label_model(items, terms, briefing, choices.preset, bundle, echo_progress)
        if trained is None:
            return
        echo_progress("Checking the new model")
        model = gate.admit(bundle, int(time.time()), waiver)
    _report(gate, model, trained, round(time.monotonic() - started, 1), as_json)


def _terms_of_entry(gate: "Gate", force: bool) -> tuple["Timestamp", str | None]:
    """How far it may learn, and why it need not be judged, if so.

    A first model has no rival but guessing, which training itself tests it against.
    """
    from coralbot.storage.registry import ModelKind

    if force or not gate.current(ModelKind.LABELS):
        return int(time.time()) + 1, FORCED if force else FIRST
    split = gate.split(ModelKind.LABELS)
    if split.lack:
        raise UserError(f"The live model stays, since {split.lack}. --force needs none to judge it.")
    return split.learn_before, None


def _report(gate: "Gate", model: "Model", trained: "Trained", seconds: float, as_json: bool) -> None:
    manifest = trained.manifest
    if trained.predictor:
        echo_progress(f"Trained on {len(manifest.tags)} tags in {seconds} s.")
    if as_json or trained.predictor:
        echo_outcome(
            gate,
            model,
            as_json,
            tags=manifest.tags,
            off=manifest.off,
            quantised=trained.is_quantised,
            int8_agreement=trained.agreement,
            seconds=seconds,
        )
    if not as_json:
        for answer, reason in manifest.off.items():
            click.echo(f"The forecast of {answer} is off: {reason}.")
