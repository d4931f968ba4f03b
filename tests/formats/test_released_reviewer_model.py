"""A reviewer bundle of 0.1.0 cannot be read, so its migration is a retraining."""

import json
import sqlite3
import tarfile
import time
from contextlib import ExitStack, closing
from zipfile import ZipFile

import pytest

from coralbot.config import SETTINGS_FILE, load_local_settings
from coralbot.doctor.local import MODELS, check_data
from coralbot.models.reviewers.recommender import Recommender
from coralbot.operations.backups import MANIFEST
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.model_registry import ModelKind, ModelState
from coralbot.storage.queue.worker_state import HeartbeatRecord
from coralbot.webhooks.app import create_app
from tests.formats.save import SAVED, stage_in
from tests.label_histories import run
from tests.retraining.bundles import COMMAND
from tests.stage import eventually

NOTICE = "Model 1 is from an earlier version of coralbot, and this one cannot use it. The shipped weights"


@pytest.fixture
def released(tmp_path):
    with tarfile.open(SAVED / "0.1.0.tar.xz") as packed:
        packed.extractall(tmp_path, filter="data")
    return DataFolder(tmp_path / "data")


def restored(released, tmp_path):
    """By way of a backup as 0.1.0 wrote it: the files as they are, and a list of them."""
    paths = [*released.root.rglob("*.db"), *released.root.rglob("*.npz")]
    names = [str(path.relative_to(released.root)) for path in paths]
    with ZipFile(tmp_path / "backup.zip", "w") as archive:
        archive.writestr(MANIFEST, json.dumps({"taken_at": 1, "files": names, "missing": [], "format": 1}))
        for name in names:
            archive.write(released.root / name, name)
    assert run("restore", tmp_path / "backup.zip", "--data", tmp_path / "restored").exit_code == 0
    return DataFolder(tmp_path / "restored")


def output(data, *arguments):
    return run(*arguments, "--data", data.root).output


@pytest.mark.parametrize("is_restored", [False, True], ids=["upgraded", "restored"])
def test_its_record_stays_and_every_report_says_why_the_shipped_weights_serve(
    released, tmp_path, is_restored
):
    data = restored(released, tmp_path) if is_restored else released
    status, listed = output(data, "status"), output(data, "models", "list")
    assert NOTICE in status and "a training is queued (coralbot was upgraded)" in status
    assert NOTICE in listed and "outdated" in listed
    (finding,) = [each for each in check_data(data) if NOTICE in each.detail]
    assert finding == MODELS.warn(finding.detail, finding.fix)
    assert "damaged" not in status + listed + finding.detail

    before, label_model = json.loads((tmp_path / "facts.json").read_text())["models"]
    tenant = data.existing_tenant(None)
    model = tenant.registry.find("1")
    assert (model.bundle, model.created_at) == (before["bundle"], before["created_at"])
    assert model.note == f"it was live until an upgrade: {before['note']}"
    assert Recommender(tenant).model_name() == "the default weights"
    assert tenant.live_bundle(ModelKind.LABELS).name == label_model["bundle"]


def test_the_bot_stays_healthy(released, tmp_path):
    with ExitStack() as stack:
        stage = stage_in(tmp_path, stack)
        stage.start_in_process(stack)
        assert stage.data.existing_tenant(None).registry.find("1").state is ModelState.OUTDATED
        stage.queue.heartbeat.put(HeartbeatRecord(time.time() + 20, time.time() + 900))
        assert create_app(stage.settings, stage.data).test_client().get("/healthz").status_code == 200


@pytest.mark.parametrize("state", ["live", "rolled back"])
def test_the_queued_training_replaces_it_although_nothing_is_new(released, state):
    with closing(sqlite3.connect(next(released.root.rglob("models.db")))) as db, db:
        db.execute("UPDATE models SET state = ? WHERE kind = 'reviewers'", [state])
    SETTINGS_FILE.write_text(json.dumps({"training": {"command": COMMAND, "labels_cron": "off"}}))
    tenant = released.existing_tenant(None)
    scheduler = TrainingScheduler(released, load_local_settings(), time.time)

    def has_trained():
        scheduler.poll(released.tenant_names)
        return tenant.trainings.of(ModelKind.REVIEWERS).reason is None

    try:
        eventually(has_trained)
    finally:
        scheduler.stop()
    assert [each.state for each in tenant.registry.models(ModelKind.REVIEWERS)] == ["outdated", "live"]
    assert NOTICE not in output(released, "status")
    rollback = output(released, "models", "rollback")
    assert "from an earlier version" in rollback and "The shipped weights serve." in rollback


def test_it_cannot_be_imported_promoted_or_rolled_back(released):
    (bundle,) = released.root.rglob("reviewers-*.npz")
    for arguments in (["import", bundle], ["promote", "1"], ["rollback"]):
        result = run("models", *arguments, "--data", released.root)
        assert result.exit_code == 1 and "damaged" not in result.stderr
        assert "version of coralbot" in result.stderr and "`coralbot train`" in result.stderr
    assert [each.state for each in released.existing_tenant(None).registry.models(ModelKind.REVIEWERS)] == [
        "outdated"
    ]
