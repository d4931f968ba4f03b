"""The models and survey pages."""

import threading
from dataclasses import replace

from cachetools import LRUCache, cached
from flask import abort, request

from coralbot.config import LabelSettings, Settings
from coralbot.models.labels.audience import PUBLIC_PREFERENCE
from coralbot.models.live import Serving, serving_model, stamp
from coralbot.operations.status import tenant_names
from coralbot.operations.survey_report import MIN_GROUP_SIZE
from coralbot.operations.training_status import MIN_APPLIED, labelling_status, training_status
from coralbot.storage.data_folder import Tenant
from coralbot.storage.graph.labels import label_names_of
from coralbot.storage.graph.public_history import repos_with_changes
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.read_only import ReadOnlyData
from coralbot.webhooks.status_page.plots import plots_of
from coralbot.webhooks.status_page.rendering import render

MAX_MODELS_SHOWN = 30
MAX_CACHED_CHECKS = 1_000


def models(read: ReadOnlyData, settings: Settings) -> str:
    names = read.data.tenant_names()
    if (name := request.args.get("tenant") or next(iter(names), None)) is None:
        return render("models", tenants=[], tenant=None)
    name = read.queue.repos.tenant_names().resolve(name)
    if name not in tenant_names(read.data, read.queue):
        abort(404, "There is no such tenant.")
    with read.tenant(name) as tenant:
        history = {kind: tenant.registry.models(kind)[-MAX_MODELS_SHOWN:] for kind in ModelKind}
        return render(
            "models",
            names=read.queue.repos.tenant_names(),
            tenants=sorted({*names, name}),
            tenant=name,
            training=training_status(read.data, tenant, settings, serving),
            labelling=_labelling(tenant, settings.shared_labels),
            min_applied=MIN_APPLIED,
            forecast_failure=read.state.forecast_failures.get(name),
            history=history,
            plots={kind: plots_of(each) for kind, each in history.items()},
        )


def _bundles_key(tenant: Tenant, kind: ModelKind) -> tuple[object, ...]:
    """Return a cache key that changes with the bundles, since checking one reads all of it."""
    paths = [tenant.bundles / model.bundle for model in tenant.registry.succession(kind)]
    return tenant.folder, kind, *((path, stamp(path)) for path in paths)


@cached(LRUCache(MAX_CACHED_CHECKS), key=_bundles_key, condition=threading.Condition())
def serving(tenant: Tenant, kind: ModelKind) -> Serving[object]:
    """Return the model that the worker serves, without its content."""
    return replace(serving_model(tenant, kind), content=None)


def _labelling_key(tenant: Tenant, labels: LabelSettings) -> tuple[object, ...]:
    bundles = [_bundles_key(tenant, kind) for kind in PUBLIC_PREFERENCE]
    repos = repos_with_changes(tenant.graph)
    renames = [tuple(label_names_of(tenant.graph, repo).rows) for repo in repos]
    return *bundles, *repos, *renames, labels.model_dump_json()


_labelling = cached(LRUCache(MAX_CACHED_CHECKS), key=_labelling_key, condition=threading.Condition())(
    labelling_status
)


def survey(read: ReadOnlyData, settings: Settings) -> str:
    """Render the totals, with no count by answer: whoever watched one rise could tell who gave it."""
    totals = {name: read.state.survey.totals(name) for name in tenant_names(read.data, read.queue)}
    return render(
        "survey",
        names=read.queue.repos.tenant_names(),
        is_enabled=settings.survey.enabled,
        opted_in=read.state.survey.totals("").opted_in,
        totals={name: each for name, each in totals.items() if each.asked},
        min_group_size=MIN_GROUP_SIZE,
    )
