"""Reading training examples and the published model's graph as they stood at past moments."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache

import numpy as np

from coralbot.domain import Change, Person, Timestamp
from coralbot.domain.neighbourhood import Edges, Ints, Query
from coralbot.domain.relations import Relation
from coralbot.domain.values import person_with_key
from coralbot.models.reviewers.evidence import Evidence, gather_evidence
from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import read_edges, read_sentences
from coralbot.storage.graph.neighbourhoods import find_query, read_neighbourhood
from coralbot.training.exposure import NO_EXPOSURES, Exposures
from coralbot.training.reviewers.coral_graph import CoralGraph, build_coral_graph
from coralbot.training.reviewers.recipes import WORD_WORD, Recipe

MAX_CACHED_CHANGES = 6_500


@dataclass(frozen=True)
class TrainingExample:
    """A change as it was opened, and those who had reviewed it by the time of training.

    `named` are those whom the bot named before they reviewed, if they did.
    """

    query: Query
    reviewers: list[int]
    named: list[int]


class HistoryView:
    """A cached view of a graph's past."""

    def __init__(self, graph: Graph, exposures: Exposures = NO_EXPOSURES) -> None:
        self.graph = graph
        self._exposures = exposures
        self._node_of = cache(graph.nodes.find_identity)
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

    def examples(self, before: Timestamp, limit: int) -> list[TrainingExample]:
        """Return the newest changes that had a review before this time, oldest first."""
        examples: list[TrainingExample] = []
        for change in self._newest_first(before):
            if len(examples) == limit:
                break
            if reviewers := [self._node_of(each) for each, at in change.reviewers.items() if at < before]:
                examples.append(TrainingExample(self.at_opening(change), reviewers, self._named_on(change)))
        return examples[::-1]

    def _named_on(self, change: Change) -> list[int]:
        if self._exposures.is_unexposed(change):
            return []
        return [self._node_of(person_with_key(key)) for key in self._exposures.exposed(change)]

    def coral_graph(self, recipe: Recipe, before: Timestamp) -> CoralGraph:
        edges = read_edges(self.graph, before, recipe.relations)
        text = read_sentences(self.graph, before) if WORD_WORD in recipe.edge_types else np.zeros(0, int)
        return build_coral_graph(edges, text, recipe)

    def _newest_first(self, before: Timestamp) -> Iterator[Change]:
        """Yield the reviewed changes that count, reading no more of a long history than is asked for."""
        sql = "SELECT node FROM changes WHERE created_at < ? ORDER BY created_at DESC, node DESC"
        for (node,) in self.graph.db.execute(sql, (before,)):
            if (change := self._change_at(node)) and change.reviews and change.is_counted:
                yield change
