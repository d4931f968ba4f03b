"""Checking the files that a command will write, before any long work."""

import os
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryFile

import click

from coralbot.domain import UserError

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
