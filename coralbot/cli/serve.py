"""The commands that run the bot: `serve`, and its two processes, `web` and `worker`."""

import logging
import os
from collections.abc import Callable
from functools import partial
from pathlib import Path

import click

from coralbot.cli.options import data_option
from coralbot.config import Settings, load_settings
from coralbot.domain import UserError
from coralbot.logs import log_to_stderr
from coralbot.operations.backups import refuse_newer_bundles
from coralbot.processes import catch_stop_signals, stop_with_parent, supervise
from coralbot.setup.addresses import DEFAULT_PORT
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.maintenance import prepare, shared_file_ids

log = logging.getLogger(__name__)

# On busy cores the web server goes first, since a forge waits for it.
WORKER_NICENESS = 5


def _stop_with_parent(context: click.Context, option: click.Parameter, is_set: bool) -> None:
    if is_set:
        stop_with_parent()


host_option = click.option("--host", default="127.0.0.1", show_default=True, help="The address to listen on.")
port_option = click.option(
    "--port",
    type=click.IntRange(0, 65535),
    default=DEFAULT_PORT,
    show_default=True,
    help="The port to listen on.",
)
child_option = click.option(
    "--as-child", is_flag=True, hidden=True, expose_value=False, callback=_stop_with_parent
)


@click.command(epilog="\b\nExample:\n  coralbot serve --host 0.0.0.0 --port 8000")
@host_option
@port_option
@data_option
@child_option
def serve(host: str, port: int, data: Path) -> None:
    """Run the bot: the web server and the worker.

    Settings come from coralbot.yaml in the current folder, and from CORALBOT_* variables.
    """

    # Bad settings or an unusable data folder are reported once, here, before anything starts.
    _prepare(data)
    shared = [f"--data={data}", "--as-child"]
    commands = {
        "web server": ["web", f"--host={host}", f"--port={port}", *shared],
        "worker": ["worker", *shared],
    }
    supervise(commands, catch_stop_signals())


@click.command(epilog="\b\nExample:\n  coralbot web --port 8000")
@host_option
@port_option
@data_option
@child_option
def web(host: str, port: int, data: Path) -> None:
    """Run only the web server, which queues webhooks."""
    # Each process loads only its own half: Flask here, and the forge SDKs in the worker.
    from coralbot.webhooks.server import Server

    Server(_prepare(data), DataFolder(data), host, port).run()


@click.command(epilog="\b\nExample:\n  coralbot worker --data /var/lib/coralbot")
@data_option
@child_option
def worker(data: Path) -> None:
    """Run only the worker, which handles queued webhooks, backfills and sweeps."""

    should_stop = catch_stop_signals()

    from coralbot.bot.worker import Worker
    from coralbot.forges.hosts import connect

    settings = _prepare(data)
    refuse_newer_bundles(DataFolder(data))
    os.nice(WORKER_NICENESS)
    folder, hosts = DataFolder(data), connect(settings)
    while not should_stop():
        # A connection stays with a deleted file, so a new worker takes over if a shared database is replaced.
        prepare(folder)
        must_end = partial(_must_end, should_stop, folder, shared_file_ids(folder))
        Worker(folder, settings, hosts).run(must_end)


def _must_end(should_stop: Callable[[], bool], data: DataFolder, opened: list[int | None]) -> bool:
    if shared_file_ids(data) == opened:
        return should_stop()
    log.error("A shared database in %s was deleted or replaced. The worker starts again.", data.root)
    return True


def _prepare(data: Path) -> Settings:
    """Load the settings, make the data folder ready and start logging."""
    settings = load_settings()
    if not (settings.github or settings.gitlab):
        raise UserError(
            "No forge is set up. Run `coralbot setup github` or `coralbot setup gitlab`.\n"
            "Or add a `github:` or `gitlab:` section to coralbot.yaml, or set these:\n"
            "  GitHub: CORALBOT_GITHUB__APP_ID, CORALBOT_GITHUB__PRIVATE_KEY_FILE, "
            "CORALBOT_GITHUB__WEBHOOK_SECRET\n"
            "  GitLab: CORALBOT_GITLAB__URL, CORALBOT_GITLAB__TOKEN, CORALBOT_GITLAB__WEBHOOK_SECRET\n"
            "`coralbot demo` needs neither."
        )
    prepare(DataFolder(data))
    log_to_stderr(settings)
    return settings
