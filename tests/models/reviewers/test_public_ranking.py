"""Nothing private can be learned from an answer in a public repository."""

import random
from dataclasses import replace

import numpy as np
import pytest

from coralbot.domain import Person, Repo, WorkItem
from coralbot.domain.neighbourhood import DEPTH
from coralbot.domain.relations import Relation
from coralbot.models.reviewers.coral import Coral, message_key
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.network import default_network
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import neighbourhood_of, suggest_from
from coralbot.storage.graph import Graph, edges, neighbourhoods, related
from coralbot.storage.graph.people import activity_of, count_reviews, public_repo_keys
from coralbot.training.reviewers.history import HistoryView
from tests.changes import change, day, graph_of, with_details

SITE, DOCS = Repo("acme/site", is_private=False), Repo("acme/docs", is_private=False)
SECRET, PAYROLL = Repo("acme/secret"), Repo("acme/payroll")
WORDS = ["cache", "token", "invoice", "search", "export", "queue"]
PEOPLE = [f"dev-{n}" for n in range(12)]


def random_change(rng, number, repos, days, words=WORDS, people=PEOPLE):
    """Times are whole days, so that many are tied."""
    return change(
        number,
        repo=rng.choice(repos),
        on=rng.choice(days),
        author=rng.choice(people),
        reviewers=rng.sample(people, rng.randrange(4)),
        commenters=rng.choices(people, k=rng.randrange(3)),
        title=" ".join(rng.sample(words, 2)),
        body=" ".join(rng.sample(words, 3)),
        files=tuple(f"{rng.choice(words)}/{rng.choice(words)}.py" for _ in range(2)),
        work_items=(WorkItem(f"PROJ-{rng.randrange(3)}"),),
    )


def ranking(graph, new, ranker=None):
    return suggest_from(graph, ranker or Ranker(), new, new.created_at, 20)


def logins(graph, new):
    return {each.person.login for each in ranking(graph, new)}


@pytest.mark.parametrize("seed", range(8))
def test_private_history_changes_nothing_in_a_public_answer(seed, monkeypatch):
    # Small histories then reach each limit, and span many pages.
    monkeypatch.setattr(neighbourhoods, "DEPTH", np.minimum(DEPTH, 15))
    monkeypatch.setattr("coralbot.storage.graph.people.MAX_COUNTED", 10 + 20 * seed)
    monkeypatch.setattr(related, "MAX_PARENTS_SEARCHED", 5)
    monkeypatch.setattr(edges, "PAGE_ENTRIES", 3)
    rng = random.Random(seed)
    words, people = [*WORDS, "initech"], [*PEOPLE, "hidden-1", "hidden-2"]
    public = [random_change(rng, n, [SITE, DOCS], range(100, 130)) for n in range(60)]
    private = [random_change(rng, n, [SECRET, PAYROLL], range(600), words, people) for n in range(150)]
    public, private = with_details(public, seed), with_details(private, seed)
    alone, mixed = Graph.open(), Graph.open()
    mixed.put_changes(private[:30])
    for batch in range(3):
        some = public[batch::3]
        alone.put_changes(some)
        mixed.put_changes([*some, *private[30 + batch :: 3]])
        for _ in range(3):
            new = random_change(
                rng, 999, [SITE, Repo("acme/new", is_private=False)], [115, 600], words, people
            )
            new = with_details([new, *public, *private], rng.random())[0]
            assert ranking(mixed, new) == ranking(alone, new) != []
            served = gather_evidence(neighbourhood_of(alone, new, new.created_at))
            past = HistoryView(mixed)
            np.testing.assert_equal(past.evidence(past.at_opening(new)).subgraph, served.subgraph)
        assert count_reviews(mixed, SITE) == count_reviews(alone)
        for person in map(Person, people):
            assert activity_of(mixed, person, day(120), SITE) == activity_of(alone, person, day(120))


