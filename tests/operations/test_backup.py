import json
import sqlite3
import tarfile
import threading
from contextlib import ExitStack, closing
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pytest

from coralbot.domain import ForgeKind
from coralbot.operations import backups
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.maintenance import database_files
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.queue import Queue
from coralbot.webhooks.app import create_app
from coralbot.webhooks.threaded import ThreadedServer
from tests.bot.scenes import named
from tests.operations.commands import run
from tests.stage import only_on

SAVED = Path(__file__).parents[1] / "formats/saved"


@pytest.fixture
def sample(tmp_path, clean_settings):
    """One tenant, with both models."""
    with tarfile.open(max(SAVED.glob("*.tar.xz"))) as archive:
        archive.extractall(tmp_path / "sample", filter="data")
    return DataFolder(tmp_path / "sample/data")


@pytest.fixture
def backup(sample, tmp_path):
    assert run(sample, "backup", tmp_path / "sound.zip").exit_code == 0
    return tmp_path / "sound.zip"


@pytest.fixture
def fresh(tmp_path):
    return DataFolder(tmp_path / "fresh")


def contents(data):
    return {path: path.read_bytes() for path in database_files(data) + list(data.root.rglob("*.npz"))}


def rewritten(backup, path, change):
    with ZipFile(backup) as original, ZipFile(path, "w") as archive:
        members = {name: original.read(name) for name in original.namelist()}
        change(members)
        for name, content in members.items():
            archive.writestr(name, content)
    return path


def test_a_backup_taken_under_writes_serves_and_repeats_and_loses_nothing(stage, fresh, monkeypatch):
    stage.load_history()
    pulls, copy_database, path = [], backups.copy_database, stage.folder / "backup.zip"

    def answer_one_more():
        pulls.append(stage.open_pull(1000 + len(pulls)))
        stage.settle()

    def copy_between_jobs_and_during_a_transaction(source, target):
        answer_one_more()
        with closing(sqlite3.connect(source)) as writer:
            writer.execute("BEGIN IMMEDIATE")
            writer.execute("CREATE TABLE unfinished (x)")
            copy_database(source, target)

    answer_one_more()
    favourite = named(stage, pulls[0])[0]
    stage.forge.comment(pulls[0], favourite, "/suggest-reviewers opt-out")
    monkeypatch.setattr(backups, "copy_database", copy_between_jobs_and_during_a_transaction)
    assert run(stage.data, "backup", path).exit_code == 0
    assert path.stat().st_mode & 0o777 == 0o600 and not list(stage.folder.glob("*.partial"))
    answer_one_more()
    pulls.append(stage.open_pull(2000))
    stage.forge.outbox.clear()

    assert run(fresh, "restore", path).exit_code == 0
    assert not any(b"CREATE TABLE unfinished" in each for each in contents(fresh).values())
    with ExitStack() as stack:
        web = stack.enter_context(ThreadedServer(create_app(stage.settings, fresh)))
        stage.webhook_url, stage.worker = f"{web.url}/webhooks/{stage.forge.kind}", stage.new_worker(fresh)
        stage.sweep()
        answer_one_more()
    assert [len(stage.bot_comments(pull)) for pull in pulls[1:]] == [1] * (len(pulls) - 1)
    assert named(stage, pulls[-1]) and favourite not in named(stage, pulls[-1])
    assert fresh.tenant(stage.tenant).graph.count_changes() == 120 + len(pulls)
    assert Queue.open(fresh).jobs.failed() == []


def test_a_copy_holds_whole_transactions_while_another_thread_writes(sample, fresh, tmp_path):
    stop, has_begun = threading.Event(), threading.Event()

    def write():
        queue, number = Queue.open(sample), 0
        while not stop.is_set():
            with queue.atomically():
                queue.pauses.put(f"first-{(number := number + 1)}", 0)
                queue.pauses.put(f"second-{number}", 0)
            has_begun.set()

    thread = threading.Thread(target=write)
    thread.start()
    has_begun.wait(120)
    result = run(sample, "backup", tmp_path, "--json")
    stop.set()
    thread.join()
    assert run(fresh, "restore", json.loads(result.stdout)["path"]).exit_code == 0
    with closing(sqlite3.connect(fresh.root / "queue.db")) as db:
        (count,) = db.execute("SELECT count(*) FROM pauses").fetchone()
    assert count and count % 2 == 0


def test_the_bundles_that_the_registry_names_come_along_and_nothing_else(sample, fresh, tmp_path):
    tenant = sample.existing_tenant(None)
    (tenant.bundles / "stray.npz").write_text("left over")
    (sample.root / "app.pem").write_text("a key")
    gone = tenant.live_bundle(ModelKind.LABELS)
    gone.unlink()
    assert f"{gone} is missing" in run(sample, "backup", tmp_path / "backup.zip").stderr
    run(fresh, "restore", tmp_path / "backup.zip")
    (bundle,) = fresh.root.rglob("*.npz")
    assert bundle.read_bytes() == tenant.live_bundle().read_bytes() and not list(fresh.root.glob("*.pem"))
    assert fresh.root.stat().st_mode & 0o777 == 0o700


