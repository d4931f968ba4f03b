import json
import resource
import stat
import subprocess
import sys
from dataclasses import replace

import networkx
import pytest

from coralbot.domain import WorkItem
from coralbot.importers.sources import read_changes
from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from tests.changes import change, day, with_details
from tests.label_histories import run


@pytest.fixture
def data(tmp_path):
    return DataFolder(tmp_path / "data")


def holding(data, changes):
    graph = data.tenant("local").graph
    graph.put_changes(changes)
    return graph


def export(data, path, *options):
    return run("export", "--data", data.root, "--out", path, *options)


def imported_again(data, path):
    assert export(data, path).exit_code == 0
    copy = DataFolder(path.parent / "copy")
    result = run("import", path, "--data", copy.root)
    assert result.exit_code == 0 and "unknown" not in result.stderr, result.output
    return copy.tenant("local").graph


@pytest.mark.parametrize("name", ["rails", "gitlab", "mathlib"])
def test_a_real_history_imports_again_unchanged(shared, data, tmp_path, name):
    graph = holding(data, read_changes(shared / f"data/history/{name}.jsonl.gz")[-300:])
    assert imported_again(data, tmp_path / "history.jsonl.gz").describe() == graph.describe()


def test_every_field_of_a_change_survives(data, tmp_path):
    odd = change(1, author=None, title="\u2028 \x1b\r\n\U0001f600", is_draft=True, updated_at=day(2))
    graph = holding(data, [*generate_history(30), odd])
    assert imported_again(data, tmp_path / "History.JSONL").changes() == graph.changes()


def test_a_git_clone_imports_again_unchanged(tree, data, tmp_path):
    tree.commit("Add tokens\n\nFixes #7\n\nReviewed-by: Dev Two <dev-2@example.com>", "auth/token.py")
    tree.git("mv", "auth/token.py", "auth/sésame.py")
    tree.commit("Rename tokens (#12)\n\nReviewed-by: @dev-3\nReviewed-by: Dev Four")
    tree.commit("Bump a version", "setup.py", who="ci[bot]")
    graph = holding(data, read_changes(tree.path))
    copy = imported_again(data, tmp_path / "history.jsonl")
    assert any("RENAMED_TO" in each for each in graph.describe())
    assert copy.describe() == graph.describe() and copy.changes() == graph.changes()


def test_a_graph_from_webhooks_over_imported_names_imports_again_unchanged(stage, tmp_path):
    stage.load_history()
    forge, plans = stage.forge, stage.forge.add_repo("example/Plans", [])
    issue, epic, theme = (
        forge.open_issue(repo, number, "dev-3", title, "")
        for repo, number, title in ((stage.repo, 700, "Tokens"), (plans, 1, "Security"), (plans, 2, "Trust"))
    )
    pull = stage.open_pull(body="Fixes #700, and closes example/unseen#3")
    forge.review(pull, "dev-7")
    forge.comment_inline(pull, "dev-13", "Why?")
    forge.label(pull, "dev-7", "area/auth")
    forge.close(pull, is_merged=True)
    stage.settle()
    forge.edit(issue, "Sessions", "")
    forge.set_parent(epic, theme)
    forge.set_parent(issue, epic)
    stage.settle()
    forge.rename_user("dev-7", "dev-70")
    forge.move_repo(stage.repo, "example/store")
    stage.seconds_ahead += 60
    forge.review(stage.open_pull(1001), "dev-70")
    stage.settle()

    copy, described = imported_again(stage.data, tmp_path / "history.jsonl"), stage.graph.describe()
    assert sum("PARENT_OF" in each for each in described) == 2 and ("WORD", "", "trust") in described
    # A history has a line for each change, so it leaves out the repository that has only issues.
    (left_out,) = described - copy.describe()
    assert left_out[0] == "REPO" and left_out[2].endswith(f"#{plans.id}")
    assert copy.describe() == described - {left_out}
    (label,) = next(each for each in copy.changes() if each.number == 1000).labels
    assert (label.name, label.user.login, label.user.id) == (
        "area/auth",
        "dev-70",
        forge.state.user("dev-70").id,
    )
    assert {each.repo.name for each in copy.changes()} == {"example/store"}


