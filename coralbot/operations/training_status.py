"""The status of one tenant's models: which serve, when they train, and what is labelled."""

from bisect import bisect_right
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from math import inf
from typing import Literal

import yaml

from coralbot.config import LabelSettings, LocalSettings
from coralbot.config.training import OFF, next_time
from coralbot.domain import Timestamp, UserError
from coralbot.domain.text import display_time
from coralbot.models.labels.answers import is_allowed, is_topical
from coralbot.models.labels.audience import barred_from_public, needed_kinds
from coralbot.models.labels.labeller import UNNAMED_REPO, Labeller
from coralbot.models.labels.manifest import ANSWERS, THRESHOLDS
from coralbot.models.live import Serving, outdated_notice, serving_model
from coralbot.retraining.schedule import cron_line, why_not_training
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.graph.labels import LabelNames, label_names_of
from coralbot.storage.graph.public_history import repos_with_changes
from coralbot.storage.model_registry import Model, ModelKind

MIN_APPLIED = 5
MIN_PRECISION = 0.8


@dataclass(frozen=True)
class LastRun:
    at: Timestamp
    outcome: str
    failed: bool


@dataclass(frozen=True)
class ModelStatus:
    """The serving model of one kind, and its training. `damage` says why the live one does not serve."""

    is_needed: bool
    is_scheduled: bool
    serving: Model | None
    damage: str | None
    outdated: str | None
    queued_for: str | None
    started_at: Timestamp | None
    last_run: LastRun | None
    next_run_at: Timestamp | None


@dataclass(frozen=True)
class TrainingStatus:
    """Each kind of model, and why scheduled training or labelling in public is off, if it is."""

    off: str | None
    public_labels_off: str | None
    models: dict[ModelKind, ModelStatus]


@dataclass(frozen=True)
class TagStatus:
    """A tag, with the held-out changes to which it would have been applied, and how many of them had it."""

    name: str
    is_allowed: bool
    applied: int
    right: int

    @property
    def precision(self) -> float:
        return self.right / self.applied

    @property
    def is_predicted_well(self) -> bool:
        return self.applied >= MIN_APPLIED and self.precision >= MIN_PRECISION


@dataclass(frozen=True)
class LabellingStatus:
    """The label model's tags, split by the allowlist. `off` gives the reason for each answer that is off.

    `measured` are the tags that reached the threshold on a held-out change. `lines` allow the good ones.
    `effort` is what forecasts review effort, if anything does.
    """

    model: str | None
    off: dict[str, str]
    allowed: list[str]
    proposed: list[str]
    measured: list[TagStatus]
    lines: str | None
    effort: Literal["model", "shipped"] | None


def training_status(
    data: DataFolder,
    tenant: Tenant,
    settings: LocalSettings,
    serving: Callable[[Tenant, ModelKind], Serving[object]] = serving_model,
) -> TrainingStatus:
    needed, barred = needed_kinds(tenant), barred_from_public(tenant)
    return TrainingStatus(
        why_not_training(settings.training),
        f"model {barred[0].id} may not answer there, since {barred[1]}" if barred else None,
        {
            kind: _model_status(tenant, kind, settings, serving(tenant, kind), kind in needed)
            for kind in ModelKind
        },
    )


def labelling_status(tenant: Tenant, settings: LabelSettings) -> LabellingStatus:
    labeller, bundle = Labeller(tenant), tenant.live_bundle(ModelKind.LABELS)
    effort: Literal["model", "shipped"] | None = None
    try:
        off, tags = labeller.why_off(), _tag_statuses(tenant, labeller, settings)
        effort = "shipped" if "necessity" in off else "model"
    except UserError as error:
        off, tags = dict.fromkeys(ANSWERS, str(error).removesuffix(".")), []
    if not settings.enabled:
        off, tags, effort = dict.fromkeys(ANSWERS, "the setting labels.enabled is false"), [], None
    allowed = [tag.name for tag in tags if tag.is_allowed]
    proposed = [tag.name for tag in tags if not tag.is_allowed]
    measured = sorted((tag for tag in tags if tag.applied), key=lambda tag: -tag.right)
    lines = allowlist_lines(measured, settings)
    return LabellingStatus(bundle.name if bundle else None, off, allowed, proposed, measured, lines, effort)


