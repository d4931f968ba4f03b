"""Reading a whole graph: as arrays for training, and element by element for exports."""

import time
from array import array
from collections.abc import Collection, Iterator
from typing import NamedTuple

import numpy as np

from coralbot.domain import LATEST_TIME, Timestamp, WorkItem
from coralbot.domain.neighbourhood import Edges, Ints
from coralbot.domain.relations import NodeKind, Relation
from coralbot.domain.values import CLOCK_SKEW_SECONDS
from coralbot.storage.graph import Graph
from coralbot.storage.graph.change_cache import ChangeColumns
from coralbot.storage.graph.edges import unpack_edge

SOURCES_AT_ONCE = 20_000
_COLUMN_TYPES = np.int32, np.int8, np.int32, np.uint32


def read_edges(
    graph: Graph, before: Timestamp = LATEST_TIME, relations: Collection[Relation] = tuple(Relation)
) -> Edges:
    """Return the edges of changes, work items and files, as they stood at this time."""
    sql = """SELECT source, packed FROM edges WHERE source IN (
             SELECT node FROM changes WHERE created_at < ?
             UNION ALL SELECT id FROM nodes WHERE kind = ?) ORDER BY source"""
    rows = graph.db.execute(sql, (before, NodeKind.WORK_ITEM))

    def parts() -> Iterator[tuple[Ints, ...]]:
        while some := rows.fetchmany(SOURCES_AT_ONCE):
            source = np.repeat([row[0] for row in some], [len(row[1]) // 8 for row in some])
            yield source, *unpack_edge(np.frombuffer(b"".join(row[1] for row in some), np.int64))
        file_words = graph.file_words() if Relation.FILE_WORD in relations else ()
        yield tuple(np.array(list(file_words), np.int64).reshape(-1, 4).T)

    is_wanted = np.isin(np.arange(max(Relation) + 1), list(relations))
    columns: list[list[Ints]] = [[] for _ in _COLUMN_TYPES]
    for part in parts():
        is_kept = is_wanted[part[1]] & (part[3] < before)
        for column, values, narrow in zip(columns, part, _COLUMN_TYPES, strict=True):
            column.append(values.astype(narrow)[is_kept])
    return Edges(*map(np.concatenate, columns))


def read_sentences(graph: Graph, before: Timestamp) -> Ints:
    """Return the words of all changes created before this time, in order, with 0 after each sentence."""
    sql = "SELECT sentences FROM changes WHERE created_at < ? ORDER BY created_at, node"
    blobs = (blob for (blob,) in graph.db.execute(sql, (before,)))
    return np.frombuffer(b"".join(blobs), np.int32).astype(np.int64)


def newest_event(graph: Graph) -> Timestamp:
    """When something last happened to one of the newest changes; 0 in an empty graph.

    Ages count from here, so one mistyped date in the future must not be believed.
    """
    end = int(time.time()) + CLOCK_SKEW_SECONDS
    sql = """SELECT facts, acts FROM digests WHERE node IN (
             SELECT node FROM changes WHERE created_at < ? ORDER BY created_at DESC LIMIT 10000)"""
    rows = graph.db.execute(sql, (end,)).fetchall()
    stored_columns = len(ChangeColumns._fields) - 1
    facts = np.frombuffer(b"".join(row[0] for row in rows), np.uint32).reshape(-1, stored_columns)
    acts = np.frombuffer(b"".join(row[1] for row in rows), np.int64)
    times = np.append(facts[:, ChangeColumns._fields.index("created_at")], unpack_edge(acts)[2])
    return int(times[times < end].max(initial=0))


class GraphNode(NamedTuple):
    """An exported node. `repository` is the key of the one that a file, folder, branch or change is in."""

    id: int
    kind: str
    name: str
    repository: str | None
    label: str


class GraphEdge(NamedTuple):
    """An exported edge."""

    source: int
    target: int
    relation: str
    at: Timestamp


def iter_nodes(graph: Graph) -> Iterator[GraphNode]:
    rows = graph.db.execute("""
        SELECT own.id, own.kind, own.name, repo.name, coalesce(
            identities.record ->> 'login', identities.record ->> 'name',
            changes.record ->> 'title', work_items.record ->> 'title', own.name)
        FROM nodes AS own
        LEFT JOIN nodes AS repo ON repo.id = own.scope
        LEFT JOIN identities ON identities.node = own.id
        LEFT JOIN changes ON changes.node = own.id
        LEFT JOIN work_items ON work_items.node = own.id
        ORDER BY own.id""")
    return (GraphNode(node, NodeKind(kind).name.lower(), *rest) for node, kind, *rest in rows)


def iter_edges(graph: Graph) -> Iterator[GraphEdge]:
    for source, packed in graph.db.execute("SELECT source, packed FROM edges ORDER BY source"):
        for how, target, at in map(unpack_edge, array("q", packed)):
            yield GraphEdge(source, target, Relation(how).name.lower(), at)
    for file, how, word, at in graph.file_words():
        yield GraphEdge(file, word, Relation(how).name.lower(), at)
    for old, new, at in graph.db.execute("SELECT DISTINCT old, new, opened_at FROM renames"):
        yield GraphEdge(old, new, "renamed_to", at)


def stored_work_item(graph: Graph, key: str) -> WorkItem:
    """Return a work item as last seen, which may be after any linked change, or else its bare key."""
    return graph.work_item(key) or WorkItem(key)
