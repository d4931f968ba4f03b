"""Robots, coding agents and ignored branches, in stored history."""

from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralbot.config.operator import AccountSettings
from coralbot.config.reviewers import IgnoreSettings
from coralbot.domain import Label, Person, Repo, UserError
from coralbot.domain.accounts import AccountRules, RepoRules
from coralbot.domain.erasures import MarkerKind, text_marker_inputs
from coralbot.domain.values import GIT_HOST
from coralbot.evaluation.splits import split_history
from coralbot.storage.graph import Graph
from coralbot.storage.graph.people import activity_of, people_last_seen
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.snapshots import TrainingInputs, read_snapshot, write_snapshot
from coralbot.training.holdout import recent_changes
from coralbot.training.reviewers.history import HistoryView
from tests.changes import API, change, day, graph_of

ROBOTS = AccountRules(bots=("ci-*",))
DEFAULTS = AccountSettings().rules
AGENT = Person("Copilot[bot]", is_bot=True)
WEB = Repo("acme/web")


def reviews_by(graph, login):
    return activity_of(graph, Person(login), day(99)).reviews


def test_a_listed_robot_is_a_bot_in_stored_history_until_its_pattern_is_removed():
    history = [
        change(1, reviewers=["CI-Approver", "dev-2"], labels=(Label("ok", day(1), Person("ci-approver")),)),
        change(2, author="ci-bumper", reviewers=["dev-2"]),
    ]
    graph = graph_of(history)
    graph.use_account_rules(ROBOTS)
    assert (reviews_by(graph, "ci-approver"), reviews_by(graph, "dev-2")) == (0, 1)
    first, second = graph.changes()
    assert list(first.reviewers) == [Person("dev-2")] and first.labels[0].user.is_bot and second.is_by_bot
    assert list(graph.stored_changes()) == history

    graph.use_account_rules(AccountRules())
    assert graph.changes() == history
    assert graph.describe() == graph_of(history).describe()


@pytest.mark.parametrize(
    ("person", "is_robot"),
    [
        (Person("ci-approver@example.com", GIT_HOST, name="Approver"), True),
        (Person("77+ci-approver@users.noreply.github.com", GIT_HOST), True),
        (Person("robot@example.com", GIT_HOST, name="CI-Approver"), True),
        (Person("dev-1", "github.com", name="ci-approver"), False),
    ],
)
def test_a_pattern_matches_a_login_or_in_a_clone_an_address_or_name(person, is_robot):
    assert AccountRules(bots=("ci-approver",)).person(person).is_bot is is_robot


def test_an_agents_change_is_its_first_human_assignees_and_its_reviews_teach():
    assignees = (AGENT, Person("ci-approver"), Person("dev-1"), Person("dev-3"))
    ordered = change(1, author=AGENT, reviewers=["dev-1", "dev-2"], assignees=assignees, is_by_outsider=True)
    graph = graph_of([ordered])
    assert reviews_by(graph, "dev-2") == 0
    graph.use_account_rules(replace(DEFAULTS, bots=ROBOTS.bots))
    assert (reviews_by(graph, "dev-1"), reviews_by(graph, "dev-2")) == (0, 1)
    (read,) = graph.changes()
    assert read.author == Person("dev-1") and not read.is_by_outsider


@pytest.mark.parametrize(
    ("login", "is_work"),
    [
        ("copilot-swe-agent[bot]", True),
        ("duo-developer-acme", True),
        ("dependabot[bot]", False),
        ("renovate[bot]", False),
        ("github-actions[bot]", False),
    ],
)
def test_by_default_an_unassigned_agents_change_has_no_author_and_a_version_bump_stays_a_bots(login, is_work):
    author = Person(login, is_bot=True)
    read = DEFAULTS.applied(change(1, author=author))
    assert (read.author, read.is_counted) == (None if is_work else author, is_work)


@pytest.mark.parametrize(
    ("fields", "is_ignored"),
    [
        ({"head_branch": "main", "is_from_default_branch": True}, True),
        ({"head_branch": "main"}, False),
        ({"base_branch": "release/1.2"}, True),
        ({"head_branch": "release/1.2"}, False),
        ({"head_branch": "sync-docs"}, True),
    ],
)
def test_a_change_on_an_ignored_branch_gets_no_edges_and_is_no_example(fields, is_ignored):
    settings = IgnoreSettings(base_branches=["release/*"], head_branches=["sync-*"])
    stored = change(1, reviewers=["dev-4"], **fields)
    graph = graph_of([stored, change(2, reviewers=["dev-2"])])
    graph.use_repo_rules(API, RepoRules(tuple(settings.base_branches), tuple(settings.head_branches)))
    assert settings.covers_branches(stored) is graph.change(API, 1).is_ignored is is_ignored
    examples = 1 if is_ignored else 2
    assert reviews_by(graph, "dev-4") == examples - 1
    assert len(recent_changes(graph)) == len(split_history(graph.changes(), 1.0).tested) == examples


