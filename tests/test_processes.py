"""The real commands, as separate processes."""

import json
import os
import re
import resource
import signal
import socket
import subprocess
from contextlib import suppress

import psutil
import pytest
import requests
from click.testing import CliRunner
from flask import request

from coralbot.bot.pool import MAX_EVENTS_PER_TENANT
from coralbot.cli import main
from coralbot.domain import ForgeKind
from coralbot.storage.damage import damage_in
from coralbot.storage.maintenance import database_files
from coralbot.storage.queue.jobs import JobCounts
from coralbot.webhooks.app import MAX_BODY_BYTES
from coralbot.webhooks.threaded import free_port
from tests.stage import eventually, only_on


@pytest.fixture(autouse=True)
def no_training(stage, monkeypatch):
    monkeypatch.setenv("CORALBOT_TRAINING__ENABLED", "false")


def signal_while_posting(stage, process, number):
    """The comment exists by now, and the worker has not yet heard so."""

    def tamper(reply):
        if request.method == "POST" and request.path.endswith(("/comments", "/notes")):
            process.send_signal(number)

    stage.tamper = tamper


def is_healthy(port):
    with suppress(requests.ConnectionError):
        return requests.get(f"http://127.0.0.1:{port}/healthz", timeout=60).ok


def reply_to_headers_alone(port, url, length):
    """No body follows, so a reply shows that none was waited for."""
    with socket.create_connection(("127.0.0.1", port), timeout=60) as connection:
        connection.sendall(f"POST {url} HTTP/1.1\r\nHost: bot\r\nContent-Length: {length}\r\n\r\n".encode())
        return connection.recv(100)


def test_a_worker_killed_between_posting_and_finishing_leaves_exactly_one_comment(stage):
    stage.load_history()
    pull = stage.open_pull()
    with stage.running("worker") as worker:
        signal_while_posting(stage, worker, signal.SIGKILL)
        stage.forge.deliver(stage.webhook_url)
        assert worker.wait(120) == -signal.SIGKILL
    assert len(pull.comments) == 1 and stage.jobs.counts().pending == 1

    with stage.running("worker"):
        eventually(lambda: stage.jobs.counts().done)
    assert len(pull.comments) == 1 and stage.writes == ["POST"] and stage.jobs.failed() == []


@only_on(ForgeKind.GITHUB)
def test_sigterm_finishes_the_running_jobs_and_takes_no_other(stage):
    stage.load_history()
    for number in range(MAX_EVENTS_PER_TENANT + 1):
        stage.open_pull(1000 + number)
    stage.forge.deliver(stage.webhook_url)
    with stage.running("worker") as worker:
        signal_while_posting(stage, worker, signal.SIGTERM)
        assert worker.wait(120) == 0
    assert stage.jobs.counts() == JobCounts(pending=1, done=MAX_EVENTS_PER_TENANT, failed=0)
    assert "Worker: not running" in stage.status()


def limit_file_size(serve, size):
    """At 0 the system refuses every write to a file, as on a full disk."""
    for process in psutil.Process(serve.pid).children(recursive=True):
        process.rlimit(resource.RLIMIT_FSIZE, (size, resource.RLIM_INFINITY))


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="needs Linux, to limit a running process")
@only_on(ForgeKind.GITHUB)
def test_a_full_disk_gives_503_and_the_same_processes_recover_and_finish_the_job_in_hand(stage):
    stage.load_history()
    port, first = free_port(), stage.open_pull(1000)
    url = f"http://127.0.0.1:{port}/webhooks/github"
    with stage.running("serve", f"--port={port}", stderr=subprocess.PIPE) as serve:

        def fill_the_disk_once_the_comment_is_posted(reply):
            if request.method == "POST" and request.path.endswith("/comments"):
                stage.tamper = lambda reply: None
                limit_file_size(serve, 0)

        stage.tamper = fill_the_disk_once_the_comment_is_posted
        eventually(lambda: is_healthy(port))
        stage.forge.deliver(url)
        assert any(b"queue is unavailable" in line for line in serve.stderr)
        second = stage.open_pull(1001)
        webhook = stage.forge.outbox[-1]
        assert webhook.send(url).status_code == 503

        limit_file_size(serve, resource.RLIM_INFINITY)
        assert webhook.send(url).status_code == 202
        eventually(lambda: second.comments and not stage.jobs.pending())
        serve.terminate()
        assert b"Started the" not in serve.stderr.read()
    assert len(first.comments) == len(second.comments) == 1 and stage.jobs.failed() == []
    assert not any(map(damage_in, database_files(stage.data)))


