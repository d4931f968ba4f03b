import json
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.options import data_option, echo_json, json_option, tenant_option
from coralbot.domain import UserError

if TYPE_CHECKING:
    from coralbot.config import LabelSettings
    from coralbot.storage.instance import Instance
    from coralbot.storage.jobs import Job
    from coralbot.storage.tenants import Tenant

MAX_JOBS_SHOWN = 10
MAX_PROPOSALS_SHOWN = 15


@click.command()
@data_option
@tenant_option
@json_option
def status(data: Path, tenant: str | None, as_json: bool) -> None:
    """Show each tenant's history, models and labelling, and the job queue."""
    from coralbot.config import load_label_settings
    from coralbot.storage.instance import Instance
    from coralbot.storage.tenants import DataFolder

    folder = DataFolder(data)
    names = folder.tenant_names() if tenant is None else [tenant]
    instance, settings = Instance.inspect(folder), load_label_settings()
    tenants = [_tenant(folder.existing_tenant(name), instance, settings) for name in names]
    jobs = instance.jobs
    result = {
        "changes": sum(each["changes"] for each in tenants),
        "tenants": tenants,
        "jobs": asdict(jobs.counts(tenant)),
        "delayed_jobs": [_job(job) for job in jobs.delayed(tenant)],
        "failed_jobs": [_job(job) for job in jobs.failed(tenant)],
    }
    if as_json:
        echo_json(result)
    else:
        click.echo("\n".join(_lines(result)))


def _tenant(tenant: "Tenant", instance: "Instance", settings: "LabelSettings") -> dict[str, Any]:
    bundle = tenant.live_bundle()
    return {
        "name": tenant.name,
        "changes": tenant.graph.count_changes(),
        "model": bundle and bundle.name,
        "labels": {**_labels(tenant, settings), "last_failure": instance.forecast_failures.get(tenant.name)},
    }


def _labels(tenant: "Tenant", settings: "LabelSettings") -> dict[str, Any]:
    from coralbot.models.labels.labeller import Labeller
    from coralbot.models.labels.manifest import ANSWERS
    from coralbot.storage.registry import ModelKind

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


def _job(job: "Job") -> dict[str, Any]:
    event = job.event
    return {"tenant": event.tenant, "subject": event.subject, "attempts": job.attempts, "cause": job.cause}


def _lines(result: dict[str, Any]) -> list[str]:
    lines = [f"Changes: {result['changes']:,}"]
    for tenant in result["tenants"]:
        model = f"model {tenant['model']}" if tenant["model"] else "default weights, not yet trained"
        lines.append(f"  {tenant['name']}: {tenant['changes']:,} ({model})")
        lines += [f"    {line}" for line in _label_lines(tenant["labels"])]
    lines.append("Jobs: {pending:,} pending, {done:,} done, {failed:,} failed".format(**result["jobs"]))
    for state in ("delayed", "failed"):
        jobs = result[f"{state}_jobs"]
        lines += [
            f"  {state}: {job['tenant']} {job['subject']}: {job['cause']}" for job in jobs[:MAX_JOBS_SHOWN]
        ]
        if len(jobs) > MAX_JOBS_SHOWN:
            lines.append(f"  and {len(jobs) - MAX_JOBS_SHOWN:,} more {state}; --json lists them all")
    return lines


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
