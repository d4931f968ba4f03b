import sqlite3
from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralbot.domain import LATEST_TIME, Person, Repo, UserError, WorkItem
from coralbot.domain.labels import Term
from coralbot.domain.relations import Relation
from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import read_edges, read_sentences
from coralbot.storage.graph.edges import edge_list_key, source_of, time_of
from coralbot.storage.graph.people import activity_of, count_reviews
from coralbot.training.reviewers.coral_graph import word_pairs
from tests.changes import API, change, day, graph_of


def edges(graph):
    return {(row[0][2], row[1], row[2][2], row[3]) for row in graph.describe() if len(row) == 4}


def targets(graph, relation):
    return {target for _, how, target, _ in edges(graph) if how == relation}


STORED = [how for how in Relation if how is not Relation.FILE_WORD]


def edges_by_trail(graph):
    return {
        (source_of(entry), how, node, time_of(entry))
        for (node,) in graph.db.execute("SELECT id FROM nodes")
        for how in STORED
        for entry in graph.incoming.latest(edge_list_key(node, how), LATEST_TIME, 1_000)
    }


def word_edges(graph):
    names = dict(graph.db.execute("SELECT id, name FROM nodes"))
    pairs = word_pairs(read_sentences(graph, LATEST_TIME), min_occurrences=1)
    return {frozenset((names[a], names[b])): pmi for a, b, pmi in zip(*pairs, strict=True)}


def test_a_change_brings_every_edge_of_the_paper_with_its_time():
    item = WorkItem("acme/api#7", "Slow login", parent="acme/api#2", created_at=day(0), updated_at=day(0))
    graph = graph_of(
        [change(1, reviewers=["dev-2"], commenters=["dev-3"], body="Faster", work_items=(item,))]
    )
    assert edges(graph) >= {
        ("1", "CREATES", "@dev-1", day(1)),
        ("1", "REVIEWS", "@dev-2", day(1) + 3_600),
        ("1", "COMMENTS_ON", "@dev-3", day(1) + 1_800),
        ("1", "CONTAINS", "@acme/api", day(1)),
        ("1", "CHANGES", "auth/tokens.py", day(1)),
        ("1", "LINKED_TO", "acme/api#7", day(1)),
        ("1", "TITLE_WORD", "cache", day(1)),
        ("1", "BODY_WORD", "faster", day(1)),
        ("acme/api#7", "PARENT_OF", "acme/api#2", day(0)),
        ("acme/api#7", "ITEM_WORD", "login", day(0)),
        ("auth/tokens.py", "FILE_WORD", "tokens", day(1)),
    }
    assert frozenset(("cache", "token")) in word_edges(graph)


def test_an_edit_takes_away_what_is_no_longer_true():
    graph = graph_of([change(1, reviewers=["dev-2"], work_items=(WorkItem("PROJ-1"),))])
    edited = change(1, title="Document search", files=("docs/search.md",))
    graph.put_changes([edited])
    assert graph.describe() == graph_of([edited]).describe()
    assert [person.login for person in graph.nodes.identities(Person)] == ["dev-1"]


def test_a_bare_reference_keeps_what_is_known_of_a_work_item():
    graph = graph_of([change(1, work_items=(WorkItem("PROJ-1", "Slow login", updated_at=day(0)),))])
    graph.put_changes([change(2, work_items=(WorkItem("proj-1"),))])
    assert targets(graph, "ITEM_WORD") == {"slow", "login"}
    graph.put_work_items([WorkItem("PROJ-1", updated_at=day(3))])
    assert targets(graph, "ITEM_WORD") == set()


@pytest.mark.parametrize("order", [1, -1])
def test_a_late_state_still_brings_its_work_items_text(order):
    told = change(1, updated_at=day(2), work_items=(WorkItem("PROJ-1", "Slow", updated_at=day(0)),))
    graph = Graph.open()
    for state in [told, change(1, updated_at=day(3), work_items=(WorkItem("PROJ-1"),))][::order]:
        graph.put_changes([state])
    assert targets(graph, "ITEM_WORD") == {"slow"}


def test_bots_and_self_reviews_leave_no_edges():
    bot = Person("helper[bot]", is_bot=True)
    graph = graph_of([change(1, reviewers=[bot, "DEV-1"]), change(2, author=bot, reviewers=["dev-2"])])
    assert targets(graph, "REVIEWS") == set()
    assert {source for source, how, _, _ in edges(graph) if how == "CHANGES"} == {"1"}
    assert graph.count_changes() == 2


def test_history_follows_the_id_when_a_login_changes_hands():
    def account(login, number):
        return Person(login, "github.com", number)

    graph = graph_of([change(1, reviewers=[account("dev-2", 20)])])
    graph.put_changes([change(2, reviewers=[account("dev-9", 20), account("dev-2", 30)])])
    assert {p.id: p.login for p in graph.nodes.identities(Person) if p.id} == {20: "dev-9", 30: "dev-2"}


@pytest.mark.parametrize("order", [1, -1])
def test_history_without_ids_joins_the_forges_accounts_and_repositories(order):
    account, repo = Person("Dev-2", "github.com", 20), Repo("Acme/API", "github.com", 5)
    graph = Graph.open()
    for one in [change(1, reviewers=["dev-2"]), change(2, repo=repo, reviewers=[account])][::order]:
        graph.put_changes([one])
    assert targets(graph, "REVIEWS") == {"github.com#20"}
    assert graph.nodes.identities(Repo) == [repo]


