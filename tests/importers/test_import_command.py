import json
import resource
import subprocess
import sys
from dataclasses import replace

import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.importers.git import read_clone
from coralbot.storage.data_folder import DataFolder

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


def stored(data):
    return data.existing_tenant(None).graph.changes()


def hosted(tree, name, origin, *options):
    clone = tree.clone(name, *options)
    clone.git("remote", "set-url", "origin", origin)
    return clone


@pytest.mark.parametrize("is_together", [True, False])
def test_clones_of_one_name_from_two_hosts_stay_apart_though_one_is_a_fork(data, tree, is_together):
    tree.commit("Start (#1)", "README")
    clones = [hosted(tree, host, f"git@{host}.example:acme/api.git") for host in "xy"]
    clones[1].now += 1_000
    for clone, host in zip(clones, "xy", strict=True):
        clone.commit(f"Work on {host} (#2)\n\nFixes #7", "a.py")
    paths = [clone.path for clone in clones]
    for group in [paths, paths[::-1]] if is_together else [[path] for path in paths + paths[::-1]]:
        assert run_import(data, *group).exit_code == 0
    assert len(stored(data)) == 4
    assert [(each.repo.name, each.work_items[0].key) for each in stored(data) if each.number == 2] == [
        ("acme/api", "acme/api#7"),
        ("y.example/acme/api", "y.example/acme/api#7"),
    ]


def test_one_repository_under_several_addresses_is_stored_once(data, tree):
    tree.commit("Start (#1)", "README")
    origins = ["git@x.example:acme/api.git", "https://X.example:8443/Acme/api", "git@alias:acme/api"]
    for place, origin in enumerate(origins):
        run_import(data, hosted(tree, str(place), origin).path)
    assert len(stored(data)) == 1


def test_a_clone_that_was_stored_without_its_origin_is_recognised(data, tree):
    tree.commit("Start (#1)", "README")
    tree.git("remote", "add", "origin", "git@x.example:acme/api.git")
    [first] = read_clone(tree.path)
    repo = replace(first.repo, id=None)
    data.tenant("local").graph.put_changes([replace(first, repo=repo)])
    for number in (2, 3):
        tree.commit(f"Step (#{number})", "a.py")
    run_import(data, hosted(tree, "shallow", "git@x.example:acme/api.git", "--depth=2").path)
    run_import(data, tree.path)
    assert [(change.repo, change.number) for change in stored(data)] == [(repo, 1), (repo, 2), (repo, 3)]


@pytest.mark.parametrize("depth", [2, 3, 4, 5])
def test_a_shallow_clone_adds_what_is_new_and_loses_nothing(data, tree, depth):
    tree.git("remote", "add", "origin", "git@x.example:acme/api.git")
    tree.commit("Start (#1)", "README", who="dev-3")
    tree.commit("More", "README")
    tree.git("switch", "--create", "topic")
    for message in ("One\n\nReviewed-by: dev-4 <dev-4@example.com>", "Two", "Three"):
        tree.commit(message, "a.py", who="dev-2")
    tree.git("switch", "main")
    tree.merge("topic", "Merge pull request #20 from dev-2/topic")
    tree.commit("By handle (#21)\n\nReviewed-by: dev-3", "b.py")
    tree.commit("Again (#1)", "c.py")
    run_import(data, tree.path)
    before = stored(data)
    tree.commit("New (#22)", "d.py")
    run_import(data, hosted(tree, "shallow", "git@x.example:acme/api.git", f"--depth={depth}").path)
    assert stored(data)[:-1] == before
    assert stored(data)[-1].number == 22


def test_only_a_shallow_clone_gets_advice_about_shallow_clones(data, tree):
    advice = run_import(data, tree.path).stderr
    assert "no commits yet" in advice and "--unshallow" not in advice
    tree.commit("One")
    tree.commit("Two")
    assert "--unshallow" in run_import(data, tree.clone("shallow", "--depth=1").path).stderr


@pytest.mark.parametrize("free_bytes", [1_000, 400_000])
def test_an_import_that_runs_out_of_space_leaves_the_tenants_as_they_were(data, history_file, free_bytes):
    run_import(data, history_file({}), "--tenant", "acme")
    large = history_file(*[{"body": "word " * 2_000}] * 100, name="large.jsonl")
    for tenant in ("local", "acme"):
        result = subprocess.run(
            [sys.executable, "-m", "coralbot", "import", large, "--data", data.root, "--tenant", tenant],
            preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (free_bytes, free_bytes)),
            capture_output=True,
        )
        assert result.returncode == 1 and b"Error: Cannot" in result.stderr
    assert [path.name for path in (data.root / "tenants").iterdir()] == ["acme"]
    assert len(stored(data)) == 1


def test_a_real_history_imports(data, shared):
    result = run_import(data, shared / "data" / "history" / "gitlab.jsonl.gz", "--json")
    assert json.loads(result.stdout)["total"] == 3_918
