"""What the benchmarks share: running a command, and printing each figure beside its target."""

import os
import subprocess
import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

import click
import msgspec
from tabulate import tabulate

from benchmarks.organisation import Organisation
from coralbot.domain import Change
from coralbot.importers.sources import read_changes

QUICK_SIZE = 13_000


class Figure(NamedTuple):
    name: str
    value: float
    unit: str
    at_most: float | None = None
    at_least: float | None = None

    def row(self) -> list[str]:
        target, is_met = "", None
        if self.at_most is not None:
            target, is_met = f"at most {self.at_most:,g}", self.value <= self.at_most
        if self.at_least is not None:
            target, is_met = f"at least {self.at_least:,g}", self.value >= self.at_least
        value = f"{self.value:,.0f}" if self.value >= 100 else f"{self.value:.3g}"
        return [self.name, f"{value} {self.unit}", target, {None: "", True: "met", False: "MISSED"}[is_met]]


def echo_figures(title: str, figures: Iterable[Figure]) -> None:
    """Print a table. If a measurement fails, the figures before it are still printed."""
    rows = []
    try:
        for figure in figures:
            rows.append(figure.row())
    finally:
        click.echo(tabulate(rows, [title, "Figure", "Target", ""]) + "\n")


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


def coralbot(*arguments: object) -> Cost:
    """Runs the command as a user would. Its memory is at least what this process had when it started it."""
    started = time.perf_counter()
    command = [sys.executable, "-m", "coralbot", *map(str, arguments)]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL) as process:
        _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise click.ClickException(f"`coralbot {arguments[0]}` failed.")
    return Cost(time.perf_counter() - started, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1_024)


def write_generated(path: Path, size: int) -> Path:
    with path.open("wb") as file:
        file.writelines(msgspec.json.encode(record) + b"\n" for record in Organisation(size).records())
    return path


def histories(paths: Iterable[Path], folder: Path) -> Iterable[tuple[str, list[Change]]]:
    """Each by name, oldest first. With no paths, a generated one."""
    for path in paths or [write_generated(folder / "generated.jsonl", QUICK_SIZE)]:
        yield path.name.partition(".")[0], sorted(read_changes(path), key=lambda change: change.created_at)
