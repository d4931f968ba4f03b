"""The `demo` command: one pull request or a whole month, handled by the bot against the sandbox."""

import signal
import textwrap
import time
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from coralbot.cli.options import FILE, echo_json, echo_progress, json_option
from coralbot.domain import ForgeKind, UserError
from coralbot.domain.labels import Term
from coralbot.domain.text import short_list
from coralbot.importers.sources import read_all
from coralbot.sandbox.sample import LABEL_DESCRIPTIONS, generate_busy_history, generate_history

if TYPE_CHECKING:
    from coralbot.sandbox.demo import DemoResult, LabelTraining

MAX_FILES_SHOWN = 3


@click.command(epilog="\b\nExample:\n  coralbot demo --forge gitlab --no-labels\n  coralbot demo --stay")
@click.option(
    "--forge",
    type=click.Choice([kind.value for kind in ForgeKind], case_sensitive=False),
    default=ForgeKind.GITHUB.value,
    show_default=True,
    help="The forge that the sandbox imitates.",
)
@click.option(
    "--history",
    type=FILE,
    help="A history file (.jsonl, .jsonl.gz) to use in place of the generated sample.",
)
@click.option("--no-labels", is_flag=True, help="Skip the label model, and so its download and training.")
@click.option(
    "--encoder", metavar="NAME_OR_FOLDER", help="The label model's encoder, in place of the default."
)
@click.option("--stay", is_flag=True, help="Play a month of pull requests, and keep the status page running.")
@json_option
def demo(
    forge: str, history: Path | None, no_labels: bool, encoder: str | None, stay: bool, as_json: bool
) -> None:
    """Watch the bot comment on a pull request and label it, on a local stand-in for GitHub or GitLab.

    The newest reviewed change is held back and opened as a new pull request. The demo needs no account,
    and leaves your data and settings alone. Labels need an encoder from huggingface.co; where that cannot
    be had, it shows reviewers alone.
    """
    # This loads the forge SDKs and Flask, which --help does without.
    from coralbot.sandbox.demo import LabelTraining, run_demo

    # So that being terminated cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    echo_progress(f"Reading {click.format_filename(history)}." if history else "Generating a sample history.")
    descriptions = [] if history else [Term(*label) for label in LABEL_DESCRIPTIONS.items()]
    # Training runs in another folder.
    encoder = str(Path(encoder).resolve()) if encoder and Path(encoder).is_dir() else encoder
    labels = None if no_labels else LabelTraining(encoder, descriptions)
    if stay:
        _stay(ForgeKind(forge), history, labels, as_json)
        return
    changes = read_all([history]) if history else generate_history()
    result = {"forge": forge, **_result(run_demo(changes, ForgeKind(forge), labels, echo_progress), history)}
    if as_json:
        echo_json(result)
    else:
        click.echo(_report(result))


def _stay(kind: ForgeKind, history: Path | None, labels: "LabelTraining | None", as_json: bool) -> None:
    from coralbot.sandbox.demo_month import live_demo

    now = int(time.time())
    if not (changes := read_all([history]) if history else generate_busy_history(now)):
        raise UserError("This history has no changes, so there is nothing to play.")
    end = max(change.created_at for change in changes) + 1 if history else now
    with live_demo(changes, end, kind, labels, echo_progress, is_generated=history is None) as live:
        if as_json:
            facts = {"forge": kind, "is_generated": history is None, "pull_requests": live.pulls}
            echo_json({**facts, "url": live.status_url, "token": live.token, "data": str(live.data)})
        else:
            source = (
                click.format_filename(history) if history else "generated history (no real project or people)"
            )
            click.echo(
                f"\nThe bot has handled {live.pulls:,} pull requests from {source}.\n"
                "Who reviews and when is fixed beforehand, so the experiment has no effect to find.\n\n"
                f"Status page:   {live.status_url}\n"
                f"Sign in with:  {live.token}\n"
                f"Or run:        coralbot report --data {live.data}\n\n"
                "Ctrl-C stops the bot and deletes its data."
            )
        with suppress(KeyboardInterrupt):
            live.wait()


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
    heading, sign = (
        ("Pull request: ", "#") if result["forge"] == ForgeKind.GITHUB else ("Merge request:", "!")
    )
    source = result["history"] or "a generated sample (no real project or people)"
    its = "Its {} in the sample" if result["is_generated"] else "Its real {}"
    applied, given = (", ".join(result[key]) or "none" for key in ("applied_labels", "labels"))
    has_labels = result["label_model"] is not None
    lines = [
        f"\nHistory:       {result['changes']:,} changes from {source}",
        f"Model:         {result['model'] or 'the shipped weights'}",
        f"Label model:   {result['label_model'] or 'none'}",
        f"{heading} {pull['repo']}{sign}{pull['number']} {pull['title']}".rstrip(),
        f"Author:        {pull['author'] or 'not recorded'}",
        f"Files:         {short_list(pull['files'], MAX_FILES_SHOWN)}\n",
    ]
    if result["comment"]:
        lines.append(f"The bot commented:\n\n{textwrap.indent(result['comment'], '    ')}\n")
    else:
        lines.append("The bot had nobody to name, so it stayed quiet.\n")
    if has_labels:
        lines.append(f"Labels that it applied: {applied}\n")
    lines.append(f"{its.format('reviewers')}, which the bot never saw: {', '.join(result['reviewers'])}")
    if has_labels:
        lines.append(f"{its.format('labels')}, which it never saw either: {given}")
    return "\n".join(lines)
