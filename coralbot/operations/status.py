"""The queue, and each tenant's standing, repositories, backfill and labelling, as plain values to show."""

from dataclasses import asdict
from typing import Any

from coralbot.config import LabelSettings
from coralbot.config.instance import WatchingSettings
from coralbot.domain import DAY, UserError
from coralbot.domain.text import format_time
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import Job, Task
from coralbot.storage.queue.repositories import BackfillProgress, WatchedRepo, WatchedTenant


def tenant_names(data: DataFolder, queue: Queue) -> list[str]:
    return sorted({*data.tenant_names(), *(each.name for each in queue.tenants.all())})


def queue_status(queue: Queue, tenant: str | None, now: float) -> dict[str, Any]:
    return {
        "worker": queue.heartbeat.state(now),
        "paused_since": as_time(queue.pauses.since(tenant)),
        "jobs": asdict(queue.jobs.counts(tenant)),
        "delayed_jobs": [describe_job(job) for job in queue.jobs.delayed(tenant)],
        "failed_jobs": [describe_job(job) for job in queue.jobs.failed(tenant)],
    }


def watching(queue: Queue, name: str, settings: WatchingSettings) -> dict[str, Any]:
    """A tenant that was only imported has no standing."""
    tenant = queue.tenants.get(name)
    watched = {each.listing.repo.key: each for each in queue.repos.of(name)}
    jobs = {job.event.repo.key: job for job in queue.jobs.of_task(Task.BACKFILL, name)}
    repos = [
        {
            **_repo(each, watched.get(each.repo.key), settings),
            "backfill": _backfill(each, jobs.get(each.repo.key)),
        }
        for each in queue.backfills.of(name)
    ]
    return {
        "standing": tenant and tenant.standing,
        "paused_since": as_time(queue.pauses.since(name)),
        "purge_at": _purge_at(tenant, settings),
        "repositories": sorted(repos, key=lambda repo: repo["name"].lower()),
    }


def _purge_at(subject: WatchedTenant | WatchedRepo | None, settings: WatchingSettings) -> str | None:
    if subject is None or subject.removed_at is None or subject.credentials is None:
        return None
    return as_time(subject.removed_at + settings.purge_after_days * DAY)


def _repo(
    progress: BackfillProgress, watched: WatchedRepo | None, settings: WatchingSettings
) -> dict[str, Any]:
    if watched is None:
        state = "imported"
    elif watched.removed_at is not None:
        state = "removed"
    else:
        state = "archived" if watched.listing.is_archived else "watched"
    return {
        "key": progress.repo.key,
        "name": (watched.listing.repo if watched else progress.repo).name,
        "state": state,
        "swept_at": watched and as_time(watched.swept_at),
        "purge_at": _purge_at(watched, settings),
    }


def _backfill(progress: BackfillProgress, job: Job | None) -> dict[str, Any]:
    if progress.is_done:
        state = "done"
    elif job is None:
        state = "stopped"
    elif job.cause:
        state = "failed" if job.due_at is None else "delayed"
    else:
        state = "running" if progress.has_begun else "waiting"
    return {
        "state": state,
        "imported": progress.imported,
        "total": progress.total,
        "resumes_at": as_time(job.due_at) if job and job.cause else None,
        "cause": job and job.cause,
    }


def labelling(tenant: Tenant, settings: LabelSettings) -> dict[str, Any]:
    # Imported here, since listing jobs needs no model.
    from coralbot.models.labels.labeller import Labeller
    from coralbot.models.labels.manifest import ANSWERS

    labeller, bundle = Labeller(tenant), tenant.live_bundle(ModelKind.LABELS)
    try:
        off, tags = labeller.why_off(), list(filter(settings.is_tag, labeller.tags()))
    except UserError as error:
        off, tags = dict.fromkeys(ANSWERS, str(error).removesuffix(".")), []
    if not settings.enabled:
        off, tags = dict.fromkeys(ANSWERS, "the setting labels.enabled is false"), []
    return {
        "model": bundle and bundle.name,
        "off": off,
        "allowed": [tag for tag in tags if settings.allows(tag)],
        "proposed": [tag for tag in tags if not settings.allows(tag)],
    }


def describe_job(job: Job) -> dict[str, Any]:
    return {
        "id": job.id,
        "tenant": job.event.tenant,
        "task": job.task.name.lower(),
        "subject": job.event.subject,
        "delivery": job.delivery or None,
        "attempts": job.attempts,
        "due_at": as_time(job.due_at),
        "cause": job.cause,
    }


def as_time(at: float | None) -> str | None:
    return format_time(at) or None
