from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.options import data_option, echo_json, json_option, tenant_option

if TYPE_CHECKING:
    from coralbot.storage.jobs import Job
    from coralbot.storage.tenants import Tenant

MAX_JOBS_SHOWN = 10


@click.command()
@data_option
@tenant_option
@json_option
def status(data: Path, tenant: str | None, as_json: bool) -> None:
    """Show each tenant's history and model, and the job queue."""
    from coralbot.storage.instance import Instance
    from coralbot.storage.tenants import DataFolder

    folder = DataFolder(data)
    names = folder.tenant_names() if tenant is None else [tenant]
    tenants = [_tenant(folder.existing_tenant(name)) for name in names]
    jobs = Instance.inspect(folder).jobs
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


def _tenant(tenant: "Tenant") -> dict[str, Any]:
    bundle = tenant.live_bundle()
    return {"name": tenant.name, "changes": tenant.graph.count_changes(), "model": bundle and bundle.name}


def _job(job: "Job") -> dict[str, Any]:
    event = job.event
    return {"tenant": event.tenant, "subject": event.subject, "attempts": job.attempts, "cause": job.cause}


def _lines(result: dict[str, Any]) -> list[str]:
    lines = [f"Changes: {result['changes']:,}"]
    for tenant in result["tenants"]:
        model = f"model {tenant['model']}" if tenant["model"] else "default weights, not yet trained"
        lines.append(f"  {tenant['name']}: {tenant['changes']:,} ({model})")
    lines.append("Jobs: {pending:,} pending, {done:,} done, {failed:,} failed".format(**result["jobs"]))
    for state in ("delayed", "failed"):
        jobs = result[f"{state}_jobs"]
        lines += [
            f"  {state}: {job['tenant']} {job['subject']}: {job['cause']}" for job in jobs[:MAX_JOBS_SHOWN]
        ]
        if len(jobs) > MAX_JOBS_SHOWN:
            lines.append(f"  and {len(jobs) - MAX_JOBS_SHOWN:,} more {state}; --json lists them all")
    return lines
