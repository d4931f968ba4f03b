"""The demo: load a history, train, open a pull request on the sandbox, and read the bot's comment."""

import os
import re
import socket
import tempfile
import textwrap
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import assert_never

from coralbot import processes
from coralbot.config import ENV_PREFIX
from coralbot.config.training import has_train_extra
from coralbot.domain import Change, ForgeKind, UserError
from coralbot.domain.labels import Term
from coralbot.sandbox.demo_history import DemoHistory, hold_back_newest
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.playback import UNKNOWN
from coralbot.sandbox.state import Pull, Repo
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue import Queue
from coralbot.webhooks.threaded import LOOPBACK, free_port

FORGE_NAMES = {ForgeKind.GITHUB: "GitHub", ForgeKind.GITLAB: "GitLab"}
# The models are trained already, and the end of a backfill would start on them again.
SERVER_SETTINGS = {"no_proxy": LOOPBACK, f"{ENV_PREFIX}TRAINING__ENABLED": "false"}
TIMEOUT_SECONDS = 120
LOG_FILE = "coralbot.log"
MAX_LOG_LINES_SHOWN = 10
# Tuning an encoder on a whole history would take the demo from minutes to half an hour.
MAX_LABEL_EXAMPLES = 1_000

_PATCH = re.compile(r"^\+\+\+ b/([^\t\n]+).*\n(@@.*(?:\n[-+ @\\].*)*)", re.MULTILINE)

Progress = Callable[[str], None]


def sandbox_for(kind: ForgeKind) -> Sandbox:
    match kind:
        case ForgeKind.GITHUB:
            from coralbot.sandbox.github.sandbox import GitHubSandbox

            return GitHubSandbox()
        case ForgeKind.GITLAB:
            from coralbot.sandbox.gitlab.sandbox import GitLabSandbox

            return GitLabSandbox()
        case _:
            assert_never(kind)


@dataclass(frozen=True)
class LabelTraining:
    """The options for training the label model. With no encoder, the default preset's is downloaded."""

    encoder: str | None = None
    descriptions: Sequence[Term] = ()


@dataclass(frozen=True)
class DemoResult:
    """The change that was opened, the models that were used, and what the bot wrote."""

    change: Change
    past_changes: int
    model: str | None
    label_model: str | None
    comment: str | None
    labels: list[str]


def run_demo(
    history: list[Change], kind: ForgeKind, labels: LabelTraining | None, progress: Progress
) -> DemoResult:
    """Run the real bot on the newest reviewed change, with the earlier ones as its history."""
    demo_history = hold_back_newest(history, int(time.time()), kind)
    with tempfile.TemporaryDirectory(prefix="coralbot-demo-") as folder, sandbox_for(kind) as forge:
        data = DataFolder(Path(folder) / "data")
        repo = _add_repo(forge, demo_history)
        tenant = data.tenant(forge.tenant_of(repo))
        progress(f"Loading {len(demo_history.past):,} earlier changes into the graph.")
        tenant.graph.put_changes(demo_history.past)
        label_bundle = train_models(demo_history.past, labels, data, tenant.name, progress)
        pull = _open_with_the_bot_running(forge, repo, demo_history.held_back, data, progress)
        bundle = tenant.live_bundle()
    return DemoResult(
        change=demo_history.held_back,
        past_changes=len(demo_history.past),
        model=bundle.name if bundle else None,
        label_model=label_bundle.name if label_bundle else None,
        comment=pull.comments[0].body if pull.comments else None,
        labels=[label.name for label in pull.labels],
    )


def train_models(
    past: list[Change], labels: LabelTraining | None, data: DataFolder, tenant_name: str, progress: Progress
) -> Path | None:
    """Train the models, and return the label model's bundle."""
    if not has_train_extra():
        progress("The train extra is absent, so the shipped weights rank, and there are no labels.")
        return None
    progress("Training.")
    with _coralbot(["train", f"--tenant={tenant_name}"], data, {}) as training:
        if training.wait() != 0:
            raise UserError(f"Training failed. {_end_of_log(data)}")
    return train_label_model(past, labels, data, tenant_name, progress) if labels else None