def allowlist_lines(tags: Sequence[TagStatus], settings: LabelSettings) -> str | None:
    """Return the YAML that adds the well-predicted tags to the allowlist, or None if it has them."""
    new = [
        tag.name
        for tag in tags
        # In the allowlist, a name with a * would be a pattern that lets other labels in.
        if tag.is_predicted_well and not tag.is_allowed and is_topical(tag.name) and "*" not in tag.name
    ]
    if not new:
        return None
    names = list(dict.fromkeys([*settings.also_allow, *new]))
    quoted = yaml.safe_dump(names, default_style='"', default_flow_style=True, allow_unicode=True, width=inf)
    return f"labels:\n  also_allow: {quoted.strip()}"


def _tag_statuses(tenant: Tenant, labeller: Labeller, settings: LabelSettings) -> list[TagStatus]:
    """Return the serving model's tags, each under the name that it has today."""
    model, manifest = labeller.serving(UNNAMED_REPO)
    by_repo = [label_names_of(tenant.graph, repo) for repo in repos_with_changes(tenant.graph)]
    names = LabelNames(sorted((row for each in by_repo for row in each.rows), key=lambda row: row[1]))
    step = bisect_right(THRESHOLDS, settings.tag_threshold) - 1
    statuses = []
    for tag in filter(settings.is_tag, labeller.tags()):
        name = names.current(tag, model.created_at if model else 0)
        applied, right = manifest.held_out[tag][step] if tag in manifest.held_out else (0, 0)
        statuses.append(TagStatus(name, is_allowed(names.every_name(name), settings), applied, right))
    return statuses


def training_lines(status: TrainingStatus) -> Iterator[str]:
    if status.off:
        yield f"scheduled training is off: {status.off}"
    if status.public_labels_off:
        yield f"labelling is off in public repositories: {status.public_labels_off}"
    for kind, model in status.models.items():
        yield from (f"{kind} model: {line}" for line in _model_lines(model))


def _model_status(
    tenant: Tenant, kind: ModelKind, settings: LocalSettings, serving: Serving[object], is_needed: bool
) -> ModelStatus:
    run = tenant.trainings.of(kind)
    seen_at, zone = run.clock_seen_at, settings.training.timezone
    is_scheduled = cron_line(settings, kind) != OFF and not why_not_training(settings.training)
    return ModelStatus(
        is_needed=is_needed,
        is_scheduled=is_scheduled,
        serving=serving.model,
        damage=serving.damage,
        outdated=outdated_notice(tenant, kind),
        queued_for=run.reason if is_scheduled else None,
        started_at=run.started_at,
        last_run=LastRun(run.ended_at or 0, run.outcome, bool(run.has_failed)) if run.outcome else None,
        next_run_at=next_time(cron_line(settings, kind), zone, seen_at) if seen_at and is_needed else None,
    )


def _model_lines(status: ModelStatus) -> Iterator[str]:
    if model := status.serving:
        device = f" on the {model.device}" if model.device else ""
        yield f"number {model.id} serves, trained{device} at {display_time(model.created_at)}"
    if status.damage:
        yield f"the live bundle is skipped. {status.damage}"
    if status.outdated:
        yield status.outdated
    if run := status.last_run:
        outcome = f"failed: {run.outcome}" if run.failed else run.outcome
        yield f"last training, {display_time(run.at)}: {outcome}"
    if status.started_at:
        yield f"a training started at {display_time(status.started_at)}"
    elif status.queued_for:
        yield f"a training is queued ({status.queued_for})"
    elif status.next_run_at and status.is_scheduled:
        yield f"next training at {display_time(status.next_run_at)}"
