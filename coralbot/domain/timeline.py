"""The graph as arrays, and the part of it that a new change could see at one moment.

Serving and replay both rank from `Timeline.around`, the one place that hides the future.
"""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralbot.domain.relations import PERSON_RELATIONS, Relation
from coralbot.domain.values import DAY, Change, Timestamp

Ints = NDArray[np.int64]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


class Reach(NamedTuple):
    """How many of a change's nodes are followed, and how many of each node's latest changes."""

    nodes: int
    changes: int


# These bound the work of one ranking, however long the history is.
REACH = {
    Relation.IN_TENANT: Reach(1, 1_000),
    Relation.CONTAINS: Reach(1, 1_000),
    Relation.CREATES: Reach(1, 200),
    Relation.REVIEWS: Reach(1, 200),
    Relation.CHANGES: Reach(30, 50),
    Relation.IN_FOLDER: Reach(20, 100),
    Relation.UNDER_FOLDER: Reach(30, 200),
    Relation.PATH_WORD: Reach(30, 100),
    Relation.TITLE_WORD: Reach(20, 100),
    Relation.BODY_WORD: Reach(40, 40),
    Relation.LINKED_TO: Reach(10, 50),
}
DEPTH = np.array([REACH[how].changes if how in REACH else 0 for how in (None, *Relation)])


class Edges(NamedTuple):
    source: Ints
    relation: Ints
    target: Ints
    at: Ints

    def select(self, rows: Ints | Flags) -> "Edges":
        return Edges(*(column[rows] for column in self))


class ChangeFacts(NamedTuple):
    node: Ints
    repo: Ints
    created_at: Ints
    closed_at: Ints
    file_count: Ints
    title_length: Ints


@dataclass(frozen=True, eq=False)
class Query:
    """A change to rank. Each trail is one of its nodes, with the relation that leads there."""

    change: Change
    now: Timestamp
    node: int
    repo: int
    author: int
    trail_relation: Ints
    trail_node: Ints
    trail_name: list[str]


class Events(NamedTuple):
    """People doing one kind of thing to changes, so many days ago."""

    change: Ints
    person: Ints
    age: Floats


@dataclass(frozen=True)
class Neighbourhood:
    """The past changes on a query's trails, and what people had done on them by then.

    Changes and people are numbered from 0 here. A link puts a change on a trail, oldest first.
    """

    query: Query
    people: Ints
    change_age: Floats
    is_open: Flags
    is_same_repo: Flags
    file_count: Ints
    title_length: Ints
    link_trail: Ints
    link_change: Ints
    writes: Events
    reviews: Events
    comments: Events

    @cached_property
    def author(self) -> int:
        """The new change's author. One past the last person stands for anyone unknown."""
        return [*self.people.tolist(), self.query.author].index(self.query.author)

    @cached_property
    def change_author(self) -> Ints:
        authors = np.full(len(self.change_age), len(self.people))
        authors[self.writes.change] = self.writes.person
        return authors


class Timeline:
    def __init__(self, links: Edges, events: Edges, changes: ChangeFacts) -> None:
        """`changes` are in order of node, and `events` in order of source."""
        self._changes = changes
        keys = _link_key(links.target, links.relation) + links.at
        order = np.lexsort((links.source, keys))
        self._link_keys = keys[order]
        self._link_change = np.searchsorted(changes.node, links.source)[order]
        self._events = events
        self._event_starts = np.append(np.searchsorted(events.source, changes.node), len(events.source))
        self._people, self._event_person = np.unique(events.target, return_inverse=True)

    def around(self, query: Query) -> Neighbourhood:
        link_trail, linked = self._follow_trails(query)
        rows, link_change = _renumber(linked, len(self._changes.node))
        change, events = _ranges(self._event_starts[rows], self._event_starts[rows + 1])
        is_past = self._events.at[events] < query.now
        change, events = change[is_past], events[is_past]
        people, person = _renumber(self._event_person[events], len(self._people))
        age, relation = _days(query.now - self._events.at[events]), self._events.relation[events]
        by_relation = (np.flatnonzero(relation == how) for how in PERSON_RELATIONS)
        writes, reviews, comments = (Events(change[some], person[some], age[some]) for some in by_relation)
        return Neighbourhood(
            query=query,
            people=self._people[people],
            change_age=_days(query.now - self._changes.created_at[rows]),
            is_open=self._changes.closed_at[rows] >= query.now,
            is_same_repo=self._changes.repo[rows] == query.repo,
            file_count=self._changes.file_count[rows],
            title_length=self._changes.title_length[rows],
            link_trail=link_trail,
            link_change=link_change,
            writes=writes,
            reviews=reviews,
            comments=comments,
        )

    def _follow_trails(self, query: Query) -> tuple[Ints, Ints]:
        """Each trail's latest changes. The query's own is left out: the bot stores it before ranking it."""
        keys, depth = _link_key(query.trail_node, query.trail_relation), DEPTH[query.trail_relation]
        ends = np.searchsorted(self._link_keys, keys + query.now)
        trail, links = _ranges(np.maximum(np.searchsorted(self._link_keys, keys), ends - depth - 1), ends)
        linked = self._link_change[links]
        is_kept = self._changes.node[linked] != query.node
        is_overlong = np.bincount(trail[is_kept], minlength=len(keys)) > depth
        is_kept[np.searchsorted(trail, np.flatnonzero(is_overlong))] = False
        return trail[is_kept], linked[is_kept]


def _days(seconds: Ints) -> Floats:
    return (seconds / DAY).astype(np.float32)


def _link_key(node: Ints, relation: Ints) -> Ints:
    """Leaves the low 32 bits for a time, so that one binary search finds a trail and a moment on it."""
    return (node * len(DEPTH) + relation) << 32


def _ranges(starts: Ints, ends: Ints) -> tuple[Ints, Ints]:
    """All positions from each start to its end: which range each is in, and the position."""
    lengths = ends - starts
    owner = np.repeat(np.arange(len(starts)), lengths)
    return owner, np.arange(len(owner)) + (ends - np.cumsum(lengths))[owner]


def _renumber(values: Ints, bound: int) -> tuple[Ints, Ints]:
    """np.unique with its inverse, without the sort."""
    is_used = np.zeros(bound, bool)
    is_used[values] = True
    used = np.flatnonzero(is_used)
    place = np.empty(bound, np.int64)
    place[used] = np.arange(len(used))
    return used, place[values]
