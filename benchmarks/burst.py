"""A burst of pull requests: how soon it drains, and the memory that serving takes."""

import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import psutil

from benchmarks.figures import Figure
from benchmarks.inputs import Input, on_each_input
from benchmarks.serving import Stage, staged
from coralbot.domain import ForgeKind
from coralbot.sandbox.demo import FORGE_NAMES

PULLS, TINY_PULLS = 40, 3
SAMPLE_SECONDS = 0.02


class Memory(NamedTuple):
    """Resident megabytes. `together` counts the libraries once, and `summed` in each process."""

    together: float
    summed: float
    largest: float


@contextmanager
def memory_of(family: Sequence[psutil.Process]) -> Iterator[list[Memory]]:
    """Samples, for the length of the block."""
    samples, has_ended = [], threading.Event()

    def watch() -> None:
        while not has_ended.wait(SAMPLE_SECONDS):
            sizes = [each.memory_info() for each in family]
            resident, files = [each.rss / 2**20 for each in sizes], [each.shared / 2**20 for each in sizes]
            samples.append(Memory(sum(resident) - sum(files) + max(files), sum(resident), max(resident)))

    threading.Thread(target=watch, daemon=True).start()
    try:
        yield samples
    finally:
        has_ended.set()


def counted_twice(process: psutil.Process) -> float:
    """Its half of the megabytes that it has shared since a fork. They only ever get fewer."""
    lines = Path(f"/proc/{process.pid}/smaps_rollup").read_text().splitlines()
    kilobytes = dict(line.split()[:2] for line in lines)
    return (int(kilobytes["Anonymous:"]) - int(kilobytes["Pss_Anon:"])) / 1_024


def cpu_seconds(family: Sequence[psutil.Process]) -> float:
    return sum(each.cpu_times().user + each.cpu_times().system for each in family)


def measure(stage: Stage, count: int) -> Iterator[Figure]:
    """The worker has not loaded its models yet, so the peak includes that."""
    forge, family = FORGE_NAMES[stage.forge.kind], stage.bot.family()
    pulls = [stage.open_pull() for _ in range(count)]
    started, used = time.perf_counter(), cpu_seconds(family)
    with memory_of(family) as samples:
        stage.settle(every=0.2)
    seconds, used = time.perf_counter() - started, cpu_seconds(family) - used
    stage.check_answered(pulls)
    yield Figure(f"{forge}: {count:,} pull requests in one tenant", 60 * count / seconds, "a minute")
    yield Figure(f"{forge}: the bot's CPU time for each", 1_000 * used / count, "ms")
    peak = Memory(*map(max, zip(*samples, strict=True)))
    together = peak.together - sum(map(counted_twice, family))
    yield Figure(f"{forge}: peak memory of the {len(family)} processes", together, "MB", at_most=600)
    yield Figure(f"{forge}: the same, with shared pages counted in each", peak.summed, "MB")
    yield Figure(f"{forge}: the worker alone", peak.largest, "MB")


@on_each_input(has_small=False)
def main(given: Input) -> Iterator[Figure]:
    """Open 40 pull requests at once in one tenant, on each forge in turn."""
    for kind in [ForgeKind.GITLAB] if given.is_tiny else ForgeKind:
        with staged(given, kind) as stage:
            yield from measure(stage, TINY_PULLS if given.is_tiny else PULLS)


if __name__ == "__main__":
    main()
