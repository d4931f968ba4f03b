"""Which changes an answer may draw on: in a public repository, only those of public repositories."""

from array import array
from dataclasses import dataclass

import numpy as np
from sqlite_utils import Database

from coralbot.domain import Repo, Timestamp
from coralbot.domain.neighbourhood import Flags
from coralbot.domain.relations import NodeKind
from coralbot.storage.database import AMONG, to_json
from coralbot.storage.graph import Graph
from coralbot.storage.graph.edges import IncomingEdges, entries_end, source_of

MAX_PAGES_AT_ONCE = 256


@dataclass(frozen=True)
class VisibleEdges:
    """The edge lists as they would be if the graph held only these repositories."""

    incoming: IncomingEdges
    repos: frozenset[int]
    is_visible: Flags  # By node. The last flag is false, and stands for any newer node.

    def latest(self, edge_list: int, before: Timestamp, limit: int) -> "array[int]":
        """Return the newest `limit` visible entries before the time, oldest first."""
        pages, end = self.incoming.pages(edge_list, before), entries_end(before)
        found, at_once = array("q"), 2
        while len(found) < limit and (rows := pages.fetchmany(at_once)):
            entries = np.frombuffer(b"".join([blob for (blob,) in reversed(rows)]), np.int64)
            entries = entries[self.is_visible.take(source_of(entries), mode="clip")]
            found = array("q", entries[entries < end].tobytes()) + found
            at_once = min(4 * at_once, MAX_PAGES_AT_ONCE)
        return found[max(len(found) - limit, 0) :]

    def latest_of_each(
        self, edge_lists: list[int], before: Timestamp, limits: list[int]
    ) -> list["array[int]"]:
        return [self.latest(each, before, limit) for each, limit in zip(edge_lists, limits, strict=True)]


def edges_for(graph: Graph, repo: Repo | None) -> IncomingEdges | VisibleEdges:
    """Return the edge lists that an answer in this repository may use. Call it inside a snapshot."""
    if repo is None or repo.is_private:
        return graph.incoming
    return graph.change_cache.visibility.public_edges(graph.nodes.find_identity(repo))


class Visibility:
    """A cache of which repositories and changes are public, valid until any process writes."""

    def __init__(self, db: Database) -> None:
        self._db = db.conn
        self._incoming = IncomingEdges(db)
        self._version: tuple[int, int] | None = None
        self._public = self._private = frozenset[int]()
        self._visible = VisibleEdges(self._incoming, frozenset(), np.zeros(1, bool))

    def public_edges(self, own_repo: int) -> IncomingEdges | VisibleEdges:
        """Return the edge lists of the public repositories and of this one, even if stored as private."""
        self._refresh_repos()
        if self._private <= {own_repo}:
            return self._incoming
        repos = self._public | (self._private & {own_repo})
        self._visible = VisibleEdges(self._incoming, repos, self._flag_changes(repos))
        return self._visible

    def _refresh_repos(self) -> None:
        # The pragma moves with other connections' writes, and the count with this one's.
        version = self._db.execute("PRAGMA data_version").fetchone()[0], self._db.total_changes
        if version == self._version:
            return
        sql = """SELECT id, json_extract(record, '$.is_private') IS 0
                 FROM nodes JOIN identities ON node = id WHERE kind = ?"""
        rows = self._db.execute(sql, (NodeKind.REPO,)).fetchall()
        self._public = frozenset(repo for repo, is_public in rows if is_public)
        self._private = frozenset(repo for repo, is_public in rows if not is_public)
        self._version = version

    def _flag_changes(self, repos: frozenset[int]) -> Flags:
        """Flag the changes of these repositories. If they are the same as last time, read only new nodes."""
        (newest,) = self._db.execute("SELECT max(id) FROM nodes").fetchone()
        known = self._visible.is_visible
        last_known, scopes = len(known) - 2, to_json(sorted(repos))
        is_reusable = repos == self._visible.repos and 0 < last_known <= newest
        if is_reusable and last_known == newest:
            return known
        flags = np.zeros(newest + 2, bool)
        if is_reusable:
            flags[: len(known)] = known
            sql = f"SELECT id FROM nodes WHERE +kind = ? AND scope {AMONG} AND id > ?"
            rows = self._db.execute(sql, (NodeKind.CHANGE, scopes, last_known))
        else:
            sql = f"SELECT id FROM nodes WHERE kind = ? AND scope {AMONG}"
            rows = self._db.execute(sql, (NodeKind.CHANGE, scopes))
        flags[[node for (node,) in rows]] = True
        return flags
