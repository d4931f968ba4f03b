"""The options and output that the commands which train or import a model share."""

from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.data import with_current_rules
from coralbot.cli.options import echo_json

if TYPE_CHECKING:
    from coralbot.retraining.gate import Gate
    from coralbot.storage.data_folder import DataFolder, Tenant
    from coralbot.storage.model_registry import Model
    from coralbot.training.labels.workflow import Overrides

KINDS = click.Choice(["reviewers", "labels", "public-labels"], case_sensitive=False)

model_option = click.option(
    "--model", "kind_name", type=KINDS, default="reviewers", show_default=True, help="Which model."
)
force_option = click.option(
    "--force", is_flag=True, help="Learn from the newest changes too, and go live without validation."
)


def gate_for(data: "DataFolder", tenant: "Tenant", labels: "Overrides | None" = None) -> "Gate":
    """Return a tenant's gate, with the local settings applied."""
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
    from coralbot.retraining.gate import describe_outcome
    from coralbot.storage.model_registry import ModelState

    if as_json:
        echo_json(model_as_json(tenant, model) | more)
        return
    click.echo(f"M{describe_outcome(model, 'is live')[1:]}.")
    if model.state is not ModelState.LIVE:
        click.echo(f"What served before still does. `coralbot models promote {model.id}` overrules that.")
