"""A soak on loopback: one `coralbot serve` for both sandboxes, under kills and faulty replies.

    python -m benchmarks.soak [--deliveries 10000] [--seed 0] [--latency 0.2] [--keep FOLDER]

The seed fixes each stream of choices. Where a kill lands, and which request meets a fault, depends on timing.
"""

import json
import os
import random
import sys
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest.mock import patch

import click

from benchmarks.inputs import latency_option, serve_label_bundle, tiny_label_bundle
from benchmarks.serving import environment_for, unlimited_sandbox
from benchmarks.soak_crowd import ADD_SECONDS, Crowd
from benchmarks.soak_faults import MortalBot, Weather
from coralbot.bot.sync.backfill import Backfill
from coralbot.bot.tenants import kind_of
from coralbot.cli.options import echo_progress
from coralbot.config import ENV_PREFIX, load_settings
from coralbot.domain import ForgeKind
from coralbot.forges.hosts import connect
from coralbot.models.live import serving_model
from coralbot.storage.damage import damage_in
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import connect as connect_to_file
from coralbot.storage.maintenance import database_files
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import Task
from coralbot.storage.state import BotState

BATCH = 25
REPEATED_SHARE = 0.2
MAX_PENDING = 40
KILL_SHARE = 1 / 100
ROLES = {"worker": 4, "web": 3, "trainer": 3, "everything": 0.5}


