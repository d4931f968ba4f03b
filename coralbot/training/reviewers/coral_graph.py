"""The graph as Coral sees it at one moment: numbered nodes, and normalised edges of each type."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from coralbot.domain import DAY, Timestamp
from coralbot.domain.neighbourhood import Edges, Floats, Ints
from coralbot.domain.relations import NodeKind, Relation
from coralbot.training.reviewers.recipes import WORD_WORD, EdgeType, Recipe

WINDOW_WORDS = 5
MIN_OCCURRENCES = 3


class WordPairs(NamedTuple):
    first: Ints
    second: Ints
    pmi: Floats


def word_pairs(text: Ints, min_occurrences: int = MIN_OCCURRENCES) -> WordPairs:
    """Return the pairs of words with a positive PMI, each once. In `text`, 0 ends a sentence."""
    is_word = text != 0
    sentence = np.cumsum(~is_word)[is_word]
    vocabulary, words, word_counts = np.unique(text[is_word], return_inverse=True, return_counts=True)
    occurrences = []
    for gap in range(1, WINDOW_WORDS):
        left, right = words[:-gap], words[gap:]
        is_pair = (sentence[:-gap] == sentence[gap:]) & (left != right)
        occurrences.append((np.minimum(left, right) * len(vocabulary) + np.maximum(left, right))[is_pair])
    pairs, counts = np.unique(np.concatenate(occurrences), return_counts=True)
    first, second = np.divmod(pairs, len(vocabulary))
    pmi = np.log(counts * len(words) / (word_counts[first] * word_counts[second]))
    is_kept = (pmi > 0) & (counts >= min_occurrences)
    return WordPairs(vocabulary[first[is_kept]], vocabulary[second[is_kept]], pmi[is_kept].astype(np.float32))


class WeightedEdges(NamedTuple):
    """The edges of one type. `source` and `target` are indices within their kind of node."""

    source: Ints
    target: Ints
    weight: Floats


@dataclass(frozen=True)
class CoralGraph:
    """Coral's training input: node ids by kind, edges by type, and the reviews to predict."""

    nodes: dict[NodeKind, Ints]
    links: dict[EdgeType, WeightedEdges]
    reviews: WeightedEdges

    def size(self, kind: NodeKind) -> int:
        return len(self.nodes[kind])

    def target_degrees(self, edge_type: EdgeType) -> Floats:
        links = self.links[edge_type]
        return np.bincount(links.target, links.weight, self.size(edge_type.target)).astype(np.float32)

    def activity(self, kind: NodeKind) -> Floats:
        """Return each node's number of changes, decayed by age. A change itself has none."""
        edge_types = [each for each in self.links if each.source is NodeKind.CHANGE and each.target is kind]
        return reduce(np.maximum, map(self.target_degrees, edge_types), np.zeros(self.size(kind), np.float32))

    def normalised(self, edge_type: EdgeType) -> tuple[Floats, Floats]:
        """Return equation 4's 1 / sqrt(|N(u)| |N(v)|) for messages to the sources, and to the targets.

        An old change counts for less in the nodes around it, but its own embedding does not decay.
        """
        source, target, weight = self.links[edge_type]
        source_degrees = np.bincount(source, weight if edge_type is WORD_WORD else None)
        scale = (source_degrees[source] * np.maximum(self.target_degrees(edge_type), 1)[target]) ** -0.5
        return scale.astype(np.float32), (scale * weight).astype(np.float32)


def build_coral_graph(
    edges: Edges, text: Ints, recipe: Recipe, before: Timestamp, exposed: Sequence[int] = ()
) -> CoralGraph:
    """Build the graph from the edges within the recipe's horizon, as they stood at `before`.

    The `exposed` changes pass messages like any other, but their reviewers are not training targets.
    """
    opened = edges.select(edges.relation == Relation.CONTAINS)
    nodes = {NodeKind.CHANGE: opened.source}
    found: dict[EdgeType, tuple[Ints, Ints, Floats]] = {}
    # Edge types are in order: one from files or work items follows the one that adds those nodes.
    for edge_type in recipe.edge_types:
        if edge_type is WORD_WORD:
            pairs = word_pairs(text)
            both_ways = np.append(pairs.first, pairs.second), np.append(pairs.second, pairs.first)
            source, target, weight = *both_ways, np.tile(pairs.pmi, 2)
        else:
            source, target = _distinct(edges, edge_type.relations, nodes[edge_type.source])
            weight = np.ones(len(source), np.float32)
        if edge_type.source is NodeKind.CHANGE:
            weight = _recency_weights(opened, source, before, recipe.edge_half_life_days)
        found[edge_type] = source, target, weight
        known = nodes.get(edge_type.target, target[:0])
        nodes[edge_type.target] = np.flatnonzero(np.bincount(np.append(known, target)))

    links = {
        edge_type: WeightedEdges(
            _indices(nodes[edge_type.source], source), _indices(nodes[edge_type.target], target), weight
        )
        for edge_type, (source, target, weight) in found.items()
    }
    change, reviewer = _distinct(edges, (Relation.REVIEWS,), np.setdiff1d(opened.source, exposed))
    reviews = WeightedEdges(
        _indices(opened.source, change),
        _indices(nodes[NodeKind.PERSON], reviewer),
        _recency_weights(opened, change, before, recipe.example_half_life_days),
    )
    return CoralGraph(nodes, links, reviews)


def _distinct(edges: Edges, relations: tuple[Relation, ...], sources: Ints) -> tuple[Ints, Ints]:
    rows = np.flatnonzero(np.isin(edges.relation, relations, kind="sort"))
    rows = rows[np.isin(edges.source[rows], sources)]
    pairs = np.sort(edges.source[rows].astype(np.int64) << 32 | edges.target[rows])
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def _indices(ascending: Ints, nodes: Ints) -> Ints:
    """Return each node's index in `ascending`, like np.searchsorted, which is slow on tens of millions."""
    index = np.zeros(ascending.max(initial=0) + 1, np.int32)
    index[ascending] = np.arange(len(ascending))
    return index[nodes]


def _recency_weights(opened: Edges, changes: Ints, now: Timestamp, half_life_days: float) -> Floats:
    ages = (now - opened.at.astype(np.int64)) / DAY
    return np.exp2(-ages / half_life_days).astype(np.float32)[_indices(opened.source, changes)]
