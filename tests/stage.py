"""The sandbox and a bot on it, for the tests of every part that faces a forge."""

import os
import time
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

import flask
import pytest
from click.testing import CliRunner

from coralbot import processes
from coralbot.bot.worker import Worker
from coralbot.cli import main
from coralbot.config import ENV_PREFIX, load_settings
from coralbot.domain import ForgeKind
from coralbot.domain.labels import Effort, Forecast
from coralbot.forges.hosts import connect
from coralbot.models.labels.labeller import Labeller
from coralbot.sandbox.demo import sandbox_for
from coralbot.sandbox.sample import REPO, generate_history
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.webhooks.app import create_app
from coralbot.webhooks.threaded import ThreadedServer

PEOPLE = [f"dev-{number}" for number in range(1, 25)]
AUTH_FILES = ["src/auth/token.py", "src/auth/session.py"]
SEARCH_FILES = ["src/search/index.py", "src/search/query.py"]


@dataclass
class Exchange:
    method: str
    path: str
    query: dict
    body: object
    status: int
    reply: object


class Stage:
    """`tamper(response)` may replace any of the sandbox's replies, after the request has taken effect."""

    def __init__(self, kind, folder, stack):
        self.folder = folder
        self.data = DataFolder(folder / "data")
        self.forge = stack.enter_context(sandbox_for(kind))
        self.forge.app.after_request(self._after_request)
        self.repo = self.forge.add_repo(REPO.name, PEOPLE)
        self.tenant = self.forge.tenant_of(self.repo)
        self.queue = Queue.open(self.data)
        self.jobs = self.queue.jobs
        self.graph = self.data.tenant(self.tenant).graph
        self.exchanges = []
        self.sent = []
        self.tamper = lambda response: None
        self.seconds_ahead = 0
        self.forge.clock = lambda: time.time() + self.seconds_ahead

    def start_in_process(self, stack):
        self.settings = load_settings()
        web = stack.enter_context(ThreadedServer(create_app(self.settings, self.data)))
        self.webhook_url = f"{web.url}/webhooks/{self.forge.kind}"
        self.worker = self.new_worker(self.data)
        # The first sweep finds the repository, whose history is empty. Only `sweep` starts another.
        self.worker.periodic.run_due("sweep", "retention")
        self.settle()
        self.exchanges.clear()

    def new_worker(self, data):
        return Worker(
            data,
            self.settings,
            connect(self.settings),
            lambda: time.time() + self.seconds_ahead,
        )

    def load_history(self):
        self.graph.put_changes(generate_history(count=120, end=int(time.time())))

    def open_pull(self, number=1000, author="dev-2", body="", files=AUTH_FILES, is_draft=False):
        return self.forge.open_pull(self.repo, number, author, "Tidy look-ups", body, files, is_draft)

    def settle(self):
        """Deliver and work until nothing is left to do for now."""
        while True:
            self.sent += self.forge.outbox
            assert set(self.forge.deliver(self.webhook_url)) <= {200, 202}
            if not self.worker.run_next():
                return

    def wait_out(self, seconds):
        self.seconds_ahead += seconds
        self.settle()

    def sweep(self):
        """Wait for the next sweep, and work through all that it finds."""
        self.seconds_ahead += self.settings.watching.sweep_seconds
        self.worker.periodic.run_due("sweep", "retention")
        self.settle()

    def bot_comments(self, pull):
        return [comment for comment in pull.comments if comment.user is self.forge.state.bot]

    def status(self, *arguments):
        result = CliRunner().invoke(main, ["status", f"--data={self.data.root}", *arguments])
        assert result.exit_code == 0, result.output
        return result.output

    @property
    def writes(self):
        about_a_repository = (
            seen for seen in self.exchanges if seen.path.startswith(("/repos/", "/projects/"))
        )
        return [seen.method for seen in about_a_repository if seen.method != "GET"]

    @contextmanager
    def running(self, *arguments, **options):
        process = processes.start([*arguments, f"--data={self.data.root}"], **options)
        try:
            yield process
        finally:
            processes.stop([process])

    def _after_request(self, response):
        path, body = flask.request.path.removeprefix(self.forge.api_path), flask.request.get_json(silent=True)
        seen = Exchange(
            flask.request.method,
            path,
            flask.request.args.to_dict(),
            body,
            response.status_code,
            response.json,
        )
        self.exchanges.append(seen)
        return self.forge.app.make_response(self.tamper(response) or response)


@pytest.fixture
def clean_settings(tmp_path, monkeypatch):
    """Hides the developer's own coralbot.yaml and variables."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    for name in [name for name in os.environ if name.upper().startswith(ENV_PREFIX)]:
        monkeypatch.delenv(name)


@pytest.fixture(params=list(ForgeKind), ids=str)
def stage(request, clean_settings, tmp_path, monkeypatch):
    with ExitStack() as stack:
        stage = Stage(request.param, tmp_path, stack)
        for name, value in stage.forge.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        monkeypatch.setenv(f"CORALBOT_{request.param.upper()}__THROTTLE_WRITES", "false")
        stage.start_in_process(stack)
        yield stage


class SetModel:
    """Gives the answer that a test sets, or raises it."""

    def __init__(self):
        tags = ("area/auth", 0.95), ("bug", 0.6), ("area/search", 0.02)
        self.answer = Forecast(tags, 0.75, Effort(0.75, 0.3, lines_added=640))

    def forecast(self, change):
        if isinstance(self.answer, Exception):
            raise self.answer
        return self.answer


@pytest.fixture
def model(stage, monkeypatch):
    """A label model whose tags the repository has."""
    model, tags = SetModel(), ["area/auth", "bug", "area/search"]
    for name in tags:
        stage.forge.create_label(stage.repo, name)
    monkeypatch.setattr(Labeller, "forecast", model.forecast)
    monkeypatch.setattr(Labeller, "tags", lambda self: tags)
    monkeypatch.setattr(Labeller, "why_off", lambda self: {})
    return model


def eventually(condition):
    """The deadline only keeps a broken test from hanging."""
    deadline = time.monotonic() + 120
    while not (result := condition()):
        assert time.monotonic() < deadline, "never came true"
        time.sleep(0.02)
    return result


def only_on(kind):
    """For a test of what one forge alone does."""
    return pytest.mark.parametrize("stage", [kind], indirect=True, ids=str)


@pytest.fixture
def shop(stage):
    """The stage, with a generated history."""
    stage.load_history()
    return stage


@pytest.fixture
def data(clean_settings, tmp_path):
    return DataFolder(tmp_path / "data")
