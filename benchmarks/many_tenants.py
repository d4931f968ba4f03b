"""Answer a pull request in each of 1,000 tenants, in processes that may open 1,024 files."""

import resource
import threading
import time
from collections.abc import Iterator

import click

from benchmarks.burst import cpu_seconds, memory_of
from benchmarks.figures import Figure, echo_figures
from benchmarks.inputs import latency_option
from benchmarks.tenants import Site, serving
from coralbot.domain import ForgeKind

MAX_OPEN_FILES = 1_024
PAST = 20
IDLE_SECONDS = 30


def measure(site: Site) -> Iterator[Figure]:
    family, open_files, has_ended = site.bot.family(), [], threading.Event()

    def count_files() -> None:
        while not has_ended.wait(0.05):
            open_files.append(max(each.num_fds() for each in family))

    yield Figure("CPU time of the first sweep and backfill", cpu_seconds(family), "s")
    threading.Thread(target=count_files, daemon=True).start()
    with memory_of(family) as samples:
        seconds = site.seconds_to_answer(range(len(site.repos)))
    has_ended.set()
    if "Too many open files" in (site.bot.folder / "log").read_text():
        raise site.bot.failure("It ran out of open files.")
    yield Figure("All were answered in", seconds, "s")
    yield Figure("Open files of one process, at the peak", max(open_files), "", at_most=MAX_OPEN_FILES)
    yield Figure("Peak memory of all processes", max(each.together for each in samples), "MB", at_most=1_024)
    used = cpu_seconds(family)
    time.sleep(IDLE_SECONDS)
    yield Figure("CPU use when idle", 100 * (cpu_seconds(family) - used) / IDLE_SECONDS, "% of a core")


@click.command(help=__doc__)
@click.option("--tenants", type=click.IntRange(1), default=1_000, show_default=True)
@click.option("--forge", type=click.Choice([*map(str, ForgeKind)]), default="github", show_default=True)
@latency_option
def main(tenants: int, forge: str, latency: float) -> None:
    # The bot inherits the limit.
    resource.setrlimit(resource.RLIMIT_NOFILE, (MAX_OPEN_FILES, MAX_OPEN_FILES))
    with serving({ForgeKind(forge): tenants}, latency, PAST) as [site]:
        echo_figures(f"{tenants:,} generated tenants, {latency:g} s a request", measure(site))


if __name__ == "__main__":
    main()
