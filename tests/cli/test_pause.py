import json

from coralbot.domain import ForgeKind
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.storage.data_folder import DataFolder
from tests.bot.sync.helpers import open_pull, repo_with_a_past
from tests.operations.commands import run
from tests.stage import only_on


def test_a_pause_holds_what_was_queued_and_what_arrives_even_across_a_restart(stage):
    stage.load_history()
    queued = stage.open_pull(1000)
    stage.forge.deliver(stage.webhook_url)
    assert "Jobs pending: 1" in run(stage.data, "pause").stdout
    arriving = stage.open_pull(1001)
    assert set(stage.forge.deliver(stage.webhook_url)) == {202}
    stage.worker = stage.new_worker(stage.data)
    stage.sweep()
    assert stage.exchanges == []
    assert stage.status().startswith("Paused since") and json.loads(stage.status("--json"))["paused_since"]

    assert json.loads(run(stage.data, "resume", "--json").stdout) == {"paused": False, "pending": 2}
    stage.settle()
    assert len(queued.comments) == len(arriving.comments) == 1 and "Paused" not in stage.status()
    assert "was not paused" in run(stage.data, "resume").stdout


@only_on(ForgeKind.GITHUB)
def test_one_tenants_pause_holds_its_jobs_and_its_training_and_no_one_elses(stage, monkeypatch):
    stage.load_history()
    other = repo_with_a_past(stage, "other/shop")
    run(stage.data, "pause", "--tenant", stage.tenant)
    held, served = stage.open_pull(), open_pull(stage, other)
    stage.settle()
    assert (len(held.comments), len(served.comments)) == (0, 1) and "paused since" in stage.status()

    trained = []
    monkeypatch.setattr(TrainingScheduler, "poll", lambda self, tenants: trained.extend(tenants()))
    stage.worker.periodic.run_due("training")
    assert trained == [stage.forge.tenant_of(other)]


@only_on(ForgeKind.GITHUB)
def test_a_mistyped_folder_or_tenant_never_passes_for_a_pause(stage, tmp_path):
    elsewhere = DataFolder(tmp_path / "typo")
    assert "no bot's data" in run(elsewhere, "pause").stderr and not elsewhere.root.exists()
    assert "no tenant 'github-9'" in run(stage.data, "pause", "--tenant=github-9").stderr
    run(stage.data, "pause")
    assert "whole bot is paused" in run(stage.data, "resume", "--tenant", stage.tenant).stderr
