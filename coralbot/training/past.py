"""A graph held in memory, so that it can be asked about any moment."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cache, lru_cache

import numpy as np

from coralbot.domain import Change, Person, Timestamp
from coralbot.domain.relations import Relation
from coralbot.domain.timeline import Ints, Query
from coralbot.models.reviewers.evidence import Evidence, gather_evidence
from coralbot.storage.graph import Graph
from coralbot.storage.graph_arrays import find_query, read_edges, read_sentences, read_timeline
from coralbot.training.coral_graph import CoralGraph, build_coral_graph
from coralbot.training.recipes import Recipe

REMEMBERED = 10_000


@dataclass(frozen=True)
class Lesson:
    """A change as it was opened, and those who had reviewed it by the time of training."""

    query: Query
    reviewers: list[int]


class Past:
    def __init__(self, graph: Graph, changes: Iterable[Change]) -> None:
        """`changes` are those of the graph that it may learn from."""
        self.graph = graph
        self._changes = sorted((c for c in changes if not c.is_by_bot), key=lambda change: change.created_at)
        self.edges = read_edges(graph)
        self._timeline = read_timeline(graph, self.edges)
        reviews = self.edges.select(self.edges.relation == Relation.REVIEWS)
        self._reviews = reviews.select(np.argsort(reviews.at))
        self._node_of = cache(graph.nodes.find_identity)
        # One training after another asks about mostly the same changes.
        self.at_opening = lru_cache(REMEMBERED)(lambda change: find_query(graph, change, change.created_at))
        self.evidence = lru_cache(REMEMBERED)(self._evidence)
        self.person_of = cache(lambda node: graph.nodes.identity(node, Person))

    def _evidence(self, query: Query) -> Evidence | None:
        return gather_evidence(self._timeline.around(query))

    def reviewers_between(self, since: Timestamp, before: Timestamp) -> Ints:
        return self._reviews.target[slice(*np.searchsorted(self._reviews.at, (since, before)))]

    def lessons(
        self, before: Timestamp, most: int, unprompted: Callable[[Change], bool] = lambda _: True
    ) -> list[Lesson]:
        """The newest changes that had a review before this time, oldest first."""
        lessons: list[Lesson] = []
        for change in reversed(self._changes):
            if len(lessons) == most:
                break
            if change.created_at < before and unprompted(change):
                reviewers = [self._node_of(person) for person, at in change.reviewers.items() if at < before]
                if reviewers:
                    lessons.append(Lesson(self.at_opening(change), reviewers))
        return lessons[::-1]

    def coral_graph(
        self, recipe: Recipe, before: Timestamp, unprompted: Callable[[Change], bool] = lambda _: True
    ) -> CoralGraph:
        text = read_sentences(self.graph, recipe.since(before), before)
        prompted = [self.at_opening(change).node for change in self._changes if not unprompted(change)]
        return build_coral_graph(self.edges, text, recipe, before, prompted)