@pytest.mark.parametrize("host", ["", "github.com"])
def test_older_history_finds_an_account_under_its_former_login(host):
    graph = graph_of([change(1, reviewers=[Person("dev-2", "github.com", 20)])])
    graph.put_changes([change(2, reviewers=[Person("dev-9", "github.com", 20)])])
    graph.put_changes([change(0, reviewers=[Person("dev-2", host)])])
    assert targets(graph, "REVIEWS") == {"github.com#20"}


def test_repositories_of_one_name_from_different_clones_stay_apart():
    assert graph_of([change(1, repo=Repo("app", "git", first)) for first in (1, 2)]).count_changes() == 2


def test_label_descriptions_are_those_that_the_repository_has_now():
    graph = graph_of([change(1)])
    graph.put_label_descriptions(API, [Term("old", "Gone soon")])
    graph.put_label_descriptions(API, [Term("bug", "Something is broken"), Term("plain", "")])
    assert graph.label_descriptions() == [Term("bug", "Something is broken")]


def test_activity_counts_what_a_person_had_done_by_then():
    graph = graph_of(
        [change(1, reviewers=["dev-2"], commenters=["dev-2", "dev-3"]), change(5, reviewers=["dev-2"])]
    )
    assert activity_of(graph, Person("DEV-2"), day(3)) == (1, 1)
    assert activity_of(graph, Person("dev-1"), day(9)) == (0, 2)
    assert activity_of(graph, Person("dev-99"), day(9)) == (0, 0)
    assert count_reviews(graph) == 2


def test_a_renamed_repository_keeps_its_changes():
    old, new = Repo("acme/api", "github.com", 5), Repo("acme/core", "github.com", 5, is_private=False)
    graph = graph_of([change(1, repo=old)])
    graph.put_repo(new, day(2))
    graph.put_repo(replace(old, is_private=False), day(0))
    assert graph.nodes.identities(Repo) == [new]
    assert graph.change(new, 1) == change(1, repo=old)
    assert graph.change(new, 2) is None


def test_a_removed_repository_leaves_nothing_behind():
    kept, gone = change(1, reviewers=["dev-2"]), Repo("acme/gone")
    item = WorkItem("acme/gone#7", "Secret plan", updated_at=day(0))
    graph = graph_of([kept, change(2, repo=gone, title="Zeppelin", reviewers=["dev-3"], work_items=(item,))])
    graph.put_label_descriptions(gone, [Term("bug", "Broken")])
    graph.remove_repo(gone)
    graph.remove_repo(Repo("acme/never"))
    assert graph.describe() == graph_of([kept]).describe()
    assert (list(graph.iter_changes()), graph.label_descriptions()) == ([kept], [])


@pytest.mark.parametrize("order", [1, -1])
def test_a_backfill_of_the_same_state_keeps_the_diff_and_renames(order):
    bare = change(1, updated_at=day(2), files=("b.py",))
    full = replace(bare, files=("a.py", "b.py"), renames=(("a.py", "b.py"),), diff="+x")
    graph = Graph.open()
    for state in [full, bare][::order]:
        graph.put_changes([state])
    assert graph.changes() == [full]
    graph.put_changes([replace(bare, updated_at=day(3))])
    assert graph.change(API, 1).diff == ""


def test_a_failed_write_leaves_nothing():
    def fail_on_second(_, seen=[]):  # noqa: B006
        seen.append(1)
        if len(seen) == 2:
            raise KeyboardInterrupt

    graph = Graph.open()
    with pytest.raises(KeyboardInterrupt):
        graph.put_changes([change(1), change(2), change(3)], fail_on_second)
    assert graph.describe() == set()


def test_the_file_is_in_wal_mode_and_one_from_a_newer_version_is_refused(tmp_path):
    path = tmp_path / "graph.db"
    assert Graph.open(path).db.journal_mode == "wal"
    with sqlite3.connect(path) as connection:
        connection.execute("INSERT INTO _sqlite_migrations (migration_set, name) VALUES ('graph', 'later')")
    with pytest.raises(UserError, match="newer coralbot"):
        Graph.open(path)


def some(*options):
    return st.lists(st.sampled_from(options), max_size=3).map(tuple)


texts = some("cache", "token", "parseURL", "the", "login.").map(" ".join)
renamed = Person("dev-3", "github.com", 3), Person("dev-33", "github.com", 3)
logins = some("dev-1", "dev-2", "DEV-2", *renamed, Person("helper[bot]", is_bot=True))
items = (WorkItem("a#1"), WorkItem("a#2", "Slow search", parent="a#9", updated_at=day(0)))
states = st.builds(
    change,
    st.integers(1, 4),
    title=texts,
    body=texts,
    author=st.sampled_from(["dev-1", "dev-4", None]),
    files=some("auth/tokens.py", "auth/login.py", "README.md", "web/app/cache.js"),
    reviewers=logins,
    commenters=logins,
    work_items=some(*items),
    renames=some(("auth/tokens.py", "auth/login.py"), ("README.md", "auth/tokens.py")),
)


@given(st.lists(states, min_size=1, max_size=10), st.data())
def test_any_order_or_repetition_of_events_gives_the_graph_of_a_fresh_import(edits, data):
    events = [replace(state, updated_at=day(10) + step) for step, state in enumerate(edits)]
    repeats = data.draw(st.lists(st.sampled_from(events), max_size=5))
    graph = Graph.open()
    for event in data.draw(st.permutations(events + repeats)):
        graph.put_changes([event])

    fresh = graph_of({event.number: event for event in events}.values())
    assert graph.describe() == fresh.describe()
    assert graph.changes() == fresh.changes()
    assert edges_by_trail(graph) == set(zip(*read_edges(graph, relations=STORED), strict=True))
    assert word_edges(graph) == word_edges(fresh)
