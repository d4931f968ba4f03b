"""Databases that are lost or damaged."""

import json
import shutil
import sqlite3
import time
from contextlib import closing, suppress
from zipfile import ZipFile

import pytest

from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.database import compact
from coralbot.storage.maintenance import prepare
from coralbot.storage.queue import Queue
from coralbot.storage.queue.worker_state import HeartbeatRecord
from coralbot.webhooks.app import create_app
from tests.bot.scenes import named
from tests.bot.sync.helpers import open_pull, repo_with_a_past, status_of
from tests.operations.commands import run
from tests.stage import eventually

PAST = 20


def delete(path):
    """As with `rm`, its log stays."""
    path.unlink()


def empty(path):
    compact(path)
    path.write_bytes(b"")


def overwrite_header(path):
    compact(path)
    with path.open("r+b") as file:
        file.write(b"\xff" * 8192)


def overwrite_table(path):
    """The file still opens."""
    table = {"graph.db": "changes", "models.db": "models", "queue.db": "jobs", "coralbot.db": "threads"}
    with closing(sqlite3.connect(path)) as db:
        compact(path)
        (page,) = db.execute(
            "SELECT rootpage FROM sqlite_master WHERE name = ?", [table[path.name]]
        ).fetchone()
        with path.open("r+b") as file:
            file.seek((page - 1) * 4096)
            file.write(b"\xff" * 4096)


def delete_folder(path):
    shutil.rmtree(path.parent)


def health(stage):
    return create_app(stage.settings, stage.data).test_client().get("/healthz")


def restart(stage):
    stage.worker = stage.new_worker(stage.data)
    stage.queue = Queue.open(stage.data)


@pytest.fixture
def repo(stage):
    """A repository whose history the bot has backfilled."""
    stage.graph.db.close()
    repo = repo_with_a_past(stage, "example/old", PAST)
    stage.worker.periodic.run_due("sweep")
    stage.settle()
    open_pull(stage, repo, 999)
    stage.settle()
    return repo


@pytest.fixture
def tenant(stage, repo):
    return stage.data.tenant(stage.tenant)


@pytest.mark.parametrize("spoil", [delete, delete_folder, empty, overwrite_header, overwrite_table])
def test_a_graph_that_is_lost_while_serving_is_backfilled_again(stage, repo, tenant, spoil):
    spoil(tenant.graph_path)
    pull = open_pull(stage, repo)
    stage.settle()
    stage.wait_out(2)
    assert named(stage, pull) and tenant.graph.count_changes() == PAST + 2
    assert status_of(stage, repo)["backfill"]["state"] == "done" and stage.jobs.pending() == []
    kept = json.loads(stage.status("--json"))["file_problems"]
    assert [each["state"] for each in kept] == (
        ["quarantined"] if spoil not in (delete, delete_folder) else []
    )


def test_a_graph_that_another_command_began_again_is_backfilled_with_no_event(stage, repo, tenant):
    delete(tenant.graph_path)
    assert "graph.db is missing" in stage.status()
    assert tenant.graph.count_changes() == 0
    restart(stage)
    stage.sweep()
    assert tenant.graph.count_changes() == PAST + 1


@pytest.mark.parametrize("spoil", [delete, overwrite_header, overwrite_table])
def test_the_shipped_weights_serve_once_models_db_is_lost(stage, repo, tenant, spoil):
    spoil(tenant.models_path)
    pull = open_pull(stage, repo)
    stage.settle()
    stage.wait_out(2)
    assert named(stage, pull) and stage.jobs.pending() == [] and tenant.live_bundle() is None


def test_erasure_deletes_what_was_quarantined(stage, repo, tenant):
    login = named(stage, repo.issues[999])[0]
    overwrite_header(tenant.graph_path)
    stage.sweep()
    (kept,) = [each["path"] for each in json.loads(stage.status("--json"))["file_problems"]]
    assert "graph.db.damaged" in kept
    assert run(stage.data, "people", "erase", login, "--yes").exit_code == 0
    assert list(stage.data.root.rglob("*damaged*")) == []


