"""Run the benchmarks with these NAMEs, or all but the long ones, and print each figure beside its target.

With no --history they run on generated changes. `python -m benchmarks.NAME --help` describes one, and gives
its own options.
"""

import compileall
import os
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import coralbot
from benchmarks.inputs import keep_option, latency_option, tiny_option

# These share their trained models, and have a tiny size.
OF_THE_RUNNING_BOT = ("webhooks", "answers", "burst", "commands")
USUAL = (*OF_THE_RUNNING_BOT, "tenants", "status_page", "ranking", "coral", "github_quota")
LONG = ("scale", "soak", "many_tenants", "labels", "effort_speed", "gate", "erasure")
WITH_LATENCY = (*OF_THE_RUNNING_BOT, "tenants", "many_tenants", "soak", "effort_speed")
READING_HISTORIES = (
    *OF_THE_RUNNING_BOT,
    "ranking",
    "coral",
    "github_quota",
    "gate",
    "erasure",
    "effort_speed",
)


@click.command(help=__doc__, epilog=f"\b\nUsual: {', '.join(USUAL)}\nLong:  {', '.join(LONG)}")
@click.argument("names", metavar="[NAME]...", nargs=-1, type=click.Choice([*USUAL, *LONG]))
@click.option(
    "--history",
    "histories",
    multiple=True,
    type=click.Path(exists=True, resolve_path=True),
    help="A history file or git clone, in place of the large generated one. Repeatable.",
)
@keep_option
@tiny_option
@latency_option
def main(
    names: tuple[str, ...], histories: tuple[str, ...], keep: Path | None, tiny: bool, latency: float
) -> None:
    if tiny and (histories or not set(names) <= set(OF_THE_RUNNING_BOT)):
        raise click.UsageError(f"--tiny takes no history, and is for {', '.join(OF_THE_RUNNING_BOT)}.")
    # As pip does on installing. Otherwise every process that is timed might compile its modules.
    compileall.compile_dir(Path(coralbot.__file__).parent, quiet=1)
    began, failed = time.monotonic(), []
    with TemporaryDirectory() as scratch:
        shared = [f"--keep={Path(keep or scratch).absolute()}", *(["--tiny"] if tiny else [])]
        for name in names or (OF_THE_RUNNING_BOT if tiny else USUAL):
            minutes, load = (time.monotonic() - began) / 60, os.getloadavg()[0]
            click.echo(f"== {name}, at {minutes:.1f} min ({os.cpu_count()} cores, load {load:.1f})\n")
            options = [*shared] if name in OF_THE_RUNNING_BOT else []
            if name in WITH_LATENCY:
                options.append(f"--latency={latency}")
            if name in READING_HISTORIES:
                options += histories
            # Each has a process of its own, so that none pays for what another has loaded.
            command = [sys.executable, "-m", f"benchmarks.{name}", *options]
            if subprocess.run(command, cwd=Path(__file__).parents[1]).returncode:
                failed.append(name)
    click.echo(f"== All took {(time.monotonic() - began) / 60:.1f} min")
    if failed:
        raise click.ClickException(f"These failed: {', '.join(failed)}. Their reasons are above.")


main(prog_name="python -m benchmarks")
