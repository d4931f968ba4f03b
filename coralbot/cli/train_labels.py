import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.label_options import SOURCE, Choices, training_options
from coralbot.cli.options import data_option, echo_json, echo_progress, json_option, tenant_option
from coralbot.domain import UserError

if TYPE_CHECKING:
    from coralbot.storage.tenants import Tenant
    from coralbot.training.labels.fit import Trained


@click.command("train-labels", epilog="Example: coralbot train-labels --workflow-label easy")
@click.argument("source", metavar="[DATA]", required=False, type=SOURCE)
@training_options
@data_option
@tenant_option
@json_option
def train_labels(source: Path | None, data: Path, tenant: str | None, as_json: bool, **options: Any) -> None:
    """Train the label model, and serve the result.

    It learns from the tenant's pull requests, or from DATA: a history, a question file or a Posts.xml.
    A run that was cut short resumes when the same command is given again.
    """
    from coralbot.storage.tenants import LOCAL_TENANT, DataFolder
    from coralbot.training import require_torch

    folder, started = DataFolder(data), time.monotonic()
    is_new = source is not None and (tenant is not None or not folder.tenant_names())
    chosen = folder.tenant(tenant or LOCAL_TENANT) if is_new else folder.existing_tenant(tenant)
    require_torch("Training")
    from coralbot.exporters.label_bundle import write_label_bundle
    from coralbot.models.labels.labeller import Labeller
    from coralbot.models.labels.manifest import ANSWERS
    from coralbot.storage.registry import ModelKind

    checkpoint = chosen.folder / "labels-checkpoint.pt"
    trained = _train(chosen, source, Choices(**options), checkpoint)
    if trained is None:
        return
    if len(trained.manifest.off) == len(ANSWERS) > len(Labeller(chosen).why_off()):
        reasons = "; ".join(dict.fromkeys(trained.manifest.off.values()))
        raise UserError(f"The live model stays, since the new one can answer nothing: {reasons}.")
    bundle = chosen.new_bundle_path(int(time.time()), ModelKind.LABELS)
    write_label_bundle(trained.manifest, trained.predictor, bundle)
    chosen.promote(bundle, int(time.time()), ModelKind.LABELS)
    checkpoint.unlink(missing_ok=True)
    _report(trained, bundle, round(time.monotonic() - started, 1), as_json)


def _train(tenant: "Tenant", source: Path | None, choices: Choices, checkpoint: Path) -> "Trained | None":
    from coralbot.domain import LATEST_TIME
    from coralbot.training.device import process_group
    from coralbot.training.labels.fit import fit_labels
    from coralbot.training.labels.lessons import requests_from
    from coralbot.training.labels.workflow import workflow_labels

    items, terms = choices.read(source, tenant.graph)
    workflow = workflow_labels(items, LATEST_TIME, choices.overrides)
    if workflow:
        echo_progress(f"Leaving out workflow labels: {', '.join(sorted(workflow))}")
    requests = requests_from(items, LATEST_TIME, workflow)
    with process_group():
        return fit_labels(requests, terms, choices.preset, echo_progress, checkpoint)


def _report(trained: "Trained", bundle: Path, seconds: float, as_json: bool) -> None:
    manifest = trained.manifest
    if as_json:
        echo_json(
            {
                "bundle": str(bundle),
                "tags": manifest.tags,
                "off": manifest.off,
                "quantised": trained.is_quantised,
                "int8_agreement": trained.agreement,
                "seconds": seconds,
            }
        )
        return
    if trained.predictor:
        click.echo(f"Trained on {len(manifest.tags)} tags in {seconds} s. {bundle} is live.")
    for answer, reason in manifest.off.items():
        click.echo(f"The forecast of {answer} is off: {reason}.")