def test_the_register_of_people_comes_along_and_never_replaces_a_later_one(sample, fresh, tmp_path):
    later = DataFolder(tmp_path / "later")
    later.create()
    for data in (sample, later):
        with PeopleFile(data.root).editing() as entries:
            entries.salt = data.root.name
    run(sample, "backup", tmp_path / "backup.zip")
    for data, salt in ((fresh, sample.root.name), (later, "later")):
        assert run(data, "restore", tmp_path / "backup.zip").exit_code == 0
        assert PeopleFile(data.root).entries.salt == salt


def test_models_that_are_discarded_during_a_backup_are_not_in_it(sample, tmp_path, monkeypatch):
    copy_database, tenant = backups.copy_database, sample.existing_tenant(None)
    assert tenant.live_bundle(ModelKind.LABELS).name.startswith("labels-")

    def discard_before_the_graph_is_copied(source, target):
        if source.name == "graph.db" and tenant.live_bundle(ModelKind.LABELS):
            tenant.discard_personal_models()
        copy_database(source, target)

    monkeypatch.setattr(backups, "copy_database", discard_before_the_graph_is_copied)
    written = json.loads(run(sample, "backup", tmp_path, "--json").stdout)
    assert written["missing"] == [] and not any("/labels-" in name for name in written["files"])


def test_neither_command_overwrites_data(sample, backup, fresh):
    before = contents(sample)
    assert "already holds data" in run(sample, "restore", backup).stderr
    assert "not be overwritten" in run(sample, "backup", sample.root / "queue.db").stderr
    assert "nothing to back up" in run(fresh, "backup").stderr
    assert contents(sample) == before
    assert run(sample, "backup", backup).exit_code == 0


def with_manifest(**fields):
    def change(members):
        members[backups.MANIFEST] = json.dumps(json.loads(members[backups.MANIFEST]) | fields)
        members["../outside.db"] = b""

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda members: members.pop(backups.MANIFEST), "not a whole file"),
        (lambda members: members.pop("tenants/gitlab-1/graph.db"), "is damaged"),
        (lambda members: members.update({"tenants/gitlab-1/graph.db": b"x" * 5_000}), "graph.db in"),
        (with_manifest(files=["../outside.db"]), "belongs in no data folder"),
        (with_manifest(format=backups.FORMAT + 1, files=None), "newer coralbot"),
    ],
)
def test_an_unusable_backup_is_refused_and_restores_nothing(backup, fresh, tmp_path, change, cause):
    result = run(fresh, "restore", rewritten(backup, tmp_path / "backup.zip", change))
    assert result.exit_code == 1 and cause in result.stderr and not list(fresh.root.rglob("*.db"))


def test_a_backup_that_was_cut_short_is_refused(backup, fresh, tmp_path):
    (tmp_path / "cut.zip").write_bytes(backup.read_bytes()[:-100])
    assert "not a whole file" in run(fresh, "restore", tmp_path / "cut.zip").stderr


@only_on(ForgeKind.GITHUB)
@pytest.mark.parametrize("name", ["queue.db", "coralbot.db", "graph.db", "models.db"])
def test_a_database_from_a_newer_version_is_refused_and_left_untouched(stage, sample, name):
    (path,) = sample.root.rglob(name)
    with closing(sqlite3.connect(path, isolation_level=None)) as db:
        # In place of a known one, so that this version also has a migration that it would like to apply.
        db.execute("UPDATE _sqlite_migrations SET name = 'from_the_future' WHERE rowid = 1")
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    before = path.read_bytes()
    for command in ("serve", "web", "worker", "status", "backup"):
        result = run(sample, command)
        assert result.exit_code == 1 and f"{path} was written by a newer coralbot" in result.stderr, command
    assert path.read_bytes() == before


@only_on(ForgeKind.GITHUB)
def test_a_bundle_from_a_newer_version_stops_the_worker_and_a_restore(stage, sample, fresh):
    bundle = sample.existing_tenant(None).live_bundle()
    np.savez(bundle, format=99)
    before = bundle.read_bytes()
    assert f"{bundle} was written by a newer coralbot" in run(sample, "worker").stderr
    run(sample, "backup", stage.folder / "backup.zip")
    assert "newer coralbot" in run(fresh, "restore", stage.folder / "backup.zip").stderr
    assert bundle.read_bytes() == before and not database_files(fresh)


def test_in_a_folder_that_others_can_enter_the_data_is_still_its_owners_alone(fresh):
    fresh.root.mkdir(0o755)
    with closing(Queue.open(fresh)), closing(fresh.tenant("local")) as tenant:
        assert tenant.graph.count_changes() == 0
        assert [path.name for path in fresh.root.iterdir() if path.stat().st_mode & 0o077] == []
