"""Time one ranking as the bot makes it, beside batcore's TIE, and `coralbot suggest` as a whole process.

The newest changes of each HISTORY arrive one by one: each is stored, ranked by a trained model with reasons,
and stored again with its reviews. With no HISTORY, 13,000 changes are generated.
For TIE, run `pip install --no-deps batcore`.
"""

import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from importlib import import_module
from importlib.util import find_spec, module_from_spec
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple

import click
import numpy as np

from benchmarks.figures import Figure, coralbot, echo_figures, histories
from coralbot.domain import Change
from coralbot.models.reviewers.recommender import Recommender
from coralbot.storage.data_folder import DataFolder, Tenant

RANKINGS = 1_000
WARM_UP = 100
NAMES = 15

Clock = Callable[[], float]
clock_option = click.option("--cpu-time", is_flag=True, help="Count CPU time, for a machine that is busy.")


class Arrival(NamedTuple):
    """In milliseconds."""

    storing: float
    ranking: float


def arrivals(tenant: Tenant, changes: Sequence[Change], clock: Clock) -> Iterator[Arrival]:
    recommender = Recommender(tenant)
    for change in changes:
        opened = replace(change, reviews=(), comments=(), closed_at=None, is_merged=False)
        started = clock()
        tenant.graph.put_changes([opened])
        stored = clock()
        recommender.suggest(opened, change.created_at + 1, NAMES)
        yield Arrival(1_000 * (stored - started), 1_000 * (clock() - stored))
        tenant.graph.put_changes([change])


def suggest_seconds(data: Path, change: Change, cpu_time: bool) -> float:
    options = [
        f"--repo={change.repo.name}",
        f"--title={change.title}",
        *(f"--file={path}" for path in change.files),
    ]
    costs = [coralbot("suggest", f"--data={data}", *options) for _ in range(5)]
    return median(cost.cpu_seconds if cpu_time else cost.seconds for cost in costs)


def tie_milliseconds(old: list[Change], new: list[Change], clock: Clock) -> Iterator[float]:
    # This package imports all its other models, and with them libraries that TIE does not need.
    spec = find_spec("batcore.baselines")
    assert spec is not None
    sys.modules[spec.name] = module_from_spec(spec)
    pulls = [_pull(change) for change in (*old, *new)]
    known = {
        "word_list": sorted({word for pull in pulls for word in pull["title"].split(" ")}),
        "reviewer_list": sorted({person for pull in pulls for person in pull["reviewer_login"]}),
    }
    tie = import_module("batcore.baselines.models.Tie").Tie(known)
    tie.fit(pulls[: len(old)])
    for pull in pulls[len(old) :]:
        started = clock()
        tie.predict(pull, NAMES)
        yield 1_000 * (clock() - started)
        tie.fit([pull])


def _pull(change: Change) -> dict[str, Any]:
    return {
        "type": "pull",
        "date": datetime.fromtimestamp(change.created_at, UTC).replace(tzinfo=None),
        "title": change.title,
        "file_path": list(change.files),
        "owner": [change.author.key] if change.author else [],
        "reviewer_login": [person.key for person in change.reviewers],
    }


def measure(history: list[Change], data: Path, cpu_time: bool) -> Iterator[Figure]:
    clock = time.process_time if cpu_time else time.perf_counter
    count = min(RANKINGS + WARM_UP, len(history) // 5)
    old, new, warm = history[:-count], history[-count:], count // 11
    tenant = DataFolder(data).tenant("local")
    tenant.graph.put_changes(old)
    coralbot("train", "--force", f"--data={data}")
    storing, ranking = np.array(list(arrivals(tenant, new, clock))[warm:]).T
    yield Figure("Ranking, median", np.median(ranking), "ms", at_most=2)
    yield Figure("Ranking, p99", np.percentile(ranking, 99), "ms", at_most=10)
    if find_spec("batcore"):
        tie = list(tie_milliseconds(old, new, clock))[warm:]
        yield Figure("TIE, median", median(tie), "ms")
        yield Figure("TIE, p99", np.percentile(tie, 99), "ms")
        yield Figure("Against TIE, by the median", median(tie) / np.median(ranking), "times", at_least=4)
    else:
        click.echo("batcore is not installed, so TIE was not run.", err=True)
    yield Figure("Storing a new change, median", np.median(storing), "ms")
    yield Figure("coralbot suggest", suggest_seconds(data, new[-1], cpu_time), "s", at_most=0.5)


@click.command(help=__doc__)
@click.argument("paths", metavar="[HISTORY]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@clock_option
def main(paths: tuple[Path, ...], cpu_time: bool) -> None:
    with TemporaryDirectory() as folder:
        for place, (name, history) in enumerate(histories(paths, Path(folder))):
            echo_figures(name, measure(history, Path(folder, str(place)), cpu_time))


if __name__ == "__main__":
    main()
