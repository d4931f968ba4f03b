"""The overview, repositories and queue pages."""

import math
import re
import time
from collections.abc import Iterable
from dataclasses import dataclass
from typing import get_args

from flask import request

from coralbot.config import Settings
from coralbot.config.reviewers import Mode
from coralbot.models.live import Serving
from coralbot.operations.status import (
    BackfillState,
    JobStatus,
    SyncStatus,
    file_problems,
    missing_graphs,
    queue_status,
    sync_status,
    tenant_names,
    why_not_working,
)
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import Task
from coralbot.storage.read_only import ReadOnlyData
from coralbot.webhooks.signatures import SignatureLog
from coralbot.webhooks.status_page.models import serving
from coralbot.webhooks.status_page.rendering import render
from coralbot.webhooks.status_page.suggestions import pull_rows

# A job keeps only the text of its error. The first pattern that matches decides.
_PATTERNS = {
    "disk": r"^the disk cannot be written",
    "credentials": r"got 401 from|Check the token's expiry|fine-grained GitLab token",
    "rate limit": r"got 429 from|rate limit|is limiting|quota|as many writes as",
    "outage": r"got 5\d\d from|timed out on",
    "unreachable": r"no answer|certificate|not Git(Hub|Lab)'s|was redirected",
}


MAX_PULLS_SHOWN = 5
MAX_JOBS_SHOWN = 25
MAX_JOBS_READ = 200
MAX_QUEUE_SECONDS = 900
REPOS_PER_PAGE = 50


@dataclass(frozen=True)
class Delay:
    """One kind of trouble on one forge, with the oldest job that it delays."""

    forge: str
    kind: str
    job: JobStatus


def delays_of(jobs: Iterable[JobStatus]) -> list[Delay]:
    oldest: dict[tuple[str, str], JobStatus] = {}
    for job in jobs:
        kinds = (kind for kind, pattern in _PATTERNS.items() if re.search(pattern, job.cause or ""))
        oldest.setdefault((job.tenant.partition("-")[0], next(kinds, "other")), job)
    return [Delay(forge, kind, job) for (forge, kind), job in oldest.items()]


@dataclass(frozen=True)
class TenantRow:
    """One tenant on the overview."""

    sync: SyncStatus
    changes: int
    serving: dict[ModelKind, Serving[object]]
    failed_trainings: list[ModelKind]
    forecast_failure: str | None


def overview(read: ReadOnlyData, settings: Settings, signatures: SignatureLog) -> str:
    tenants, problems = _sync_statuses(read, settings), read.state.settings_files.problems()
    watched = [repo for each in tenants for repo in each.repositories if repo.state == "watched"]
    files = [*file_problems(read.data), *missing_graphs(read.data, read.queue)]
    oldest = read.queue.jobs.task_counts(Task.EVENT).oldest_queued_at
    unreadable = {each.tenant for each in files if each.is_failure}
    return render(
        "overview",
        files=files,
        behind_since=oldest if oldest and time.time() - oldest > MAX_QUEUE_SECONDS else None,
        stoppage=why_not_working(read.data, read.queue, time.time()),
        **_queue_values(read.queue),
        refusals=signatures.refusals(),
        is_watching=bool(watched),
        is_shadow=settings.mode is Mode.SHADOW,
        invalid_settings=[(repo.name, problems[repo.key]) for repo in watched if repo.key in problems],
        **_backfill_totals(tenants),
        tenants=[_tenant_row(read, each) for each in tenants if each.name not in unreadable],
        pulls=pull_rows(read, read.recent.newest(MAX_PULLS_SHOWN), unreadable),
    )


def repositories(read: ReadOnlyData, settings: Settings) -> str:
    tenants = _sync_statuses(read, settings)
    names, problems = read.queue.repos.tenant_names(), read.state.settings_files.problems()
    query, chosen = request.args.get("q", "").strip(), names.resolve(request.args.get("tenant", ""))
    found = [
        (repo, tenant.name)
        for tenant in tenants
        for repo in tenant.repositories
        if query.casefold() in repo.name.casefold() and chosen in ("", tenant.name)
    ]
    found.sort(key=lambda row: (get_args(BackfillState).index(row[0].backfill.state), row[0].name.lower()))
    found.sort(key=lambda row: row[0].key not in problems)
    last = max(math.ceil(len(found) / REPOS_PER_PAGE), 1)
    number = min(max(request.args.get("page", 1, type=int), 1), last)
    return render(
        "repositories",
        **_backfill_totals(tenants),
        repos=found[(number - 1) * REPOS_PER_PAGE : number * REPOS_PER_PAGE],
        found=len(found),
        names=names,
        problems=problems,
        has_several_tenants=len(tenants) > 1,
        query=query,
        tenant=chosen,
        number=number,
        last=last,
    )


def queue(read: ReadOnlyData, settings: Settings) -> str:
    return render("queue", **_queue_values(read.queue), max_jobs=MAX_JOBS_SHOWN)


def _sync_statuses(read: ReadOnlyData, settings: Settings) -> list[SyncStatus]:
    return [sync_status(read.queue, name, settings.watching) for name in tenant_names(read.data, read.queue)]


def _tenant_row(read: ReadOnlyData, sync: SyncStatus) -> TenantRow:
    with read.tenant(sync.name) as tenant:
        return TenantRow(
            sync,
            changes=tenant.graph.count_changes(),
            serving={kind: serving(tenant, kind) for kind in ModelKind},
            failed_trainings=[kind for kind in ModelKind if tenant.trainings.of(kind).has_failed],
            forecast_failure=read.state.forecast_failures.get(sync.name),
        )


def _backfill_totals(tenants: list[SyncStatus]) -> dict[str, int]:
    return {
        "repo_count": sum(len(each.present) for each in tenants),
        "backfilled_count": sum(len(each.backfilled) for each in tenants),
    }


def _queue_values(queue: Queue) -> dict[str, object]:
    pauses = {each.name: queue.pauses.since(each.name) for each in queue.tenants.all()}
    status = queue_status(queue, None, time.time(), MAX_JOBS_READ)
    return {
        "queue": status,
        "delays": delays_of(status.delayed_jobs),
        "names": queue.repos.tenant_names(),
        "heartbeat": queue.heartbeat.get(),
        "paused_tenants": {name: since for name, since in pauses.items() if since is not None},
    }
