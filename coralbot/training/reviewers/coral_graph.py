"""The graph as the published model sees it: numbered nodes, and normalised edges of each type."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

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
    """The published model's training input: node ids by kind, and edges by type."""

    nodes: dict[NodeKind, Ints]
    links: dict[EdgeType, WeightedEdges]
    has_reviews: bool

    def size(self, kind: NodeKind) -> int:
        return len(self.nodes[kind])

    def target_degrees(self, edge_type: EdgeType) -> Floats:
        links = self.links[edge_type]
        return np.bincount(links.target, links.weight, self.size(edge_type.target)).astype(np.float32)

    def normalised(self, edge_type: EdgeType) -> csr_array:
        """Return equation 4's 1 / sqrt(|N(u)| |N(v)|), with a row for each source."""
        source, target, weight = self.links[edge_type]
        degrees = np.bincount(source, weight)[source] * np.maximum(self.target_degrees(edge_type), 1)[target]
        shape = self.size(edge_type.source), self.size(edge_type.target)
        return csr_array(((degrees**-0.5 * weight).astype(np.float32), (source, target)), shape)


def build_coral_graph(edges: Edges, text: Ints, recipe: Recipe) -> CoralGraph:
    nodes = {NodeKind.CHANGE: edges.source[edges.relation == Relation.CONTAINS]}
    found: dict[EdgeType, tuple[Ints, Ints, Floats]] = {}
    # Edge types are in order: the one from files follows the one that adds those nodes.
    for edge_type in recipe.edge_types:
        if edge_type is WORD_WORD:
            pairs = word_pairs(text)
            both_ways = np.append(pairs.first, pairs.second), np.append(pairs.second, pairs.first)
            source, target, weight = *both_ways, np.tile(pairs.pmi, 2)
        else:
            source, target = _distinct(edges, edge_type.relations, nodes[edge_type.source])
            weight = np.ones(len(source), np.float32)
        found[edge_type] = source, target, weight
        known = nodes.get(edge_type.target, target[:0])
        nodes[edge_type.target] = np.flatnonzero(np.bincount(np.append(known, target)))

    links = {
        edge_type: WeightedEdges(
            _indices(nodes[edge_type.source], source), _indices(nodes[edge_type.target], target), weight
        )
        for edge_type, (source, target, weight) in found.items()
    }
    return CoralGraph(nodes, links, has_reviews=Relation.REVIEWS in edges.relation)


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
