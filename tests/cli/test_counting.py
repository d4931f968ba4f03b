"""Commands follow the settings for robots and branches."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from coralbot.domain import Person, Review
from coralbot.exporters.history import write_history
from coralbot.sandbox.sample import generate_history
from coralbot.storage.snapshots import read_snapshot
from tests.changes import graph_of
from tests.label_histories import run

ROBOT = "ci-approver"


@pytest.fixture(autouse=True)
def history(clean_settings):
    """A robot approves every change, and every tenth goes to a release branch."""
    changes = [
        replace(
            change,
            reviews=(Review(Person(ROBOT), change.created_at + 5, "approved"), *change.reviews),
            base_branch="main" if change.number % 10 else "release",
        )
        for change in generate_history(150)
    ]
    with Path("history.jsonl").open("w") as file:
        write_history(graph_of(changes), file, lambda _: None)


def list_the_robot():
    Path("coralbot.yaml").write_text(f"accounts: {{bots: [{ROBOT}]}}\nignore: {{base_branches: [release]}}")


def suggested():
    answer = json.loads(run("suggest", "--title=Fix the search", "--json").stdout)
    return [each["login"] for each in answer["reviewers"]]


def test_suggest_follows_the_setting_for_stored_history_in_both_directions():
    run("import", "history.jsonl")
    before = suggested()
    list_the_robot()
    assert ROBOT in before and suggested() and ROBOT not in suggested()
    Path("coralbot.yaml").unlink()
    assert ROBOT not in suggested(), "with no settings file, the graph keeps its rules"
    Path("coralbot.yaml").touch()
    assert suggested() == before


def test_import_does_not_count_the_robot_and_export_keeps_it():
    with_robot = json.loads(run("import", "history.jsonl", "--data=other", "--json").stdout)
    list_the_robot()
    assert (
        json.loads(run("import", "history.jsonl", "--json").stdout)["reviewers"]
        == with_robot["reviewers"] - 1
    )
    run("export", "--out=again.jsonl")
    assert Path("again.jsonl").read_text() == Path("history.jsonl").read_text()


@pytest.mark.parametrize("source", [["history.jsonl"], []], ids=["file", "tenant"])
def test_evaluate_neither_ranks_the_robot_nor_tests_ignored_branches(source):
    run("import", "history.jsonl")
    list_the_robot()
    run("evaluate", *source, "--ranker=most-active", "--predictions=out.jsonl")
    lines = Path("out.jsonl").read_text().splitlines()
    assert lines and all(ROBOT not in line and json.loads(line)["number"] % 10 for line in lines)


def test_a_snapshot_has_the_current_settings():
    run("import", "history.jsonl")
    list_the_robot()
    run("snapshot", "--out=snapshot.db")
    changes = read_snapshot(Path("snapshot.db"))[0].changes()
    assert sum(change.is_ignored for change in changes) == 15
    assert not any(Person(ROBOT) in change.reviewers for change in changes)
