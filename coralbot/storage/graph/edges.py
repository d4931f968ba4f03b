"""Edges packed as 64-bit integers, and the index of each node's incoming edges.

An edge list holds the edges of one relation that lead to one node, in order of time and in pages. The source
stores an edge as the list's key and a time, and the list stores it as an entry of time and source. Blobs are
in the machine's byte order.
"""

from array import array
from bisect import bisect_left
from collections.abc import Collection, Iterator
from itertools import pairwise
from sqlite3 import Cursor
from typing import TYPE_CHECKING, TypeVar

from sqlite_utils import Database

from coralbot.domain import LATEST_TIME, Timestamp
from coralbot.storage.database import to_json

if TYPE_CHECKING:
    from coralbot.domain.neighbourhood import Ints

Numbers = TypeVar("Numbers", int, "Ints")

# Changing a width needs a migration. These leave room for 31 relations and 67 million nodes.
RELATION_BITS = 5
TIME_BITS = 32
SOURCE_BITS = 31
# A page splits at twice this many entries.
PAGE_ENTRIES = 240
# Sorting this many takes about 500 MB.
MAX_PENDING_EDGES = 10_000_000


def edge_list_key(node: Numbers, relation: Numbers | int) -> Numbers:
    return node << RELATION_BITS | relation


def edge_of(node: int, relation: int, at: int) -> int:
    return edge_list_key(node, relation) << TIME_BITS | at


def unpack_edge(edge: Numbers) -> tuple[Numbers, Numbers, Numbers]:
    """Return an edge's relation, target and time."""
    edge_list = edge >> TIME_BITS
    return edge_list & (1 << RELATION_BITS) - 1, edge_list >> RELATION_BITS, edge & (1 << TIME_BITS) - 1


def source_of(entry: Numbers) -> Numbers:
    return entry & (1 << SOURCE_BITS) - 1


def time_of(entry: int) -> int:
    return entry >> SOURCE_BITS


class IncomingEdges:
    """The edge lists, stored as pages in the table `trails`."""

    def __init__(self, db: Database) -> None:
        self._execute = db.conn.execute
        self._edges, self._sources = array("q"), array("i")

    def latest(self, edge_list: int, before: Timestamp, limit: int) -> "array[int]":
        """Return the newest `limit` entries before the time, oldest first."""
        found = array("q")
        for (blob,) in self.pages(edge_list, before):
            page = array("q", blob)
            found = page + found if found else page[: bisect_left(page, entries_end(before))]
            if len(found) >= limit:
                return found[len(found) - limit :]
        return found

    def latest_of_each(
        self, edge_lists: list[int], before: Timestamp, limits: list[int]
    ) -> list["array[int]"]:
        """Return `latest` of each edge list. One query reads their newest pages, which suffice for most."""
        sql = """SELECT start, entries FROM json_each(?1) LEFT JOIN trails ON trail = value
                 AND start = (SELECT max(start) FROM trails WHERE trail = value AND start < ?2)"""
        end, found = entries_end(before), []
        pages = self._execute(sql, (to_json(edge_lists), end)).fetchall()
        for edge_list, limit, (start, blob) in zip(edge_lists, limits, pages, strict=True):
            page = array("q", blob or b"")
            count = bisect_left(page, end)
            if count >= limit or not start:
                found.append(page[max(count - limit, 0) : count])
            else:
                found.append(self.latest(edge_list, before, limit))
        return found

    def pages(self, edge_list: int, before: Timestamp) -> Cursor:
        """Rows of one page each, newest first. The first may also hold entries that are too new."""
        sql = "SELECT entries FROM trails WHERE trail = ? AND start < ? ORDER BY start DESC"
        return self._execute(sql, (edge_list, entries_end(before)))

    def first_time(self, edge_list: int) -> Timestamp:
        sql = "SELECT substr(entries, 1, 8) FROM trails WHERE trail = ? ORDER BY start LIMIT 1"
        return time_of(array("q", self._execute(sql, (edge_list,)).fetchone()[0])[0])

    def lead_to(self, node: int) -> bool:
        """Return whether any edge leads to this node."""
        sql = "SELECT 1 FROM trails WHERE trail >= ? AND trail < ? LIMIT 1"
        return self._execute(sql, (edge_list_key(node, 0), edge_list_key(node + 1, 0))).fetchone() is not None

    def toggle(self, source: int, edges: Collection[int]) -> None:
        """Add each edge, or remove it if it is there. Call `flush` before reading."""
        self._edges.fromlist(list(edges))
        self._sources.extend(array("i", [source]) * len(edges))
        if len(self._edges) >= MAX_PENDING_EDGES:
            self.flush()

    def flush(self) -> None:
        sql = "SELECT start, entries FROM trails WHERE trail = ? AND start <= ? ORDER BY start DESC LIMIT 1"
        edges, sources = self._edges, self._sources
        self._edges, self._sources = array("q"), array("i")
        for edge_list, entries in _by_edge_list(edges, sources) if edges else ():
            while entries:
                start, blob = self._execute(sql, (edge_list, entries[-1])).fetchone() or (0, b"")
                first = bisect_left(entries, start)
                self._write(edge_list, start, _toggled(array("q", blob), entries[first:]))
                del entries[first:]

    def _write(self, edge_list: int, start: int, page: "array[int]") -> None:
        if not page:
            self._execute("DELETE FROM trails WHERE trail = ? AND start = ?", (edge_list, start))
            return
        count = max(len(page) // PAGE_ENTRIES, 1)
        for part in range(count):
            some = page[part * len(page) // count : (part + 1) * len(page) // count]
            row = edge_list, some[0] if part else start, some.tobytes()
            self._execute("REPLACE INTO trails (trail, start, entries) VALUES (?, ?, ?)", row)


def entries_end(before: Timestamp) -> int:
    """Return the value that every entry from before this time is less than."""
    return min(before, LATEST_TIME) << SOURCE_BITS


def _by_edge_list(edges: "array[int]", sources: "array[int]") -> Iterator[tuple[int, "array[int]"]]:
    """Yield each edge list with its sorted entries, without those that were toggled twice.

    One sort costs far less than appending to millions of lists in turn, which misses the CPU's caches.
    """
    # Commands that write no edge do not pay for importing NumPy.
    import numpy as np

    order = np.lexsort((sources, edges))
    ordered = np.asarray(edges)[order]
    entries = (ordered & LATEST_TIME) << SOURCE_BITS | np.asarray(sources)[order]
    ordered >>= TIME_BITS
    starts = np.flatnonzero(np.append(True, ordered[1:] != ordered[:-1]))
    repeated = set(ordered[1:][(entries[1:] == entries[:-1]) & (ordered[1:] == ordered[:-1])].tolist())
    for edge_list, span in zip(ordered[starts].tolist(), pairwise([*starts.tolist(), None]), strict=True):
        some = entries[slice(*span)]
        if edge_list in repeated:
            some, counts = np.unique(some, return_counts=True)
            some = some[counts % 2 == 1]
        yield edge_list, array("q", some.tobytes())


def _toggled(page: "array[int]", entries: "array[int]") -> "array[int]":
    if not page or entries[0] > page[-1]:
        return page + entries
    for entry in entries:
        if (place := bisect_left(page, entry)) < len(page) and page[place] == entry:
            del page[place]
        else:
            page.insert(place, entry)
    return page
