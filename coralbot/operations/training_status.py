"""What `status` says of one tenant's models and their training."""

from collections.abc import Callable
from datetime import UTC, datetime
from typing import Any

import msgspec

from coralbot.config import LocalSettings
from coralbot.config.training import next_time
from coralbot.domain import Timestamp
from coralbot.models.labels.audience import barred_from_public, needed_kinds
from coralbot.models.live import Serving, serving_model
from coralbot.retraining.schedule import cron_line, why_not_training
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.model_registry import ModelKind


def overview(
    data: DataFolder,
    tenant: Tenant,
    settings: LocalSettings,
    serving: Callable[[Tenant, ModelKind], Serving[object]] = serving_model,
) -> dict[str, Any]:
    """Ready for JSON. Times are in seconds since 1970."""
    needed, barred = needed_kinds(tenant), barred_from_public(tenant)
    return {
        "off": why_not_training(settings.training),
        "public_labels_off": barred and f"model {barred[0].id} may not answer there, since {barred[1]}",
        **{
            kind.value: _of_one_model(tenant, kind, settings, serving(tenant, kind), kind in needed)
            for kind in ModelKind
        },
    }


def _of_one_model(
    tenant: Tenant, kind: ModelKind, settings: LocalSettings, serving: Serving[object], is_needed: bool
) -> dict[str, Any]:
    training = tenant.trainings.of(kind)
    seen_at, zone = training.clock_seen_at, settings.training.timezone
    last_run = {"at": training.ended_at, "outcome": training.outcome, "failed": bool(training.has_failed)}
    return {
        "is_needed": is_needed,
        "serving": msgspec.to_builtins(serving.model),
        "damage": serving.damage,
        "queued_for": training.reason,
        "started_at": training.started_at,
        "last_run": last_run if training.outcome else None,
        "next_run_at": next_time(cron_line(settings, kind), zone, seen_at) if seen_at and is_needed else None,
    }


def overview_lines(overview: dict[str, Any]) -> list[str]:
    lines = [f"scheduled training is off: {overview['off']}"] if overview["off"] else []
    if overview["public_labels_off"]:
        lines.append(f"labelling is off in public repositories: {overview['public_labels_off']}")
    for kind in ModelKind:
        lines += [f"{kind} model: {line}" for line in _lines_of(overview[kind], is_off=bool(overview["off"]))]
    return lines


def _lines_of(about: dict[str, Any], is_off: bool) -> list[str]:
    lines = []
    if model := about["serving"]:
        device = f" on the {model['device']}" if model["device"] else ""
        lines.append(f"number {model['id']} serves, trained{device} at {when(model['created_at'])}")
    if about["damage"]:
        lines.append(f"the live bundle is passed over. {about['damage']}")
    if run := about["last_run"]:
        lines.append(f"last training, {when(run['at'])}: {'failed: ' * run['failed']}{run['outcome']}")
    if about["started_at"]:
        lines.append(f"a training started at {when(about['started_at'])}")
    elif about["queued_for"]:
        lines.append(f"a training is queued ({about['queued_for']})")
    elif about["next_run_at"] and not is_off:
        lines.append(f"next training at {when(about['next_run_at'])}")
    return lines


def when(time: Timestamp) -> str:
    return f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M} UTC"
