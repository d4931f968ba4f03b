from pathlib import Path

import pytest

from coralbot.storage.data_folder import DataFolder
from tests.changes import change
from tests.operations.commands import run


@pytest.fixture
def data(clean_settings, tmp_path):
    data = DataFolder(tmp_path / "data")
    data.tenant("local").graph.put_changes([change(1)])
    return data


@pytest.mark.parametrize("line", ["jobs list", "jobs retry --all", "status"])
def test_a_mistyped_name_does_not_pass_for_an_empty_queue(data, line):
    assert "--data" in run(DataFolder(Path("dta")), *line.split()).stderr
    assert "no tenant 'locla'" in run(data, *line.split(), "--tenant", "locla").stderr


def test_a_backup_folder_that_is_missing_is_not_taken_for_a_file(data):
    assert "no folder backups" in run(data, "backup", "backups/").stderr
    assert not Path("backups").exists()