def test_work_items_that_are_each_others_parents_are_written_once(data, tmp_path):
    graph = holding(data, [change(1, work_items=(WorkItem("A-1", "Tokens", parent="A-2", updated_at=1),))])
    graph.put_work_items([WorkItem("A-2", "Security", parent="A-1", updated_at=2)])
    assert imported_again(data, tmp_path / "history.jsonl").describe() == graph.describe()


@pytest.mark.parametrize("name", ["graph.graphml", "graph.graphml.gz"])
def test_networkx_reads_every_node_and_edge(data, tmp_path, name):
    moved = replace(change(1, reviewers=["dev-2"], commenters=["dev-2"]), files=("a.py", "b.py"))
    graph = holding(data, [*with_details(generate_history(20)), replace(moved, renames=(("a.py", "b.py"),))])
    counts = json.loads(export(data, tmp_path / name, "--json").stdout)
    read = networkx.read_graphml(tmp_path / name)
    names = {
        node: (about["kind"].upper(), about.get("repository", ""), about.get("name", ""))
        for node, about in read.nodes(data=True)
    }
    edges = {
        (names[a], about["relation"].upper(), names[b], about["at"]) for a, b, about in read.edges(data=True)
    }
    assert {*names.values(), *edges} == graph.describe()
    assert {"REQUESTS", "DECLINED_BY", "TARGETS"} < {edge[1] for edge in edges}
    assert (counts["nodes"], counts["edges"]) == (len(names), len(edges))


def test_odd_characters_leave_the_graphml_valid(data, tmp_path):
    markup = "</data>&amp; ]]> \"'\U0001f600\n"
    holding(data, [change(1, title=markup, author="<dev&1>", files=("a\x01\r\uffff.py",))])
    export(data, tmp_path / "graph.graphml")
    labels = networkx.get_node_attributes(networkx.read_graphml(tmp_path / "graph.graphml"), "label")
    assert {markup, "<dev&1>", "acme/api", r"a\x01\r\uffff.py"} <= set(labels.values())


def test_the_file_is_its_owners_and_replaces_another_only_when_told(data, tmp_path):
    holding(data, [change(1)])
    (path := tmp_path / "history.jsonl").write_text("mine")
    assert "--overwrite" in export(data, path).stderr and path.read_text() == "mine"
    assert export(data, path, "--overwrite").exit_code == 0
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and len(read_changes(path)) == 1


def test_a_write_that_fails_leaves_the_old_file_and_no_part_of_the_new(data, tmp_path):
    holding(data, generate_history(100))
    (tmp_path / "out").mkdir()
    (path := tmp_path / "out/graph.graphml").write_text("mine")
    result = subprocess.run(
        [sys.executable, "-m", "coralbot", "export", "--data", data.root, "--out", path, "--overwrite"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000)),
        capture_output=True,
        text=True,
    )
    assert "File too large" in result.stderr and "Traceback" not in result.stderr
    assert list(path.parent.iterdir()) == [path] and path.read_text() == "mine"


@pytest.mark.parametrize(("name", "cause"), [("graph.csv", "gives no format"), ("no/a.jsonl", "no folder")])
def test_a_wrong_path_is_named(data, tmp_path, name, cause):
    holding(data, [change(1)])
    assert cause in export(data, tmp_path / name).stderr


def test_an_archiver_unpacks_it_under_its_own_name(data, tmp_path):
    holding(data, [change(1)])
    export(data, tmp_path / "history.jsonl.gz")
    subprocess.run(["gzip", "--decompress", "--name", tmp_path / "history.jsonl.gz"], check=True)
    assert len(read_changes(tmp_path / "history.jsonl")) == 1
