import json
import time

import pytest
from click.testing import CliRunner
from flask import request

from coralbot.bot.worker import MAX_ATTEMPTS, MAX_REFUSED_ATTEMPTS
from coralbot.cli import main
from coralbot.domain import DAY
from coralbot.storage.jobs import JobCounts

DONE = JobCounts(pending=0, done=1, failed=0)
PENDING = JobCounts(pending=1, done=0, failed=0)
FAILED = JobCounts(pending=0, done=0, failed=1)


def answer_pulls_with(stage, status, message, headers=None):
    stage.tamper = lambda reply: "/pulls/" in request.path and ({"message": message}, status, headers or {})


def attempts(stage):
    return sum(seen.path.endswith("/pulls/1000") for seen in stage.exchanges)


@pytest.mark.parametrize(("code", "allowed"), [(503, MAX_ATTEMPTS), (404, MAX_REFUSED_ATTEMPTS)])
def test_a_job_that_keeps_failing_is_set_aside_until_its_event_is_redelivered(stage, code, allowed):
    answer_pulls_with(stage, code, "No luck")
    stage.open_pull()
    for _ in range(MAX_ATTEMPTS + 2):
        stage.wait_out(DAY)

    assert (attempts(stage), stage.jobs.counts()) == (allowed, FAILED)
    assert f"example/shop#1000: GET /repos/example/shop/pulls/1000 got {code}" in stage.status()
    assert "No luck" in json.loads(stage.status("--json"))["failed_jobs"][0]["cause"]

    stage.tamper = lambda reply: None
    stage.forge.outbox += stage.sent
    stage.settle()
    assert stage.jobs.counts() == DONE


@pytest.mark.parametrize(
    ("code", "message", "headers"),
    [
        (429, "Too many requests", {"Retry-After": "600"}),
        (403, "API rate limit exceeded", {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "in an hour"}),
        (403, "You have exceeded a secondary rate limit", {}),
    ],
)
def test_a_rate_limit_postpones_without_using_up_attempts(stage, code, message, headers):
    if "X-RateLimit-Reset" in headers:
        headers = {**headers, "X-RateLimit-Reset": str(int(time.time()) + 3_600)}
    answer_pulls_with(stage, code, message, headers)
    stage.open_pull()
    stage.settle()
    stage.wait_out(10)
    assert attempts(stage) == 1
    for _ in range(MAX_ATTEMPTS + 1):
        stage.wait_out(DAY)
    assert stage.jobs.counts() == PENDING and "delayed" in stage.status()

    stage.tamper = lambda reply: None
    stage.wait_out(DAY)
    assert stage.jobs.counts() == DONE


def test_a_revoked_token_is_replaced(stage):
    pull = stage.open_pull()
    stage.settle()
    stage.forge.state.token_expiries.clear()
    stage.forge.close(pull, is_merged=True)
    stage.settle()
    stage.wait_out(10)
    assert stage.graph.changes()[0].is_merged


def test_a_job_that_keeps_killing_the_worker_is_set_aside(stage):
    stage.open_pull()
    stage.forge.deliver(stage.webhook_url)
    for _ in range(MAX_ATTEMPTS):
        stage.jobs.claim(time.time())
    stage.settle()
    assert stage.jobs.counts() == FAILED and stage.exchanges == []


def test_status_sums_the_tenants_unless_one_is_named(stage):
    stage.load_history()
    stage.data.tenant("local").graph.put_changes(stage.graph.changes()[:5])
    stage.open_pull(is_draft=True)
    stage.settle()

    everything = json.loads(stage.status("--json"))
    local = json.loads(stage.status("--json", "--tenant=local"))
    assert (everything["changes"], everything["jobs"]["done"]) == (126, 1)
    assert (local["changes"], local["jobs"]["done"]) == (5, 0)
    assert [(each["name"], each["changes"], each["model"]) for each in local["tenants"]] == [
        ("local", 5, None)
    ]


def test_status_of_an_absent_folder_is_empty_and_creates_nothing(tmp_path):
    result = json.loads(
        CliRunner().invoke(main, ["status", f"--data={tmp_path / 'absent'}", "--json"]).output
    )
    assert (result["changes"], result["jobs"]) == (0, {"pending": 0, "done": 0, "failed": 0})
    assert list(tmp_path.iterdir()) == []