def test_a_change_from_the_default_branch_in_a_history_file_is_not_tested_or_learned_from():
    history = [change(1, reviewers=["dev-2"]), change(2, reviewers=["dev-4"], is_from_default_branch=True)]
    with pytest.raises(UserError, match="nothing to test"):
        split_history(history[1:], 1.0)
    lessons = HistoryView(graph_of(history)).examples(day(9), 10)
    assert [each.query.change.number for each in lessons] == [1]


def test_a_repositorys_own_patterns_replace_the_default_ones_and_an_unknown_branch_matches_none():
    graph = graph_of([change(1, base_branch="v1"), change(2, repo=WEB, base_branch="v1"), change(3)])
    graph.use_repo_rules(None, RepoRules(("*",), ("*",)))
    assert [each.is_ignored for each in graph.changes()] == [True, True, False]
    graph.use_repo_rules(WEB, RepoRules((), ()))
    assert [each.is_ignored for each in graph.changes()] == [True, False, False]


def test_rules_that_are_in_use_already_write_nothing():
    graph = graph_of([change(1, reviewers=["ci-approver"], base_branch="v1")])
    graph.use_account_rules(ROBOTS)
    graph.use_repo_rules(API, RepoRules(("v*",), ()))
    graph.db.execute("PRAGMA query_only = ON")
    graph.use_account_rules(AccountRules(bots=("ci-*",)))
    graph.use_repo_rules(API, RepoRules(("v*",), ()))
    graph.use_repo_rules(WEB, RepoRules((), ()))
    assert graph.change(API, 1).is_ignored


def test_a_snapshot_carries_the_rules(tmp_path):
    graph = graph_of([change(1, reviewers=["ci-approver"]), change(2, base_branch="v1")])
    graph.use_account_rules(ROBOTS)
    graph.use_repo_rules(API, RepoRules(("v*",), ()))
    write_snapshot(graph, TrainingInputs("lineage"), 0, tmp_path / "snapshot.db")
    first, second = read_snapshot(tmp_path / "snapshot.db")[0].iter_changes()
    assert not first.reviewers and second.is_ignored


PEOPLE = st.sampled_from([Person("dev-1"), Person("dev-2"), Person("ci-approver"), AGENT])
CHANGES = st.builds(
    change,
    st.integers(1, 6),
    author=PEOPLE,
    reviewers=st.lists(PEOPLE, max_size=2),
    assignees=st.lists(PEOPLE, max_size=2).map(tuple),
    base_branch=st.sampled_from(["main", "v1"]),
)
RULES = st.tuples(st.sampled_from([AccountRules(), ROBOTS, DEFAULTS]), st.sampled_from([(), ("v*",)]))


@given(st.lists(st.tuples(CHANGES, RULES), min_size=1, max_size=6))
def test_any_order_of_rules_and_changes_gives_the_graph_of_a_fresh_import(steps):
    graph, fresh = Graph.open(), Graph.open()
    for stored, (accounts, bases) in steps:
        graph.put_changes([stored])
        graph.use_account_rules(accounts)
        graph.use_repo_rules(API, RepoRules(tuple(bases), ()))
    fresh.use_account_rules(accounts)
    fresh.use_repo_rules(API, RepoRules(tuple(bases), ()))
    fresh.put_changes(graph.stored_changes())
    assert graph.describe() == fresh.describe()


def test_erasure_covers_assignees_branch_names_and_branch_patterns(tmp_path):
    erased, people_file = Person("quillon"), PeopleFile(tmp_path)
    history = [
        change(1, author=AGENT, assignees=(erased,), reviewers=["dev-2"]),
        change(2, base_branch="quillon/base", head_branch="quillon/sync"),
    ]
    graph = Graph.open(people_file=people_file)
    graph.put_changes(history)
    graph.use_account_rules(DEFAULTS)
    graph.use_repo_rules(API, RepoRules((), ("quillon/*",)))
    with people_file.editing() as entries:
        entries.add(
            [(MarkerKind.KEY, erased.key), *text_marker_inputs(erased.login, is_ordinary=False)], day(3)
        )

    graph.redact(lambda: None)
    assert "quillon" not in "".join(graph.db.iterdump())
    graph.put_changes(history)
    graph.use_repo_rules(API, RepoRules((), ("quillon/*",)))
    assert "quillon" not in "".join(graph.db.iterdump())
    first, second = graph.changes()
    assert first.author is None and reviews_by(graph, "dev-2") == 1 and second.is_ignored


def test_someone_who_is_only_an_assignee_can_be_found():
    assert Person("dev-7") in people_last_seen(graph_of([change(1, assignees=(Person("dev-7"),))]))
