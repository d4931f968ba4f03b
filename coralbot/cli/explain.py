from pathlib import Path

import click

from coralbot.cli.options import data_option, echo_json, json_option


@click.command(epilog="\b\nExample:\n  coralbot explain https://github.com/example/shop/pull/7")
@click.argument("url")
@data_option
@json_option
def explain(url: str, data: Path, as_json: bool) -> None:
    """Tell what the bot did on one pull request, and why.

    URL is that of a pull request or a merge request. It reads only the data folder, and needs no credentials.
    """
    from coralbot.operations import explain
    from coralbot.storage.data_folder import DataFolder

    told = explain.explain(url, DataFolder(data))
    if as_json:
        echo_json(explain.as_json(told))
    else:
        click.echo("\n".join(explain.as_lines(told)))