def train_label_model(
    past: list[Change], labels: LabelTraining, data: DataFolder, tenant_name: str, progress: Progress
) -> Path | None:
    """Train on the newest changes, in a data folder of their own, and make the result live in `data`."""
    examples = sorted(past, key=lambda change: change.created_at)[-MAX_LABEL_EXAMPLES:]
    if not any(change.labels for change in examples):
        progress("The history has no labels to learn from, so the demo goes on with reviewers alone.")
        return None
    progress(f"Training the label model on {len(examples):,} changes. --no-labels skips this.")
    scratch = DataFolder(data.root.parent / "label-examples")
    scratch_tenant, tenant = scratch.tenant(tenant_name), data.tenant(tenant_name)
    scratch_tenant.graph.put_changes(examples)
    scratch_tenant.graph.put_label_descriptions(examples[-1].repo, labels.descriptions)
    encoder = [f"--encoder={labels.encoder}"] if labels.encoder else []
    # With no network, the hub's client would log each of its retries.
    with _coralbot(["train-labels", *encoder], scratch, {"HF_HUB_VERBOSITY": "error"}) as training:
        training.wait()
    if (trained := scratch_tenant.live_bundle(ModelKind.LABELS)) is None:
        progress(_end_of_log(scratch, max_lines=1))
        progress(
            "No label model was trained (it needs an encoder from huggingface.co or --encoder), "
            "so the demo goes on with reviewers alone."
        )
        return None
    tenant.bundles.mkdir(exist_ok=True)
    bundle = trained.rename(tenant.bundles / trained.name)
    tenant.promote(bundle, int(time.time()), ModelKind.LABELS)
    return bundle


def _add_repo(forge: Sandbox, demo_history: DemoHistory) -> Repo:
    past, home = demo_history.past, demo_history.held_back.repo
    repo = forge.add_repo(home.name, _logins(past))
    for name in sorted({label.name for earlier in past if earlier.repo == home for label in earlier.labels}):
        forge.create_label(repo, name)
    return repo


def _open_with_the_bot_running(
    forge: Sandbox, repo: Repo, change: Change, data: DataFolder, progress: Progress
) -> Pull:
    jobs = Queue.open(data).jobs
    progress(f"Starting `coralbot serve` beside a local {FORGE_NAMES[forge.kind]}.")
    with serving(data, {**forge.environment(data.root.parent), **SERVER_SETTINGS}) as (url, server):
        progress(f"Opening {change.repo.name}#{change.number}.")
        author = (change.author or UNKNOWN).login
        patches = dict(_PATCH.findall(change.diff))
        pull = forge.open_pull(
            repo, change.number, author, change.title, change.body, change.files, patches=patches
        )
        if (statuses := forge.deliver(f"{url}/webhooks/{forge.kind}"))[0] != 202:
            raise UserError(f"The bot answered the webhook with {statuses[0]}.")
        wait_for(lambda: jobs.counts().pending == 0 or bool(jobs.delayed()), server, data)
        if failures := jobs.failed() + jobs.delayed():
            raise UserError(f"The bot's job failed: {failures[0].cause}")
    return pull


@contextmanager
def serving(data: DataFolder, settings: dict[str, str]) -> Iterator[tuple[str, processes.Process]]:
    """Run `coralbot serve` for the block, and yield its address and its process once it listens."""
    port = free_port()
    with _coralbot(["serve", f"--port={port}", "--as-child"], data, settings) as server:
        wait_for(lambda: _is_listening(port), server, data)
        yield f"http://{LOOPBACK}:{port}", server


def environment_with(settings: dict[str, str]) -> dict[str, str]:
    """Return this process's environment, with these settings in place of the user's own."""
    inherited = {name: value for name, value in os.environ.items() if not name.upper().startswith(ENV_PREFIX)}
    return inherited | settings


@contextmanager
def _coralbot(
    arguments: list[str], data: DataFolder, settings: dict[str, str]
) -> Iterator[processes.Process]:
    """Run a command that cannot see the user's own coralbot.yaml, variables or data, and log to a file."""
    with (data.root.parent / LOG_FILE).open("ab") as log:
        process = processes.start(
            [*arguments, f"--data={data.root}"],
            cwd=data.root.parent,
            env=environment_with(settings),
            stdout=log,
            stderr=log,
        )
    try:
        yield process
    finally:
        processes.stop([process])


def _end_of_log(data: DataFolder, max_lines: int = MAX_LOG_LINES_SHOWN) -> str:
    lines = (data.root.parent / LOG_FILE).read_text("utf-8", errors="replace").splitlines()
    return "The log ends:\n" + textwrap.indent("\n".join(lines[-max_lines:]), "  ")


def wait_for(
    is_ready: Callable[[], bool],
    server: processes.Process,
    data: DataFolder,
    max_seconds: float = TIMEOUT_SECONDS,
) -> None:
    """Wait for a condition, and fail with the server's log if it stops or the time runs out."""
    deadline = time.monotonic() + max_seconds
    while not is_ready():
        if server.poll() is not None or time.monotonic() > deadline:
            raise UserError(f"`coralbot serve` stopped or does not answer. {_end_of_log(data)}")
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
