"""Commands as a newcomer, or an operator in a hurry, gives them."""

import json
import shutil
from pathlib import Path

import pytest

from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from tests.label_histories import run

pytestmark = pytest.mark.usefixtures("clean_settings")


@pytest.fixture
def data(tmp_path):
    data = DataFolder(tmp_path / "data")
    for name, count in (("one", 5), ("two", 7)):
        data.tenant(name).graph.put_changes(generate_history(count))
    return data


@pytest.mark.parametrize(
    "line",
    [
        "{shared} models list",
        "models {shared} list",
        "models list {shared}",
        "--data elsewhere --tenant one models list {shared}",
        "--data elsewhere --tenant one models {shared} list",
    ],
)
def test_data_and_tenant_may_stand_at_any_level_and_the_last_wins(data, line):
    tenant = data.tenant("two")
    tenant.promote(tenant.new_bundle_path(1), 1)
    arguments = line.format(shared="--data data --tenant two").split()
    result = run(*arguments, "--json", env={"CORALBOT_DATA": "elsewhere"})
    assert len(json.loads(result.stdout)["models"]) == 1


def test_a_command_for_all_tenants_refuses_to_be_given_one(data):
    result = run("--data", data.root, "--tenant", "one", "backup", "all.zip")
    assert "takes no --tenant" in result.stderr and not Path("all.zip").exists()


def test_an_unset_variable_does_not_make_this_folder_the_data_folder():
    assert "--data" in run("status", "--data", "").stderr


def test_a_tilde_that_no_shell_expanded_is_the_home_folder(data, tmp_path):
    result = run("status", "--json", env={"CORALBOT_DATA": "~/data", "HOME": str(tmp_path)})
    assert json.loads(result.stdout)["changes"] == 12


@pytest.mark.parametrize(
    "line",
    [
        "report",
        "snapshot",
        "train",
        "train-labels",
        "evaluate",
        "evaluate-labels",
        "label --title Cache",
        "export --out history.jsonl",
        "models list",
        "models rollback",
        "survey report",
    ],
)
def test_a_mistyped_data_folder_is_named_and_not_made(line):
    result = run(*line.split(), "--data", "dta")
    assert result.exit_code == 1 and "no history in dta" in result.stderr
    assert not Path("dta").exists()


def test_a_faulty_file_leaves_no_empty_tenant_behind(data):
    Path("history.jsonl").write_text("{")
    assert "line 1" in run("train-labels", "history.jsonl", "--data", data.root, "--tenant", "tree").stderr
    assert data.tenant_names() == ["one", "two"]


@pytest.fixture
def snapshot(data, tmp_path):
    run("snapshot", "--data", data.root, "--tenant", "one", "--out", "snapshot.db")
    return tmp_path / "snapshot.db"


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("snapshot.db --out bundle.npz --preset paper", "need `--model labels`"),
        ("snapshot.db --out bundle.npz --model labels --recipe published", "--recipe is for"),
        ("--data data --tenant one --model labels --recipe published", "--recipe is for"),
    ],
)
def test_an_option_for_the_other_model_is_not_passed_over(snapshot, line, cause):
    assert cause in run("train", *line.split()).stderr


def test_an_output_that_cannot_be_written_is_found_before_training(snapshot, tmp_path, monkeypatch):
    # Not even root can write in a folder that has been deleted.
    (gone := tmp_path / "gone").mkdir()
    monkeypatch.chdir(gone)
    gone.rmdir()
    assert run("train", snapshot, "--out", "bundle.npz").stderr.startswith("Error: Cannot write bundle.npz")


def test_refitting_the_defaults_overwrites_no_history(data):
    run("export", "--data", data.root, "--tenant", "one", "--out", "one.jsonl")
    shutil.copy("one.jsonl", "two.jsonl")
    assert "left as it is" in run("fit-defaults", "one.jsonl", "--out", "two.jsonl").stderr


def test_a_failure_of_the_system_is_one_plain_line(tmp_path):
    result = run("settings", "reference", "--update", tmp_path)
    assert result.stderr == f"Error: {tmp_path / 'settings.md'}: No such file or directory.\n"


def test_a_number_that_is_none_is_refused(tmp_path):
    assert "not a finite number" in run("fit-defaults", tmp_path, "--out", "a.json", "--share", "nan").stderr
