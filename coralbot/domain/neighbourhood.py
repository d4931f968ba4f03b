"""The part of the graph that a new change could see at one moment, as arrays."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from coralbot.domain.relations import Relation
from coralbot.domain.values import Change, Timestamp

Ints = NDArray[np.integer[Any]]
Floats = NDArray[np.floating[Any]]
Flags = NDArray[np.bool_]


class NeighbourLimit(NamedTuple):
    """How many of a change's nodes are followed, and how many of each node's latest changes."""

    nodes: int
    changes: int


# These bound the work of one ranking, however long the history is.
NEIGHBOUR_LIMITS = {
    Relation.IN_TENANT: NeighbourLimit(1, 1_000),
    Relation.CONTAINS: NeighbourLimit(1, 1_000),
    Relation.CREATES: NeighbourLimit(1, 200),
    Relation.REVIEWS: NeighbourLimit(1, 200),
    Relation.CHANGES: NeighbourLimit(30, 50),
    Relation.IN_FOLDER: NeighbourLimit(20, 100),
    Relation.UNDER_FOLDER: NeighbourLimit(30, 200),
    Relation.PATH_WORD: NeighbourLimit(30, 100),
    Relation.TITLE_WORD: NeighbourLimit(20, 100),
    Relation.BODY_WORD: NeighbourLimit(40, 40),
    Relation.LINKED_TO: NeighbourLimit(10, 50),
    Relation.TARGETS: NeighbourLimit(1, 50),
    Relation.REFERS_TO: NeighbourLimit(5, 1),
}
DEPTH = np.array(
    [NEIGHBOUR_LIMITS[how].changes if how in NEIGHBOUR_LIMITS else 0 for how in (None, *Relation)]
)


class Edges(NamedTuple):
    """Edges as parallel arrays."""

    source: Ints
    relation: Ints
    target: Ints
    at: Ints

    def select(self, rows: Ints | Flags) -> "Edges":
        return Edges(*(column[rows] for column in self))


@dataclass(frozen=True, eq=False)
class Query:
    """A change to rank, with the node, relation and name of each edge list to read.

    `mentioned` are the people in its description, and `on_work_items` those of its linked issues.
    """

    change: Change
    now: Timestamp
    node: int
    repo: int
    author: int
    file_count: int
    list_relation: Ints
    list_node: Ints
    list_name: list[str]
    mentioned: list[int]
    on_work_items: list[int]


class PersonEvents(NamedTuple):
    """The actions of one kind that people took on changes, with their ages in days."""

    change: Ints
    person: Ints
    age: Floats


@dataclass(frozen=True)
class Neighbourhood:
    """The past changes on a query's edge lists, and what people had done on them by then.

    Changes and people are numbered from 0 here. A link puts a change on an edge list. The links come
    list by list, oldest first, and `list_length` counts them.
    """

    query: Query
    people: Ints
    change_age: Floats
    is_open: Flags
    is_same_repo: Flags
    file_count: Floats
    title_length: Floats
    lines: Floats
    list_length: Ints
    link_change: Ints
    writes: PersonEvents
    reviews: PersonEvents
    comments: PersonEvents
    requests: PersonEvents
    declines: PersonEvents
    prompted: PersonEvents

    @cached_property
    def author(self) -> int:
        """The new change's author. One past the last person stands for anyone unknown."""
        (found,) = (self.people == self.query.author).nonzero()
        return int(found[0]) if len(found) else len(self.people)

    @cached_property
    def change_author(self) -> Ints:
        authors = np.full(len(self.change_age), len(self.people))
        authors[self.writes.change] = self.writes.person
        return authors

    @cached_property
    def list_start(self) -> Ints:
        return np.asarray(self.list_length.cumsum() - self.list_length)

    @cached_property
    def review_counts(self) -> Ints:
        """The number of reviews by each person, with a last entry for anyone unknown."""
        return np.bincount(self.reviews.person, minlength=len(self.people) + 1)

    @cached_property
    def write_counts(self) -> Ints:
        return np.bincount(self.writes.person, minlength=len(self.people) + 1)

    @cached_property
    def days_since(self) -> Floats:
        """The days since each person last wrote, reviewed and commented: three rows, infinite for never."""
        days = np.full((3, len(self.people)), np.inf, np.float32)
        for row, events in zip(days, (self.writes, self.reviews, self.comments), strict=True):
            np.minimum.at(row, events.person, events.age)
        return days

    def sum_by_list(self, by_change: Floats) -> Floats:
        """Sum a value of each change over each edge list."""
        sums = np.zeros(len(self.list_length), np.float32)
        (used,) = self.list_length.nonzero()
        sums[used] = np.add.reduceat(by_change[self.link_change], self.list_start[used])
        return sums
