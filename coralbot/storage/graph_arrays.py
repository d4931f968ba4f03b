"""Reading the graph into arrays, for training."""

import time
from collections.abc import Collection, Iterator

import numpy as np

from coralbot.domain import LATEST_TIME, Timestamp
from coralbot.domain.relations import NodeKind, Relation
from coralbot.domain.timeline import Edges, Ints
from coralbot.domain.values import CLOCK_SKEW
from coralbot.storage.digests import ChangeColumns
from coralbot.storage.graph import Graph
from coralbot.storage.packing import unpack_edge

SOURCES_AT_ONCE = 20_000
_COLUMN_TYPES = np.int32, np.int8, np.int32, np.uint32


def read_edges(
    graph: Graph,
    since: Timestamp = 0,
    before: Timestamp = LATEST_TIME,
    relations: Collection[Relation] = tuple(Relation),
) -> Edges:
    """Of changes created in the period, work items and files: the edges that stood at its end, in order."""
    sql = """SELECT source, packed FROM edges WHERE source IN (
             SELECT node FROM changes WHERE created_at >= ? AND created_at < ?
             UNION ALL SELECT id FROM nodes WHERE kind = ?) ORDER BY source"""
    rows = graph.db.execute(sql, (since, before, NodeKind.WORK_ITEM))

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


def read_sentences(graph: Graph, since: Timestamp, before: Timestamp) -> Ints:
    """The words of all changes created in the period, in order, with 0 after each sentence."""
    sql = "SELECT sentences FROM changes WHERE created_at >= ? AND created_at < ? ORDER BY created_at, node"
    blobs = (blob for (blob,) in graph.db.execute(sql, (since, before)))
    return np.frombuffer(b"".join(blobs), np.int32).astype(np.int64)


def newest_event(graph: Graph) -> Timestamp:
    """When something last happened to one of the newest changes; 0 in an empty graph.

    Ages count from here, so one mistyped date in the future must not be believed.
    """
    end = int(time.time()) + CLOCK_SKEW
    sql = """SELECT facts, acts FROM digests WHERE node IN (
             SELECT node FROM changes WHERE created_at < ? ORDER BY created_at DESC LIMIT 10000)"""
    rows = graph.db.execute(sql, (end,)).fetchall()
    facts = np.frombuffer(b"".join(row[0] for row in rows), np.uint32).reshape(
        -1, len(ChangeColumns._fields) - 1
    )
    acts = np.frombuffer(b"".join(row[1] for row in rows), np.int64)
    times = np.append(facts[:, ChangeColumns._fields.index("created_at")], unpack_edge(acts)[2])
    return int(times[times < end].max(initial=0))
