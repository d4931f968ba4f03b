"""How much a person, or a whole tenant, has reviewed and written.

`repo` is the repository that the answer is for. For a public one, only public repositories count.
"""

from array import array
from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

from coralbot.domain import LATEST_TIME, Person, Repo, Timestamp
from coralbot.domain.relations import PERSON_RELATIONS, NodeKind, Relation
from coralbot.storage.database import AMONG, json_list
from coralbot.storage.graph import Graph
from coralbot.storage.neighbourhoods import edges_for
from coralbot.storage.packing import edge_list_key, time_of, unpack_edge
from coralbot.storage.visibility import VisibleEdges

MAX_COUNTED = 1_000


class Activity(NamedTuple):
    """Changes reviewed, and changes and comments written. Each count stops at `MAX_COUNTED`."""

    reviews: int
    other_acts: int
    last_review_at: Timestamp | None


def public_repo_keys(graph: Graph) -> set[str]:
    return {repo.key for repo in graph.nodes.identities(Repo) if not repo.is_private}


def count_reviews(graph: Graph, repo: Repo | None = None) -> int:
    """The tenant's reviews, up to `MAX_COUNTED`."""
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
    last_review_at = time_of(reviews[-1]) if reviews else None
    return Activity(len(reviews), min(len(writes) + len(comments), MAX_COUNTED), last_review_at)


def _reviews(graph: Graph) -> Iterator[int]:
    for (person,) in graph.db.execute("SELECT id FROM nodes WHERE kind = ?", (NodeKind.PERSON,)):
        yield from graph.incoming.latest(edge_list_key(person, Relation.REVIEWS), LATEST_TIME, MAX_COUNTED)


def _reviews_in(graph: Graph, repos: frozenset[int]) -> Iterator[int]:
    """Read change by change, so that the size of the other repositories does not matter."""
    sql = f"SELECT acts FROM nodes CROSS JOIN digests ON node = id WHERE kind = ? AND scope {AMONG}"
    for (acts,) in graph.db.execute(sql, (NodeKind.CHANGE, json_list(sorted(repos)))):
        yield from (act for act in array("q", acts) if unpack_edge(act)[0] == Relation.REVIEWS)
