"""One run of the review simulation: a bot, a sandbox and simulated reviewers, on a fake clock.

`benchmarks.reviews` starts this with a `Run` on standard input, and reads the outcomes from standard output.
It also runs against the released version, so it keeps to what both versions have, but for the sweep.
"""

import heapq
import logging
import os
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import msgspec

from benchmarks.review_history import DAY, NEVER, Period, RecordedChange, SimulatedReviewers
from coralbot.bot.worker import DataFolder, Worker
from coralbot.config import ENV_PREFIX, load_settings
from coralbot.domain import ForgeKind
from coralbot.forges.hosts import connect
from coralbot.sandbox.demo import sandbox_for
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.state import Pull
from coralbot.webhooks.app import create_app

WEEK = 7 * DAY
TICK_SECONDS = 3_600


class Run(msgspec.Struct):
    """What to replay, and the bot's settings."""

    history: str
    start: int
    days: int
    seed: int
    is_strict: bool
    forge: ForgeKind
    settings: dict[str, Any]
    do_reminders_work: bool


class Outcome(msgspec.Struct):
    """What happened on one change. `wait` is the seconds until its first review, if it had one."""

    asked: list[str] = []
    notifications: int = 0
    reminders: int = 0
    wait: float | None = None


@dataclass
class OpenChange:
    change: RecordedChange
    pull: Pull
    outcome: Outcome = field(default_factory=Outcome)
    comments_seen: int = 0


