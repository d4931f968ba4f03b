"""The whole bot on one machine: history in, a pull request opened on the sandbox, a comment out."""

import os
import socket
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from coralbot.bot import processes
from coralbot.config import ENV_PREFIX
from coralbot.domain import Change, UserError
from coralbot.forges.github.names import tenant_name
from coralbot.sandbox.github.sandbox import GitHubSandbox
from coralbot.sandbox.github.state import INSTALLATION_ID, Pull
from coralbot.sandbox.loopback import LOOPBACK, free_port
from coralbot.sandbox.rehearsal import Rehearsal, hold_back_newest
from coralbot.storage.instance import Instance
from coralbot.storage.tenants import DataFolder

TENANT = tenant_name(INSTALLATION_ID)
UNKNOWN_AUTHOR = "unknown-author"
PATIENCE_SECONDS = 120
STDERR = 2

Progress = Callable[[str], None]


@dataclass(frozen=True)
class Outcome:
    change: Change
    past_changes: int
    model: str | None
    comment: str | None


def run_demo(history: list[Change], progress: Progress) -> Outcome:
    rehearsal = hold_back_newest(history, int(time.time()))
    with tempfile.TemporaryDirectory(prefix="coralbot-demo-") as folder:
        data = DataFolder(Path(folder) / "data")
        tenant = data.tenant(TENANT)
        progress(f"Loading {len(rehearsal.past):,} earlier changes into the graph.")
        tenant.graph.put_changes(rehearsal.past)
        progress("Training.")
        with _coralbot(["train", f"--tenant={TENANT}"], data, {}) as training:
            if training.wait() != 0:
                raise UserError("Training failed. Its reason is above.")
        pull = _open_with_the_bot_running(rehearsal, data, progress)
        bundle = tenant.live_bundle()
    comment = pull.comments[0].body if pull.comments else None
    return Outcome(rehearsal.held_back, len(rehearsal.past), bundle.name if bundle else None, comment)


def _open_with_the_bot_running(rehearsal: Rehearsal, data: DataFolder, progress: Progress) -> Pull:
    change, port, jobs = rehearsal.held_back, free_port(), Instance.open(data).jobs
    serve = ["serve", f"--port={port}", "--as-child"]
    progress("Starting a local GitHub and `coralbot serve`.")
    with (
        GitHubSandbox() as github,
        _coralbot(serve, data, github.environment(data.root.parent)) as server,
    ):
        _wait_for(lambda: _is_listening(port), server)
        progress(f"Opening {change.repo.name}#{change.number}.")
        repo = github.add_repo(change.repo.name, _logins(rehearsal.past))
        author = change.author.login if change.author else UNKNOWN_AUTHOR
        pull = github.open_pull(repo, change.number, author, change.title, change.body, change.files)
        if (statuses := github.deliver(f"http://{LOOPBACK}:{port}/webhooks/github"))[0] != 202:
            raise UserError(f"The bot answered the webhook with {statuses[0]}.")
        _wait_for(lambda: jobs.counts().pending == 0 or bool(jobs.delayed()), server)
        if troubled := jobs.failed() + jobs.delayed():
            raise UserError(f"The bot's job failed: {troubled[0].cause}")
    return pull


@contextmanager
def _coralbot(
    arguments: list[str], data: DataFolder, settings: dict[str, str]
) -> Iterator[processes.Process]:
    """Run a command where it cannot see the user's own coralbot.yaml, variables or data."""
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(ENV_PREFIX)}
    process = processes.start(
        [*arguments, f"--data={data.root}"],
        cwd=data.root.parent,
        env={**inherited, **settings, "no_proxy": LOOPBACK},
        stdout=STDERR,
    )
    try:
        yield process
    finally:
        processes.stop([process])


def _wait_for(is_ready: Callable[[], bool], server: processes.Process) -> None:
    deadline = time.monotonic() + PATIENCE_SECONDS
    while not is_ready():
        if server.poll() is not None or time.monotonic() > deadline:
            raise UserError("`coralbot serve` stopped or does not answer. Its log is above.")
        time.sleep(processes.POLL_SECONDS)


def _is_listening(port: int) -> bool:
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def _logins(changes: list[Change]) -> list[str]:
    people = {change.author for change in changes}
    for change in changes:
        people.update(review.user for review in change.reviews)
        people.update(comment.user for comment in change.comments)
    return sorted(person.login for person in people if person)
