"""Run the benchmarks with these NAMEs, or all but the long ones, and print each figure beside its target.

With no --history they run on generated changes. `python -m benchmarks.NAME --help` describes one, and gives
its own options.
"""

import compileall
import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TextIO

import click

import coralbot
from benchmarks.inputs import keep_option, latency_option, tiny_option

# These share their trained models.
ON_EACH_INPUT = ("library", "answers", "webhooks", "burst", "commands")
WITH_TINY_SIZE = (*ON_EACH_INPUT, "status_page", "outcomes_page")
USUAL = (*WITH_TINY_SIZE, "tenants")
LONG = (
    "ranking",
    "coral",
    "github_quota",
    "effort_speed",
    "scale",
    "soak",
    "many_tenants",
    "labels",
    "gate",
    "erasure",
)
WITH_LATENCY = (*ON_EACH_INPUT, "tenants", "many_tenants", "soak", "effort_speed")
READING_HISTORIES = (*ON_EACH_INPUT, "ranking", "coral", "github_quota", "effort_speed", "gate", "erasure")


def run_benchmark(name: str, options: Sequence[str], on_line: Callable[[str], None]) -> bool:
    """Return whether it succeeded. It has a process of its own, and so pays for nothing another loaded."""
    command = [sys.executable, "-m", f"benchmarks.{name}", *options]
    with subprocess.Popen(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, text=True) as child:
        for line in child.stdout or ():
            on_line(line.rstrip())
    return child.returncode == 0


def summary(lines: Sequence[str]) -> Iterator[str]:
    """Yield every figure that has a target, under the heading of its table."""
    heading = ""
    for previous, line in pairwise(lines):
        if line.startswith("--"):
            heading = f"\n{previous}\n{line}"
        elif line.endswith((" met", " MISSED")):
            yield f"{heading}\n{line}" if heading else line
            heading = ""


@click.command(help=__doc__, epilog=f"\b\nUsual: {', '.join(USUAL)}\nLong:  {', '.join(LONG)}")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice([*USUAL, *LONG]))
@click.option(
    "--history",
    "histories",
    multiple=True,
    type=click.Path(exists=True, resolve_path=True),
    help="A history file or git clone, in place of the large generated one. Repeatable.",
)
@click.option("--out", type=click.File("w", lazy=False), help="Also write each table here, as it ends.")
@keep_option
@tiny_option
@latency_option
def main(
    names: tuple[str, ...],
    histories: tuple[str, ...],
    out: TextIO | None,
    keep: Path | None,
    tiny: bool,
    latency: float,
) -> None:
    if tiny and (histories or not set(names) <= set(WITH_TINY_SIZE)):
        raise click.UsageError(f"--tiny takes no history, and is for {', '.join(WITH_TINY_SIZE)}.")
    # As pip does on installing. Otherwise every process that is timed might compile its modules.
    compileall.compile_dir(Path(coralbot.__file__).parent, quiet=1)
    began, lines, failed = time.monotonic(), [], []

    def write(line: str) -> None:
        lines.append(line)
        click.echo(line)
        if out:
            click.echo(line, out)

    with TemporaryDirectory() as scratch:
        for name in names or (WITH_TINY_SIZE if tiny else USUAL):
            minutes, load = (time.monotonic() - began) / 60, os.getloadavg()[0]
            write(f"== {name}, at {minutes:.1f} min ({os.cpu_count()} cores, load {load:.1f})\n")
            options = ["--tiny"] if tiny else []
            if name in ON_EACH_INPUT:
                options.append(f"--keep={Path(keep or scratch).absolute()}")
            if name in WITH_LATENCY:
                options.append(f"--latency={latency}")
            if name in READING_HISTORIES:
                options += histories
            if not run_benchmark(name, options, write):
                failed.append(name)
                write(f"== {name} failed\n")
    write("\n".join(["== The figures that have targets", *summary(lines)]))
    write(f"\n== All took {(time.monotonic() - began) / 60:.1f} min")
    if failed:
        raise click.ClickException(f"These failed: {', '.join(failed)}. Their reasons are above.")


if __name__ == "__main__":
    main(prog_name="python -m benchmarks")
