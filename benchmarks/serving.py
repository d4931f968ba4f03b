"""A real `coralbot serve` beside a sandbox, on loopback."""

import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count, cycle
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import click
import psutil

from benchmarks.inputs import Input, generated_patch
from coralbot import processes
from coralbot.config import ENV_PREFIX
from coralbot.domain import ForgeKind
from coralbot.sandbox.demo import sandbox_for
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.github.sandbox import GitHubSandbox
from coralbot.sandbox.state import Pull, Webhook
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.webhooks.threaded import LOOPBACK, free_port

PATIENCE_SECONDS = 120
SETTINGS = {
    # With no floor on confidence, who is eligible does not depend on the ranker.
    "REVIEWERS__LEAST_PROBABILITY": "0",
    "TRAINING__LABELS_CRON": "off",
}
# Every pull request gets a comment and a label, so that none is quick for having been passed over.
ALWAYS_ANSWERING = {"REVIEWERS__MOST_FILES": "10000", "LABELS__IN_DEPTH_THRESHOLD": "0"}


def environment_for(forges: Sequence[Sandbox], folder: Path, settings: Mapping[str, str]) -> dict[str, str]:
    """Without the user's own settings, so that the sandboxes are all that the bot can reach."""
    return {
        **{name: value for name, value in os.environ.items() if not name.upper().startswith(ENV_PREFIX)},
        **{f"{ENV_PREFIX}{forge.kind.upper()}__THROTTLE_WRITES": "false" for forge in forges},
        **{name: value for forge in forges for name, value in forge.environment(folder).items()},
        **{ENV_PREFIX + name: value for name, value in {**SETTINGS, **settings}.items()},
        "no_proxy": LOOPBACK,
    }


@contextmanager
def unlimited_sandbox(kind: ForgeKind) -> Iterator[Sandbox]:
    with sandbox_for(kind) as forge:
        if isinstance(forge, GitHubSandbox):
            forge.access.hourly_limits["graphql"] = 10**9
        yield forge


class Bot:
    """`coralbot serve`, with its data and its log in `folder`."""

    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        self.folder, self.environment, self.port = folder, environment, free_port()
        self.data = DataFolder(folder / "data")
        self.queue = Queue.open(self.data)
        self.patience_seconds = PATIENCE_SECONDS

    def start(self) -> None:
        with (self.folder / "log").open("a") as log:
            self.process = processes.start(
                ["serve", f"--port={self.port}", "--data=data", "--as-child"],
                cwd=self.folder,
                env=self.environment,
                stderr=log,
            )

    def stop(self) -> None:
        processes.stop([self.process])

    def url(self, kind: ForgeKind) -> str:
        return f"http://{LOOPBACK}:{self.port}/webhooks/{kind}"

    def family(self, argument: str | None = None) -> list[psutil.Process]:
        """It and its descendants, or those that have this argument."""
        serve, found = psutil.Process(self.process.pid), []
        for each in (serve, *serve.children(recursive=True)):
            with suppress(psutil.NoSuchProcess):
                found += [each] * (argument is None or argument in each.cmdline())
        return found

    def wait(self, condition: Callable[[], Any], every: float = 0.1) -> Any:
        deadline = time.monotonic() + self.patience_seconds
        while not (result := condition()):
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise self.failure("`coralbot serve` has ended or stalled.")
            time.sleep(every)
        return result

    def failure(self, cause: str) -> click.ClickException:
        lines = [
            line for line in (self.folder / "log").read_text().splitlines() if "webhooks.app" not in line
        ]
        return click.ClickException(f"{cause} Its log ends:\n" + "\n".join(lines[-5:]))


class Stage:
    """One tenant with a past, and the pull requests that come next. Their patches are generated."""

    def __init__(self, given: Input, forge: Sandbox, bot: Bot) -> None:
        self.forge, self.bot, self._given = forge, bot, given
        logins = {person.login for change in given.history for person in change.people}
        for name in dict.fromkeys(change.repo.name for change in given.history):
            self.tenant = forge.tenant_of(forge.add_repo(name, logins))
        given.install(bot.data, self.tenant)
        self._arrivals = cycle(given.held_back)
        self._numbers = count(max(change.number for change in given.history) + 1)

    def open_pull(self, size: int | None = None, is_repeat: bool = False) -> Pull:
        """Open the next change that was held back, or the first again. `size` sets the number of files."""
        change = self._given.held_back[0] if is_repeat else next(self._arrivals)
        files = self._given.files_for(change, size) if size else change.files
        repo, author = self.forge.state.repos[change.repo.name.lower()], change.author
        opening = repo, next(self._numbers), author.login if author else "dev-1", change.title, change.body
        return self.forge.open_pull(
            *opening, files, patches=dict.fromkeys(files, generated_patch(change.number))
        )

    def deliver(self) -> None:
        if refused := set(self.forge.deliver(self.bot.url(self.forge.kind))) - {200, 202}:
            raise self.bot.failure(f"A webhook got {refused.pop()}.")

    def settle(self, every: float = 0.02) -> None:
        """Until all is handled, the webhooks that the bot's own writes cause included."""

        def is_settled() -> bool:
            self.deliver()
            if troubled := self.bot.queue.jobs.delayed() + self.bot.queue.jobs.failed():
                raise self.bot.failure(f"A job failed: {troubled[0].cause}")
            return not self.bot.queue.jobs.pending(limit=1) and not self.forge.outbox

        self.bot.wait(is_settled, every)

    def said(self, pull: Pull) -> list[str]:
        return [each.body for each in pull.comments if each.user is self.forge.state.bot]

    def check_answered(self, pulls: Sequence[Pull]) -> None:
        if missed := [pull for pull in pulls if len(self.said(pull)) != 1 or not pull.labels]:
            raise self.bot.failure(f"{len(missed)} of {len(pulls)} got no label, or not one comment.")


@contextmanager
def staged(given: Input, kind: ForgeKind, is_training: bool = False) -> Iterator[Stage]:
    """Started, and idle. One that is training has no ranker yet, and so trains one at once."""
    settings = {**ALWAYS_ANSWERING, "TRAINING__ENABLED": str(is_training)}
    with TemporaryDirectory(dir=given.work) as folder, unlimited_sandbox(kind) as forge:
        bot = Bot(Path(folder), environment_for([forge], Path(folder), settings))
        stage = Stage(given, forge, bot)
        if is_training:
            given.remove_ranker(bot.data.tenant(stage.tenant))
        bot.start()
        try:
            bot.wait(lambda: bot.queue.backfills.of(stage.tenant))
            bot.wait(lambda: Webhook({}, b"").status_at(bot.url(kind)))
            stage.settle()
            forge.latency = given.latency
            yield stage
        finally:
            bot.stop()
