"""The `explain` command."""

from pathlib import Path

import click

from coralbot.cli.options import data_option, echo_json, json_option
from coralbot.operations.explain import explain_url, explanation_json, explanation_lines
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.storage.state import BotState


@click.command(epilog="\b\nExample:\n  coralbot explain https://github.com/example/shop/pull/7")
@click.argument("url")
@data_option
@json_option
def explain(url: str, data: Path, as_json: bool) -> None:
    """Tell what the bot did on one pull request, and why.

    URL is that of a pull request or a merge request. It reads only the data folder, and needs no credentials.
    """

    folder = DataFolder(data)
    explanation = explain_url(url, Queue.inspect(folder), BotState.inspect(folder))
    if as_json:
        echo_json(explanation_json(explanation))
    else:
        click.echo("\n".join(explanation_lines(explanation)))
