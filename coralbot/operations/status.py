"""The status of the queue and of each tenant's repositories. Times are ISO 8601 text, as in `--json`."""

from dataclasses import dataclass
from typing import Literal

from coralbot.config.operator import WatchingSettings
from coralbot.domain import DAY
from coralbot.domain.sync import TenantStatus
from coralbot.domain.text import format_time
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import Job, JobCounts, Task
from coralbot.storage.queue.repositories import BackfillProgress, WatchedRepo, WatchedTenant
from coralbot.storage.queue.worker_state import WorkerState

RepoState = Literal["imported", "removed", "archived", "watched"]
BackfillState = Literal["failed", "delayed", "running", "waiting", "stopped", "done"]
"""From the most urgent to the least."""


@dataclass(frozen=True)
class JobStatus:
    """One job in the queue. `due_at` is None once it has failed."""

    id: int
    tenant: str
    task: str
    subject: str
    delivery: str | None
    attempts: int
    due_at: str | None
    cause: str | None


@dataclass(frozen=True)
class QueueStatus:
    """The worker's state, and the jobs of one tenant or of all."""

    worker: WorkerState
    paused_since: str | None
    jobs: JobCounts
    delayed_jobs: list[JobStatus]
    failed_jobs: list[JobStatus]


@dataclass(frozen=True)
class BackfillStatus:
    """The progress of one repository's backfill, in pull requests."""

    state: BackfillState
    imported: int
    total: int | None
    resumes_at: str | None
    cause: str | None


@dataclass(frozen=True)
class RepoStatus:
    """One repository's state, latest sweep and backfill."""

    key: str
    name: str
    state: RepoState
    swept_at: str | None
    purge_at: str | None
    backfill: BackfillStatus

    @property
    def is_backfilled(self) -> bool:
        return self.state != "removed" and self.backfill.state == "done"


@dataclass(frozen=True)
class SyncStatus:
    """One tenant's state on its forge, and its repositories. An imported tenant has no `standing`."""

    name: str
    standing: TenantStatus | None
    paused_since: str | None
    purge_at: str | None
    repositories: list[RepoStatus]

    @property
    def present(self) -> list[RepoStatus]:
        """The repositories that have not been removed."""
        return [repo for repo in self.repositories if repo.state != "removed"]

    @property
    def backfilled(self) -> list[RepoStatus]:
        return [repo for repo in self.repositories if repo.is_backfilled]


def tenant_names(data: DataFolder, queue: Queue) -> list[str]:
    """Return every tenant's name, including those that have no folder yet."""
    return sorted({*data.tenant_names(), *(each.name for each in queue.tenants.all())})


def queue_status(queue: Queue, tenant: str | None, now: float, limit: int = -1) -> QueueStatus:
    """Return the queue's status, with up to `limit` jobs in each list if a limit is given."""
    return QueueStatus(
        worker=queue.heartbeat.state(now),
        paused_since=optional_time(queue.pauses.since(tenant)),
        jobs=queue.jobs.counts(tenant),
        delayed_jobs=[job_status(job) for job in queue.jobs.delayed(tenant, limit)],
        failed_jobs=[job_status(job) for job in queue.jobs.failed(tenant, limit)],
    )


def job_status(job: Job) -> JobStatus:
    return JobStatus(
        id=job.id,
        tenant=job.event.tenant,
        task=job.task.name.lower(),
        subject=job.event.subject,
        delivery=job.delivery or None,
        attempts=job.attempts,
        due_at=optional_time(job.due_at),
        cause=job.cause,
    )


def sync_status(queue: Queue, name: str, settings: WatchingSettings) -> SyncStatus:
    tenant = queue.tenants.get(name)
    watched = {each.listing.repo.key: each for each in queue.repos.of(name)}
    jobs = {job.event.repo.key: job for job in queue.jobs.of_task(Task.BACKFILL, name)}
    repos = [
        _repo_status(each, watched.get(each.repo.key), jobs.get(each.repo.key), settings)
        for each in queue.backfills.of(name)
    ]
    return SyncStatus(
        name=name,
        standing=tenant.standing if tenant else None,
        paused_since=optional_time(queue.pauses.since(name)),
        purge_at=_purge_at(tenant, settings),
        repositories=sorted(repos, key=lambda repo: repo.name.lower()),
    )


def optional_time(at: float | None) -> str | None:
    return format_time(at) or None


def _purge_at(subject: WatchedTenant | WatchedRepo | None, settings: WatchingSettings) -> str | None:
    if subject is None or subject.removed_at is None or subject.credentials is None:
        return None
    return format_time(subject.removed_at + settings.purge_after_days * DAY)


def _repo_status(
    progress: BackfillProgress, watched: WatchedRepo | None, job: Job | None, settings: WatchingSettings
) -> RepoStatus:
    resumes_at = optional_time(job.due_at) if job and job.cause else None
    backfill = BackfillStatus(
        _backfill_state(progress, job),
        progress.imported,
        progress.total,
        resumes_at,
        job.cause if job else None,
    )
    if watched is None:
        return RepoStatus(progress.repo.key, progress.repo.name, "imported", None, None, backfill)
    state: RepoState = "archived" if watched.listing.is_archived else "watched"
    return RepoStatus(
        key=progress.repo.key,
        name=watched.listing.repo.name,
        state=state if watched.removed_at is None else "removed",
        swept_at=optional_time(watched.swept_at),
        purge_at=_purge_at(watched, settings),
        backfill=backfill,
    )


def _backfill_state(progress: BackfillProgress, job: Job | None) -> BackfillState:
    if progress.is_done:
        return "done"
    if job is None:
        return "stopped"
    if job.cause:
        return "failed" if job.due_at is None else "delayed"
    return "running" if progress.has_begun else "waiting"
