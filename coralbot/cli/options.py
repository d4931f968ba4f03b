"""Options that many commands share."""

import json
import math
import os
from pathlib import Path

import click
from click.core import ParameterSource

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
SOURCE = click.Path(exists=True, path_type=Path)


def finite(context: click.Context, option: click.Parameter, value: float) -> float:
    """A callback, since click's ranges let NaN through."""
    if not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value


def is_given(context: click.Context, name: str) -> bool:
    return context.get_parameter_source(name) is ParameterSource.COMMANDLINE


def _given_here_or_before_the_command(
    context: click.Context, option: click.Parameter, value: object
) -> object:
    name = str(option.name)
    return context.parent.params[name] if context.parent and not is_given(context, name) else value


def _data_folder(context: click.Context, option: click.Parameter, text: str) -> object:
    """A shell leaves the ~ of --data=~/bot as it is, and gives nothing for a variable that is unset."""
    if not text:
        raise click.BadParameter("It is empty.")
    folder = os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    return _given_here_or_before_the_command(context, option, Path(folder))


data_option = click.option(
    "--data",
    type=click.Path(file_okay=False),
    default="coralbot-data",
    envvar="CORALBOT_DATA",
    show_default=True,
    show_envvar=True,
    callback=_data_folder,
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
