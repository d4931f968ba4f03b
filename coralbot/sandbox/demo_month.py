"""The demo that stays: the bot works through a month on the sandbox's clock, and then goes on serving."""

import logging
import math
import os
import secrets
import tempfile
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from unittest.mock import patch

from coralbot.bot.worker import Worker
from coralbot.config import ENV_PREFIX, SETTINGS_FILE, load_settings
from coralbot.domain import DAY, HOUR, Change, ForgeKind, Timestamp
from coralbot.forges.hosts import connect
from coralbot.sandbox.demo import (
    LOG_FILE,
    SERVER_SETTINGS,
    LabelTraining,
    Progress,
    environment_with,
    sandbox_for,
    serving,
    train_models,
    wait_for,
)
from coralbot.sandbox.demo_history import cut_at
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.playback import play
from coralbot.sandbox.state import Pull
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.storage.queue.worker_state import WorkerState
from coralbot.webhooks.app import create_app

MONTH_DAYS = 30
# These keep a busy project's month to a few minutes.
MAX_PULLS_PLAYED = 300
MAX_PULLS_BACKFILLED = 600
SETTINGS = """\
mode: request
experiment: {holdout: 0.25}
# A history that is moved in time has its weekends on other days.
follow_up: {skip_weekends: false}
"""


@dataclass(frozen=True)
class LiveDemo:
    """A bot that is serving. `wait` returns only by an interrupt, or raises if the bot stops."""

    status_url: str
    token: str
    data: Path
    pulls: int
    wait: Callable[[], None]


@contextmanager
def live_demo(
    history: list[Change],
    end: Timestamp,
    kind: ForgeKind,
    labels: LabelTraining | None,
    progress: Progress,
    is_generated: bool,
) -> Iterator[LiveDemo]:
    """Play the month up to `end` as if it ended now, with earlier changes as history, and keep serving."""
    now = int(time.time())
    changes = sorted(cut_at(history, end, now, kind), key=lambda change: change.created_at)
    month = [change for change in changes if change.created_at > now - MONTH_DAYS * DAY][-MAX_PULLS_PLAYED:]
    past = changes[: len(changes) - len(month)][-MAX_PULLS_BACKFILLED:]
    with tempfile.TemporaryDirectory(prefix="coralbot-demo-") as folder, sandbox_for(kind) as forge:
        data, token = DataFolder(Path(folder) / "data"), secrets.token_hex(12)
        (Path(folder) / SETTINGS_FILE).write_text(SETTINGS, "utf-8")
        variables = {
            **forge.environment(Path(folder)),
            **SERVER_SETTINGS,
            f"{ENV_PREFIX}{kind.upper()}__THROTTLE_WRITES": "false",
            f"{ENV_PREFIX}OPERATIONS__TOKEN": token,
        }
        with _isolated(variables, Path(folder) / LOG_FILE):
            # Real people are given no comments that they did not write.
            _play(forge, data, past, month, month[::3] if is_generated else [], labels, progress)
        queue = Queue.open(data)
        with serving(data, variables) as (url, server):
            wait_for(lambda: queue.heartbeat.state(time.time()) is WorkerState.RUNNING, server, data)

            def wait() -> None:
                wait_for(lambda: False, server, data, max_seconds=math.inf)

            yield LiveDemo(f"{url}/status/", token, data.root, len(month), wait)


class _SimulatedBot:
    """The bot's own web app and worker, in this process and on the sandbox's clock."""

    def __init__(self, forge: Sandbox, data: DataFolder) -> None:
        settings = load_settings(data.root.parent / SETTINGS_FILE)
        self._forge = forge
        self._web = create_app(settings, data, forge.now).test_client()
        self.worker = Worker(data, settings, connect(settings), forge.now)

    def catch_up(self) -> None:
        """Deliver webhooks and run jobs until nothing is due."""
        while self._forge.outbox or self.worker.run_next():
            if self._forge.outbox:
                webhook = self._forge.outbox.pop(0)
                route, headers = f"/webhooks/{self._forge.kind}", dict(webhook.headers)
                self._web.post(route, data=webhook.body, headers=headers, content_type="application/json")


def _play(
    forge: Sandbox,
    data: DataFolder,
    past: list[Change],
    month: Sequence[Change],
    passed_on: Sequence[Change],
    labels: LabelTraining | None,
    progress: Progress,
) -> None:
    """Install the bot just before the month's first pull request, and let it handle all that follows."""
    start, bot = month[0].created_at if month else int(time.time()), _SimulatedBot(forge, data)
    # The clock also stops each hour, so that reminders go out on time.
    hours = range(start - 1, int(time.time()), HOUR)
    passes = {each.created_at + HOUR // 2: each for each in passed_on if each.created_at + HOUR < hours.stop}
    forge.sends_webhooks, week = False, 0
    for at in play(forge, [*past, *month], pauses=[*hours, *passes]):
        if at >= start - 1 and not forge.sends_webhooks:
            progress(f"Backfilling {len(past):,} earlier pull requests.")
            bot.worker.periodic.run_due("sweep")
            bot.catch_up()
            if past and len(tenants := data.tenant_names()) == 1:
                train_models(data.tenant(tenants[0]).graph.changes(), labels, data, tenants[0], progress)
            forge.sends_webhooks = True
        if at >= start + week * 7 * DAY:
            progress(f"Playing day {7 * week + 1} of {math.ceil(len(hours) / 24)}.")
            week += 1
        if forge.sends_webhooks:
            if at in passes:
                _pass_on(forge, passes[at])
            bot.catch_up()


def _pass_on(forge: Sandbox, change: Change) -> None:
    """Have a requested person who is not going to review hand the pull request on."""
    pull = forge.state.repos[change.repo.name.lower()].issues[change.number]
    assert isinstance(pull, Pull)
    reviewers = {person.login for person in change.reviewers}
    if pull.closed_at is None and pull.requested and pull.requested[0].login not in reviewers:
        forge.comment(pull, pull.requested[0].login, "/suggest-reviewers pass")


@contextmanager
def _isolated(variables: dict[str, str], log_file: Path) -> Iterator[None]:
    """Give this process the demo's variables in place of the user's, and send its log to a file."""
    handler, logger = logging.FileHandler(log_file, encoding="utf-8"), logging.getLogger("coralbot")
    with closing(handler), patch.dict(os.environ, environment_with(variables), clear=True):
        logger.addHandler(handler)
        try:
            yield
        finally:
            logger.removeHandler(handler)
