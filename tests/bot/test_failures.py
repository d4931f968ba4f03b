import json
import re
import time

import pytest
from click.testing import CliRunner
from flask import request

from coralbot.bot.worker import MAX_ATTEMPTS, MAX_REFUSED_ATTEMPTS
from coralbot.cli import main
from coralbot.domain import DAY, ForgeKind
from coralbot.storage.queue.jobs import JobCounts
from tests.stage import only_on

DONE = JobCounts(pending=0, done=1, failed=0)
PENDING = JobCounts(pending=1, done=0, failed=0)
FAILED = JobCounts(pending=0, done=0, failed=1)


def answer_pulls_with(stage, status, message, headers=None):
    stage.tamper = lambda reply: (
        request.path.endswith("/1000") and ({"message": message}, status, headers or {})
    )


def attempts(stage):
    return sum(seen.path.endswith("/1000") for seen in stage.exchanges)


@pytest.mark.parametrize(("code", "allowed"), [(503, MAX_ATTEMPTS), (404, MAX_REFUSED_ATTEMPTS)])
def test_a_job_that_keeps_failing_stays_failed_until_its_event_is_redelivered(stage, code, allowed):
    answer_pulls_with(stage, code, "No luck")
    stage.open_pull()
    for _ in range(MAX_ATTEMPTS + 2):
        stage.wait_out(DAY)

    assert (attempts(stage), stage.jobs.counts()) == (allowed, FAILED)
    assert re.search(
        rf"failed: example \({stage.tenant}\) example/shop#1000: GET /.*/1000 got {code}", stage.status()
    )
    assert "No luck" in json.loads(stage.status("--json"))["failed_jobs"][0]["cause"]

    stage.tamper = lambda reply: None
    stage.forge.outbox += stage.sent
    stage.settle()
    assert stage.jobs.counts() == DONE


def jobs_command(stage, *arguments):
    return CliRunner().invoke(main, [f"--data={stage.data.root}", "jobs", *arguments])


def test_an_operator_lists_and_retries_what_failed(stage):
    assert "No job has failed" in jobs_command(stage, "list").stdout
    answer_pulls_with(stage, 404, "No luck")
    stage.open_pull()
    for _ in range(MAX_REFUSED_ATTEMPTS):
        stage.wait_out(DAY)
    assert re.search(r"example/shop#1000 +3 +failed +GET", jobs_command(stage, "list").stdout)
    (job,) = json.loads(jobs_command(stage, "list", "--json").stdout)["jobs"]

    assert jobs_command(stage, "retry").exit_code == 2
    assert "Not a failed job: 999" in jobs_command(stage, "retry", str(job["id"]), "999").stderr
    stage.data.tenant("local").graph.put_changes([])
    assert "Queued 0 jobs" in jobs_command(stage, "retry", "--all", "--tenant=local").stdout
    assert stage.jobs.counts() == FAILED

    stage.tamper = lambda reply: None
    assert "Queued 1 job again" in jobs_command(stage, "retry", str(job["id"])).stdout
    stage.settle()
    assert stage.jobs.counts() == DONE


@pytest.mark.parametrize(
    ("stage", "code", "message", "headers"),
    [
        *((kind, 429, "Too many requests", {"Retry-After": "600"}) for kind in ForgeKind),
        (
            ForgeKind.GITHUB,
            403,
            "API rate limit exceeded",
            {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "in an hour"},
        ),
        (ForgeKind.GITHUB, 403, "You have exceeded a secondary rate limit", {}),
    ],
    indirect=["stage"],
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


@only_on(ForgeKind.GITHUB)
def test_a_revoked_token_is_replaced(stage):
    pull = stage.open_pull()
    stage.settle()
    stage.forge.access.token_expiries.update(dict.fromkeys(stage.forge.access.token_expiries, 0))
    stage.forge.close(pull, is_merged=True)
    stage.settle()
    stage.wait_out(10)
    assert stage.graph.changes()[0].is_merged


def test_a_job_that_keeps_killing_the_worker_fails(stage):
    stage.open_pull()
    stage.forge.deliver(stage.webhook_url)
    for _ in range(MAX_ATTEMPTS):
        stage.jobs.claim(time.time())
    stage.settle()
    assert stage.jobs.counts() == FAILED and stage.exchanges == []


@only_on(ForgeKind.GITHUB)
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
        CliRunner().invoke(main, ["status", f"--data={tmp_path / 'absent'}", "--json"]).stdout
    )
    assert (result["changes"], result["jobs"]) == (0, {"pending": 0, "done": 0, "failed": 0})
    assert list(tmp_path.iterdir()) == []
