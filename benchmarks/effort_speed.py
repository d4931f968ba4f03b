"""How long review effort takes before any training: alone, through a webhook and on the command line."""

import time
from collections.abc import Iterator
from dataclasses import replace
from statistics import median

from benchmarks.answers import seconds_until
from benchmarks.figures import Figure, coralbot
from benchmarks.inputs import FEW_FILES, MANY_FILES, Input, diff_of, on_each_input
from benchmarks.serving import Stage, staged
from coralbot.domain import Change, ForgeKind
from coralbot.models.labels.labeller import Labeller
from coralbot.storage.data_folder import DataFolder

ROUNDS = 3


class Untrained(Input):
    def install(self, data: DataFolder, tenant: str) -> None:
        data.tenant(tenant).graph.put_changes(self.past)


def milliseconds(labeller: Labeller, change: Change) -> float:
    started = time.process_time()
    labeller.forecast(change)
    return 1_000 * (time.process_time() - started)


def measure(stage: Stage, size: int) -> Iterator[Figure]:
    seconds = []
    for _ in range(ROUNDS):
        pull = stage.open_pull(size)
        seconds += seconds_until(stage, lambda pull=pull: pull.comments)
        if not stage.said(pull):
            raise stage.bot.failure("A pull request got no comment.")
    yield Figure(f"Webhook to comment, {size:,} files", median(seconds), "s")

    tenant = stage.bot.data.tenant(stage.tenant)
    change = replace(tenant.graph.changes(limit=1)[0], created_at=int(time.time()))
    cold = [milliseconds(labeller := Labeller(tenant), change) for _ in range(ROUNDS)]
    yield Figure(f"The forecast, {size:,} files, cold cache", median(cold), "ms of CPU")
    warm = [milliseconds(labeller, change) for _ in range(ROUNDS)]
    yield Figure(f"The forecast, {size:,} files", median(warm), "ms of CPU")

    diff = stage.bot.folder / "change.diff"
    diff.write_text(diff_of(pull.patches))
    options = f"--data={stage.bot.data.root}", f"--repo={pull.repo.full_name}", f"--title={pull.title}"
    costs = [coralbot("label", *options, f"--diff={diff}") for _ in range(ROUNDS)]
    yield Figure(f"coralbot label, {size:,} files", median(cost.seconds for cost in costs), "s")
    yield Figure(f"coralbot label, {size:,} files", median(cost.cpu_seconds for cost in costs), "s of CPU")


@on_each_input(has_small=True)
def main(given: Input) -> Iterator[Figure]:
    """Time review effort with the shipped weights, on the GitHub sandbox: the median of three runs."""
    with staged(Untrained(**vars(given)), ForgeKind.GITHUB) as stage:
        for size in (FEW_FILES, MANY_FILES):
            yield from measure(stage, size)


if __name__ == "__main__":
    main()