def test_a_queue_that_is_deleted_while_the_bot_is_stopped_loses_no_answer(stage, repo):
    stage.seconds_ahead += 3_600
    acknowledged = open_pull(stage, repo, 1000)
    assert stage.forge.deliver(stage.webhook_url) == [202]
    delete(stage.data.queue_path)
    missed = open_pull(stage, repo, 1001)
    stage.forge.outbox.clear()
    restart(stage)
    stage.exchanges.clear()
    stage.sweep()
    assert named(stage, acknowledged) and named(stage, missed) and stage.writes == ["POST", "POST"]


def test_a_new_backfill_finds_the_preferences_of_a_deleted_coralbot_db(stage, repo):
    favourite = named(stage, repo.issues[999])[0]
    stage.forge.comment(repo.issues[1], favourite, "/suggest-reviewers opt-out")
    stage.settle()
    stage.seconds_ahead += 3_600
    stage.sweep()
    delete(stage.data.state_path)
    restart(stage)
    stage.sweep()
    pull = open_pull(stage, repo)
    stage.settle()
    assert named(stage, pull) and favourite not in named(stage, pull)


@pytest.mark.parametrize("spoil", [delete, overwrite_table])
def test_a_queue_that_is_lost_while_serving_loses_no_answer(stage, repo, spoil, monkeypatch):
    monkeypatch.setenv("CORALBOT_TRAINING__ENABLED", "false")
    with stage.running("worker"):
        eventually(lambda: health(stage).status_code == 200)
        spoil(stage.data.queue_path)
        pulls = [open_pull(stage, repo, number) for number in (1000, 1001)]
        assert set(stage.forge.deliver(stage.webhook_url)) <= {202, 503}
        eventually(lambda: all(map(stage.bot_comments, pulls)))
        later = open_pull(stage, repo, 1002)
        assert stage.forge.deliver(stage.webhook_url)[-1] == 202
        eventually(lambda: stage.bot_comments(later) and health(stage).status_code == 200)


@pytest.mark.parametrize("spoil", [overwrite_header, overwrite_table])
def test_health_and_the_doctor_fail_while_a_database_holds_webhooks_up(stage, repo, spoil):
    stage.queue.heartbeat.put(HeartbeatRecord(time.time() + 20, time.time() + 900))
    assert health(stage).status_code == 200
    spoil(stage.data.state_path)
    open_pull(stage, repo)
    # The worker's loop logs what `run_next` raises.
    with suppress(sqlite3.DatabaseError):
        stage.settle()
    reply = health(stage)
    assert reply.status_code == 503 and "`coralbot " in reply.json["fix"] and stage.tenant not in reply.text
    checks = json.loads(run(stage.data, "doctor", "--json").stdout)["checks"]
    (found,) = [each for each in checks if each["check"] == "database"]
    assert found["status"] == "fail" and "coralbot restore" in found["fix"]


@pytest.mark.parametrize("spoil", [overwrite_header, overwrite_table])
@pytest.mark.parametrize("name", ["tenants/a/graph.db", "tenants/a/models.db", "queue.db", "coralbot.db"])
def test_one_bad_file_stops_neither_status_nor_backup(data, tmp_path, name, spoil):
    for each in "ab":
        with closing(data.tenant(each)) as tenant:
            tenant.graph.put_changes(generate_history(count=3, end=int(time.time())))
            assert tenant.live_bundle() is None
    prepare(data)
    assert run(data, "backup", tmp_path / "backup.zip").exit_code == 0
    spoil(data.root / name)

    assert "  b: 3 (" in run(data, "status").stdout
    result = run(data, "backup", tmp_path / "backup.zip")
    assert result.exit_code == 1 and name in result.stderr
    assert name in ZipFile(tmp_path / "backup.zip").namelist()
    assert name not in ZipFile(tmp_path / "backup-incomplete.zip").namelist()
    restored = DataFolder(tmp_path / "restored")
    assert name in run(restored, "restore", tmp_path / "backup-incomplete.zip").stderr
    assert restored.tenant("b").graph.count_changes() == 3
