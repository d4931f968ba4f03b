"""Reading the graph into arrays, for ranking and training."""

import time
from collections.abc import Iterable
from itertools import chain

import msgspec
import numpy as np

from coralbot.domain import LATEST_TIME, Change, Timestamp
from coralbot.domain.relations import (
    PERSON_RELATIONS,
    TARGET_KIND,
    Kind,
    Relation,
    even_sample,
    scope_of,
    touched_names,
)
from coralbot.domain.timeline import REACH, ChangeFacts, Edges, Ints, Query, Timeline
from coralbot.domain.values import CLOCK_SKEW
from coralbot.storage.graph import Graph
from coralbot.storage.nodes import UNKNOWN

_FACTS = f"""SELECT node, repo, created_at, coalesce(closed_at, {LATEST_TIME}), file_count, title_length
             FROM changes"""
_IS_EVENT = f"relation <= {max(PERSON_RELATIONS)}"


def find_query(graph: Graph, change: Change, now: Timestamp) -> Query:
    """Looks up the change's repository, author, text, files and work items, and nothing else of it."""
    nodes = graph.nodes
    repo = nodes.find_identity(change.repo)
    author = nodes.find_identity(change.author) if change.author else UNKNOWN
    trails = [(Relation.CONTAINS, repo, change.repo.name)]
    if change.author:
        trails += [(how, author, change.author.login) for how in (Relation.CREATES, Relation.REVIEWS)]
    for how, names in touched_names(change).items():
        kind, scope = TARGET_KIND[how], scope_of(how, repo)
        trails += [
            (how, nodes.find(kind, scope, name), name) for name in even_sample(names, REACH[how].nodes)
        ]
    relations, found, trail_names = zip(*trails, strict=True)
    node = nodes.find(Kind.CHANGE, repo, str(change.number))
    return Query(change, now, node, repo, author, np.array(relations), np.array(found), list(trail_names))


def read_timeline_near(graph: Graph, query: Query) -> Timeline:
    """Only as much of the graph as this query reaches."""
    sql = """SELECT * FROM edges WHERE target = ? AND relation = ? AND at < ?
             ORDER BY at DESC, source DESC LIMIT ?"""
    trails = zip(query.trail_node.tolist(), query.trail_relation.tolist(), strict=True)
    rows = (
        graph.db.execute(sql, (node, how, query.now, REACH[how].changes + 1)) for node, how in set(trails)
    )
    links = Edges(*_columns(chain.from_iterable(rows), 4))
    near = [msgspec.json.encode(np.unique(links.source).tolist()).decode()]
    among = "IN (SELECT value FROM json_each(?))"
    events = graph.db.execute(
        f"SELECT * FROM edges WHERE source {among} AND {_IS_EVENT} ORDER BY 1, 2, 3, 4", near
    )
    facts = graph.db.execute(f"{_FACTS} WHERE node {among} ORDER BY node", near)
    return Timeline(links, Edges(*_columns(events, 4)), ChangeFacts(*_columns(facts, 6)))


def read_edges(graph: Graph) -> Edges:
    return Edges(*_columns(graph.db.execute("SELECT * FROM edges ORDER BY 1, 2, 3, 4"), 4))


def read_timeline(graph: Graph, edges: Edges) -> Timeline:
    """The whole graph, for ranking many changes."""
    links = edges.select(np.isin(edges.relation, list(REACH)))
    events = edges.select(np.isin(edges.relation, PERSON_RELATIONS))
    return Timeline(links, events, ChangeFacts(*_columns(graph.db.execute(f"{_FACTS} ORDER BY node"), 6)))


def read_sentences(graph: Graph, since: Timestamp, before: Timestamp) -> Ints:
    """The words of all changes created in the period, in order, with 0 after each sentence."""
    sql = "SELECT sentences FROM changes WHERE created_at >= ? AND created_at < ? ORDER BY created_at, node"
    blobs = (blob for (blob,) in graph.db.execute(sql, (since, before)))
    return np.frombuffer(b"".join(blobs), "<i4").astype(np.int64)


def newest_event(graph: Graph) -> Timestamp:
    """When something last happened to one of the newest changes; 0 in an empty graph.

    Ages count from here, so one mistyped date in the future must not be believed.
    """
    newest = "SELECT node FROM changes WHERE created_at < :end ORDER BY created_at DESC LIMIT 10000"
    sql = f"""SELECT max(at) FROM edges
              WHERE source IN ({newest}) AND relation <= {Relation.CONTAINS} AND at < :end"""
    return int(graph.db.execute(sql, {"end": time.time() + CLOCK_SKEW}).fetchone()[0] or 0)


def _columns(rows: Iterable[tuple[int, ...]], width: int) -> Ints:
    return np.ascontiguousarray(np.fromiter(chain.from_iterable(rows), np.int64).reshape(-1, width).T)
