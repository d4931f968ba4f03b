import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.options import data_option, echo_json, echo_progress, json_option, tenant_option

if TYPE_CHECKING:
    from coralbot.config import LocalSettings
    from coralbot.storage.data_folder import DataFolder
    from coralbot.storage.state import BotState

MAX_JOBS_SHOWN = 10
MAX_PROPOSALS_SHOWN = 15


@click.command(epilog="\b\nExample:\n  coralbot status --json")
@data_option
@tenant_option
@json_option
def status(data: Path, tenant: str | None, as_json: bool) -> None:
    """Show each tenant's repositories, backfill, models and labelling, and the job queue."""
    from coralbot.config import load_local_settings
    from coralbot.operations.status import queue_status, tenant_names, watching
    from coralbot.storage.data_folder import DataFolder
    from coralbot.storage.queue import Queue
    from coralbot.storage.state import BotState

    folder, settings = DataFolder(data), load_local_settings()
    if not data.is_dir():
        echo_progress(f"There is no folder {data}. If the bot has run, name its data folder with --data.")
    instance, queue = BotState.inspect(folder), Queue.inspect(folder)
    names = tenant_names(folder, queue)
    if tenant is not None:
        names = [tenant if tenant in names else folder.existing_tenant(tenant).name]
    tenants = [
        {**_tenant(folder, name, instance, settings), **watching(queue, name, settings.watching)}
        for name in names
    ]
    result = {
        "changes": sum(each["changes"] for each in tenants),
        "tenants": tenants,
        **queue_status(queue, tenant, time.time()),
    }
    if as_json:
        echo_json(result)
    else:
        click.echo("\n".join(_lines(result)))


def _tenant(data: "DataFolder", name: str, instance: "BotState", settings: "LocalSettings") -> dict[str, Any]:
    from coralbot.operations.status import labelling
    from coralbot.operations.training_status import overview

    if name not in data.tenant_names():
        return {"name": name, "changes": 0, "model": None, "labels": None, "training": None}
    tenant = data.tenant(name)
    bundle = tenant.live_bundle()
    return {
        "name": name,
        "changes": tenant.graph.count_changes(),
        "model": bundle and bundle.name,
        "labels": {
            **labelling(tenant, settings.labels),
            "last_failure": instance.forecast_failures.get(name),
        },
        "training": overview(data, tenant, settings),
    }


def _lines(result: dict[str, Any]) -> list[str]:
    from coralbot.operations.training_status import overview_lines

    lines = [f"Changes: {result['changes']:,}"]
    if result["paused_since"]:
        lines.insert(
            0, f"Paused since {result['paused_since']}. Webhooks are stored until `coralbot resume`."
        )
    for tenant in result["tenants"]:
        model = f"model {tenant['model']}" if tenant["model"] else "default weights, not yet trained"
        lines.append(f"  {tenant['name']}: {tenant['changes']:,} ({model})")
        details = watching_lines(tenant)
        if tenant["paused_since"] and not result["paused_since"]:
            details.insert(0, f"paused since {tenant['paused_since']}")
        if tenant["labels"]:
            details += [*_label_lines(tenant["labels"]), *overview_lines(tenant["training"])]
        lines += [f"    {line}" for line in details]
    lines.append(f"Worker: {result['worker']}")
    lines.append("Jobs: {pending:,} pending, {done:,} done, {failed:,} failed".format(**result["jobs"]))
    for state in ("delayed", "failed"):
        jobs = result[f"{state}_jobs"]
        lines += [f"  {state}: {_job_line(job)}" for job in jobs[:MAX_JOBS_SHOWN]]
        if len(jobs) > MAX_JOBS_SHOWN:
            lines.append(f"  and {len(jobs) - MAX_JOBS_SHOWN:,} more {state}; --json lists them all")
    if result["failed_jobs"]:
        lines.append("  `coralbot jobs retry --all` runs the failed ones again.")
    return lines


def _job_line(job: dict[str, Any]) -> str:
    subject = job["tenant"] if job["subject"] == job["tenant"] else f"{job['tenant']} {job['subject']}"
    task = "" if job["task"] == "event" else f"{job['task']} of "
    return f"{task}{subject}: {job['cause']}" + (f" (next try {job['due_at']})" if job["due_at"] else "")


def _label_lines(labels: dict[str, Any]) -> list[str]:
    off, allowed, proposed = labels["off"], labels["allowed"], labels["proposed"]
    if "tags" in off and off["tags"] == off.get("necessity"):
        return [f"labelling is off: {off['tags']}"]
    tags = f"on, with {len(allowed):,} of {len(allowed) + len(proposed):,} on the allowlist"
    lines = [
        f"tags: off: {off['tags']}" if "tags" in off else f"tags: {tags}",
        f"review effort: off: {off['necessity']}" if "necessity" in off else "review effort: on",
    ]
    if proposed:
        # As JSON, which can be pasted into the settings.
        names = json.dumps(proposed[:MAX_PROPOSALS_SHOWN], ensure_ascii=False)
        lines.append(f"to consider for labels.also_allow, if they trigger no merge or build: {names}")
    if len(proposed) > MAX_PROPOSALS_SHOWN:
        lines.append(f"and {len(proposed) - MAX_PROPOSALS_SHOWN:,} more; --json lists them all")
    if labels["last_failure"]:
        lines.append(f"the latest forecast failed: {labels['last_failure']}")
    return lines


MAX_REPOS_SHOWN = 10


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
    return bool(repo["state"] != "removed" and repo["backfill"]["state"] == "done")


def _repo_line(repo: dict[str, Any]) -> str:
    if repo["state"] == "removed":
        fate = f"will be purged after {repo['purge_at']}" if repo["purge_at"] else "is kept"
        return f"out of reach; its data {fate}"
    backfill = repo["backfill"]
    of_total = f" of {backfill['total']:,}" if backfill["total"] and backfill["state"] != "done" else ""
    until = f" until {backfill['resumes_at']}" if backfill["resumes_at"] else ""
    count = f"{backfill['imported']:,}{of_total} pull requests"
    return f"{repo['state']}; backfill {backfill['state']}{until}, {count}"
