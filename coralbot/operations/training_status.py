"""The status of one tenant's models: which serve, when they train, and what is labelled."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

from coralbot.config import LabelSettings, LocalSettings
from coralbot.config.training import OFF, next_time
from coralbot.domain import Timestamp, UserError
from coralbot.domain.text import display_time
from coralbot.models.labels.audience import barred_from_public, needed_kinds
from coralbot.models.labels.labeller import Labeller
from coralbot.models.labels.manifest import ANSWERS
from coralbot.models.live import Serving, serving_model
from coralbot.retraining.schedule import cron_line, why_not_training
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.model_registry import Model, ModelKind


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
class LabellingStatus:
    """The label model's tags, split by the allowlist. `off` gives the reason for each answer that is off."""

    model: str | None
    off: dict[str, str]
    allowed: list[str]
    proposed: list[str]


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
    try:
        off, tags = labeller.why_off(), list(filter(settings.is_tag, labeller.tags()))
    except UserError as error:
        off, tags = dict.fromkeys(ANSWERS, str(error).removesuffix(".")), []
    if not settings.enabled:
        off, tags = dict.fromkeys(ANSWERS, "the setting labels.enabled is false"), []
    allowed = [tag for tag in tags if settings.allows(tag)]
    proposed = [tag for tag in tags if not settings.allows(tag)]
    return LabellingStatus(bundle.name if bundle else None, off, allowed, proposed)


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
    if run := status.last_run:
        outcome = f"failed: {run.outcome}" if run.failed else run.outcome
        yield f"last training, {display_time(run.at)}: {outcome}"
    if status.started_at:
        yield f"a training started at {display_time(status.started_at)}"
    elif status.queued_for:
        yield f"a training is queued ({status.queued_for})"
    elif status.next_run_at and status.is_scheduled:
        yield f"next training at {display_time(status.next_run_at)}"
