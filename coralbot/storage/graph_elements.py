"""A whole graph, read one element at a time, for the exports."""

from array import array
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from coralbot.domain import Timestamp, WorkItem
from coralbot.domain.relations import NodeKind, Relation
from coralbot.storage.graph import Graph
from coralbot.storage.packing import unpack_edge


class GraphNode(NamedTuple):
    """`repository` is the key of the one that a file, folder or change belongs to."""

    id: int
    kind: str
    name: str
    repository: str | None
    label: str


class GraphEdge(NamedTuple):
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
    """As last seen, which may be later than any change that links to it. An unknown one is its bare key."""
    node = graph.nodes.find(NodeKind.WORK_ITEM, 0, key.lower())
    row = graph.db.execute("SELECT record FROM work_items WHERE node = ?", (node,)).fetchone()
    return msgspec.json.decode(row[0], type=WorkItem) if row else WorkItem(key)
