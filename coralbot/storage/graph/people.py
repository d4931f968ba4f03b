"""What a graph says about people: their activity, the size of each team, and when each was last seen."""

from array import array
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from itertools import islice
from typing import NamedTuple

import msgspec

from coralbot.domain import DAY, LATEST_TIME, Person, Repo, Timestamp
from coralbot.domain.relations import PERSON_RELATIONS, NodeKind, Relation
from coralbot.storage.database import AMONG, to_json
from coralbot.storage.graph import Graph
from coralbot.storage.graph.edges import edge_list_key, unpack_edge
from coralbot.storage.graph.visibility import VisibleEdges, edges_for

MAX_COUNTED = 1_000
TEAM_PERIOD_SECONDS = 365 * DAY


class Activity(NamedTuple):
    """Changes reviewed, and changes and comments written. Each count stops at `MAX_COUNTED`."""

    reviews: int
    other_acts: int


def public_repo_keys(graph: Graph) -> set[str]:
    return {repo.key for repo in graph.nodes.identities(Repo) if not repo.is_private}


def count_reviews(graph: Graph, repo: Repo | None = None) -> int:
    """Count the reviews that are visible from a repository, or all of them, up to `MAX_COUNTED`."""
    with graph.snapshot():
        incoming = edges_for(graph, repo)
        reviews = (
            _reviews_in(graph, incoming.repos) if isinstance(incoming, VisibleEdges) else _reviews(graph)
        )
        return len(list(islice(reviews, MAX_COUNTED)))


def activity_of(graph: Graph, person: Person, before: Timestamp, repo: Repo | None = None) -> Activity:
    with graph.snapshot():
        node, incoming = graph.nodes.find_identity(person), edges_for(graph, repo)
        writes, reviews, comments = (
            incoming.latest(edge_list_key(node, how), before, MAX_COUNTED) for how in PERSON_RELATIONS
        )
    return Activity(len(reviews), min(len(writes) + len(comments), MAX_COUNTED))


def _reviews(graph: Graph) -> Iterator[int]:
    for (person,) in graph.db.execute("SELECT id FROM nodes WHERE kind = ?", (NodeKind.PERSON,)):
        yield from graph.incoming.latest(edge_list_key(person, Relation.REVIEWS), LATEST_TIME, MAX_COUNTED)


def _reviews_in(graph: Graph, repos: frozenset[int]) -> Iterator[int]:
    """Yield the reviews in these repositories, reading none of the others."""
    sql = f"SELECT acts FROM nodes CROSS JOIN digests ON node = id WHERE kind = ? AND scope {AMONG}"
    for (acts,) in graph.db.execute(sql, (NodeKind.CHANGE, to_json(sorted(repos)))):
        yield from (act for act in array("q", acts) if unpack_edge(act)[0] == Relation.REVIEWS)


class TeamSize(NamedTuple):
    name: str
    developers: int


def team_sizes(graph: Graph, until: Timestamp) -> dict[str, TeamSize]:
    """Count, by `Repo.key`, the humans who wrote or reviewed a change opened in the year before."""
    # Imported history and the forge may know one person, or one repository, by two keys.
    node_of = cache(graph.nodes.find_identity)
    developers: defaultdict[int, set[int]] = defaultdict(set)
    repos: dict[str, Repo] = {}
    for change in graph.iter_changes():
        repos[change.repo.key] = change.repo
        if until - TEAM_PERIOD_SECONDS <= change.created_at <= until and not change.is_by_bot:
            people = filter(None, [change.author, *change.reviewers])
            developers[node_of(change.repo)].update(map(node_of, people))
    return {key: TeamSize(repo.name, len(developers[node_of(repo)])) for key, repo in repos.items()}


class _Act(msgspec.Struct):
    user: Person | None = None
    by: Person | None = None
    removed_by: Person | None = None


class _Item(msgspec.Struct):
    people: tuple[Person, ...] = ()
    participants: tuple[_Act, ...] = ()


class _Participants(msgspec.Struct):
    """The part of a stored change that holds people, which is several times as quick to read as the whole."""

    author: Person | None = None
    reviews: tuple[_Act, ...] = ()
    comments: tuple[_Act, ...] = ()
    labels: tuple[_Act, ...] = ()
    assignees: tuple[Person, ...] = ()
    requests: tuple[_Act, ...] = ()
    work_items: tuple[_Item, ...] = ()
    parent_items: tuple[_Item, ...] = ()


def people_last_seen(graph: Graph) -> dict[Person, Timestamp]:
    """Return when each person last appeared. It reads every change, since some people have no node."""
    seen: dict[Person, Timestamp] = {}
    sql = """SELECT record, known_as.name FROM identities JOIN known_as USING (node) JOIN nodes ON id = node
             WHERE kind = ?"""
    for record, login in graph.db.execute(sql, (NodeKind.PERSON,)):
        seen[replace(msgspec.json.decode(record, type=Person), login=login)] = 0
    seen |= {each.user: 0 for item in graph.work_items() for each in item.participants}
    decode = msgspec.json.Decoder(_Participants).decode
    for at, record in graph.db.execute("SELECT coalesce(updated_at, created_at), record FROM changes"):
        found = decode(record)
        people = [found.author, *found.assignees]
        acts = [*found.reviews, *found.comments, *found.labels, *found.requests]
        for item in (*found.work_items, *found.parent_items):
            people += item.people
            acts += item.participants
        for person in (*people, *(each for act in acts for each in (act.user, act.by, act.removed_by))):
            if person and seen.get(person, -1) < at:
                seen[person] = at
    return seen
