"""Import, train on and serve generated histories of each SIZE, in the proportions of the Coral paper.

The default is 13000. The targets are for the paper's 1300000, which takes 16 GB of disk.
"""

import json
import resource
import time
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from itertools import islice
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.figures import QUICK_SIZE, Cost, Figure, coralbot, echo_figures, write_generated
from benchmarks.ranking import RANKINGS, WARM_UP, arrivals, clock_option, suggest_seconds
from coralbot.domain import Person, Repo
from coralbot.domain.relations import NodeKind
from coralbot.importers.history import read_history
from coralbot.storage.data_folder import DataFolder

PANELS = {
    "Time, in minutes": ("Import", "Training"),
    "Peak memory, in MB": ("Import's memory", "Training's memory", "Serving's memory"),
    "One event, in ms": ("Storing, median", "Ranking, median", "Ranking, p99"),
}


def generate(folder: Path, size: int) -> None:
    """The newest changes go to a file of their own, to arrive later."""
    with write_generated(folder / "old.jsonl", size).open("r+b") as file:
        end = sum(map(len, islice(file, size - RANKINGS - WARM_UP)))
        (folder / "new.jsonl").write_bytes(file.read())
        file.truncate(end)


def serve(folder: Path, launched: float, cpu_time: bool) -> list[Figure]:
    """In a new process, so that it starts cold and its memory is its own."""
    tenant, new = DataFolder(folder / "data").tenant("local"), read_history(folder / "new.jsonl")
    tenant.graph.prepare_for_serving()
    # Under new numbers, since a run that resumes finds the changes of the one before.
    new = [replace(change, number=change.number + int(launched * 10_000)) for change in new]
    events = arrivals(tenant, new, time.process_time if cpu_time else time.perf_counter)
    next(events)
    ready = time.process_time() if cpu_time else time.time() - launched
    storing, ranking = np.array(list(events)[WARM_UP:]).T
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1_024
    return [
        Figure("From a restart to the first ranking", ready, "s", at_most=10),
        Figure("Storing, median", np.median(storing), "ms"),
        Figure("Ranking, median", np.median(ranking), "ms"),
        Figure("Ranking, p99", np.percentile(ranking, 99), "ms", at_most=25),
        Figure("Serving's memory", megabytes, "MB", at_most=500),
        Figure("coralbot suggest", suggest_seconds(folder / "data", new[-1], cpu_time), "s"),
        Figure("Repositories", len(tenant.graph.nodes.identities(Repo)), ""),
        Figure("People", len(tenant.graph.nodes.identities(Person)), ""),
        Figure("Files", tenant.graph.db.table("nodes").count_where("kind = ?", [NodeKind.FILE]), ""),
        Figure("On disk", sum(path.stat().st_size for path in tenant.folder.rglob("*")) / 2**20, "MB"),
    ]


def once(folder: Path, command: str, *arguments: object) -> Cost:
    """A command that an earlier run finished in this folder is not run again."""
    path = folder / f"{command}.json"
    if not path.exists():
        path.write_text(json.dumps(coralbot(command, *arguments, f"--data={folder / 'data'}")))
    return Cost(*json.loads(path.read_text()))


def measure(folder: Path, size: int, cpu_time: bool) -> list[Figure]:
    folder.mkdir(parents=True, exist_ok=True)
    with ProcessPoolExecutor(1, get_context("spawn"), max_tasks_per_child=1) as apart:
        if not (folder / "new.jsonl").exists():
            apart.submit(generate, folder, size).result()
        imported, trained = once(folder, "import", folder / "old.jsonl"), once(folder, "train", "--force")
    with ProcessPoolExecutor(1, get_context("spawn")) as apart:
        served = apart.submit(serve, folder, time.time(), cpu_time).result()
    minutes = [(cost.cpu_seconds if cpu_time else cost.seconds) / 60 for cost in (imported, trained)]
    return [
        Figure("Import", minutes[0], "min", at_most=20),
        Figure("Import's memory", imported.megabytes, "MB"),
        Figure("Training", minutes[1], "min", at_most=10),
        Figure("Training's memory", trained.megabytes, "MB", at_most=4_096),
        *served,
    ]


def draw(results: dict[int, dict[str, float]], path: Path) -> None:
    from matplotlib.figure import Figure as Plot

    plot, sizes = Plot(figsize=(10, 3.2), layout="constrained"), sorted(results)
    for axes, (title, names) in zip(plot.subplots(1, len(PANELS)), PANELS.items(), strict=True):
        for name in names:
            axes.loglog(sizes, [results[size][name] for size in sizes], "o-", label=name)
        start = results[sizes[0]][names[0]]
        axes.loglog(
            sizes, [start * size / sizes[0] for size in sizes], ":", c="grey", label="In step with the data"
        )
        axes.minorticks_off()
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.set(title=title, xlabel="Generated changes")
        axes.legend(fontsize="small", frameon=False)
    plot.savefig(path, dpi=80)


@click.command(help=__doc__)
@click.argument("sizes", metavar="[SIZE]...", nargs=-1, type=click.IntRange(3_000))
@click.option("--plot", type=click.Path(dir_okay=False, path_type=Path), help="Draw the growth, as a PNG.")
@click.option("--keep", type=click.Path(file_okay=False, path_type=Path), help="Work here, and resume here.")
@clock_option
def main(sizes: tuple[int, ...], plot: Path | None, keep: Path | None, cpu_time: bool) -> None:
    results = {}
    for size in sizes or [QUICK_SIZE]:
        with TemporaryDirectory() as folder:
            figures = measure(Path(keep or folder, str(size)), size, cpu_time)
        echo_figures(f"{size:,} generated changes", figures)
        results[size] = {figure.name: figure.value for figure in figures}
    if plot:
        draw(results, plot)


if __name__ == "__main__":
    main()
