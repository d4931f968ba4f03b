"""The calls that the bot makes for one change, in this process and with no forge."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

import click
import numpy as np

from benchmarks.figures import Figure
from benchmarks.inputs import FEW_FILES, MANY_FILES, Input, diff_of, generated_patch, on_each_input
from benchmarks.ranking import NAMES, arrivals
from coralbot.domain import Change
from coralbot.domain.choice import MAX_TURNS
from coralbot.models.labels.labeller import Labeller
from coralbot.models.reviewers.recommender import Recommender
from coralbot.storage.data_folder import LOCAL_TENANT, DataFolder
from coralbot.storage.model_registry import ModelKind

MAX_ARRIVALS = 550
ROUNDS = {FEW_FILES: 21, MANY_FILES: 5}


def just_opened(given: Input, change: Change, size: int) -> Change:
    files = given.files_for(change, size)
    diff = diff_of(dict.fromkeys(files, generated_patch(change.number)))
    return replace(change, files=tuple(files), diff=diff, reviews=(), comments=(), closed_at=None)


def median_milliseconds(call: Callable[[Change], object], changes: Sequence[Change]) -> float:
    """Time the call on each change. It must answer, so that it is not quick for having nothing to do."""
    times = []
    for change in changes:
        started = time.perf_counter()
        if not call(change):
            raise click.ClickException("A call gave no answer.")
        times.append(1_000 * (time.perf_counter() - started))
    return median(times)


@on_each_input(has_small=True)
def main(given: Input) -> Iterator[Figure]:
    """Time ranking, areas and load, labels and review effort, for small and large changes."""
    with TemporaryDirectory(dir=given.work) as folder:
        data = DataFolder(Path(folder))
        given.install(data, LOCAL_TENANT)
        tenant, changes = data.tenant(LOCAL_TENANT), given.held_back[:MAX_ARRIVALS]
        # The first tenth warms the caches.
        timed = list(arrivals(tenant, changes, time.perf_counter))[len(changes) // 10 :]
        storing, ranking = np.array(timed).T
        yield Figure("Storing a change as it comes, median", np.median(storing), "ms")
        yield Figure("Ranking it, median", np.median(ranking), "ms", at_most=2)
        yield Figure("Ranking it, p99", np.percentile(ranking, 99), "ms", at_most=10)

        recommender, labeller = Recommender(tenant), Labeller(tenant)
        turns = [person.key for change in given.past for person in change.reviewers][-MAX_TURNS:]
        rounds = {FEW_FILES: 1} if given.is_tiny else ROUNDS
        samples = {
            size: [just_opened(given, each, size) for each in changes[-n:]] for size, n in rounds.items()
        }

        def figures(name: str, call: Callable[[Change], object]) -> Iterator[Figure]:
            call(samples[FEW_FILES][0])  # Loads the model.
            for size, some in samples.items():
                yield Figure(f"{name}, {size:,} files", median_milliseconds(call, some), "ms")

        def choose(change: Change) -> object:
            return recommender.rank(change, change.created_at + 1, NAMES).choose(3, change.author, turns)

        yield from figures("Ranking", lambda each: recommender.suggest(each, each.created_at + 1, NAMES))
        yield from figures("Ranking with areas and load", choose)
        yield from figures("Labels and review effort", lambda each: labeller.forecast(each).tags)
        tenant.registry.roll_back(tenant.registry.succession(ModelKind.LABELS)[0], to=None)
        yield from figures("Review effort with no model", lambda each: labeller.forecast(each).effort)


if __name__ == "__main__":
    main()
