"""The `glossary` commands: gathering definitions of tags for the label model."""

from pathlib import Path
from typing import TextIO

import click

from coralbot.cli.options import SOURCE, check_folder, echo_json, echo_progress, finite, json_option
from coralbot.domain import UserError
from coralbot.importers.glossary import Found, Wikipedia, append_terms, read_glossary
from coralbot.importers.stack_exchange import credit, read_tag_wikis

out_option = click.option(
    "--out",
    required=True,
    type=click.Path(dir_okay=False, writable=True, path_type=Path),
    help="The glossary file to make or add to.",
)


@click.group(epilog="\b\nExample:\n  coralbot glossary fetch docker --out terms.jsonl")
def glossary() -> None:
    """Gather definitions for the label model."""


@glossary.command(epilog="\b\nExample:\n  coralbot glossary fetch docker db=Database --out terms.jsonl")
@click.argument("tags", metavar="[TAG[=TITLE]]...", nargs=-1)
@click.option("--tags-from", type=click.File(encoding="utf-8-sig"), help="A file of more tags, one a line.")
@out_option
@click.option(
    "--base-url",
    default="https://en.wikipedia.org/api/rest_v1",
    show_default=True,
    help="The root of the wiki's REST API.",
)
@click.option("--contact", help="An address for the User-Agent, as Wikimedia asks of automated clients.")
@click.option(
    "--timeout",
    type=click.FloatRange(0, 600, min_open=True),
    default=10,
    callback=finite,
    show_default=True,
    help="Seconds to wait for each answer.",
)
@json_option
def fetch(
    tags: tuple[str, ...],
    tags_from: TextIO | None,
    out: Path,
    base_url: str,
    contact: str | None,
    timeout: float,
    as_json: bool,
) -> None:
    """Add Wikipedia's summary of each tag.

    Tags that the file already defines are left alone, so a run that was cut short can be repeated.
    """

    wanted, known = _wanted(tags, tags_from), _names_in(out)
    wikipedia = Wikipedia(base_url, timeout, contact)
    records, skipped = [], {}
    try:
        for tag, title in (item for key, item in wanted.items() if key not in known):
            answer = wikipedia.define(tag, title)
            if isinstance(answer, Found):
                records.append(answer.record)
                echo_progress(f"{tag}: {answer.title}")
            else:
                skipped[tag] = answer.reason
    except UserError as error:
        raise UserError(f"{error} Terms added before that: {len(records)}. Run again to go on.") from error
    finally:
        append_terms(out, records)
    _report(out, [record.term for record in records], len(known & wanted.keys()), skipped, as_json)


@glossary.command(
    epilog="\b\nExample:\n  coralbot glossary extract codereview.stackexchange.com --out terms.jsonl"
)
@click.argument("dump", type=SOURCE)
@out_option
@click.option("--site", metavar="HOST", help="The dump's site, to credit. [default: its folder's name]")
@json_option
def extract(dump: Path, out: Path, site: str | None, as_json: bool) -> None:
    """Add the tag wikis of a Stack Exchange dump.

    DUMP is its folder, or its Posts.xml.
    """

    known, terms = _names_in(out), read_tag_wikis(dump)
    if not terms:
        raise UserError(f"{dump} holds no tag wikis.")
    site = site or (dump if dump.is_dir() else dump.parent).resolve().name
    records = [credit(term, site) for term in terms if term.name.casefold() not in known]
    append_terms(out, records)
    _report(out, [record.term for record in records], len(terms) - len(records), {}, as_json)


def _wanted(tags: tuple[str, ...], file: TextIO | None) -> dict[str, tuple[str, str]]:
    """Return each requested tag and its page title, if it has one, keyed by the tag in lower case."""
    try:
        lines = [*tags, *(file or ())]
    except UnicodeError as error:
        raise UserError("The file of tags is not UTF-8 text. Save it as UTF-8.") from error
    pairs = (" ".join(line.split()).partition("=") for line in lines)
    wanted = {tag.strip().casefold(): (tag.strip(), title.strip()) for tag, _, title in pairs if tag}
    if not wanted:
        raise click.UsageError("Name at least one tag, or a file of them with --tags-from.")
    return wanted


def _names_in(path: Path) -> set[str]:
    """Return the terms that the glossary file defines, and fail early if it cannot be added to."""

    check_folder(path)
    return {term.name.casefold() for term in read_glossary(path)} if path.exists() else set()


def _report(out: Path, added: list[str], present: int, skipped: dict[str, str], as_json: bool) -> None:
    if as_json:
        echo_json({"added": added, "present": present, "skipped": skipped})
        return
    for tag, reason in skipped.items():
        click.echo(f"Skipped {tag}: {reason}.")
    click.echo(f"{out}: {len(added):,} added, {present:,} already there, {len(skipped):,} skipped.")
    if skipped:
        click.echo("To choose a tag's page, give it as TAG=TITLE.")
