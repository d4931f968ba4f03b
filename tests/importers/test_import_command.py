import json

import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.storage.tenants import DataFolder

REVIEWED = {"author": "dev-1", "files": ["a.py"], "reviews": [{"user": "dev-2", "at": "2024-08-14"}]}


@pytest.fixture
def data(tmp_path):
    return DataFolder(tmp_path / "data")


def run_import(data, *arguments):
    return CliRunner().invoke(main, ["import", "--data", str(data.root), *map(str, arguments)])


def test_files_and_clones_import_together_and_again(data, history_file, tree):
    tree.commit("Start", "b.py")
    paths = [history_file(REVIEWED, {}), tree.path]
    result = run_import(data, *paths)
    assert result.stdout == (
        "Imported 3 changes (3 new) from 2 repositories. 1 was reviewed, by 1 person.\n"
        "The tenant local now holds 3 changes.\n"
    )
    assert "3/3" in result.stderr
    graph = data.existing_tenant("local").graph
    before = graph.describe()

    again = json.loads(run_import(data, *paths, *paths, "--json").stdout)
    counts = {"changes": 3, "repositories": 2, "reviewed": 1, "reviewers": 1, "new": 0, "total": 3}
    assert again == {"tenant": "local", **counts}
    assert graph.describe() == before


def test_a_tenant_can_be_named(data, history_file):
    assert "None names a reviewer" in run_import(data, history_file({}), "--tenant", "acme").stdout
    assert data.tenant_names() == ["acme"]


def test_the_faults_of_every_path_are_named_and_nothing_is_written(data, history_file, tree):
    paths = [history_file(REVIEWED), history_file({}, "oops", name="bad.jsonl"), tree.path]
    result = run_import(data, *paths)
    assert (result.exit_code, result.stdout) == (1, "")
    assert "bad.jsonl, line 2: " in result.stderr
    assert "api holds no changes" in result.stderr
    assert not data.root.exists()


def test_a_mailmap_added_later_corrects_the_graph(data, tree):
    tree.commit("Start", "a.py", who="old")
    run_import(data, tree.path)
    tree.write(".mailmap", "dev-2 <dev-2@example.com> <old@example.com>\n")
    run_import(data, tree.path)
    [change] = data.existing_tenant(None).graph.changes()
    assert change.author.login == "dev-2@example.com"


def test_a_real_history_imports(data, shared):
    result = run_import(data, shared / "data" / "history" / "gitlab.jsonl.gz", "--json")
    assert json.loads(result.stdout)["total"] == 3_918
