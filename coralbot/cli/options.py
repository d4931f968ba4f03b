"""Options that many commands share."""

import json
from pathlib import Path

import click
from click.core import ParameterSource


def _given_here_or_before_the_command(
    context: click.Context, option: click.Parameter, value: object
) -> object:
    name = str(option.name)
    if context.parent and context.get_parameter_source(name) is not ParameterSource.COMMANDLINE:
        return context.parent.params[name]
    return value


data_option = click.option(
    "--data",
    type=click.Path(file_okay=False, path_type=Path),
    default="coralbot-data",
    envvar="CORALBOT_DATA",
    show_default=True,
    show_envvar=True,
    callback=_given_here_or_before_the_command,
    help="The data folder.",
)
tenant_option = click.option(
    "--tenant",
    metavar="NAME",
    callback=_given_here_or_before_the_command,
    help="The tenant. Needed only where there are several.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def echo_json(result: object) -> None:
    click.echo(json.dumps(result, indent=2))


def echo_progress(message: str) -> None:
    click.echo(message, err=True)
