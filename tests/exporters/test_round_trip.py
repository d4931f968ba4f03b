"""History files keep all that decides who and what counts."""

import json
from dataclasses import replace

from coralbot.domain import Comment, Participant, Person, Request, Review, WorkItem
from coralbot.domain.accounts import AccountRules, RepoRules
from coralbot.exporters.history import write_history
from coralbot.importers.history import read_history
from tests.changes import API, change, day, graph_of

AGENT = Person("Copilot[bot]", is_bot=True)


def test_an_export_under_any_rules_gives_back_the_stored_changes(tmp_path):
    stranger = Person("dev-9")
    later = Participant(Person("dev-8"), day(9))
    issue = WorkItem("API-2", "Slow", "", None, day(1), day(2), participants=(later,))
    history = [
        change(1, author=AGENT, assignees=(AGENT, Person("dev-1")), reviewers=["ci-approver"]),
        change(2, base_branch="v1", head_branch="main", is_from_default_branch=True),
        change(
            3,
            is_by_outsider=True,
            reviews=(Review(stranger, day(4), "approved", is_by_outsider=True),),
            comments=(Comment(stranger, day(4), is_by_outsider=True),),
        ),
        change(
            4,
            requests=(Request(stranger, day(4), AGENT, day(5), stranger), Request(stranger, day(6))),
            additions=0,
            deletions=7,
            ready_at=day(5),
            work_items=(WorkItem("API-1", people=(stranger,)),),
        ),
        change(5, work_items=(replace(issue, people=(stranger, AGENT)),)),
        change(6, work_items=(replace(issue, people=(stranger,)),)),
        change(7, reviews=(Review(stranger, day(8), "approved", is_prompted=True),)),
    ]
    graph = graph_of(history)
    graph.use_account_rules(AccountRules(bots=("ci-*",), agents=(AGENT.login,)))
    graph.use_repo_rules(API, RepoRules(("v*",), ()))
    with (tmp_path / "history.jsonl").open("w") as file:
        write_history(graph, file, lambda _: None)
    assert read_history(tmp_path / "history.jsonl") == history


def test_a_history_file_may_give_branches_as_objects_and_keys_that_resemble_the_optional_ones(tmp_path):
    line = {"repo": "acme/api", "number": 1, "created_at": "2024-08-12", "assignee": "dev-1"}
    (tmp_path / "history.jsonl").write_text(
        json.dumps(line | {"base": {"ref": "v1", "sha": "0"}, "head": "fix"})
    )
    (read,) = read_history(tmp_path / "history.jsonl")
    assert (read.base_branch, read.head_branch) == ("v1", "fix")
