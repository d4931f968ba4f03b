"""The commands for the job queue: `jobs`, `pause` and `resume`."""

import time
from dataclasses import asdict
from operator import itemgetter
from pathlib import Path

import click
from tabulate import tabulate

from coralbot.cli.data import open_queue
from coralbot.cli.options import common_options, data_option, echo_json, tenant_option
from coralbot.domain import UserError
from coralbot.domain.text import plural
from coralbot.operations.status import job_status
from coralbot.storage.queue import Queue


@click.group(epilog="\b\nExample:\n  coralbot jobs list\n  coralbot jobs retry --all")
@data_option
@tenant_option
def jobs(**shared_options: object) -> None:
    """List and retry the jobs that have failed."""


@jobs.command("list", epilog="\b\nExample:\n  coralbot jobs list --all")
@click.option("--all", "with_pending", is_flag=True, help="List the pending jobs too.")
@common_options
def list_jobs(with_pending: bool, data: Path, tenant: str | None, as_json: bool) -> None:
    """Show the failed jobs, and why they failed."""

    queue = open_queue(data, tenant)
    pending, name = queue.jobs.pending(tenant) if with_pending else [], queue.repos.tenant_names().full
    found = [job_status(job) for job in queue.jobs.failed(tenant) + pending]
    if as_json:
        echo_json({"jobs": [asdict(job) for job in found]})
    elif found:
        columns = ["id", "tenant", "task", "subject", "attempts", "due", "cause"]
        rows = [asdict(job) | {"tenant": name(job.tenant), "due": job.due_at or "failed"} for job in found]
        click.echo(tabulate(map(itemgetter(*columns), rows), columns, disable_numparse=True))
    else:
        click.echo("There are no jobs." if with_pending else "No job has failed.")


@jobs.command(epilog="\b\nExample:\n  coralbot jobs retry 41 42")
@click.argument("ids", metavar="[ID]...", nargs=-1, type=int)
@click.option("--all", "is_all", is_flag=True, help="Retry every failed job.")
@common_options
def retry(ids: tuple[int, ...], is_all: bool, data: Path, tenant: str | None, as_json: bool) -> None:
    """Queue failed jobs again."""
    if bool(ids) == is_all:
        raise click.UsageError("Give either the ids that `coralbot jobs list` shows, or --all.")
    queue = open_queue(data, tenant).jobs
    chosen = [job for job in queue.failed(tenant) if is_all or job.id in ids]
    if unknown := sorted(set(ids) - {job.id for job in chosen}):
        listed = ", ".join(map(str, unknown))
        raise UserError(f"Not a failed job: {listed}. Nothing was retried. See `coralbot jobs list`.")
    queue.retry(chosen, time.time())
    if as_json:
        echo_json({"retried": [job.id for job in chosen]})
    else:
        click.echo(f"Queued {plural(len(chosen), 'job')} again.")


@click.command(epilog="\b\nExample:\n  coralbot pause\n  coralbot pause --tenant github-12")
@common_options
def pause(data: Path, tenant: str | None, as_json: bool) -> None:
    """Stop all work, or one tenant's, after the running jobs. Webhooks are still stored."""
    queue = open_queue(data, tenant)
    queue.pauses.put(tenant, int(time.time()))
    _report(queue, tenant, as_json, "Paused. The running jobs finish, and webhooks are still stored.")


@click.command(epilog="\b\nExample:\n  coralbot resume")
@common_options
def resume(data: Path, tenant: str | None, as_json: bool) -> None:
    """End every pause, or one tenant's, and run the jobs that have waited."""
    queue = open_queue(data, tenant)
    if tenant and queue.is_paused():
        raise UserError("The whole bot is paused. Run `coralbot resume` without --tenant.")
    _report(queue, tenant, as_json, "Resumed." if queue.pauses.lift(tenant) else "It was not paused.")


def _report(queue: Queue, tenant: str | None, as_json: bool, message: str) -> None:
    pending = queue.jobs.counts(tenant).pending
    if as_json:
        echo_json({"paused": queue.is_paused(tenant), "pending": pending})
    else:
        click.echo(f"{message} Jobs pending: {pending:,}.")
