"""The overview, repositories and queue pages. None of them opens a model bundle."""

import math
import time
from dataclasses import dataclass
from typing import get_args

from flask import request

from coralbot.config import Settings
from coralbot.operations.status import BackfillState, SyncStatus, queue_status, sync_status, tenant_names
from coralbot.storage.model_registry import Model, ModelKind
from coralbot.storage.queue import Queue
from coralbot.storage.read_only import ReadOnlyData
from coralbot.webhooks.status_page.rendering import render
from coralbot.webhooks.status_page.suggestions import pull_rows

MAX_PULLS_SHOWN = 5
MAX_JOBS_SHOWN = 25
REPOS_PER_PAGE = 50


@dataclass(frozen=True)
class TenantRow:
    """One tenant on the overview. `owner` is shown because a tenant's name is only a number."""

    sync: SyncStatus
    owner: str
    changes: int
    live: dict[ModelKind, Model | None]
    failed_trainings: list[ModelKind]
    forecast_failure: str | None


def overview(read: ReadOnlyData, settings: Settings) -> str:
    tenants = _sync_statuses(read, settings)
    return render(
        "overview",
        **_queue_values(read.queue, max_jobs=1),
        **_backfill_totals(tenants),
        tenants=[_tenant_row(read, each) for each in tenants],
        pulls=pull_rows(read, read.recent.newest(MAX_PULLS_SHOWN)),
    )


def repositories(read: ReadOnlyData, settings: Settings) -> str:
    tenants = _sync_statuses(read, settings)
    query, chosen = request.args.get("q", "").strip(), request.args.get("tenant", "")
    found = [
        (repo, tenant.name)
        for tenant in tenants
        for repo in tenant.repositories
        if query.casefold() in repo.name.casefold() and chosen in ("", tenant.name)
    ]
    found.sort(key=lambda row: (get_args(BackfillState).index(row[0].backfill.state), row[0].name.lower()))
    last = max(math.ceil(len(found) / REPOS_PER_PAGE), 1)
    number = min(max(request.args.get("page", 1, type=int), 1), last)
    return render(
        "repositories",
        **_backfill_totals(tenants),
        repos=found[(number - 1) * REPOS_PER_PAGE : number * REPOS_PER_PAGE],
        found=len(found),
        has_several_tenants=len(tenants) > 1,
        query=query,
        tenant=chosen,
        number=number,
        last=last,
    )


def queue(read: ReadOnlyData, settings: Settings) -> str:
    # One job more than is shown reveals whether there are others.
    return render("queue", **_queue_values(read.queue, MAX_JOBS_SHOWN + 1), max_jobs=MAX_JOBS_SHOWN)


def _sync_statuses(read: ReadOnlyData, settings: Settings) -> list[SyncStatus]:
    return [sync_status(read.queue, name, settings.watching) for name in tenant_names(read.data, read.queue)]


def _tenant_row(read: ReadOnlyData, sync: SyncStatus) -> TenantRow:
    with read.tenant(sync.name) as tenant:
        return TenantRow(
            sync,
            owner=sync.present[0].name.partition("/")[0] if sync.present else "",
            changes=tenant.graph.count_changes(),
            live={kind: next(iter(tenant.registry.succession(kind)), None) for kind in ModelKind},
            failed_trainings=[kind for kind in ModelKind if tenant.trainings.of(kind).has_failed],
            forecast_failure=read.state.forecast_failures.get(sync.name),
        )


def _backfill_totals(tenants: list[SyncStatus]) -> dict[str, int]:
    return {
        "repo_count": sum(len(each.present) for each in tenants),
        "backfilled_count": sum(len(each.backfilled) for each in tenants),
    }


def _queue_values(queue: Queue, max_jobs: int) -> dict[str, object]:
    pauses = {each.name: queue.pauses.since(each.name) for each in queue.tenants.all()}
    return {
        "queue": queue_status(queue, None, time.time(), max_jobs),
        "heartbeat": queue.heartbeat.get(),
        "paused_tenants": {name: since for name, since in pauses.items() if since is not None},
    }
