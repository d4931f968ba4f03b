"""The pages of repositories and of the queue."""

import math
import time
from typing import Any

from flask import request

from coralbot.config import Settings
from coralbot.operations.status import describe_job, tenant_names, watching
from coralbot.storage.queue import Queue
from coralbot.storage.read_only import ReadOnlyData
from coralbot.webhooks.status_page.rendering import render

REPOS_ON_A_PAGE = 50
MAX_JOBS = 25

_STATES_BY_URGENCY = ("failed", "delayed", "running", "waiting", "stopped", "done")


def repositories(read: ReadOnlyData, settings: Settings) -> str:
    tenants = watched_tenants(read, settings)
    repos = [{**repo, "tenant": tenant["name"]} for tenant in tenants for repo in tenant["repositories"]]
    words, chosen = request.args.get("q", "").strip(), request.args.get("tenant", "")
    found = [
        repo
        for repo in repos
        if words.casefold() in repo["name"].casefold() and chosen in ("", repo["tenant"])
    ]
    found.sort(key=lambda repo: (_STATES_BY_URGENCY.index(repo["backfill"]["state"]), repo["name"].lower()))
    last = max(math.ceil(len(found) / REPOS_ON_A_PAGE), 1)
    number = min(max(request.args.get("page", 1, type=int), 1), last)
    return render(
        "repositories",
        repos=found[(number - 1) * REPOS_ON_A_PAGE : number * REPOS_ON_A_PAGE],
        found=len(found),
        backfill=backfill_totals(tenants),
        has_several_tenants=len(tenants) > 1,
        words=words,
        tenant=chosen,
        number=number,
        last=last,
    )


def watched_tenants(read: ReadOnlyData, settings: Settings) -> list[dict[str, Any]]:
    names = tenant_names(read.data, read.queue)
    return [{"name": name, **watching(read.queue, name, settings.watching)} for name in names]


def backfill_totals(tenants: list[dict[str, Any]]) -> dict[str, int]:
    repos = [repo for tenant in tenants for repo in tenant["repositories"] if repo["state"] != "removed"]
    return {"repos": len(repos), "done": sum(repo["backfill"]["state"] == "done" for repo in repos)}


def queue(read: ReadOnlyData, settings: Settings) -> str:
    jobs = read.queue.jobs
    # One more than is shown tells whether there are more.
    failed, delayed = jobs.failed(limit=MAX_JOBS + 1), jobs.delayed(limit=MAX_JOBS + 1)
    return render(
        "queue",
        **queue_state(read.queue),
        failed=[describe_job(job) for job in failed],
        delayed=[describe_job(job) for job in delayed],
        most=MAX_JOBS,
    )


def queue_state(queue: Queue) -> dict[str, Any]:
    pauses = {each.name: queue.pauses.since(each.name) for each in queue.tenants.all()}
    return {
        "counts": queue.jobs.counts(),
        "worker": {
            "state": queue.heartbeat.state(time.time()),
            "beat": queue.heartbeat.get(),
            "paused_since": queue.pauses.since(),
            "paused_tenants": {name: since for name, since in pauses.items() if since is not None},
        },
    }
