import time
from pathlib import Path
from typing import TYPE_CHECKING

import click

from coralbot.cli.options import data_option, echo_json, json_option, tenant_option
from coralbot.domain import UserError

if TYPE_CHECKING:
    from coralbot.storage.queue import Queue


@click.command(epilog="\b\nExample:\n  coralbot pause\n  coralbot pause --tenant github-12")
@data_option
@tenant_option
@json_option
def pause(data: Path, tenant: str | None, as_json: bool) -> None:
    """Stop all work, or one tenant's, after the job in hand. Webhooks are still stored."""
    queue = _queue(data, tenant)
    queue.pauses.put(tenant, int(time.time()))
    _report(queue, tenant, as_json, "Paused. The job in hand finishes, and webhooks are still stored.")


@click.command(epilog="\b\nExample:\n  coralbot resume")
@data_option
@tenant_option
@json_option
def resume(data: Path, tenant: str | None, as_json: bool) -> None:
    """End every pause, or one tenant's, and run the jobs that have waited."""
    queue = _queue(data, tenant)
    if tenant and queue.is_paused():
        raise UserError("The whole instance is paused. Run `coralbot resume` without --tenant.")
    _report(queue, tenant, as_json, "Resumed." if queue.pauses.lift(tenant) else "It was not paused.")


def _queue(data: Path, tenant: str | None) -> "Queue":
    """A mistyped name must not look like a pause, while the real bot goes on."""
    from coralbot.bot.status import tenant_names
    from coralbot.storage.databases import database_files
    from coralbot.storage.queue import Queue
    from coralbot.storage.tenants import DataFolder

    folder = DataFolder(data)
    if not database_files(folder):
        raise UserError(f"There is no bot's data in {data}. Name its data folder with --data.")
    queue = Queue.open(folder)
    if tenant is not None and tenant not in (names := tenant_names(folder, queue)):
        raise UserError(f"There is no tenant {tenant!r}. The tenants are: {', '.join(names) or 'none yet'}.")
    return queue


def _report(queue: "Queue", tenant: str | None, as_json: bool, message: str) -> None:
    pending = queue.jobs.counts(tenant).pending
    if as_json:
        echo_json({"paused": queue.is_paused(tenant), "pending": pending})
    else:
        click.echo(f"{message} Jobs pending: {pending:,}.")
