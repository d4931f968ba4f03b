"""Many tenants at once: the instance's throughput, and how long one tenant waits for another."""

import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import replace
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory

import click

from benchmarks.burst import cpu_seconds
from benchmarks.figures import Figure, echo_figures
from benchmarks.inputs import latency_option
from benchmarks.serving import Bot, environment_for, unlimited_sandbox
from coralbot.domain import ForgeKind, Repo
from coralbot.sandbox.demo import FORGE_NAMES
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.sample import generate_history
from coralbot.sandbox.state import Pull, Webhook

TENANTS, PULLS = 20, 300
PAST = 60
SLOW_SECONDS = 10
THROTTLED_PULLS = 8


class Site:
    """One sandbox's tenants, each with a repository and a short generated past. No model is trained."""

    def __init__(self, forge: Sandbox, bot: Bot, tenants: int, past: int) -> None:
        self.forge, self.bot = forge, bot
        history = generate_history(past, end=int(time.time()))
        logins = {person.login for change in history for person in change.people}
        self.repos = [forge.add_repo(f"org-{number}/shop", logins) for number in range(tenants)]
        for repo in self.repos:
            tenant = bot.data.tenant(forge.tenant_of(repo))
            tenant.graph.put_changes([replace(change, repo=Repo(repo.full_name)) for change in history])
            tenant.close()
        self._samples, self._numbers = cycle(history), count(past + 1)

    def open_pulls(self, places: Sequence[int]) -> list[Pull]:
        """Open one in the tenant at each of these places, and send the webhooks."""
        pulls = [
            self.forge.open_pull(
                self.repos[place], number, sample.author.login, sample.title, "", sample.files
            )
            for place, number, sample in zip(places, self._numbers, self._samples, strict=False)
        ]
        if set(self.forge.deliver(self.bot.url(self.forge.kind))) - {200, 202}:
            raise self.bot.failure("A webhook was refused.")
        return pulls

    def seconds_to_answer(self, places: Sequence[int]) -> float:
        started = time.perf_counter()
        pulls = self.open_pulls(places)
        self.bot.wait(lambda: all(pull.comments for pull in pulls), every=0.02)
        if any(len(pull.comments) > 1 for pull in pulls):
            raise self.bot.failure("A pull request got two comments.")
        return time.perf_counter() - started


@contextmanager
def serving(
    tenants: Mapping[ForgeKind, int], latency: float, past: int = PAST, is_throttled: bool = False
) -> Iterator[list[Site]]:
    """Start one bot for this many tenants on each forge, and wait until it is idle."""
    with TemporaryDirectory() as folder, ExitStack() as stack:
        forges = [stack.enter_context(unlimited_sandbox(kind)) for kind in tenants]
        # A repository is known by its host and id, and both sandboxes have one host.
        for _ in range(100_000):
            forges[-1].state.new_id()
        # The scheduler looks at every tenant as usual, and starts no training.
        settings = {"TRAINING__REVIEWERS_CRON": "off"}
        settings |= {f"{kind.upper()}__THROTTLE_WRITES": str(is_throttled) for kind in tenants}
        bot = Bot(Path(folder), environment_for(forges, Path(folder), settings))
        bot.patience_seconds += sum(tenants.values())
        sites = [Site(forge, bot, tenants[forge.kind], past) for forge in forges]
        bot.start()
        stack.callback(bot.stop)
        bot.wait(lambda: Webhook({}, b"").status_at(bot.url(forges[0].kind)))
        bot.wait(lambda: len(bot.queue.tenants.all()) == sum(tenants.values()), every=0.5)
        bot.wait(lambda: not bot.queue.jobs.pending(limit=1))
        for forge in forges:
            forge.latency = latency
        yield sites


def throughput(site: Site) -> Iterator[Figure]:
    name, family = FORGE_NAMES[site.forge.kind], site.bot.family()
    used = cpu_seconds(family)
    seconds = site.seconds_to_answer([place % TENANTS for place in range(PULLS)])
    title = f"{name}: {PULLS} pull requests in {TENANTS} tenants, from cold"
    yield Figure(title, 60 * PULLS / seconds, "a minute", at_least=600)
    yield Figure(f"{name}: the bot's CPU time for each", 1_000 * (cpu_seconds(family) - used) / PULLS, "ms")


def waits(github: Site, gitlab: Site) -> Iterator[Figure]:
    github.bot.wait(lambda: not github.bot.queue.jobs.pending(limit=1))
    yield Figure("A tenant's wait, alone", github.seconds_to_answer([0]), "s")
    graph = github.bot.data.tenant(github.forge.tenant_of(github.repos[1])).graph_path
    with closing(sqlite3.connect(graph, isolation_level=None)) as importer:
        importer.execute("BEGIN IMMEDIATE")
        github.open_pulls([1] * 10)
        yield Figure(
            "While another's graph is locked, as by an import", github.seconds_to_answer([0]), "s", 2
        )
    latency, gitlab.forge.latency = gitlab.forge.latency, SLOW_SECONDS
    gitlab.open_pulls([place % TENANTS for place in range(5 * TENANTS)])
    time.sleep(1)
    yield Figure(
        f"While the other forge takes {SLOW_SECONDS} s a reply", github.seconds_to_answer([0]), "s", 2
    )
    gitlab.forge.latency = latency


def wait_beside_throttled(github: Site) -> Figure:
    """A job sleeps out the second between two writes, and keeps its thread meanwhile."""
    github.seconds_to_answer([0])
    others = github.open_pulls([*range(1, TENANTS)] * THROTTLED_PULLS)
    github.bot.wait(lambda: any(pull.comments for pull in others))
    return Figure("While the throttle holds all other tenants", github.seconds_to_answer([0]), "s", 2)


def measure(latency: float) -> Iterator[Figure]:
    with serving(dict.fromkeys(ForgeKind, TENANTS), latency) as (github, gitlab):
        yield from throughput(github)
        yield from throughput(gitlab)
        yield from waits(github, gitlab)
    with serving({ForgeKind.GITHUB: TENANTS}, latency, is_throttled=True) as [github]:
        yield wait_beside_throttled(github)


@click.command(help=__doc__)
@latency_option
def main(latency: float) -> None:
    echo_figures(f"generated, {latency:g} s a request", measure(latency))


if __name__ == "__main__":
    main()
