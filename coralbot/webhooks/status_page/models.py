"""The models page with its plot of the gate's figures, and the survey page."""

import math
import threading
from collections.abc import Sequence
from dataclasses import dataclass, replace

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
from coralbot.storage.model_registry import GateMetric, Model, ModelKind, ModelState
from coralbot.storage.read_only import ReadOnlyData
from coralbot.webhooks.status_page.rendering import render

MAX_DISTANCE_FROM_DEFAULT = 0.15
MAX_AXIS_LABELS = 8
MAX_STEPS = 4
_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10)


MAX_MODELS_SHOWN = 30
MAX_CACHED_CHECKS = 1_000


@dataclass(frozen=True)
class Column:
    """One candidate model and its baselines. The heights count from the top."""

    model: Model
    figure: GateMetric
    x: float
    candidate: float
    current: float | None
    default: float
    has_served: bool
    is_off_scale: bool
    is_labelled: bool


@dataclass(frozen=True)
class Plot:
    """One measure across models. Each tick is a value and its height."""

    measure: str
    ticks: list[tuple[float, float]]
    columns: list[Column]


def plots_of(models: Sequence[Model]) -> list[Plot]:
    """Return a plot for each measure of the models, which come oldest first."""
    measures = dict.fromkeys(name for model in models for name in model.figures)
    return [_plot(name, [model for model in models if name in model.figures]) for name in measures]


def _plot(measure: str, models: list[Model]) -> Plot:
    figures = [model.figures[measure] for model in models]
    means = [mean for each in figures for mean in (each.current, each.default) if mean is not None]
    # One broken candidate would flatten all the others, so it goes on the edge.
    means += [
        each.candidate
        for model, each in zip(models, figures, strict=True)
        if _has_served(model) or abs(each.candidate - each.default) <= MAX_DISTANCE_FROM_DEFAULT
    ]
    ticks = _ticks(means)

    def height(value: float) -> float:
        return round(100 * min(max((ticks[-1] - value) / (ticks[-1] - ticks[0]), 0), 1), 2)

    label_interval = math.ceil(len(models) / MAX_AXIS_LABELS)
    columns = [
        Column(
            model,
            figure,
            x=round(100 * (index + 0.5) / len(models), 2),
            candidate=height(figure.candidate),
            current=None if figure.current is None else height(figure.current),
            default=height(figure.default),
            has_served=_has_served(model),
            is_off_scale=not ticks[0] <= figure.candidate <= ticks[-1],
            is_labelled=(len(models) - 1 - index) % label_interval == 0,
        )
        for index, (model, figure) in enumerate(zip(models, figures, strict=True))
    ]
    return Plot(measure, [(tick, height(tick)) for tick in ticks], columns)


def _has_served(model: Model) -> bool:
    return model.state not in (ModelState.REFUSED, ModelState.UNJUDGED)


def _ticks(values: list[float]) -> list[float]:
    """Return round values that enclose these, with a margin so that noise does not fill the plot."""
    low, high = max(min(values) - 0.01, 0), max(values) + 0.01
    step = next((each for each in _STEPS if high - low <= MAX_STEPS * each), high)
    return [round(step * index, 2) for index in range(math.floor(low / step), math.ceil(high / step) + 1)]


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
