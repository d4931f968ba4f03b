"""The pages of models and of the survey."""

import threading
from dataclasses import replace
from typing import Any

from cachetools import LRUCache, cached
from flask import abort, request

from coralbot.config import LabelSettings, Settings
from coralbot.models.labels.audience import PUBLIC_PREFERENCE
from coralbot.models.live import Serving, serving_model, stamp
from coralbot.operations import status, training_status
from coralbot.operations.survey_report import MIN_GROUP_SIZE
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph.public_history import repos_with_changes
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.read_only import ReadOnlyData
from coralbot.webhooks.status_page.plots import plots_of
from coralbot.webhooks.status_page.rendering import render

MAX_MODELS = 30
CHECKS_KEPT = 1_000


def models(read: ReadOnlyData, settings: Settings) -> str:
    names = read.data.tenant_names()
    if (name := request.args.get("tenant") or next(iter(names), None)) is None:
        return render("models", tenants=[], tenant=None)
    if name not in status.tenant_names(read.data, read.queue):
        abort(404, "There is no such tenant.")
    with read.tenant(name) as tenant:
        history = {kind: tenant.registry.models(kind)[-MAX_MODELS:] for kind in ModelKind}
        return render(
            "models",
            tenants=sorted({*names, name}),
            tenant=name,
            training=training_status.overview(read.data, tenant, settings, _serving),
            labelling=_labelling(tenant, settings.labels),
            forecast_failure=read.state.forecast_failures.get(name),
            history=history,
            plots={kind: plots_of(each) for kind, each in history.items()},
        )


def _bundles(tenant: Tenant, kind: ModelKind) -> tuple[object, ...]:
    """Checking a bundle reads all of it, so that is done again only when this changes."""
    paths = [tenant.bundles / model.bundle for model in tenant.registry.succession(kind)]
    return tenant.folder, kind, *((path, stamp(path)) for path in paths)


@cached(LRUCache(CHECKS_KEPT), key=_bundles, condition=threading.Condition())
def _serving(tenant: Tenant, kind: ModelKind) -> Serving[object]:
    return replace(serving_model(tenant, kind), content=None)


@cached(
    LRUCache(CHECKS_KEPT),
    key=lambda tenant, labels: (
        *(_bundles(tenant, kind) for kind in PUBLIC_PREFERENCE),
        *repos_with_changes(tenant.graph),
        labels.model_dump_json(),
    ),
    condition=threading.Condition(),
)
def _labelling(tenant: Tenant, labels: LabelSettings) -> dict[str, Any]:
    return status.labelling(tenant, labels)


def survey(read: ReadOnlyData, settings: Settings) -> str:
    """No count by answer: whoever watched one rise could tell who gave it."""
    totals = {name: read.state.survey.totals(name) for name in status.tenant_names(read.data, read.queue)}
    return render(
        "survey",
        is_enabled=settings.survey.enabled,
        opted_in=read.state.survey.totals("").opted_in,
        totals={name: each for name, each in totals.items() if each.asked},
        smallest=MIN_GROUP_SIZE,
    )
