import signal
import textwrap
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.options import echo_json, echo_progress, json_option
from coralbot.domain import ForgeKind

if TYPE_CHECKING:
    from coralbot.sandbox.demo import DemoResult


@click.command(epilog="\b\nExample:\n  coralbot demo --forge gitlab --no-labels")
@click.option(
    "--forge",
    type=click.Choice([kind.value for kind in ForgeKind], case_sensitive=False),
    default=ForgeKind.GITHUB.value,
    show_default=True,
    help="The forge that the sandbox plays.",
)
@click.option(
    "--history",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A history file (.jsonl, .jsonl.gz) to use in place of the generated sample.",
)
@click.option("--no-labels", is_flag=True, help="Skip the label model, and so its download and training.")
@click.option(
    "--encoder", metavar="NAME_OR_FOLDER", help="The label model's encoder, in place of the default."
)
@json_option
def demo(forge: str, history: Path | None, no_labels: bool, encoder: str | None, as_json: bool) -> None:
    """Watch the bot comment on a pull request and label it, on a local stand-in for GitHub or GitLab.

    The newest reviewed change is held back and opened as a new pull request. The demo needs no account,
    and leaves your data and settings alone. Labels need an encoder from huggingface.co; where that cannot
    be had, it shows reviewers alone.
    """
    from coralbot.domain.labels import Term
    from coralbot.importers.sources import read_all
    from coralbot.sandbox.demo import LabelTraining, run_demo
    from coralbot.sandbox.sample import LABEL_DESCRIPTIONS, generate_history

    # So that being terminated cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    echo_progress(f"Reading {click.format_filename(history)}." if history else "Generating a sample history.")
    changes = read_all([history]) if history else generate_history()
    descriptions = [] if history else [Term(*label) for label in LABEL_DESCRIPTIONS.items()]
    # Training runs in another folder.
    encoder = str(Path(encoder).resolve()) if encoder and Path(encoder).is_dir() else encoder
    labels = None if no_labels else LabelTraining(encoder, descriptions)
    result = {"forge": forge, **_result(run_demo(changes, ForgeKind(forge), labels, echo_progress), history)}
    if as_json:
        echo_json(result)
    else:
        click.echo(_report(result))


def _result(outcome: "DemoResult", history: Path | None) -> dict[str, Any]:
    change = outcome.change
    return {
        "history": click.format_filename(history) if history else None,
        "is_generated": history is None,
        "changes": outcome.past_changes,
        "model": outcome.model,
        "label_model": outcome.label_model,
        "pull_request": {
            "repo": change.repo.name,
            "number": change.number,
            "title": change.title,
            "author": change.author.login if change.author else None,
            "files": list(change.files),
        },
        "comment": outcome.comment,
        "reviewers": [person.login for person in change.reviewers],
        "applied_labels": outcome.labels,
        "labels": [label.name for label in change.labels],
    }


def _report(result: dict[str, Any]) -> str:
    pull = result["pull_request"]
    files = ", ".join(pull["files"][:3]) + (
        f" and {len(pull['files']) - 3} more" if pull["files"][3:] else ""
    )
    source = result["history"] or "a generated sample (no real project or people)"
    comment = textwrap.indent(result["comment"] or "", "    ")
    its = "Its {} in the sample" if result["is_generated"] else "Its real {}"
    applied, given = (", ".join(result[key]) or "none" for key in ("applied_labels", "labels"))
    has_labels = result["label_model"] is not None
    heading, sign = ("Merge request:", "!") if result["forge"] == ForgeKind.GITLAB else ("Pull request:", "#")
    return "\n".join(
        [
            "",
            f"History:       {result['changes']:,} changes from {source}",
            f"Model:         {result['model'] or 'the shipped weights'}",
            f"Label model:   {result['label_model'] or 'none'}",
            f"{heading:<15}{pull['repo']}{sign}{pull['number']} {pull['title']}".rstrip(),
            f"Author:        {pull['author'] or 'not recorded'}",
            f"Files:         {files}",
            "",
            f"The bot commented:\n\n{comment}"
            if comment
            else "The bot had nobody to name, so it stayed quiet.",
            "",
            *([f"Labels that it applied: {applied}", ""] if has_labels else []),
            f"{its.format('reviewers')}, which the bot never saw: {', '.join(result['reviewers'])}",
            *([f"{its.format('labels')}, which it never saw either: {given}"] if has_labels else []),
        ]
    )
