"""What the commands that train and judge candidates share."""

import os
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.data import with_current_rules
from coralbot.cli.options import echo_json, echo_progress

if TYPE_CHECKING:
    from coralbot.retraining.gate import Gate
    from coralbot.storage.data_folder import DataFolder, Tenant
    from coralbot.storage.model_registry import Model, ModelKind
    from coralbot.training.labels.workflow import Overrides

FORCED = "it was not judged, because of --force"
KINDS = click.Choice(["reviewers", "labels", "public-labels"], case_sensitive=False)

model_option = click.option(
    "--model", "kind_name", type=KINDS, default="reviewers", show_default=True, help="Which model."
)
force_option = click.option(
    "--force", is_flag=True, help="Learn from the newest changes too, and go live without being judged."
)


def gate_for(data: "DataFolder", tenant: "Tenant", labels: "Overrides | None" = None) -> "Gate":
    from coralbot.config import load_local_settings
    from coralbot.retraining.gate import Gate
    from coralbot.training.labels.workflow import Overrides

    settings = load_local_settings()
    labels = labels or Overrides(settings.labels.not_tags, settings.labels.topic_labels)
    return Gate.of(data, with_current_rules(tenant), labels, settings.training.keep_bundles)


def model_as_json(tenant: "Tenant", model: "Model") -> dict[str, Any]:
    import msgspec

    return {**msgspec.to_builtins(model), "bundle": str(tenant.bundles / model.bundle)}


def echo_outcome(tenant: "Tenant", model: "Model", as_json: bool, **more: object) -> None:
    from coralbot.retraining.gate import outcome_of
    from coralbot.storage.model_registry import ModelState

    if as_json:
        echo_json(model_as_json(tenant, model) | more)
        return
    click.echo(f"M{outcome_of(model)[1:]}.")
    if model.state is not ModelState.LIVE:
        click.echo(f"What served before still does. `coralbot models promote {model.id}` overrules that.")


@contextmanager
def turn_to_train(data: "DataFolder", tenant: "Tenant", kind: "ModelKind") -> Iterator[Path]:
    """Waits for any other training in the data folder, and yields a path for the bundle."""
    from coralbot.storage.files import try_lock

    tenant.snapshots.mkdir(exist_ok=True)
    bundle = tenant.snapshots / f"{kind}.npz"
    if os.environ.get("RANK", "0") != "0":  # Under torchrun, the leader holds the lock for all.
        yield bundle
        return
    if (lock := try_lock(data.training_lock)) is None:
        echo_progress("Another training is running in this data folder. Waiting for it to end.")
    while lock is None:
        time.sleep(1)
        lock = try_lock(data.training_lock)
    with lock:
        try:
            yield bundle
        finally:
            bundle.unlink(missing_ok=True)
