"""The status of the queue and of each tenant's repositories. Times are ISO 8601 text, as in `--json`."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from coralbot.config.operator import WatchingSettings
from coralbot.domain import DAY, UserError
from coralbot.domain.sync import TenantStatus
from coralbot.domain.text import format_time
from coralbot.storage import StorageError
from coralbot.storage.damage import damage_in, quarantined_in
from coralbot.storage.data_folder import GRAPH_FILE, MODELS_FILE, QUEUE_FILE, STATE_FILE, DataFolder, Tenant
from coralbot.storage.maintenance import database_files
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import BUSY_CAUSE, DATABASE_CAUSE, DISK_CAUSE, Job, JobCounts, Task
from coralbot.storage.queue.repositories import BackfillProgress, WatchedRepo, WatchedTenant
from coralbot.storage.queue.worker_state import WorkerState

RepoState = Literal["imported", "removed", "archived", "watched"]
BackfillState = Literal["failed", "delayed", "running", "waiting", "stopped", "done"]
"""From the most urgent to the least."""
FileState = Literal["damaged", "unreadable", "missing", "quarantined"]

MAX_LOCKED_SECONDS = 900

_FIX_FOR_DAMAGE = {
    QUEUE_FILE: "Delete it. The bot makes a new one, and a sweep finds what is unanswered. Pauses end.",
    STATE_FILE: (
        "Stop the bot and run `coralbot restore`. With no backup, delete it: a new backfill then finds "
        "people's preferences, but the record of suggestions and the survey is lost."
    ),
    GRAPH_FILE: (
        "Delete it, and the bot backfills its repositories again. "
        "For imported history, repeat the import or run `coralbot restore`."
    ),
    MODELS_FILE: "Delete it. The shipped weights serve until the next training.",
}


@dataclass(frozen=True)
class Stoppage:
    """Why acknowledged webhooks are not being worked on. It names no tenant and no path."""

    cause: str
    fix: str


@dataclass(frozen=True)
class FileProblem:
    """A database that needs attention. One that was quarantined has been replaced, and stops nothing."""

    path: str
    tenant: str | None
    state: FileState
    detail: str
    fix: str

    @property
    def is_failure(self) -> bool:
        return self.state != "quarantined"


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


def each_tenant(data: DataFolder) -> Iterator[Tenant]:
    """Yield each tenant and then close it, since hundreds would use up the file descriptors."""
    for name in data.tenant_names():
        with closing(data.tenant(name)) as tenant:
            yield tenant


def why_not_working(data: DataFolder, queue: Queue, now: float) -> Stoppage | None:
    """Return why the worker cannot work on webhooks. A pause, or a forge's outage, is no such reason."""
    worker = queue.heartbeat.state(now)
    if worker is WorkerState.STOPPED:
        fix = "Start `coralbot serve`, or name its data folder with --data."
        return Stoppage(f"The worker is {worker}.", fix)
    if worker is not WorkerState.RUNNING:
        return Stoppage(f"The worker is {worker}.", "Read its log, and restart `coralbot serve`.")
    if problem := _damage(data.state_path, None, is_thorough=False):
        return Stoppage(f"{STATE_FILE} is {problem.state}.", problem.fix)
    try:
        _ = PeopleFile(data.root).entries
    except (UserError, OSError):
        return Stoppage("people.json cannot be read.", "Put back a sound copy, such as the one in a backup.")
    if queue.jobs.has_event_held_by(DISK_CAUSE):
        return Stoppage("The disk cannot be written.", "Free some space. The jobs then go on by themselves.")
    if queue.jobs.has_event_held_by(DATABASE_CAUSE):
        fix = "Do what `coralbot doctor` says of the databases, and then run `coralbot jobs retry --all`."
        return Stoppage("Webhooks fail on a database.", fix)
    if queue.jobs.has_event_held_by(BUSY_CAUSE, now - MAX_LOCKED_SECONDS):
        fix = "Wait for the import, or end the process that has it. `coralbot status` names the tenant."
        return Stoppage("Webhooks have long waited for a database that another process has locked.", fix)
    return None


def file_problems(data: DataFolder, is_thorough: bool = False) -> list[FileProblem]:
    """Return the databases that are damaged, unreadable or quarantined.

    A thorough check reads every page, and otherwise only each file's schema is read.
    """
    problems = [_damage(path, _tenant_of(data, path), is_thorough) for path in database_files(data)]
    for folder in (data.root, *sorted(data.tenants_folder.glob("*"))):
        for path in quarantined_in(folder):
            detail = f"{path} was damaged, and the bot began a new file."
            fix = "Check the disk, and repeat any import that the file held. Then delete it."
            problems.append(FileProblem(str(path), _tenant_of(data, path), "quarantined", detail, fix))
    return [problem for problem in problems if problem]


def missing_graphs(data: DataFolder, queue: Queue) -> Iterator[FileProblem]:
    """Yield the graphs of served tenants that are gone, and that no worker has begun again."""
    for tenant in queue.tenants.all():
        path = data.tenants_folder / tenant.name / GRAPH_FILE
        if tenant.standing is TenantStatus.ACTIVE and not path.exists() and queue.backfills.of(tenant.name):
            fix = "Run the bot, which backfills it again. Repeat any import into it."
            yield FileProblem(str(path), tenant.name, "missing", f"{path} is missing.", fix)


def _damage(path: Path, tenant: str | None, is_thorough: bool) -> FileProblem | None:
    try:
        damage = damage_in(path, is_thorough)
    except StorageError as error:
        fix = "Check that the bot's user owns it and its folder."
        return FileProblem(str(path), tenant, "unreadable", f"{path} cannot be read: {error}.", fix)
    if damage is None:
        return None
    return FileProblem(
        str(path), tenant, "damaged", f"{path} is damaged: {damage}.", _FIX_FOR_DAMAGE[path.name]
    )


def _tenant_of(data: DataFolder, path: Path) -> str | None:
    return None if path.parent == data.root else path.parent.name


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
