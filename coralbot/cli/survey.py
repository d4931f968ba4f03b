"""The `survey report` and `survey export` commands."""

import sys
from dataclasses import asdict
from pathlib import Path

import click
from tabulate import tabulate

from coralbot.cli.options import (
    OUTPUT,
    check_folder,
    common_options,
    data_option,
    echo_json,
    echo_progress,
    tenant_option,
)
from coralbot.domain import UserError
from coralbot.domain.state import Question
from coralbot.operations.survey_report import MIN_GROUP_SIZE, SurveyRow, survey_report, write_answers
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.files import atomic_write
from coralbot.storage.graph.people import TeamSize, team_sizes
from coralbot.storage.state import BotState
from coralbot.storage.state.survey import SurveyStore


@click.group(epilog="\b\nExample:\n  coralbot survey report")
@data_option
@tenant_option
def survey(**shared_options: object) -> None:
    """Report on the opt-in survey, or export its answers."""


@survey.command(epilog="\b\nExample:\n  coralbot survey report --tenant github-12")
@common_options
def report(data: Path, tenant: str | None, as_json: bool) -> None:
    """Show the answers, reasons for A, and precision.

    Groups of under five people are hidden, as is any line that would give one away.
    """

    _, questions, repos = _read(data, tenant)
    found = survey_report(questions, {key: repo.developers for key, repo in repos.items()})
    tables = {"answers": found.answers, "reasons": found.reasons, "precision": found.precision}
    if as_json:
        rows = {name: [asdict(row) | {"share": row.share} for row in each] for name, each in tables.items()}
        echo_json({"asked": found.asked, "answered": found.answered, **rows})
    elif not found.asked:
        click.echo("Nobody has been asked yet. That takes the setting survey.enabled, and people who opt in.")
    else:
        click.echo(f"Questions: {found.asked:,} asked, {found.answered:,} answered")
        click.echo(_table(found.answers, "Answer", "Answers", "Share"))
        click.echo(_table(found.reasons, "Reason for A", "Answers", "Share"))
        click.echo(_table(found.precision, "Size of repository", "Answers of C", "Precision"))
        if any(row.count is None for each in tables.values() for row in each):
            click.echo(
                f"\nHidden: groups of under {MIN_GROUP_SIZE} people, and lines that would give one away."
            )


@survey.command(epilog="\b\nExample:\n  coralbot survey export --out answers.csv")
@click.option(
    "--out", type=OUTPUT, help="Write a new file that only you can read, and not to standard output."
)
@data_option
@tenant_option
def export(out: Path | None, data: Path, tenant: str | None) -> None:
    """Write each question, with its answer, as CSV.

    Unlike the report it hides nothing, so treat it as personal data.
    """

    stored, questions, repos = _read(data, tenant)
    if out is None:
        write_answers(questions, stored, repos, sys.stdout)
        return
    if out.exists():
        raise UserError(f"{out} exists. Remove it, or choose another name.")
    check_folder(out)
    with atomic_write(out) as partial, partial.open("w", encoding="utf-8", newline="") as file:
        write_answers(questions, stored, repos, file)
    echo_progress(f"Wrote {out}.")


def _read(data: Path, name: str | None) -> tuple[SurveyStore, list[Question], dict[str, TeamSize]]:
    """Read one tenant's survey.

    There is no sum over tenants: subtracting each one's report from it would reveal the hidden groups.
    """

    tenant = DataFolder(data).existing_tenant(name)
    stored = BotState.inspect(DataFolder(data)).survey
    questions = stored.of_tenant(tenant.name)
    return stored, questions, team_sizes(tenant.graph, questions[-1].asked_at) if questions else {}


def _table(table: list[SurveyRow], *headings: str) -> str:

    cells = [
        (
            row.name,
            "hidden" if row.count is None else f"{row.count:,} of {row.of:,}",
            "" if row.share is None else f"{row.share:.0%}",
        )
        for row in table
    ]
    return "\n" + tabulate(cells, headings, disable_numparse=True, colalign=("left", "right", "right"))
