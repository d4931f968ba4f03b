"""Linked issues and epics on GitLab."""

import flask
import pytest

from coralbot.domain import ForgeKind, WorkItem
from coralbot.forges.errors import ForgeError
from coralbot.forges.gitlab.admin import Admin, HookTarget
from coralbot.forges.gitlab.server import checked_access
from coralbot.sandbox.state import Commit
from tests.forges.bench import START, Bench
from tests.stage import only_on


@pytest.fixture
def bench(clean_settings, tmp_path, monkeypatch):
    with Bench.of(ForgeKind.GITLAB, tmp_path, monkeypatch) as bench:
        yield bench


def issue(bench, number, repo=None):
    return bench.site.open_issue(repo or bench.home, number, "dev-2", f"Issue {number}", "")


def titles(bench, *keys):
    return {item.key: item.title for item in bench.forge.work_items(*keys)}


def test_the_title_and_commit_messages_close_issues_too(bench):
    pull = bench.site.open_pull(bench.home, 9, "dev-1", "Fix #2", "Closes #1", ["a.py"])
    pull.commits.append(Commit(pull.user, message="Tidy\n\nResolves #3, #1"))
    change = bench.read(pull).change
    assert [item.key for item in change.work_items] == [f"example/shop#{number}" for number in (1, 2, 3)]
    assert bench.archive().history(bench.repo, None).changes == (change,)


def test_commits_that_time_out_hold_nothing_up_and_are_asked_for_again(bench):
    pull = bench.open_pull()
    pull.commits.append(Commit(pull.user, message="Fixes #3"))
    timeout = {"errors": [{"message": "Timeout on Commit.author"}]}
    bench.tamper = lambda _: timeout if b"query Commits" in flask.request.data else None
    assert bench.read(pull).change.work_items == ()
    bench.tamper = lambda _: None
    assert bench.read(pull).change.work_items == (WorkItem("example/shop#3"),)


def test_twenty_issues_cost_a_request_for_each_generation(bench):
    story = issue(bench, 50)
    bench.site.set_parent(story, bench.site.open_epic("example", 1, "Epic"))
    for number in range(1, 21):
        bench.site.set_parent(issue(bench, number), story)
    # The bot's own account is read once in a process, as for any merge request.
    bench.read(bench.open_pull(51))
    bench.requests.clear()
    assert len(titles(bench, *(f"example/shop#{number}" for number in range(1, 21)))) == 22
    assert len(bench.requests) == 3


@pytest.mark.parametrize(("key", "most"), [("example/shop#{}", 2), ("example/x{}#1", 5), ("x{}/y#1", 3)])
def test_twenty_links_to_nothing_cost_few_requests(bench, key, most):
    bench.forge.repositories()
    bench.requests.clear()
    assert not any(titles(bench, *map(key.format, range(1, 21))).values())
    assert len(bench.requests) <= most


@pytest.mark.parametrize("has_hierarchy", [False, True])
def test_a_deleted_issue_comes_back_blank_also_under_a_former_path(bench, has_hierarchy):
    bench.site.has_hierarchy = has_hierarchy
    bench.site.delete_issue(issue(bench, 1))
    bench.site.move_repo(bench.home, "example/store")
    items = bench.forge.work_items("example/shop#1", "example/store#1")
    assert [(item.title, item.updated_at > START) for item in items] == [("", True)] * 2


def test_an_epics_key_can_be_asked_for_and_comes_back_blank_when_it_must(bench):
    epic = bench.site.open_epic("example/web", 4, "Epic")
    bench.site.set_parent(issue(bench, 1), epic)
    bench.site.open_epic("rival", 1, "Theirs")
    assert titles(bench, "example/web#4", "rival#1") == {"example/web#4": "Epic"}
    bench.site.confidential.add(epic)
    assert bench.forge.work_items("example/shop#1") == [
        WorkItem("example/shop#1", "Issue 1", "", None, START, START, participants=bench.written_by("dev-2")),
        WorkItem("example/web#4", updated_at=START),
    ]
    bench.site.confidential.clear()
    epic.is_deleted = True
    assert titles(bench, "example/web#4") == {"example/web#4": ""}


def test_a_parent_in_another_tenants_private_project_is_left_out(bench):
    bench.site.set_parent(issue(bench, 1), issue(bench, 2, bench.site.add_repo("rival/plans", [])))
    assert [(item.key, item.parent) for item in bench.forge.work_items("example/shop#1")] == [
        ("example/shop#1", None)
    ]


@pytest.mark.parametrize(
    ("projects", "issues", "queries"), [(1, 170, 1), (10, 1, 1), (11, 1, 2), (3, 100, 3)]
)
def test_queries_for_issues_are_as_full_as_the_limit_on_complexity_allows(bench, projects, issues, queries):
    repos = [bench.site.add_repo(f"example/p{number}", []) for number in range(projects)]
    keys = [f"{repo.full_name}#{issue(bench, n + 1, repo).number}" for repo in repos for n in range(issues)]
    bench.forge.repositories()
    bench.requests.clear()
    assert len(bench.forge.work_items(*keys)) == len(keys)
    assert sum(request.endswith("/graphql") for request in bench.requests) == queries
    assert not any(request.endswith("/issues") for request in bench.requests)


def test_neither_an_outage_nor_lost_access_blanks_an_issue(bench):
    issue(bench, 1)
    assert titles(bench, "example/shop#1") == {"example/shop#1": "Issue 1"}
    bench.tamper = lambda _: ({"message": "502 Bad Gateway"}, 502)
    with pytest.raises(ForgeError):
        bench.forge.work_items("example/shop#1")
    bench.tamper = lambda _: None
    bench.site.uninstall(bench.home.owner)
    assert bench.forge.work_items("example/shop#1") == []


@only_on(ForgeKind.GITLAB)
def test_the_bots_hook_erases_an_issue_that_turns_confidential(stage):
    site = stage.forge
    secret = site.open_issue(stage.repo, 7, "dev-2", "Breach", "")
    stage.open_pull(body="Closes #7")
    stage.settle()
    assert [item.title for item in stage.graph.work_items()] == ["Breach"]
    admin = Admin(checked_access(site.site_url, site.owner_token, None))
    admin.put_hook(HookTarget(stage.repo.full_name), None, "coralbot", stage.webhook_url, site.webhook_secret)
    site.make_confidential(secret)
    site.hooks.send_webhooks()
    stage.settle()
    assert [item.title for item in stage.graph.work_items()] == [""]
