import resource
import threading
import time
from contextlib import closing, contextmanager
from pathlib import Path

import pytest
from flask import request
from prometheus_client.parser import text_string_to_metric_families

from coralbot.config import load_settings
from coralbot.domain import ForgeKind
from coralbot.storage.files import exclusive_of_jobs
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.queue.worker_state import SILENT_AFTER_SECONDS, HeartbeatRecord
from coralbot.webhooks.app import create_app
from tests.stage import eventually, only_on

pytestmark = only_on(ForgeKind.GITHUB)

TOKEN = "an-operator-token-for-tests"


def client_of(stage):
    stage.settings = load_settings()
    return create_app(stage.settings, stage.data).test_client()


@contextmanager
def working(stage):
    stop = threading.Event()
    thread = threading.Thread(target=lambda: stage.new_worker(stage.data).run(stop.is_set))
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


def test_health_fails_while_a_job_hangs_and_once_the_worker_has_stopped(stage, monkeypatch):
    monkeypatch.setenv("CORALBOT_TRAINING__ENABLED", "false")
    monkeypatch.setenv("CORALBOT_OPERATIONS__STUCK_AFTER_SECONDS", "1")
    client, release = client_of(stage), threading.Event()
    stage.tamper = lambda reply: request.path.endswith("/1000") and release.wait(120) and None
    stage.open_pull()
    stage.forge.deliver(stage.webhook_url)
    with working(stage):
        eventually(lambda: "stuck" in client.get("/healthz").text)
        release.set()
        stage.queue.pauses.put(None, 0)
        eventually(lambda: client.get("/healthz").json == {"status": "paused"})
    assert client.get("/healthz").status_code == 503


def test_health_fails_while_the_worker_can_take_no_job(stage, monkeypatch):
    monkeypatch.setenv("CORALBOT_OPERATIONS__STUCK_AFTER_SECONDS", "1")
    client = client_of(stage)
    monkeypatch.setattr("coralbot.bot.worker.STORAGE_RETRY_SECONDS", 0.05)
    (stage.data.root / "people.json").write_text("{")
    with working(stage):
        eventually(lambda: "stuck" in client.get("/healthz").text)


def test_health_fails_while_an_erasure_holds_up_every_job(stage, monkeypatch):
    monkeypatch.setenv("CORALBOT_OPERATIONS__STUCK_AFTER_SECONDS", "1")
    client = client_of(stage)
    with exclusive_of_jobs(stage.data.root), working(stage):
        eventually(lambda: "stuck" in client.get("/healthz").text)


def test_a_long_job_is_healthy_and_a_worker_that_fell_silent_is_not(stage):
    client, now = client_of(stage), time.time()
    stage.queue.heartbeat.put(HeartbeatRecord(now, stuck_at=now + 1))
    assert client.get("/healthz").json == {"status": "ok"}
    stage.queue.heartbeat.put(HeartbeatRecord(now - SILENT_AFTER_SECONDS - 1, stuck_at=now + 900))
    reply = client.get("/healthz")
    assert reply.status_code == 503 and "dead or frozen" in reply.text


def test_without_a_token_there_are_no_metrics_and_no_status_page(stage):
    client = client_of(stage)
    assert {client.get(path).status_code for path in ("/metrics", "/status", "/status/")} == {404}


@pytest.fixture
def client(stage, monkeypatch):
    monkeypatch.setenv("CORALBOT_OPERATIONS__TOKEN", TOKEN)
    return client_of(stage)


def test_metrics_and_the_status_page_open_only_to_the_token(stage, client):
    for headers in ({}, {"Authorization": "Bearer wrong"}):
        assert client.get(f"/metrics?token={TOKEN}", headers=headers).status_code == 401
    for path in ("/metrics", "/status/"):
        reply = client.get(path, headers={"Authorization": f"Bearer {TOKEN}"}, follow_redirects=True)
        assert reply.status_code == 200


def test_metrics_count_webhooks_and_jobs_and_name_nobody(stage, client):
    stage.load_history()
    stage.tamper = lambda reply: request.path.endswith("/1001") and ({"message": "No luck"}, 500)
    stage.open_pull(1000)
    stage.open_pull(1001)
    for webhook in stage.forge.outbox:
        client.post("/webhooks/github", data=webhook.body, headers=webhook.headers)
    client.post("/webhooks/github", data="{}")
    client.get("/example/shop")
    stage.settle()

    text = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"}).text
    samples = (sample for family in text_string_to_metric_families(text) for sample in family.samples)
    values = {(each.name, *sorted(each.labels.values())): each.value for each in samples}
    expected = {
        ("coralbot_webhooks_total", "202", "github"): 2,
        ("coralbot_webhooks_total", "401", "github"): 1,
        ("coralbot_job_attempts_total", "done", "event"): 1,
        ("coralbot_jobs", "event", "pending"): 1,
        ("coralbot_repositories",): 1,
        ("coralbot_worker_up",): 0,
    }
    assert {key: values[key] for key in expected} == expected
    assert values["coralbot_job_attempts_total", "event", "failed"] >= 1
    assert not any(name in text for name in ("example", "shop", "dev-", stage.tenant))


def test_metrics_work_with_more_tenants_than_there_are_file_descriptors_for(stage, client):
    for number in range(30):
        with closing(stage.data.tenant(f"imported-{number}")) as tenant:
            tenant.graph.put_changes([])
            trainings = tenant.trainings
            trainings.request(ModelKind.REVIEWERS, "a test", 0)
            trainings.end(trainings.of(ModelKind.REVIEWERS), 1, "no memory", has_failed=True)
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (len(list(Path("/dev/fd").iterdir())) + 30, limits[1]))
    try:
        reply = client.get("/metrics", headers={"Authorization": f"Bearer {TOKEN}"})
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
    assert 'coralbot_trainings_failed{model="reviewers"} 30.0' in reply.text