def test_an_authors_private_changes_do_not_hide_the_public_one_that_they_build_on():
    public = [change(1, repo=SITE, reviewers=["dev-2"], base_branch="main", head_branch="feature")]
    private = [change(n, repo=SECRET) for n in range(2, 2 + related.MAX_PARENTS_SEARCHED)]
    new = change(99, repo=SITE, base_branch="feature")
    assert ranking(graph_of([*public, *private]), new) == ranking(graph_of(public), new)


def test_private_history_does_not_break_a_tie():
    public = [change(n, repo=SITE, reviewers=["dev-2", "dev-3"]) for n in range(1, 6)]
    private, new = change(0, repo=SECRET, author="dev-3"), change(9, repo=SITE)
    assert ranking(graph_of([private, *public]), new) == ranking(graph_of(public), new)


HISTORY = [
    change(1, repo=SITE, reviewers=["dev-2"]),
    change(2, repo=DOCS, reviewers=["dev-3"]),
    change(3, repo=SECRET, reviewers=["hidden-1"]),
]


def test_a_private_change_draws_on_the_whole_tenant():
    graph = graph_of(HISTORY)
    assert logins(graph, change(9, repo=SECRET)) == {"dev-2", "dev-3", "hidden-1"}
    assert (count_reviews(graph, SECRET), count_reviews(graph), count_reviews(graph, SITE)) == (3, 3, 2)


@pytest.mark.parametrize("is_same_connection", [True, False])
def test_a_change_of_visibility_is_followed_at_once(tmp_path, is_same_connection):
    serving, new = Graph.open(tmp_path / "graph.db"), change(9, repo=SITE)
    writing = serving if is_same_connection else Graph.open(tmp_path / "graph.db")
    writing.put_changes(HISTORY)
    assert logins(serving, new) == {"dev-2", "dev-3"}
    writing.put_repo(replace(SECRET, is_private=False), day(5))
    assert logins(serving, new) == {"dev-2", "dev-3", "hidden-1"}
    writing.put_repo(replace(DOCS, is_private=True), day(6))
    assert logins(serving, new) == {"dev-2", "hidden-1"}
    assert public_repo_keys(serving) == {SITE.key, SECRET.key}
    writing.remove_repo(SECRET)
    writing.put_changes([change(4, repo=SITE, reviewers=["dev-4"])])
    assert logins(serving, new) == {"dev-2", "dev-4"}


def test_its_own_repository_counts_even_where_it_is_stored_as_private():
    graph, new = graph_of(HISTORY), change(9, repo=SITE)
    graph.put_repo(replace(SITE, is_private=True), day(5))
    assert logins(graph, new) == {"dev-2", "dev-3"}
    assert logins(graph, change(9, repo=DOCS)) == {"dev-3"}


def test_the_published_models_embeddings_count_only_in_a_private_repository():
    graph = graph_of(HISTORY)
    author, *people = (graph.nodes.find_identity(Person(f"dev-{n}")) for n in (1, 2, 3))
    edge_types = np.array([0 if how is Relation.CREATES else -1 for how in (None, *Relation)])
    coral = Coral(
        edge_types, message_key(np.array([author]), 0), np.ones((1, 2)), np.array(people), np.eye(2) * [1, 5]
    )
    network = replace(default_network(), published=np.ones(2, np.float32))
    public, private = change(9, repo=SITE), change(9, repo=SECRET)
    assert ranking(graph, public, Ranker(network, coral)) == ranking(graph, public, Ranker(network))
    assert ranking(graph, private, Ranker(network, coral)) != ranking(graph, private, Ranker(network))


@pytest.mark.parametrize("updated", [2, 5, 9], ids=["older", "tied", "newer"])
def test_no_change_makes_or_keeps_a_private_repository_public(updated):
    stale, now_private = change(2, repo=DOCS, updated_at=day(updated)), replace(DOCS, is_private=True)
    graph = graph_of([stale])
    graph.put_repo(now_private, day(5))
    assert public_repo_keys(graph) == set()
    graph.put_changes([stale])
    assert public_repo_keys(graph) == set()

    graph = graph_of([stale])
    graph.put_changes([change(3, repo=now_private, updated_at=day(5))])
    assert public_repo_keys(graph) == set()
