import json
import time
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.options import data_option, echo_json, echo_progress, json_option, tenant_option
from coralbot.cli.status_watching import watching_lines

if TYPE_CHECKING:
    from coralbot.config import LocalSettings
    from coralbot.storage.instance import BotState
    from coralbot.storage.tenants import DataFolder

MAX_JOBS_SHOWN = 10
MAX_PROPOSALS_SHOWN = 15


@click.command(epilog="\b\nExample:\n  coralbot status --json")
@data_option
@tenant_option
@json_option
def status(data: Path, tenant: str | None, as_json: bool) -> None:
    """Show each tenant's repositories, backfill, models and labelling, and the job queue."""
    from coralbot.bot.status import queue_status, tenant_names, watching
    from coralbot.config import load_local_settings
    from coralbot.storage.instance import BotState
    from coralbot.storage.queue import Queue
    from coralbot.storage.tenants import DataFolder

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
    from coralbot.bot.retraining import overview
    from coralbot.bot.status import labelling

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
    from coralbot.bot.retraining import overview_lines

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