class Replay:
    """Plays a period. Its times are moved by whole weeks to after today, as webhooks are due by real time."""

    def __init__(self, run: Run, sandbox: Sandbox, folder: Path) -> None:
        self._run, self._sandbox = run, sandbox
        self._period = Period(Path(run.history), run.start, run.days)
        self._reviewers = SimulatedReviewers(self._period, run.seed, run.is_strict)
        self._shift = (int(time.time() + DAY - run.start) // WEEK + 1) * WEEK
        self._now: float = run.start
        self._steps: list[tuple[float, int, Callable[[], None]]] = []
        self._order = count()
        self._opened: list[OpenChange] = []
        sandbox.clock = lambda: self._now + self._shift
        self._repos = {name: sandbox.add_repo(name, each) for name, each in self._period.members().items()}
        self._start_bot(folder)

    def play(self) -> list[Outcome]:
        end = self._period.end + WEEK
        for change in self._period.changes:
            self._at(change.opened_at, partial(self._open, change))
        for tick in range(self._period.start, end, TICK_SECONDS):
            self._at(tick, lambda: None)
        while self._steps and self._steps[0][0] < end:
            self._now, _, step = heapq.heappop(self._steps)
            step()
            self._let_bot_work()
            for each in self._opened:
                self._notice_writes(each)
        return [each.outcome for each in self._opened]

    def _start_bot(self, folder: Path) -> None:
        variables = self._sandbox.environment(folder)
        os.environ.update(variables, **{f"{ENV_PREFIX}{self._run.forge.upper()}__THROTTLE_WRITES": "false"})
        for tenant in {self._sandbox.tenant_of(repo) for repo in self._repos.values()}:
            own = (
                each
                for each in self._period.past
                if self._sandbox.tenant_of(self._repos[each.repo]) == tenant
            )
            lines = (msgspec.json.encode(self._period.known_at_start(each, self._shift)) for each in own)
            (folder / "past.jsonl").write_bytes(b"\n".join(lines))
            command = [
                sys.executable,
                "-m",
                "coralbot",
                "import",
                "past.jsonl",
                "--data=data",
                f"--tenant={tenant}",
            ]
            if (imported := subprocess.run(command, cwd=folder, capture_output=True, text=True)).returncode:
                sys.exit(imported.stderr)
        (folder / "coralbot.yaml").write_bytes(msgspec.yaml.encode(self._run.settings))
        settings, data = load_settings(folder / "coralbot.yaml"), DataFolder(folder / "data")
        self._web = create_app(settings, data).test_client()
        self._worker = Worker(data, settings, connect(settings), self._sandbox.clock)
        if released_sweep := getattr(self._worker, "sweep_if_due", None):
            released_sweep()
        else:
            self._worker.periodic.run_due("sweep")
        self._let_bot_work()

    def _at(self, at: float, step: Callable[[], None]) -> None:
        heapq.heappush(self._steps, (at, next(self._order), step))

    def _let_bot_work(self) -> None:
        while self._sandbox.outbox or self._worker.run_next():
            while self._sandbox.outbox:
                webhook = self._sandbox.outbox.pop(0)
                headers = {"Content-Type": "application/json", **webhook.headers}
                reply = self._web.post(f"/webhooks/{self._run.forge}", data=webhook.body, headers=headers)
                assert reply.status_code in (200, 202), reply.text

    def _open(self, change: RecordedChange) -> None:
        record = change.record
        text = record.get("title", ""), record.get("body", "")
        repo, files = self._repos[change.repo], record.get("files", [])
        opened = OpenChange(
            change, self._sandbox.open_pull(repo, record["number"], change.author, *text, files)
        )
        self._opened.append(opened)
        self._at(max(change.closed_at, self._now), partial(self._close_if_due, opened))

    def _notice_writes(self, opened: OpenChange) -> None:
        """Count the notifications of the bot's new comments and requests, and let people answer them."""
        pull, outcome = opened.pull, opened.outcome
        comments, opened.comments_seen = pull.comments[opened.comments_seen :], len(pull.comments)
        mentioned = []
        for comment in comments:
            logins = re.findall(r"(?<![\w`])@([\w-]+)", comment.body.replace("\\", ""))
            outcome.notifications += len({opened.change.author, *outcome.asked, *logins})
            mentioned += logins
        if reminded := [login for login in mentioned if login in outcome.asked]:
            outcome.reminders += 1
        for login in reminded if self._run.do_reminders_work else ():
            self._review_after(opened, login, self._reviewers.after_reminder(opened.change, login))
        requested = [user.login for user in pull.requested]
        for login in dict.fromkeys([*requested, *mentioned]):
            if login not in (*outcome.asked, opened.change.author):
                outcome.asked.append(login)
                outcome.notifications += 1 if login in requested else 0
                self._review_after(opened, login, self._reviewers.after_request(opened.change, login))

    def _review_after(self, opened: OpenChange, login: str, delay: float) -> None:
        if delay < NEVER:
            self._at(self._now + delay, partial(self._review, opened, login))

    def _review(self, opened: OpenChange, login: str) -> None:
        pull, user = opened.pull, self._sandbox.state.user(login)
        if pull.closed_at is None and all(review.user is not user for review in pull.reviews):
            self._sandbox.review(pull, login)
            if opened.outcome.wait is None:
                opened.outcome.wait = self._now - opened.change.opened_at
            self._close_if_due(opened)

    def _close_if_due(self, opened: OpenChange) -> None:
        """Close a change when it really closed, except that one which was merged waits for a review."""
        is_merged = opened.change.record.get("merged", True)
        is_due = opened.pull.closed_at is None and self._now >= opened.change.closed_at
        if is_due and (opened.pull.reviews or not is_merged):
            self._sandbox.close(opened.pull, is_merged)


class StopOnWarning(logging.Handler):
    """Ends the run when a job fails, since its figures would then be wrong."""

    def emit(self, record: logging.LogRecord) -> None:
        sys.exit(f"The bot warned: {self.format(record)}")


def main() -> None:
    run = msgspec.json.decode(sys.stdin.buffer.read(), type=Run)
    logging.getLogger("coralbot.bot.worker").addHandler(StopOnWarning(logging.WARNING))
    with TemporaryDirectory() as folder, sandbox_for(run.forge) as sandbox:
        sys.stdout.buffer.write(msgspec.json.encode(Replay(run, sandbox, Path(folder)).play()))


if __name__ == "__main__":
    main()
