import signal
import textwrap
from pathlib import Path
from typing import Any

import click

from coralbot.cli.options import echo_json, echo_progress, json_option


@click.command()
@click.option(
    "--history",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    help="A history file (.jsonl, .jsonl.gz) to use in place of the generated sample.",
)
@json_option
def demo(history: Path | None, as_json: bool) -> None:
    """Watch the bot comment on a pull request, on a local stand-in for GitHub.

    The newest reviewed change is held back and opened as a new pull request. The demo needs no account
    or network, and leaves your data and settings alone.
    """
    from coralbot.importers.sources import read_all
    from coralbot.sandbox.demo import run_demo
    from coralbot.sandbox.sample import generate_history

    # So that being terminated cleans up as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    echo_progress(f"Reading {click.format_filename(history)}." if history else "Generating a sample history.")
    outcome = run_demo(read_all([history]) if history else generate_history(), echo_progress)
    change = outcome.change
    result = {
        "history": click.format_filename(history) if history else None,
        "is_generated": history is None,
        "changes": outcome.past_changes,
        "model": outcome.model,
        "pull_request": {
            "repo": change.repo.name,
            "number": change.number,
            "title": change.title,
            "author": change.author.login if change.author else None,
            "files": list(change.files),
        },
        "comment": outcome.comment,
        "reviewers": [person.login for person in change.reviewers],
    }
    if as_json:
        echo_json(result)
    else:
        click.echo(_report(result))


def _report(result: dict[str, Any]) -> str:
    pull = result["pull_request"]
    files = ", ".join(pull["files"][:3]) + (
        f" and {len(pull['files']) - 3} more" if pull["files"][3:] else ""
    )
    source = result["history"] or "a generated sample (no real project or people)"
    comment = textwrap.indent(result["comment"] or "", "    ")
    reviewers = "Its reviewers in the sample" if result["is_generated"] else "Its real reviewers"
    return "\n".join(
        [
            "",
            f"History:       {result['changes']:,} changes from {source}",
            f"Model:         {result['model']}",
            f"Pull request:  {pull['repo']}#{pull['number']} {pull['title']}".rstrip(),
            f"Author:        {pull['author'] or 'not recorded'}",
            f"Files:         {files}",
            "",
            f"The bot commented:\n\n{comment}"
            if comment
            else "The bot had nobody to name, so it stayed quiet.",
            "",
            f"{reviewers}, which the bot never saw: {', '.join(result['reviewers'])}",
        ]
    )
