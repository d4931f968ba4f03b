"""How soon a webhook is on disk and acknowledged, at 200 a second, whatever else the bot is doing."""

import time
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from benchmarks.figures import Figure
from benchmarks.inputs import Input, apart, on_each_input
from benchmarks.load import send_at_rate
from benchmarks.serving import Stage, staged
from coralbot.domain import ForgeKind, Repo
from coralbot.sandbox.demo import FORGE_NAMES
from coralbot.sandbox.playback import put_history

RATE = 200
SECONDS, TINY_SECONDS = 5, 0.1
MAX_BACKFILLED = 12_000
TORCH_IMPORT_SECONDS = 4


class Flood:
    """Each webhook opens another pull request."""

    def __init__(self, stage: Stage, seconds: float) -> None:
        self._stage = stage
        self._pulls = [stage.open_pull() for _ in range(int(RATE * seconds))]
        self._webhooks = [(dict(each.headers), each.body) for each in stage.forge.outbox]
        stage.forge.outbox.clear()

    def measure(self, during: str) -> list[Figure]:
        bot, kind = self._stage.bot, self._stage.forge.kind
        statuses, delays = zip(*apart(send_at_rate, bot.url(kind), self._webhooks, RATE), strict=True)
        keys = {
            each.listing.repo.name: each.listing.repo.key for each in bot.queue.repos.of(self._stage.tenant)
        }
        stored = (bot.queue.deliveries.about(keys[pull.repo.full_name], pull.number) for pull in self._pulls)
        if set(statuses) != {202} or not all(stored):
            raise bot.failure("A webhook was refused, or acknowledged and not stored.")
        name = f"{FORGE_NAMES[kind]}, {during}"
        return [
            Figure(f"{name}: median", np.median(delays), "ms"),
            Figure(f"{name}: p99", np.percentile(delays, 99), "ms", at_most=25),
        ]


def while_answering(given: Input, kind: ForgeKind) -> list[Figure]:
    with staged(given, kind) as stage:
        return Flood(stage, TINY_SECONDS if given.is_tiny else SECONDS).measure("while answering")


def during_backfill(given: Input, kind: ForgeKind) -> list[Figure]:
    """The events are for a paused tenant, so that the backfill, of another, is all that the worker does."""
    with staged(given, kind) as stage:
        flood, queue, repo = Flood(stage, SECONDS), stage.bot.queue, Repo("newcomer/all")
        queue.pauses.put(stage.tenant, int(time.time()))
        past = enumerate(given.past[-(MAX_BACKFILLED // 3 if given.latency else MAX_BACKFILLED) :], 1)
        put_history(stage.forge, [replace(change, repo=repo, number=number) for number, change in past])
        newcomer = stage.forge.state.repos[repo.name]
        tenant = stage.forge.tenant_of(newcomer)
        stage.forge.open_pull(newcomer, MAX_BACKFILLED + 1, "dev-1", "Be noticed", "", ["README"])
        stage.deliver()
        stage.bot.wait(lambda: any(each.has_begun for each in queue.backfills.of(tenant)))
        [before] = queue.backfills.of(tenant)
        figures = flood.measure("during backfill")
        [after] = queue.backfills.of(tenant)
        if after.is_done or after.imported == before.imported:
            raise stage.bot.failure("The backfill did not run throughout. Use a longer history.")
        return figures


def during_training(given: Input, kind: ForgeKind) -> list[Figure]:
    """The worker answers meanwhile."""
    with staged(given, kind, is_training=True) as stage:
        flood, bot = Flood(stage, SECONDS), stage.bot
        trainer = bot.wait(lambda: bot.family("train"))[0]
        bot.wait(lambda: trainer.cpu_times().user > TORCH_IMPORT_SECONDS)
        figures = flood.measure("while answering and training")
        if not trainer.is_running():
            raise bot.failure("The training did not run throughout. Use a longer history.")
        return figures


@on_each_input(has_small=False)
def main(given: Input) -> Iterator[Figure]:
    """Send 200 webhooks a second: while the bot answers them, during a backfill, and during a training."""
    if given.is_tiny:
        yield from while_answering(given, ForgeKind.GITHUB)
        return
    for kind in ForgeKind:
        for scene in (while_answering, during_backfill, during_training):
            yield from scene(given, kind)


if __name__ == "__main__":
    main()
