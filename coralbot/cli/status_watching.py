"""The part of `status` about a tenant's standing, its repositories and their backfill."""

from typing import TYPE_CHECKING, Any

from coralbot.cli.jobs import as_time
from coralbot.domain import DAY

if TYPE_CHECKING:
    from coralbot.config.watching import WatchingSettings
    from coralbot.storage.jobs import Job
    from coralbot.storage.queue import Queue
    from coralbot.storage.queue.backfills import Progress
    from coralbot.storage.queue.watched import WatchedRepo, WatchedTenant

MAX_REPOS_SHOWN = 10


def watching(queue: "Queue", name: str, settings: "WatchingSettings") -> dict[str, Any]:
    """A tenant that was only imported has no standing."""
    from coralbot.storage.jobs import Task

    tenant = queue.tenants.get(name)
    watched = {each.listing.repo.key: each for each in queue.repos.of(name)}
    outstanding = queue.jobs.pending(name) + queue.jobs.failed(name)
    jobs = {job.event.repo.key: job for job in outstanding if job.task is Task.BACKFILL}
    repos = [
        {
            **_repo(each, watched.get(each.repo.key), settings),
            "backfill": _backfill(each, jobs.get(each.repo.key)),
        }
        for each in queue.backfills.of(name)
    ]
    return {
        "standing": tenant and tenant.standing,
        "purge_at": _purge_at(tenant, settings),
        "repositories": sorted(repos, key=lambda repo: repo["name"].lower()),
    }


def _purge_at(subject: "WatchedTenant | WatchedRepo | None", settings: "WatchingSettings") -> str | None:
    if subject is None or subject.removed_at is None or subject.credentials is None:
        return None
    return as_time(subject.removed_at + settings.purge_after_days * DAY)


def _repo(
    progress: "Progress", watched: "WatchedRepo | None", settings: "WatchingSettings"
) -> dict[str, Any]:
    if watched is None:
        state = "imported"
    elif watched.removed_at is not None:
        state = "removed"
    else:
        state = "archived" if watched.listing.is_archived else "watched"
    return {
        "name": (watched.listing.repo if watched else progress.repo).name,
        "state": state,
        "swept_at": watched and as_time(watched.swept_at),
        "purge_at": _purge_at(watched, settings),
    }


def _backfill(progress: "Progress", job: "Job | None") -> dict[str, Any]:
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


def watching_lines(tenant: dict[str, Any]) -> list[str]:
    if tenant["standing"] == "removed":
        if tenant["purge_at"]:
            return [f"uninstalled: its data will be purged after {tenant['purge_at']}"]
        return ["out of reach with the present credentials: its jobs are held, and its data is kept"]
    lines = ["suspended: its jobs are held"] if tenant["standing"] == "suspended" else []
    present = [repo for repo in tenant["repositories"] if repo["state"] != "removed"]
    if present or tenant["standing"]:
        done = sum(repo["backfill"]["state"] == "done" for repo in present)
        lines.append(f"repositories: {len(present):,}, with {done:,} backfilled")
    # Those with something to report come first.
    repos = sorted(
        tenant["repositories"], key=lambda repo: (_is_settled(repo), not repo["backfill"]["cause"])
    )
    lines += [f"  {repo['name']}: {_repo_line(repo)}" for repo in repos[:MAX_REPOS_SHOWN]]
    if len(repos) > MAX_REPOS_SHOWN:
        lines.append(f"  and {len(repos) - MAX_REPOS_SHOWN:,} more; --json lists them all")
    return lines


def _is_settled(repo: dict[str, Any]) -> bool:
    return repo["state"] != "removed" and repo["backfill"]["state"] == "done"


def _repo_line(repo: dict[str, Any]) -> str:
    if repo["state"] == "removed":
        fate = f"will be purged after {repo['purge_at']}" if repo["purge_at"] else "is kept"
        return f"out of reach; its data {fate}"
    backfill = repo["backfill"]
    of_total = f" of {backfill['total']:,}" if backfill["total"] and backfill["state"] != "done" else ""
    until = f" until {backfill['resumes_at']}" if backfill["resumes_at"] else ""
    count = f"{backfill['imported']:,}{of_total} pull requests"
    return f"{repo['state']}; backfill {backfill['state']}{until}, {count}"
