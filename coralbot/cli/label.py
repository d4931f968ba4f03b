"""The `label` command: forecasting the tags and review effort of one change."""

import time
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

import click

from coralbot.cli.options import data_option, echo_json, echo_progress, json_option, tenant_option
from coralbot.config import load_label_settings
from coralbot.domain import Change, Person, Repo, UserError
from coralbot.domain.labels import Forecast
from coralbot.models.labels.changes import paths_in
from coralbot.models.labels.labeller import Labeller
from coralbot.models.labels.manifest import ANSWERS
from coralbot.storage.data_folder import DataFolder

MAX_DIFF_BYTES = 1_000_000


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
    if len(off) == len(ANSWERS):
        raise UserError(f"Labelling is off: {'; '.join(dict.fromkeys(off.values()))}.")
    patch = click.unstyle(diff.read(MAX_DIFF_BYTES).decode(errors="replace")) if diff else ""
    if patch.strip() and not paths_in(patch):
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
        files=tuple(dict.fromkeys([*files, *paths_in(patch)])),
        diff=patch,
    )
    forecast = labeller.forecast(change)
    if forecast:
        is_tag = load_label_settings().is_tag
        forecast = replace(forecast, tags=tuple(tag for tag in forecast.tags if is_tag(tag[0])))
    if as_json:
        shown = forecast or Forecast()
        tags = [{"name": name, "probability": round(chance, 4)} for name, chance in shown.tags[:count]]
        necessity = None if shown.necessity is None else round(shown.necessity, 4)
        echo_json({"tags": tags, "necessity": necessity, "abstained": forecast is None, "off": off})
    else:
        _show(forecast, count, off)


def _show(forecast: Forecast | None, count: int, off: dict[str, str]) -> None:
    if forecast is None:
        click.echo("No forecast: none of this request's words or paths was seen in training.")
        return
    for name, chance in forecast.tags[:count]:
        click.echo(f"{chance:4.0%}  {name}")
    if forecast.necessity is not None:
        click.echo(
            f"Chance that its review draws inline comments or a change request: {forecast.necessity:.0%}"
        )
    for answer, reason in off.items():
        click.echo(f"The forecast of {answer} is off: {reason}.")
