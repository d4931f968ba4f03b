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


@dataclass(frozen=True, eq=False)
class Query:
    """A change to rank. Each trail is one of its nodes, with the relation that leads there."""

    change: Change
    now: Timestamp
    node: int
    repo: int
    author: int
    file_count: int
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

    Changes and people are numbered from 0 here. A link puts a change on a trail. The links come trail by
    trail, oldest first, and `trail_length` counts them.
    """

    query: Query
    people: Ints
    change_age: Floats
    is_open: Flags
    is_same_repo: Flags
    file_count: Floats
    title_length: Floats
    trail_length: Ints
    link_change: Ints
    writes: Events
    reviews: Events
    comments: Events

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
    def trail_start(self) -> Ints:
        return np.asarray(self.trail_length.cumsum() - self.trail_length)

    @cached_property
    def review_counts(self) -> Ints:
        """For each person, and for anyone unknown."""
        return np.bincount(self.reviews.person, minlength=len(self.people) + 1)

    @cached_property
    def write_counts(self) -> Ints:
        return np.bincount(self.writes.person, minlength=len(self.people) + 1)

    @cached_property
    def reviewed_author(self) -> Ints:
        """For each review, who wrote the change."""
        return self.change_author[self.reviews.change]

    @cached_property
    def days_since(self) -> Floats:
        """For each person, since they last wrote, reviewed and commented: three rows, infinite for never."""
        days = np.full((3, len(self.people)), np.inf, np.float32)
        for row, events in zip(days, (self.writes, self.reviews, self.comments), strict=True):
            np.minimum.at(row, events.person, events.age)
        return days

    def sum_by_trail(self, by_change: Floats) -> Floats:
        sums = np.zeros(len(self.trail_length), np.float32)
        (used,) = self.trail_length.nonzero()
        sums[used] = np.add.reduceat(by_change[self.link_change], self.trail_start[used])
        return sums
