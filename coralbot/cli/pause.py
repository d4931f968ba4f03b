import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coralbot.cli.options import data_option, echo_json, json_option, tenant_option
from coralbot.cli.queues import open_queue
from coralbot.domain import UserError

if TYPE_CHECKING:
    from coralbot.storage.queue import Queue


@click.command(epilog="\b\nExample:\n  coralbot pause\n  coralbot pause --tenant github-12")
@data_option
@tenant_option
@json_option
def pause(data: Path, tenant: str | None, as_json: bool) -> None:
    """Stop all work, or one tenant's, after the job in hand. Webhooks are still stored."""
    queue = open_queue(data, tenant)
    queue.pauses.put(tenant, int(time.time()))
    _report(queue, tenant, as_json, "Paused. The job in hand finishes, and webhooks are still stored.")


@click.command(epilog="\b\nExample:\n  coralbot resume")
@data_option
@tenant_option
@json_option
def resume(data: Path, tenant: str | None, as_json: bool) -> None:
    """End every pause, or one tenant's, and run the jobs that have waited."""
    queue = open_queue(data, tenant)
    if tenant and queue.is_paused():
        raise UserError("The whole instance is paused. Run `coralbot resume` without --tenant.")
    _report(queue, tenant, as_json, "Resumed." if queue.pauses.lift(tenant) else "It was not paused.")


def _report(queue: "Queue", tenant: str | None, as_json: bool, message: str) -> None:
    pending = queue.jobs.counts(tenant).pending
    if as_json:
        echo_json({"paused": queue.is_paused(tenant), "pending": pending})
    else:
        click.echo(f"{message} Jobs pending: {pending:,}.")
