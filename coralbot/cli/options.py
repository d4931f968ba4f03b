"""Options that many commands share, their output, and checks of the files that they will write."""

import json
import math
import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile
from typing import Any

import click
from click.core import ParameterSource

from coralbot.domain import UserError

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
OUTPUT = click.Path(dir_okay=False, path_type=Path)
SOURCE = click.Path(exists=True, path_type=Path)


def finite(context: click.Context, option: click.Parameter, value: float) -> float:
    """Refuse NaN and infinity in an option, since click's ranges let NaN through."""
    if not math.isfinite(value):
        raise click.BadParameter(f"{value} is not a finite number.")
    return value


def is_given(context: click.Context, name: str) -> bool:
    return context.get_parameter_source(name) is ParameterSource.COMMANDLINE


def _own_or_global(context: click.Context, option: click.Parameter, value: object) -> object:
    """Return the value given after the command's name, or else the one given before it."""
    name = str(option.name)
    return context.parent.params[name] if context.parent and not is_given(context, name) else value


def _data_folder(context: click.Context, option: click.Parameter, text: str) -> object:
    """Parse --data. A shell leaves the ~ in --data=~/bot, and an unset variable gives an empty value."""
    if not text:
        raise click.BadParameter("It is empty.")
    folder = os.path.expanduser(text)  # noqa: PTH111 (Path.expanduser raises for an unknown user)
    return _own_or_global(context, option, Path(folder))


def _tenant_name(context: click.Context, option: click.Parameter, text: str | None) -> object:
    """Parse --tenant, which may name an organisation. A group leaves that to its command and its --data."""
    name = _own_or_global(context, option, text)
    if not isinstance(name, str) or isinstance(context.command, click.Group) or context.resilient_parsing:
        return name
    # Help and completion do without the databases.
    from coralbot.storage.data_folder import DataFolder

    folder = DataFolder(context.params["data"])
    return name if name in folder.tenant_names() else folder.display_names().resolve(name)


data_option = click.option(
    "--data",
    type=click.Path(file_okay=False),
    default="coralbot-data",
    envvar="CORALBOT_DATA",
    show_default=True,
    show_envvar=True,
    is_eager=True,
    callback=_data_folder,
    help="The data folder.",
)
tenant_option = click.option(
    "--tenant",
    metavar="NAME",
    callback=_tenant_name,
    help="The tenant, or its organisation. Needed only where there are several.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")


def common_options(command: Callable[..., Any]) -> Callable[..., Any]:
    """Add --data, --tenant and --json."""
    return data_option(tenant_option(json_option(command)))


def echo_json(result: object) -> None:
    click.echo(json.dumps(result, indent=2))


def echo_progress(message: str) -> None:
    click.echo(message, err=True)


def check_folder(path: Path) -> None:
    """Fail unless a file can be created in the path's folder."""
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent}.")
    try:
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def check_replaceable(
    path: Path, is_replaceable: Callable[[Path], bool], what: str, option: str = "--out"
) -> None:
    """Fail unless the path is new, empty or of a kind that may be replaced by an atomic write."""
    check_folder(path)
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_replaceable(path))):
        raise UserError(f"{path} exists and is no {what}, so it is left as it is. Choose another {option}.")


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """Fail unless each output is writable and distinct from the rest. An output may be a pipe or device."""
    for path in outputs:
        is_new = not os.path.lexists(path)
        try:
            if path.exists() and any(map(path.samefile, inputs)):
                raise UserError(f"{path} is the history itself. Name another file to write.")
            path.open("a").close()
        except OSError as error:
            raise UserError(f"Cannot write {path}: {error.strerror}.") from error
        if is_new:
            path.unlink()
    if len({path.resolve() for path in outputs}) < len(outputs):
        raise UserError("--predictions and --report name the same file.")
