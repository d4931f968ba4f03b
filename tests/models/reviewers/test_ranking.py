import json
from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest

from coralbot.domain import Person, Repo, Request
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.network import DEFAULT_WEIGHTS
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import suggest_from
from coralbot.sandbox.sample import generate_history
from coralbot.storage.graph import Graph
from coralbot.storage.graph.neighbourhoods import find_query, read_neighbourhood
from tests.changes import change, day, graph_of, with_details

SEARCH = {"title": "Rank synonyms", "files": ("search/index.py",)}
TWO_AREAS = [
    change(
        n,
        author=f"dev-{10 + n % 5}",
        **({"reviewers": ["dev-2"]} if n % 2 else SEARCH | {"reviewers": ["dev-3"]}),
    )
    for n in range(1, 41)
]


def suggest(history, new):
    return suggest_from(graph_of(history), Ranker(), new, new.created_at, 3)


def logins(suggestions):
    return [suggestion.person.login for suggestion in suggestions]


def test_before_any_training_each_area_gets_its_own_reviewer():
    assert logins(suggest(TWO_AREAS, change(41)))[0] == "dev-2"
    assert logins(suggest(TWO_AREAS, change(41, **SEARCH)))[0] == "dev-3"


def test_a_new_colleague_is_seen_at_once():
    billing = {"title": "Round invoices", "files": ("billing/invoice.py",)}
    history = [*TWO_AREAS, change(41, reviewers=["dev-7"], **billing)]
    assert logins(suggest(history, change(42, **billing)))[0] == "dev-7"


def test_the_author_and_bots_are_never_named():
    bot = Person("helper[bot]", is_bot=True)
    history = [change(n, reviewers=["dev-2", bot]) for n in range(20)]
    assert logins(suggest(history, change(21, author="DEV-2"))) == ["dev-1"]


def test_an_account_that_later_turns_out_to_be_a_bot_is_never_named():
    graph = graph_of([change(n, reviewers=["ci"]) for n in range(10)])
    graph.put_changes([change(10, reviewers=[Person("ci", is_bot=True), "dev-2"])])
    graph.put_changes([change(11, reviewers=["ci"])])
    assert logins(suggest_from(graph, Ranker(), change(12), day(12), 3)) == ["dev-2"]


def test_the_author_is_not_named_under_their_other_address():
    home, work = (Person(f"dev-2@{place}.example", "git", name="dev-2") for place in ("home", "work"))
    assert logins(suggest([change(1, reviewers=[work])], change(2, author=home))) == ["dev-1"]


def test_authorship_alone_points_to_those_who_wrote_the_files():
    history = [change(n, author="dev-2") if n % 2 else change(n, author="dev-3", **SEARCH) for n in range(30)]
    first = suggest(history, change(30, **SEARCH))[0]
    assert (first.person.login, first.reason) == ("dev-3", "wrote the last 15 changes to search/index.py")


@pytest.mark.parametrize(
    "unknown",
    [
        {"author": "dev-99", "title": "Zeppelin", "files": ("new/place.rs",)},
        {"author": None, "title": "", "files": ()},
        {"repo": Repo("acme/new")},
        {"files": tuple(f"vendor/{n}/lib.c" for n in range(3_000)), "body": "word " * 50_000},
    ],
)
def test_what_the_graph_does_not_know_still_gets_an_answer(unknown):
    found = suggest(TWO_AREAS, change(41, **unknown))
    chances = [suggestion.probability for suggestion in found]
    assert logins(found)[0] in {"dev-2", "dev-3"}
    assert 1 > chances[0] >= chances[1] >= chances[2] > 0


def test_an_empty_graph_names_nobody():
    assert suggest([], change(1)) == []
    assert suggest([change(1)], change(2)) == []


def test_a_change_already_in_the_graph_does_not_see_itself():
    history = generate_history(1_100, end=day(0))
    new = replace(history[-1], number=5_000, created_at=day(1), reviews=(), comments=(), closed_at=None)
    stored = replace(new, reviews=change(0, on=1, reviewers=["dev-99"]).reviews)
    assert suggest_from(graph_of([*history, stored]), Ranker(), new, day(2), 5) == suggest_from(
        graph_of(history), Ranker(), new, day(2), 5
    )


def test_a_graph_that_has_ranked_sees_what_another_connection_then_writes(tmp_path):
    serving, importing = Graph.open(tmp_path / "graph.db"), Graph.open(tmp_path / "graph.db")
    new, other = change(50), Repo("acme/other")
    rewritten = [replace(one, reviews=change(one.number, reviewers=["dev-8"]).reviews) for one in TWO_AREAS]
    elsewhere = [change(n, repo=other, reviewers=["dev-9"]) for n in range(41, 45)]

    def ranks_as(history):
        return suggest_from(serving, Ranker(), new, new.created_at, 3) == suggest(history, new)

    importing.put_changes(TWO_AREAS)
    assert ranks_as(TWO_AREAS)
    importing.put_changes([*rewritten, *elsewhere])
    assert ranks_as([*rewritten, *elsewhere])
    importing.remove_repo(other)
    assert ranks_as(rewritten)


def as_it_stood(one, now):
    requests = (
        each if (each.removed_at or now) < now else Request(each.user, each.at) for each in one.requests
    )
    return replace(
        one,
        reviews=tuple(each for each in one.reviews if each.at < now),
        comments=tuple(each for each in one.comments if each.at < now),
        requests=tuple(each for each in requests if each.at < now),
    )


def test_requests_on_the_change_itself_are_no_input():
    asked = change(41, requests=(Request(Person("dev-3"), day(41)),))
    rankings = [
        suggest_from(graph_of([*TWO_AREAS, each]), Ranker(), each, day(42), 5) for each in (asked, change(41))
    ]
    assert rankings[0] == rankings[1]


@pytest.mark.filterwarnings("error")
def test_someone_who_has_only_been_asked_is_not_named():
    requests = (Request(Person("dev-7"), day(1)),)
    assert suggest([change(1, author=None, requests=requests)], change(2)) == []
    assert logins(suggest([change(1, reviewers=["dev-2"], requests=requests)], change(2))) == ["dev-2"]


def test_a_past_moment_gives_the_evidence_of_a_graph_that_ends_there():
    history = with_details(generate_history(1_200))
    whole = graph_of(history)
    for place in (5, 40, 41, 42, 480, 1_150):
        new = history[place]
        known = [as_it_stood(one, new.created_at) for one in history[:place]]
        then, later = (
            gather_evidence(read_neighbourhood(graph, find_query(graph, new, new.created_at)))
            for graph in (graph_of(known), whole)
        )
        np.testing.assert_equal(then.subgraph, later.subgraph)


def test_the_shipped_weights_belong_to_todays_features_and_leave_android_out():
    graph, new = graph_of(TWO_AREAS), change(41)
    query = find_query(graph, new, new.created_at)
    evidence = gather_evidence(read_neighbourhood(graph, query))
    shipped = json.loads(files("coralbot.models.reviewers").joinpath(DEFAULT_WEIGHTS).read_text())
    assert shipped["features"] == list(evidence.feature_names)
    assert "android" not in shipped["fitted_on"]