class Soak:
    """A short one has no request that hangs, waits for no training to end, and kills each process once."""

    def __init__(self, folder, stack, seed, latency, is_short):
        self.folder, self.rng, self.is_short = folder, random.Random(seed), is_short
        self.crowds, self.weather = {}, {}
        for kind in ForgeKind:
            forge = stack.enter_context(unlimited_sandbox(kind))
            # A repository is known by its host and id, and both sandboxes have one host.
            for _ in range(len(self.crowds) * 100_000):
                forge.state.new_id()
            self.crowds[kind] = Crowd(forge, seed, 30 if is_short else 300)
            self.weather[kind] = Weather(forge, f"{seed} {kind}", 0 if is_short else 2, latency)
        self.tenants = [each.forge.tenant_of(repo) for each in self.crowds.values() for repo in each.repos]
        self.environment = environment_for([each.forge for each in self.crowds.values()], folder, {})
        self.bot = MortalBot(folder, self.environment)
        self.data, self.queue = self.bot.data, self.bot.queue
        bundle = tiny_label_bundle(folder)
        for tenant in map(self.data.tenant, self.tenants):
            tenant.graph.count_changes()
            serve_label_bundle(tenant, bundle)
        self.sent, self.acknowledged, self.replies = [], Counter(), Counter()
        self.bot.start()
        stack.callback(self.bot.stop)

    def run(self, deliveries, say):
        # Until a repository is watched, what happens in it is history, which is never answered.
        self.bot.wait(lambda: all(self.queue.backfills.of(name) for name in self.tenants))
        kills = self._plan_kills(deliveries)
        while len(self.sent) < deliveries:
            self._deliver(self._batch())
            while kills and kills[0][0] <= len(self.sent):
                self._kill(kills.pop(0)[1])
            self.bot.wait(lambda: self._due_jobs() < MAX_PENDING)
            say(f"{len(self.sent):,} deliveries, {self.bot.kills.total()} kills")
        self.bot.wait(lambda: not self._due_jobs())
        for kind, crowd in self.crowds.items():
            with self.weather[kind].lock:
                self.weather[kind].is_calm = True
                crowd.tempt()
        self._deliver(self._outboxes())
        timers = BotState.open(self.data).follow_up_timers

        def has_work():
            # A timer becomes a job, and a job can set a timer.
            soon = int(time.time()) + 2 * ADD_SECONDS
            return timers.due(soon) or self.queue.jobs.pending() or timers.due(soon)

        self.bot.wait(lambda: not has_work())
        if not self.is_short:
            say("Letting a training end")
            self._train_to_the_end()
        self.bot.stop()

    def _plan_kills(self, deliveries):
        if self.is_short:
            # A new worker looks for trainings at once, where one that runs looks every 30 seconds.
            return [(deliveries // 4, "worker"), (deliveries // 4, "trainer"), (deliveries // 2, "web")]
        roles = self.rng.choices([*ROLES], [*ROLES.values()], k=int(deliveries * KILL_SHARE))
        return sorted((self.rng.randrange(deliveries), role) for role in roles)

    def _kill(self, role):
        if role == "trainer":
            self._request_training()
        if role == "worker":
            # A worker that is still starting has nothing to lose.
            done = self.queue.jobs.counts().done
            self.bot.wait(lambda: self.queue.jobs.counts().done > done or not self._due_jobs())
            time.sleep(self.rng.random() / 10)
        if role == "web":
            self._deliver(self._batch(), kill_web=True)
        else:
            self.bot.wait(lambda: self.bot.kill(role, self.rng))

    def _request_training(self):
        """Otherwise one that was killed would wait ten minutes."""
        for name in self.tenants:
            self.data.tenant(name).trainings.request(ModelKind.REVIEWERS, "the soak", int(time.time()))

    def _train_to_the_end(self):
        self._request_training()
        registries = [self.data.tenant(name).registry for name in self.tenants]
        before = self._count_models(registries)
        self.bot.wait(lambda: self._count_models(registries) > before)

    def _count_models(self, registries):
        return sum(len(each.models(ModelKind.REVIEWERS)) for each in registries)

    def _batch(self):
        """Shuffled, with some twice and one from long ago."""
        for kind in self.rng.choices(list(ForgeKind), k=BATCH):
            with self.weather[kind].lock:
                self.crowds[kind].act()
        new = self._outboxes()
        late = self.rng.sample(self.sent, min(len(self.sent), 1))
        batch = new + self.rng.sample(new, int(REPEATED_SHARE * len(new))) + late
        return self.rng.sample(batch, len(batch))

    def _outboxes(self):
        webhooks = []
        for kind, crowd in self.crowds.items():
            with self.weather[kind].lock:
                webhooks += [(kind, each) for each in crowd.forge.outbox]
                crowd.forge.outbox.clear()
        return webhooks

    def _deliver(self, batch, kill_web=False):
        """From several threads, so that a kill finds requests in flight."""
        with ThreadPoolExecutor(4) as pool:
            statuses = pool.map(self._send_until_answered, batch)
            if kill_web:
                time.sleep(self.rng.random() / 20)
                self.bot.wait(lambda: self.bot.kill("web", self.rng))
            for (_, webhook), status in zip(batch, statuses, strict=True):
                self.replies[status] += 1
                if status == 202:
                    headers = webhook.headers
                    self.acknowledged[headers.get("X-GitHub-Delivery") or headers["Idempotency-Key"]] += 1
        self.sent += batch

    def _send_until_answered(self, delivery):
        kind, webhook = delivery
        return self.bot.wait(lambda: webhook.status_at(self.bot.url(kind)))

    def _due_jobs(self):
        return sum(job.task is Task.EVENT and not job.cause for job in self.queue.jobs.pending())

    def outcome(self):
        problems = [*self._queue_problems(), *self._data_problems(), *self._log_problems()]
        return {
            "deliveries": len(self.sent),
            "replies": dict(self.replies),
            "kills": dict(self.bot.kills),
            "faults": {kind: dict(each.counts) for kind, each in self.weather.items()},
            "forges": {kind: each.counts() for kind, each in self.crowds.items()},
            "problems": problems + [each for crowd in self.crowds.values() for each in crowd.problems()],
        }

    def _queue_problems(self):
        yield from (f"a delivery got {status}" for status in self.replies.keys() - {200, 202})
        rows = connect_to_file(self.data.root / "queue.db").execute("SELECT id FROM deliveries")
        lost = self.acknowledged - Counter(each for (each,) in rows)
        yield from (f"delivery {each} was acknowledged and not stored" for each in lost)
        yield from (f"{job.event.subject} failed: {job.cause}" for job in self.queue.jobs.failed())

    def _data_problems(self):
        yield from (f"{path}: {damage}" for path in database_files(self.data) if (damage := damage_in(path)))
        clean = DataFolder(self.folder / "clean")
        # Only the bot's own record says which reviews it prompted.
        state = BotState.open(self.data)
        with patch.dict(os.environ, self.environment, clear=True):
            hosts = connect(load_settings(self.folder / "coralbot.yaml"))
            for name in self.tenants:
                served, archive = self.data.tenant(name), hosts[kind_of(name)].forge(name)
                repo = archive.repositories()[0].repo
                backfill = Backfill(archive, repo, clean.tenant(name), Queue.open(clean).backfills, state)
                while not backfill.step(0).is_done:
                    pass
                if odd := served.graph.describe() ^ backfill.tenant.graph.describe():
                    yield f"the graph of {name} differs from a clean import, for example in {odd.pop()}"
                yield from filter(None, (serving_model(served, kind).damage for kind in ModelKind))

    def _log_problems(self):
        secrets = [value for name, value in self.environment.items() if _is_a_secret(name)] + ["ghs_"]
        for line in (self.folder / "log").read_text().splitlines():
            if any(secret in line for secret in secrets):
                yield "the log holds a secret"
            elif not line.startswith("{") or "exception" in json.loads(line):
                yield f"the log holds an unexpected error: {line[-300:]}"


def _is_a_secret(name):
    return name.startswith(ENV_PREFIX) and name.endswith(("SECRET", "TOKEN"))


def soak(folder, deliveries, seed, latency, is_short=False, say=lambda progress: None):
    with ExitStack() as stack:
        run = Soak(folder, stack, seed, latency, is_short)
        run.run(deliveries, say)
        return run.outcome()


@click.command()
@click.option("--deliveries", type=click.IntRange(1), default=10_000, show_default=True)
@click.option("--seed", default=0, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="A new folder, for the data and the log.")
@latency_option
def main(deliveries, seed, keep, latency):
    """Send webhooks under faults, and exit with 1 if anything was lost or done twice."""
    began = time.monotonic()
    with TemporaryDirectory() as scratch:
        if keep:
            keep.mkdir(parents=True)
        outcome = soak(Path(keep or scratch).absolute(), deliveries, seed, latency, say=echo_progress)
    click.echo(json.dumps({**outcome, "seconds": round(time.monotonic() - began)}, indent=2))
    sys.exit(bool(outcome["problems"]))


if __name__ == "__main__":
    main()
