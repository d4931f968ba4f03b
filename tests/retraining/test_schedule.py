import json
import os
import signal
import subprocess
import sys
from datetime import UTC, datetime

import numpy as np
import pytest

from coralbot.config import LocalSettings
from coralbot.doctor.local import check_training_command
from coralbot.domain import DAY
from coralbot.operations.training_status import training_lines, training_status
from coralbot.retraining.schedule import (
    MAX_ATTEMPTS,
    RETRY_SECONDS,
    SCAN_SECONDS,
    TrainingScheduler,
)
from coralbot.sandbox.sample import generate_history
from coralbot.storage.files import try_lock
from coralbot.storage.model_registry import ModelKind
from tests.label_histories import run
from tests.retraining.bundles import COMMAND, write_candidate
from tests.stage import eventually

MONDAY_NOON = int(datetime(2027, 1, 4, 12, tzinfo=UTC).timestamp())


def shell(script):
    return ["sh", "-c", script, "{snapshot}", "{bundle}"]


class Schedule:
    def __init__(self, data, tenant):
        self.data, self.tenant, self.now, self.served = data, tenant, MONDAY_NOON, ["local"]
        self.retraining = None

    def start(self, command=COMMAND, **settings):
        self.settings = LocalSettings(training={"command": command, "labels_cron": "off", **settings})
        self.retraining = TrainingScheduler(self.data, self.settings, lambda: self.now)

    def poll(self, after=0):
        """Says whether a training is running."""
        self.now += after
        self.retraining.poll(lambda: self.served)
        return self.retraining.is_running

    def train(self):
        self.retraining.request("local", "a test asked")
        assert self.poll()
        self.finish()

    def finish(self):
        eventually(lambda: not self.poll())

    @property
    def state(self):
        return self.tenant.trainings.of(ModelKind.REVIEWERS)

    @property
    def status(self):
        return "\n".join(training_lines(training_status(self.data, self.tenant, self.settings)))


@pytest.fixture
def schedule(data, tenant):
    yield (schedule := Schedule(data, tenant))
    if schedule.retraining:
        schedule.retraining.stop()


def test_runs_missed_during_downtime_happen_once_and_one_with_little_new_is_skipped(schedule):
    schedule.start()
    assert not schedule.poll() and not schedule.poll(after=14 * 3_600)
    assert "next training at 2027-01-05 03:00 UTC" in schedule.status
    schedule.start()
    assert schedule.poll(after=5 * DAY)
    schedule.finish()
    assert "model 1, trained on the CPU, went live" in schedule.status
    assert not schedule.poll(after=SCAN_SECONDS)

    assert schedule.poll(after=DAY)
    schedule.finish()
    assert "skipped, since there are 0 new changes" in schedule.status
    assert not list(schedule.tenant.snapshots.iterdir())


def test_many_tenants_are_looked_at_a_few_at_a_time_and_each_gets_its_turn(schedule, data, monkeypatch):
    monkeypatch.setattr("coralbot.retraining.schedule.MAX_TENANTS_PER_POLL", 2)
    others = [data.tenant(f"github-{number}") for number in range(4)]
    for other in others:
        other.graph.count_changes()
    schedule.served = [*(other.name for other in others), "local"]
    schedule.start(shell("exit 1"))
    schedule.tenant.trainings.request(ModelKind.REVIEWERS, "a test asked", schedule.now)
    assert [schedule.poll() for _ in range(3)] == [False, False, True]


def test_a_rolled_back_model_is_not_trained_again_until_there_is_news(schedule, data):
    schedule.start()
    schedule.train()
    run("models", "rollback", "--data", data.root)
    schedule.train()
    assert "skipped" in schedule.status and schedule.tenant.live_bundle() is None
    schedule.tenant.graph.put_changes(generate_history(130, end=1_700_000_000 + 10 * DAY)[100:])
    schedule.train()
    assert "number 2 serves" in schedule.status


@pytest.mark.parametrize(
    ("program", "cause"),
    [
        ("./missing", "does not exist"),
        ("./plain", "is not an executable file"),
        ("missing", "is not on the PATH"),
    ],
)
def test_a_command_that_cannot_run_is_named_in_status_and_by_doctor(schedule, tmp_path, program, cause):
    (tmp_path / "plain").touch()
    schedule.start(command=[program, "{snapshot}", "{bundle}"])
    schedule.train()
    assert "failed: training.command names " in schedule.status and cause in schedule.status
    findings = check_training_command(schedule.settings.training)
    assert [cause in finding.detail for finding in findings] == [True]
    assert list(check_training_command(LocalSettings(training={"command": COMMAND}).training)) == []


def test_the_command_has_no_credentials_and_gives_way_and_its_failure_is_shown(
    schedule, monkeypatch, tmp_path
):
    (tmp_path / "coralbot.yaml").write_text("gitlab: {token: hunter2}\n")
    for name in ("CORALBOT_GITLAB__TOKEN", "coralbot_github__webhook_secret", "GITHUB_TOKEN"):
        monkeypatch.setenv(name, "hunter2")
    seen = tmp_path / "seen"
    schedule.start(
        shell(f"(nice; ls; env; cat order.json) > {seen}; echo 'No space left on device' >&2; exit 3"),
        threads=5,
    )
    schedule.train()
    niceness, *lines = seen.read_text().splitlines()
    assert int(niceness) > os.nice(0) and {"OMP_NUM_THREADS=5", "snapshot.db"} <= set(lines)
    assert not any("hunter2" in line or line == "coralbot.yaml" for line in lines)
    assert "failed: The training command ended with status 3. Its last line: No space left" in schedule.status


