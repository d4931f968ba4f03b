import json
from dataclasses import replace

import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.domain import Person, Repo, Request
from coralbot.importers.history import reconcile
from coralbot.storage.graph.neighbourhoods import find_query, read_neighbourhood
from coralbot.storage.graph.people import activity_of
from tests.bot.scenes import add_reviews, command, named, opened, person
from tests.changes import change, day, graph_of
from tests.operations.people.operating import (
    IN_GIT,
    LOGIN,
    ON_GITHUB,
    ON_GITLAB,
    answer,
    done,
    erase,
    files_holding,
    refusal,
)

ALL = (ON_GITHUB, ON_GITLAB, IN_GIT)
ADDRESSES = (f"github.com:{LOGIN}", "gitlab.com#8765432", IN_GIT.login)
HISTORY = [change(number, reviewers=[who]) for number, who in enumerate(ALL, 1)]


def reviews(graph, *people):
    return [activity_of(graph, each, day(99)).reviews for each in people]


@pytest.fixture
def graph(data):
    graph = data.tenant("local").graph
    graph.put_changes(HISTORY)
    return graph


@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("other", [ON_GITLAB, replace(ON_GITLAB, id=None), Person(LOGIN, "git")])
def test_equal_logins_on_different_hosts_are_never_joined(other, order):
    changes = [change(1, reviewers=[ON_GITHUB]), change(2, reviewers=[other])][::order]
    one_by_one = graph_of(changes[:1])
    one_by_one.put_changes(changes[1:])
    for graph in (one_by_one, graph_of(reconcile(changes))):
        assert reviews(graph, ON_GITHUB, other) == [1, 1]


def test_linked_identities_count_as_one_until_they_are_unlinked(data, graph):
    before = graph.describe()
    done(data, "link", *ADDRESSES[:2])
    assert answer(data, "link", IN_GIT.login, ADDRESSES[1])["tenants"] == ["local"]
    assert reviews(graph, *ALL) == [3, 3, 3] and len(answer(data, "list")["links"][0]) == 3

    assert "can mean several" in refusal(data, "unlink", LOGIN)
    done(data, "unlink", ADDRESSES[0])
    assert reviews(graph, *ALL) == [1, 2, 2]
    done(data, "unlink", IN_GIT.login)
    assert graph.describe() == before and answer(data, "list")["links"] == []


def test_a_tenant_that_is_created_later_joins_them_under_its_own_forges_account(data, graph):
    done(data, "link", *ADDRESSES)
    later = data.tenant("gitlab-1").graph
    later.put_changes(replace(each, repo=Repo("acme/api", "gitlab.com", 1)) for each in HISTORY)
    later.put_changes([change(4, reviewers=[IN_GIT])])
    assert set(later.nodes.identities(Person)) == {Person("dev-1"), ON_GITLAB}
    assert reviews(later, ON_GITLAB) == [4]


def test_one_identity_does_not_review_another_and_two_review_a_change_once(data, graph):
    graph.put_changes([change(4, author=IN_GIT, reviewers=[ON_GITHUB]), change(5, reviewers=ALL)])
    done(data, "link", *ADDRESSES)
    assert reviews(graph, ON_GITHUB) == [4]


def test_requests_declines_and_mentions_follow_a_link_and_its_undoing(data, graph):
    graph.put_changes(
        [
            change(4, requests=(Request(ON_GITLAB, day(4), None, day(5), ON_GITLAB),)),
            change(5, requests=(Request(ON_GITHUB, day(5)),)),
            change(6, author=IN_GIT, requests=(Request(ON_GITHUB, day(6)),)),
        ]
    )
    before, new = graph.describe(), change(9, repo=Repo("acme/web", "github.com", 1), body=f"@{LOGIN}")
    done(data, "link", *ADDRESSES)
    near = read_neighbourhood(graph, find_query(graph, new, day(9)))
    node = graph.nodes.find_identity(ON_GITHUB)
    assert near.people[near.requests.person].tolist() == [node, node]
    assert near.people[near.declines.person].tolist() == near.query.mentioned == [node]
    for address in ADDRESSES[:2]:
        done(data, "unlink", address)
    assert graph.describe() == before


def test_history_under_an_old_login_can_be_linked_and_what_was_joined_stays_so(data, graph):
    account = Person("numbat", "github.com", 5)
    for number, who in enumerate([account, "numbat", "bilby"], 4):
        graph.put_changes([change(number, reviewers=[who])])
    done(data, "link", ADDRESSES[0], "numbat", "bilby")
    assert reviews(graph, ON_GITHUB, account) == [4, 4]
    done(data, "unlink", "numbat")
    assert reviews(graph, ON_GITHUB, account) == [2, 2]


def test_export_and_erasure_cover_all_that_is_linked(data, graph):
    done(data, "link", *ADDRESSES)
    assert len(answer(data, "export", LOGIN)["tenants"]["local"]["reviews"]) == 3
    erase(data, IN_GIT.login)
    graph.put_changes(HISTORY)
    assert files_holding(data, "wombat", "quokka", str(ON_GITHUB.id), str(ON_GITLAB.id)) == set()


def test_suggest_knows_an_author_by_a_linked_address(data, graph):
    graph.put_changes([change(4, reviewers=["dev-2"])])
    done(data, "link", *ADDRESSES)
    asked = ["suggest", "--file=auth/tokens.py", f"--author={IN_GIT.login}", "--json", f"--data={data.root}"]
    suggested = {each["login"] for each in json.loads(CliRunner().invoke(main, asked).stdout)["reviewers"]}
    assert "dev-2" in suggested and LOGIN not in suggested


def test_what_cannot_be_linked_is_refused_with_its_cause(data, graph):
    graph.put_changes([change(4, author=Person("helper[bot]", is_bot=True))])
    assert "several people" in refusal(data, "link", LOGIN, IN_GIT.login)
    assert "Nobody is known" in refusal(data, "link", "numbat", IN_GIT.login)
    assert "two identities" in refusal(data, "link", IN_GIT.login, IN_GIT.login.upper())
    assert "is a bot" in refusal(data, "link", "helper[bot]", IN_GIT.login)
    assert "linked to nobody" in refusal(data, "unlink", IN_GIT.login)
    assert answer(data, "list")["links"] == []


def test_the_bot_names_the_account_for_its_git_history_and_heeds_an_opt_out_from_a_linked_one(stage):
    add_reviews(stage, IN_GIT)
    for login in ("dev-7", "dev-8"):
        stage.graph.put_changes([change(int(login[-1]), author=person(stage, login), files=("x",))])
    assert named(stage, opened(stage, 1000)) == []
    done(stage.data, "link", "dev-7", IN_GIT.login, "dev-8")
    pull = opened(stage, 1001)
    assert named(stage, pull) == ["dev-7"]

    command(stage, pull, "dev-8", "opt-out")
    assert named(stage, opened(stage, 1002)) == []
