"""Options that many commands share, and opening the files and folders that they name."""

import json
import math
import os
from collections.abc import Callable, Iterable
from pathlib import Path
from tempfile import TemporaryFile
from typing import TYPE_CHECKING

import click
from click.core import ParameterSource

from coralbot.domain import Change, UserError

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


OUTPUT = click.Path(dir_okay=False, path_type=Path)


def check_folder(path: Path) -> None:
    """That a file can be made beside the path."""
    if not path.parent.is_dir():
        raise UserError(f"There is no folder {path.parent}.")
    try:
        TemporaryFile(dir=path.parent).close()
    except OSError as error:
        raise UserError(f"Cannot write {path}: {error.strerror}.") from error


def check_out(path: Path, is_replaceable: Callable[[Path], bool], what: str) -> None:
    """For a file that is written beside the path, and then takes its place."""
    check_folder(path)
    if path.exists() and not (path.is_file() and (path.stat().st_size == 0 or is_replaceable(path))):
        raise UserError(f"{path} exists and is no {what}, so it is left as it is. Choose another --out.")


def check_outputs(outputs: list[Path], inputs: list[Path]) -> None:
    """For files that are written in place, and so may be pipes or devices."""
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


if TYPE_CHECKING:
    from coralbot.storage.data_folder import DataFolder
    from coralbot.storage.queue import Queue


def existing_folder(data: Path) -> "DataFolder":
    from coralbot.storage.data_folder import DataFolder
    from coralbot.storage.maintenance import database_files

    if not database_files(folder := DataFolder(data)):
        raise UserError(f"There is no bot's data in {data}. Name its data folder with --data.")
    return folder


def open_queue(data: Path, tenant: str | None) -> "Queue":
    """A mistyped name must not look like a pause or an empty queue, while the real bot goes on."""
    from coralbot.operations.status import tenant_names
    from coralbot.storage.queue import Queue

    folder = existing_folder(data)
    queue = Queue.open(folder)
    if tenant is not None and tenant not in (names := tenant_names(folder, queue)):
        raise UserError(f"There is no tenant {tenant!r}. The tenants are: {', '.join(names) or 'none yet'}.")
    return queue


if TYPE_CHECKING:
    from coralbot.storage.data_folder import Tenant
    from coralbot.storage.graph.rules import GraphRules


def with_current_rules(tenant: "Tenant") -> "Tenant":
    """The tenant, once its graph follows the settings. Patterns from a repository's own file stay.

    Away from the settings file the graph keeps the rules that it has, which a running bot may have set.
    """
    from coralbot.config import SETTINGS_FILE, load_local_settings
    from coralbot.storage.graph.rules import GraphRules, read_rules

    is_configured = SETTINGS_FILE.exists() or {"accounts", "ignore"} & load_local_settings().model_fields_set
    if not is_configured and read_rules(tenant.graph.db) != GraphRules():
        return tenant
    rules = _current_rules()
    tenant.graph.use_account_rules(rules.accounts)
    tenant.graph.ignore_branches(None, rules.default_branches.base, rules.default_branches.head)
    return tenant


def counted(changes: Iterable[Change]) -> list[Change]:
    """Changes from a file or a clone, as a graph would give them back. Not for a tenant's graph."""
    from coralbot.storage.graph.nodes import UNKNOWN

    rules = _current_rules()
    return [rules.applied(change, UNKNOWN) for change in changes]


def _current_rules() -> "GraphRules":
    from coralbot.config import load_local_settings
    from coralbot.domain.accounts import IgnoredBranches
    from coralbot.storage.graph.rules import GraphRules

    settings = load_local_settings()
    branches = IgnoredBranches(settings.ignore.base_branches, settings.ignore.head_branches)
    return GraphRules(settings.accounts.rules, branches)
