"""The `label` command: forecasting the tags and review effort of one change."""

import time
from dataclasses import asdict
from pathlib import Path
from typing import BinaryIO

import click

from coralbot.bot.messages.comment import describe_effort
from coralbot.cli.options import data_option, echo_json, echo_progress, json_option, tenant_option
from coralbot.config import load_label_settings
from coralbot.domain import Change, Person, Repo
from coralbot.domain.labels import Effort
from coralbot.models.labels.changes import paths_in
from coralbot.models.labels.effort import changed_lines
from coralbot.models.labels.labeller import Labeller
from coralbot.models.labels.manifest import ANSWERS
from coralbot.storage.data_folder import DataFolder

MAX_DIFF_BYTES = 20_000_000


@click.command(
    epilog='\b\nExample:\n  git diff main | coralbot label --title "Cache token look-ups" --diff -'
)
@click.option("--title", default="", help="The request's title.")
@click.option("--text", "--body", "text", default="", help="Its description, in Markdown.")
@click.option("--diff", type=click.File("rb"), help="A file that holds its diff, or - for standard input.")
@click.option("--file", "files", metavar="PATH", multiple=True, help="A changed path that the diff lacks.")
@click.option("--repo", default="", help="Its repository, as OWNER/NAME. A public one gets the public model.")
@click.option("--author", help="Its author's login.")
@click.option("--count", type=click.IntRange(1), default=5, show_default=True, help="How many tags to show.")
@data_option
@tenant_option
@json_option
def label(
    title: str,
    text: str,
    diff: BinaryIO | None,
    files: tuple[str, ...],
    repo: str,
    author: str | None,
    count: int,
    data: Path,
    tenant: str | None,
    as_json: bool,
) -> None:
    """Forecast a request's tags, and whether its review will draw feedback."""

    if not (title or text or diff or files):
        raise click.UsageError("Give at least one of --title, --text, --diff and --file.")
    labeller = Labeller(DataFolder(data).existing_tenant(tenant))
    off = labeller.why_off(Repo(repo))
    patch = click.unstyle(diff.read(MAX_DIFF_BYTES).decode(errors="replace")) if diff else ""
    paths = paths_in(patch)
    if patch.strip() and not paths:
        echo_progress(
            "The diff names no file, so it counts for little. Is it a unified diff, saved as UTF-8?"
        )
    change = Change(
        repo=Repo(repo),
        number=0,
        created_at=int(time.time()),
        title=title,
        body=text,
        author=Person(author) if author else None,
        files=tuple(dict.fromkeys([*files, *paths])),
        diff=patch,
        additions=len(changed_lines(patch, "+")) if paths else None,
        deletions=len(changed_lines(patch, "-")) if paths else None,
    )
    forecast, is_tag = labeller.forecast(change), load_label_settings().is_tag
    tags, effort = [tag for tag in forecast.tags if is_tag(tag[0])][:count], forecast.effort
    assert effort is not None
    has_abstained = len(off) < len(ANSWERS) and not forecast.tags and forecast.necessity is None
    if as_json:
        echo_json(
            {
                "tags": [{"name": name, "probability": round(chance, 4)} for name, chance in tags],
                "necessity": None if forecast.necessity is None else round(forecast.necessity, 4),
                "effort": asdict(effort),
                "abstained": has_abstained,
                "off": off,
            }
        )
        return
    if has_abstained:
        click.echo("The label model abstains: none of this request's words or paths was seen in training.")
    for name, chance in tags:
        click.echo(f"{chance:4.0%}  {name}")
    _show_effort(effort, is_shipped=forecast.necessity is None)
    if "tags" in off:
        click.echo(f"The forecast of tags is off: {off['tags']}.")
    if "necessity" in off and off["necessity"] != off.get("tags"):
        click.echo(f"The label model's own forecast of effort is off: {off['necessity']}.")


def _show_effort(effort: Effort, is_shipped: bool) -> None:
    click.echo(
        f"Chance that its review draws inline comments or a change request: {effort.probability:.0%} "
        f"(usually {effort.usual:.0%}){', by the shipped weights' if is_shipped else ''}"
    )
    if effort.has_causes:
        click.echo(describe_effort(effort))