@only_on(ForgeKind.GITHUB)
def test_a_second_worker_waits_for_the_first_to_die(stage):
    with stage.running("worker", stderr=subprocess.PIPE) as first:
        assert b"ready" in first.stderr.readline()
        with stage.running("worker", stderr=subprocess.PIPE) as second:
            assert b"Another worker" in second.stderr.readline()
            first.kill()
            assert b"ready" in second.stderr.readline()


def test_serve_comments_restarts_a_killed_worker_and_never_imports_torch(stage):
    stage.load_history()
    port, log = free_port(), stage.folder / "log"
    url = f"http://127.0.0.1:{port}/webhooks/{stage.forge.kind}"
    environment = {**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}
    with (
        log.open("a") as stderr,
        stage.running("serve", f"--port={port}", stderr=stderr, env=environment) as serve,
    ):
        eventually(lambda: is_healthy(port))
        os.kill(int(re.findall(r"worker as process (\d+)", log.read_text())[0]), signal.SIGKILL)
        chunked = requests.post(url, iter([b" " * MAX_BODY_BYTES, b"{}"]), timeout=60)
        assert chunked.status_code == 413
        assert b" 413 " in reply_to_headers_alone(port, url, length=MAX_BODY_BYTES + 2)
        pull = stage.open_pull()
        assert stage.forge.deliver(url)[0] == 202
        eventually(lambda: stage.jobs.counts().done)

    assert len(pull.comments) == 1 and serve.returncode == 0
    (delivery,) = {each.id for each in stage.queue.deliveries.about(f"127.0.0.1#{stage.repo.id}", 1000)} - {
        "sweep"
    }
    lines = [line for line in log.read_text().splitlines() if not line.startswith("import time:")]
    records = [json.loads(line) for line in lines]
    assert "gunicorn.error" in {record["logger"] for record in records}
    of_delivery = {record["event"].split()[0] for record in records if record.get("delivery") == delivery}
    assert of_delivery == {"Queued", "Done:"}
    imported = set(re.findall(r"\| +(\w+)", log.read_text()))
    assert {"gunicorn", stage.forge.kind, "numpy"} <= imported
    assert not imported & {"onnxruntime", "torch", "torch_geometric", "transformers"}
    secrets = [stage.forge.webhook_secret, "ghs_", "glpat-", "whsec_"]
    assert not any(secret in log.read_text() for secret in secrets)


@only_on(ForgeKind.GITHUB)
@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL])
def test_serve_leaves_no_orphans(stage, number):
    port = free_port()
    with stage.running("serve", f"--port={port}", stderr=subprocess.PIPE) as serve:
        eventually(lambda: is_healthy(port))
        serve.send_signal(number)
        # Every descendant holds this pipe, so it ends only when the last of them has.
        serve.communicate(timeout=120)
    assert not is_healthy(port)


@only_on(ForgeKind.GITHUB)
def test_serve_gives_up_when_its_port_is_taken(stage):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with stage.running("serve", f"--port={port}", stderr=subprocess.PIPE) as serve:
            log = serve.stderr.read().decode()
            assert serve.wait(120) == 1
    assert "in use" in log and "Traceback" not in log


@only_on(ForgeKind.GITHUB)
@pytest.mark.parametrize("command", ["serve", "web"])
def test_the_server_refuses_to_start_without_a_secret(stage, monkeypatch, command):
    monkeypatch.setenv("CORALBOT_GITHUB__WEBHOOK_SECRET", "")
    with stage.running(command, f"--port={free_port()}", stderr=subprocess.PIPE) as server:
        assert server.wait(120) == 1
        assert b"CORALBOT_GITHUB__WEBHOOK_SECRET" in server.stderr.read()


@only_on(ForgeKind.GITLAB)
@pytest.mark.parametrize("command", ["serve", "web"])
def test_with_no_forge_it_says_how_to_set_one_up(stage, monkeypatch, command):
    for name in [name for name in os.environ if name.startswith("CORALBOT_GITLAB")]:
        monkeypatch.delenv(name)
    result = CliRunner().invoke(main, [command])
    assert result.exit_code == 1 and "No forge is set up" in result.stderr
