"""The `report` command."""

import time
from dataclasses import asdict
from pathlib import Path

import click

from coralbot.cli.options import OUTPUT, check_replaceable, common_options, echo_json, echo_progress
from coralbot.domain import DAY, Timestamp, UserError
from coralbot.importers.times import parse_time
from coralbot.operations.report import outcome_report
from coralbot.operations.report.history import Period
from coralbot.operations.report.outcomes import read_outcomes, recent_weeks
from coralbot.operations.report.text import conclusion, report_text
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.files import atomic_write
from coralbot.storage.state import BotState

DEFAULT_DAYS = 30


def _parse_time_option(context: click.Context, option: click.Parameter, text: str | None) -> Timestamp | None:

    try:
        return None if text is None else parse_time(text)
    except ValueError as error:
        raise click.BadParameter(f"{text!r} {error}.") from error


@click.command(
    epilog="\b\nExample:\n  coralbot report --since 2026-11-01 --until 2026-12-01 --repo acme/api\n"
    "  coralbot report --html outcomes.html"
)
@click.option(
    "--since",
    metavar="TIME",
    callback=_parse_time_option,
    help=f"A date or time, in UTC unless it has an offset. By default {DEFAULT_DAYS} days before --until, "
    "and the whole experiment.",
)
@click.option(
    "--until", metavar="TIME", callback=_parse_time_option, help="The first moment left out. By default now."
)
@click.option("--repo", metavar="NAME", help="This repository alone.")
@click.option(
    "--html", metavar="FILE", type=OUTPUT, help="Also write the Outcomes page, as one file to share."
)
@click.option("--names", "has_names", is_flag=True, help="Put logins and titles in the --html file.")
@common_options
def report(
    since: Timestamp | None,
    until: Timestamp | None,
    repo: str | None,
    html: Path | None,
    has_names: bool,
    data: Path,
    tenant: str | None,
    as_json: bool,
) -> None:
    """Show whether the bot is helping, in all tenants unless one is named.

    With `experiment.holdout` set, it compares the pull requests on which the bot acted with those held out.
    It also gives how often a suggested person went on to review, abstentions, labels that people removed,
    time to first review, and how concentrated the load is. It names nobody, unless --names is given.
    """
    folder, now = DataFolder(data), int(time.time())
    until = now + 1 if until is None else until
    period = Period(max(0, until - DEFAULT_DAYS * DAY) if since is None else since, until)
    if period.since >= period.until:
        raise UserError("--since must be earlier than --until, which by default is now.")
    if has_names and not html:
        raise click.UsageError("--names is for the file that --html writes.")
    if html:
        check_replaceable(html, _is_outcomes_file, "Outcomes page", "--html")
    tenants, state = _chosen_tenants(folder, tenant), BotState.inspect(folder)
    covered = tenants[0].display_name if len(tenants) == 1 else f"all {len(tenants):,} tenants"
    echo_progress(f"Reading {covered}")
    entered = Period(since or 0, until)
    found = outcome_report(tenants, state, repo, period, entered, now)
    if html:
        # Only this needs Flask and the templates.
        from coralbot.webhooks.status_page.outcomes import as_file

        weeks = recent_weeks(tenants, until) if since is None else period
        page = as_file(read_outcomes(tenants, state, repo, weeks, entered, now, has_names), repo or covered)
        with atomic_write(html) as partial:
            partial.write_text(page, "utf-8")
        echo_progress(
            f"Wrote {html}, " + ("with names." if has_names else "with no names. --names adds them.")
        )
    if as_json:
        echo_json({**asdict(found), "conclusion": conclusion(found.experiment)})
    else:
        click.echo(report_text(found, repo or covered))


def _chosen_tenants(folder: DataFolder, name: str | None) -> list[Tenant]:
    names = folder.tenant_names()
    return list(map(folder.tenant, names)) if names and name is None else [folder.existing_tenant(name)]


def _is_outcomes_file(path: Path) -> bool:
    with path.open("rb") as file:
        return b"<title>Outcomes of " in file.read(1_000)
