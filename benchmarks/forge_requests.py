"""The requests that polling and a GitLab import take, counted by the sandbox on generated repositories.

python -m benchmarks.forge_requests polling github|gitlab [--repos 1000] [--tenants 1]
python -m benchmarks.forge_requests import [--changes 10000]
"""

import os
import random
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import click
from flask import request

from coralbot.bot.worker import Worker
from coralbot.config import load_settings
from coralbot.domain import DAY, ForgeKind
from coralbot.forges.hosts import connect
from coralbot.sandbox.demo import sandbox_for
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.state import Pull, Repo
from coralbot.storage.data_folder import DataFolder

PEOPLE = [f"dev-{number}" for number in range(1, 21)]
SWEEP_SECONDS = 60
SHARE_CHANGED_EACH_HOUR = 0.05


class PollingBot:
    """A worker that polls a sandbox, on a clock that moves only from one sweep to the next."""

    def __init__(self, forge: Sandbox, folder: Path) -> None:
        self.forge, self.data, self.now = forge, DataFolder(folder / "data"), time.time()
        self.requests: Counter[str] = Counter()
        forge.clock, forge.sends_webhooks = lambda: self.now, False
        forge.app.before_request(
            lambda: self.requests.update(["GraphQL" if "graphql" in request.path else "REST"])
        )
        prefix = f"CORALBOT_{forge.kind.upper()}"
        os.environ.update(forge.environment(folder), CORALBOT_WATCHING__SWEEP_SECONDS=str(SWEEP_SECONDS))
        os.environ.update({f"{prefix}__POLLING": "true", f"{prefix}__THROTTLE_WRITES": "false"})
        settings = load_settings()
        self.worker = Worker(self.data, settings, connect(settings), lambda: self.now)

    def sweep(self) -> None:
        self.now += SWEEP_SECONDS
        self.worker.periodic.run_due("sweep")
        while self.worker.run_next():
            pass

    def add_merged(self, repo: Repo, number: int, body: str = "") -> Pull:
        author, *reviewers = random.Random(number).sample(PEOPLE, 4)
        pull = self.forge.open_pull(repo, number, author, "Tidy look-ups", body, ["src/a.py", "src/b.py"])
        for login in reviewers:
            self.forge.review(pull, login)
        self.forge.close(pull, is_merged=True)
        return pull


@contextmanager
def polling_bot(kind: ForgeKind) -> Iterator[PollingBot]:
    with tempfile.TemporaryDirectory() as folder, sandbox_for(kind) as forge:
        yield PollingBot(forge, Path(folder))


@click.group()
def main() -> None:
    pass


@main.command()
@click.argument("kind", type=ForgeKind)
@click.option("--repos", default=1_000)
@click.option("--tenants", default=1)
def polling(kind: ForgeKind, repos: int, tenants: int) -> None:
    """Count an hour's requests, while 5% of the repositories each get a new pull request."""
    with polling_bot(kind) as bot:
        homes = [bot.forge.add_repo(f"org-{n % tenants}/repo-{n}", PEOPLE) for n in range(repos)]
        changed, sweeps = homes[: round(repos * SHARE_CHANGED_EACH_HOUR)], 3_600 // SWEEP_SECONDS
        for repo in changed:
            bot.add_merged(repo, 1)
        bot.now += 3_600
        bot.sweep()
        # By then the daily checks have spread out, and are in their busiest hours.
        bot.now += DAY // 2 - SWEEP_SECONDS
        bot.requests.clear()
        pulls = []
        for sweep in range(sweeps):
            for repo in changed[sweep::sweeps]:
                pulls.append(bot.forge.open_pull(repo, 2, "dev-1", "Tidy", "", ["src/a.py"]))
            bot.sweep()
        answered = sum(1 for pull in pulls if pull.comments)
        click.echo(
            f"{bot.requests.total():,} requests {dict(bot.requests)}; {answered} of {len(pulls)} answered"
        )


@main.command("import")
@click.option("--changes", default=10_000)
def import_history(changes: int) -> None:
    """Count an import's requests. Each change has a label, half close an issue, and a tenth move a file."""
    with polling_bot(ForgeKind.GITLAB) as bot:
        forge, repo = bot.forge, bot.forge.add_repo("example/shop", PEOPLE)
        bot.now -= changes * 600 + DAY
        for number in range(1, changes + 1):
            bot.now += 600
            issue = forge.open_issue(repo, changes + number, "dev-1", "Slow", "") if number % 2 else None
            pull = bot.add_merged(repo, number, f"Fixes #{issue.number}" if issue else "")
            pull.renamed_from = {} if number % 10 else {"src/b.py": "src/old.py"}
            forge.label(pull, "dev-2", "bug")
        bot.now += DAY
        graph, until_stored = bot.data.tenant(forge.tenant_of(repo)).graph, 0
        bot.worker.periodic.run_due("sweep")
        while bot.worker.run_next():
            if not until_stored and graph.count_changes() == changes:
                until_stored = bot.requests.total()
        click.echo(
            f"{until_stored:,} requests until all {changes:,} are stored; {bot.requests.total():,} in all"
        )


if __name__ == "__main__":
    main()