@pytest.mark.parametrize(
    ("script", "cause"),
    [
        ("kill -9 $$", "was killed by signal 9"),
        ('LC_ALL=C cat "$0" > /dev/full', "No space left on device"),
        ('cp "$SPOILT" "$1"', "network.direct holds weights that are not numbers"),
        ('head -c 2000 "$SPOILT" > "$1"', "it is damaged"),
    ],
    ids=["crash", "full disk", "NaN weights", "truncated bundle"],
)
def test_a_failed_run_leaves_the_previous_model_and_status_says_why(
    schedule, data, tmp_path, monkeypatch, script, cause
):
    run("snapshot", "--data", data.root, "--out", tmp_path / "snapshot.db")
    good = write_candidate(tmp_path / "snapshot.db", tmp_path / "good.npz")
    run("models", "import", good, "--data", data.root)
    with np.load(good) as arrays:
        np.savez(tmp_path / "spoilt.npz", **{**arrays, "network.direct": arrays["network.direct"] * np.nan})
    monkeypatch.setenv("SPOILT", str(tmp_path / "spoilt.npz"))
    schedule.start(shell(script))
    schedule.train()
    status = run("status", "--data", data.root).stdout
    assert "number 1 serves" in status and cause in status.partition("failed: ")[2]
    assert list(schedule.tenant.bundles.iterdir()) == [schedule.tenant.live_bundle()]


def test_a_killed_run_is_retried_a_few_times_and_then_waits_for_the_schedule(schedule):
    schedule.start()
    schedule.retraining.request("local", "a test asked")
    for _ in range(MAX_ATTEMPTS):
        assert schedule.poll(after=MAX_ATTEMPTS * RETRY_SECONDS)
        schedule.retraining._running.process.kill()
        schedule.finish()
    assert "failed: it was killed by signal 9" in schedule.status
    assert not schedule.poll(after=MAX_ATTEMPTS * RETRY_SECONDS)
    assert schedule.poll(after=DAY)


def test_a_run_is_ended_at_its_time_limit(schedule):
    schedule.start(shell("sleep 600"), max_minutes=5)
    schedule.retraining.request("local", "a test asked")
    assert schedule.poll() and schedule.poll(after=270)
    schedule.poll(after=30)
    schedule.finish()
    assert "ended after 5 minutes" in schedule.status and schedule.state.reason is None


def test_a_run_dies_with_its_worker_and_the_next_worker_runs_it_again(schedule, data, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    script = """
import json, sys, time
from pathlib import Path
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.config import LocalSettings
from coralbot.storage.data_folder import DataFolder
settings = LocalSettings(training={"command": json.loads(sys.argv[2])})
retraining = TrainingScheduler(DataFolder(Path(sys.argv[1])), settings, lambda: int(sys.argv[3]))
retraining.request("local", "a test asked")
retraining.poll(lambda: ["local"])
assert "torch" not in sys.modules
time.sleep(600)
"""
    arguments = [data.root, json.dumps(shell(f"sleep 600 > {pipe}")), str(MONDAY_NOON)]
    with subprocess.Popen([sys.executable, "-c", script, *arguments]) as worker, pipe.open() as held_open:
        worker.kill()
        assert held_open.read() == "", "the pipe ends once the command has died"
    assert worker.returncode == -signal.SIGKILL
    schedule.start()
    eventually(lambda: schedule.poll(after=SCAN_SECONDS))
    assert schedule.state.attempts == 2


def test_one_training_runs_at_a_time(schedule, data):
    data.tenant("other").graph.put_changes([])
    schedule.served.append("other")
    schedule.start(shell("sleep 600"))
    for name in schedule.served:
        schedule.retraining.request(name, "a test asked")
    with try_lock(data.training_lock):
        assert not schedule.poll()
    assert schedule.poll(after=SCAN_SECONDS) and schedule.poll(after=SCAN_SECONDS)
    assert try_lock(data.training_lock) is None
    assert data.tenant("other").trainings.of(ModelKind.REVIEWERS).attempts == 0


def test_with_no_tenants_nothing_runs_and_the_request_waits(schedule):
    schedule.start(shell("sleep 600"))
    schedule.retraining.request("local", "a test asked")
    assert schedule.poll()
    schedule.served = []
    assert not schedule.poll(after=SCAN_SECONDS) and not schedule.poll(after=DAY)
    assert (schedule.state.reason, schedule.state.attempts) == ("a test asked", 0)


def test_discarding_the_models_ends_the_run_and_a_new_one_follows(schedule):
    schedule.start(shell("sleep 600"))
    schedule.retraining.request("local", "a test asked")
    assert schedule.poll()
    before = schedule.retraining._running.process
    schedule.tenant.discard_personal_models()
    assert schedule.poll(after=SCAN_SECONDS) and before.has_ended


def test_a_request_during_a_run_is_not_lost(tenant):
    tenant.trainings.request(ModelKind.REVIEWERS, "first", 1)
    running = tenant.trainings.start(ModelKind.REVIEWERS, 2)
    tenant.trainings.request(ModelKind.REVIEWERS, "second", 3)
    tenant.trainings.end(running, 4, "done", has_failed=False)
    assert tenant.trainings.of(ModelKind.REVIEWERS).reason == "second"


def test_a_host_without_the_train_extra_says_so_and_starts_nothing(schedule, monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    schedule.start(command=[])
    schedule.retraining.request("local", "a test asked")
    assert not schedule.poll()
    assert "lacks the `train` extra" in schedule.status
