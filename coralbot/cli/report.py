"""The `report` command."""

import time
from dataclasses import asdict
from pathlib import Path

import click

from coralbot.cli.options import data_option, echo_json, echo_progress, json_option, tenant_option
from coralbot.domain import DAY, Timestamp, UserError
from coralbot.importers.times import parse_time
from coralbot.operations.report import outcome_report
from coralbot.operations.report.figures import Period
from coralbot.operations.report.text import report_text
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.state import BotState

DEFAULT_DAYS = 30


def _parse_time_option(context: click.Context, option: click.Parameter, text: str | None) -> Timestamp | None:

    try:
        return None if text is None else parse_time(text)
    except ValueError as error:
        raise click.BadParameter(f"{text!r} {error}.") from error


@click.command(epilog="\b\nExample:\n  coralbot report --since 2026-11-01 --until 2026-12-01 --repo acme/api")
@click.option(
    "--since",
    metavar="TIME",
    callback=_parse_time_option,
    help=f"A date or time, in UTC unless it has an offset. By default {DEFAULT_DAYS} days before --until.",
)
@click.option(
    "--until", metavar="TIME", callback=_parse_time_option, help="The first moment left out. By default now."
)
@click.option("--repo", metavar="NAME", help="This repository alone.")
@data_option
@tenant_option
@json_option
def report(
    since: Timestamp | None,
    until: Timestamp | None,
    repo: str | None,
    data: Path,
    tenant: str | None,
    as_json: bool,
) -> None:
    """Show whether the bot is helping, beside the period before.

    It gives how often a suggested person went on to review, abstentions, labels that people removed, time to
    first review, and how concentrated the load is. It names nobody.
    """

    folder, now = DataFolder(data), int(time.time())
    until = now + 1 if until is None else until
    period = Period(max(0, until - DEFAULT_DAYS * DAY) if since is None else since, until)
    if period.since >= period.until:
        raise UserError("--since must be earlier than --until, which by default is now.")
    chosen = folder.existing_tenant(tenant)
    echo_progress(f"Reading the tenant {chosen.name}")
    found = outcome_report(chosen, BotState.inspect(folder), repo, period, now)
    if as_json:
        echo_json(asdict(found))
    else:
        click.echo(report_text(found))
