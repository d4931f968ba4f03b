"""Reading training examples and Coral's graph as they stood at past moments."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from coralbot.domain import Change, Person, Timestamp
from coralbot.domain.neighbourhood import Edges, Ints, Query
from coralbot.domain.relations import NodeKind, Relation
from coralbot.models.reviewers.evidence import Evidence, gather_evidence
from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import read_edges, read_sentences
from coralbot.storage.graph.neighbourhoods import find_query, read_neighbourhood
from coralbot.training.reviewers.coral_graph import CoralGraph, build_coral_graph
from coralbot.training.reviewers.recipes import WORD_WORD, Recipe

Unexposed = Callable[[Change], bool] | None

MAX_CACHED_CHANGES = 10_000


@dataclass(frozen=True)
class TrainingExample:
    """A change as it was opened, and those who had reviewed it by the time of training."""

    query: Query
    reviewers: list[int]


class HistoryView:
    """A cached view of a graph's past. Only the given `changes` become training examples."""

    def __init__(self, graph: Graph, changes: Iterable[Change]) -> None:
        self.graph = graph
        self._node_of = cache(graph.nodes.find_identity)
        self._reviewed = sorted(
            (each.created_at, graph.nodes.find(NodeKind.CHANGE, self._node_of(each.repo), str(each.number)))
            for each in changes
            if each.reviews and each.is_counted
        )
        # One training after another asks about mostly the same changes.
        self._change_at = lru_cache(MAX_CACHED_CHANGES)(graph.change_at)
        self.at_opening = lru_cache(MAX_CACHED_CHANGES)(
            lambda change: find_query(graph, change, change.created_at)
        )
        self.evidence = lru_cache(MAX_CACHED_CHANGES)(self._evidence)
        self.person_of = cache(lambda node: graph.nodes.identity(node, Person))

    def _evidence(self, query: Query) -> Evidence | None:
        return gather_evidence(read_neighbourhood(self.graph, query))

    @cached_property
    def _reviews(self) -> Edges:
        reviews = read_edges(self.graph, relations=[Relation.REVIEWS])
        return reviews.select(np.argsort(reviews.at))

    def reviewers_between(self, since: Timestamp, before: Timestamp) -> Ints:
        return self._reviews.target[slice(*np.searchsorted(self._reviews.at, (since, before)))]

    def examples(self, before: Timestamp, limit: int, unexposed: Unexposed = None) -> list[TrainingExample]:
        """Return the newest changes that had a review before this time, oldest first."""
        examples: list[TrainingExample] = []
        for _, change in self._newest_first(0, before):
            if len(examples) == limit:
                break
            reviewers = [self._node_of(person) for person, at in change.reviewers.items() if at < before]
            if reviewers and (unexposed is None or unexposed(change)):
                examples.append(TrainingExample(self.at_opening(change), reviewers))
        return examples[::-1]

    def coral_graph(self, recipe: Recipe, before: Timestamp, unexposed: Unexposed = None) -> CoralGraph:
        since = recipe.since(before)
        edges = read_edges(self.graph, since, before, recipe.relations)
        needs_text = WORD_WORD in recipe.edge_types
        text = read_sentences(self.graph, since, before) if needs_text else np.zeros(0, int)
        changes = self._newest_first(since, before)
        exposed = [node for node, change in changes if not unexposed(change)] if unexposed else []
        return build_coral_graph(edges, text, recipe, before, exposed)

    def _newest_first(self, since: Timestamp, before: Timestamp) -> Iterator[tuple[int, Change]]:
        start, end = bisect_left(self._reviewed, (since,)), bisect_left(self._reviewed, (before,))
        for _, node in reversed(self._reviewed[start:end]):
            if change := self._change_at(node):
                yield node, change
