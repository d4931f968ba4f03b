"""An in-memory cache of the numbers that ranking needs about each past change."""

from typing import NamedTuple

import numpy as np
from sqlite_utils import Database

from coralbot.domain.neighbourhood import Ints
from coralbot.domain.relations import NodeKind
from coralbot.storage.database import AMONG, to_json
from coralbot.storage.graph.visibility import Visibility

# An act is an edge from a change to a person. Stale ones pile up, so the cache is cleared at 160 MB.
MAX_ACTS = 20_000_000


class ChangeColumns(NamedTuple):
    """The layout of `digests.facts`, and then where the change's acts lie in memory."""

    repo: Ints
    created_at: Ints
    closed_at: Ints
    file_count: Ints  # 0 where all its files are moves.
    title_length: Ints
    lines: Ints
    act_count: Ints
    first_act: Ints


class ChangeCache:
    """The rows of the table `digests` that this process has read, as arrays."""

    def __init__(self, db: Database) -> None:
        self._execute = db.conn.execute
        self.visibility = Visibility(db)
        self._key_rank: Ints = np.zeros(0, np.int32)  # By node, from 1; zeros until read.
        self._place: Ints = np.zeros(0, np.int64)
        self._facts: Ints  # By node; zeros until read.
        self._acts: Ints
        self._forget_all()

    def renumber(self, nodes: Ints) -> tuple[Ints, Ints]:
        """Return `np.unique` with its inverse. Reusing one table makes this several times as fast."""
        ordered = nodes.astype(np.int32)
        ordered.sort()
        is_first = np.ones(len(ordered), bool)
        is_first[1:] = ordered[1:] != ordered[:-1]
        used = ordered.compress(is_first).astype(np.int64)
        self._place = _with_room_for(self._place, used)
        self._place[used] = np.arange(len(used))
        return used, self._place[nodes]

    def order_by_key(self, people: Ints) -> Ints:
        """The indices that sort people, given in ascending order of node, by their keys."""
        self._key_rank = _with_room_for(self._key_rank, people)
        if not self._key_rank[people].all():
            sql = "SELECT id FROM nodes WHERE kind = ? AND scope = 0 ORDER BY name"
            everyone = np.array([node for (node,) in self._execute(sql, (NodeKind.PERSON,))])
            self._key_rank = _with_room(self._key_rank, int(everyone.max()) + 1)
            self._key_rank[everyone] = np.arange(1, len(everyone) + 1)
        return self._key_rank[people].argsort()

    def read(self, changes: Ints) -> tuple[ChangeColumns, Ints, Ints]:
        """Return the columns of changes (in ascending order), and each act's change index and edge."""
        self._forget_stale()
        self._facts = _with_room_for(self._facts, changes)
        rows = self._facts.take(changes, 0)
        if not rows[:, 0].all():
            self._load(changes[rows[:, 0] == 0])
            rows = self._facts.take(changes, 0)
        facts = ChangeColumns(*rows.T.astype(np.int64, order="C"))
        owner = np.arange(len(changes)).repeat(facts.act_count)
        offset = facts.first_act + facts.act_count - facts.act_count.cumsum()
        return facts, owner, self._acts[np.arange(len(owner)) + offset[owner]]

    def _forget_all(self) -> None:
        self._facts = np.zeros((0, len(ChangeColumns._fields)), np.uint32)
        self._acts = np.zeros(0, np.int64)
        self._used = self._revision = 0

    def _forget_stale(self) -> None:
        """Drop the changes that any process has rewritten. Removed ones are on no edge list anyway."""
        (newest,) = self._execute("SELECT coalesce(max(revision), 0) FROM digests").fetchone()
        if newest < self._revision or self._used > MAX_ACTS:
            self._forget_all()
        if newest > self._revision and len(self._facts):
            sql = "SELECT node FROM digests WHERE revision > ? AND +node < ?"
            self._facts[[node for (node,) in self._execute(sql, (self._revision, len(self._facts)))]] = 0
        self._revision = newest

    def _load(self, changes: Ints) -> None:
        sql = f"SELECT facts, acts FROM digests WHERE node {AMONG} ORDER BY node"
        rows = self._execute(sql, (to_json(changes.tolist()),)).fetchall()
        facts = np.frombuffer(b"".join([row[0] for row in rows]), np.uint32).reshape(len(changes), -1)
        acts = np.frombuffer(b"".join([row[1] for row in rows]), np.int64)
        self._acts = _with_room(self._acts, self._used + len(acts))
        self._acts[self._used : self._used + len(acts)] = acts
        count = facts[:, -1]
        self._facts[changes, :-1] = facts
        self._facts[changes, -1] = self._used + count.cumsum() - count
        self._used += len(acts)


def _with_room_for(array: Ints, ascending: Ints) -> Ints:
    return _with_room(array, int(ascending[-1]) + 1) if len(ascending) else array


def _with_room(array: Ints, length: int) -> Ints:
    if length <= len(array):
        return array
    larger = np.zeros((2 * length, *array.shape[1:]), array.dtype)
    larger[: len(array)] = array
    return larger
