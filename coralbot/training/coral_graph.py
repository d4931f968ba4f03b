"""The graph as Coral sees it at one moment: numbered nodes and normalised edges for each relation."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import reduce
from typing import NamedTuple

import numpy as np

from coralbot.domain import DAY, Timestamp
from coralbot.domain.relations import Kind, Relation
from coralbot.domain.timeline import Edges, Floats, Ints
from coralbot.domain.word_pairs import word_pairs
from coralbot.training.recipes import WORD_WORD, Bond, Recipe


class Links(NamedTuple):
    """One bond's edges. `source` and `target` count within their kind of node."""

    source: Ints
    target: Ints
    weight: Floats


@dataclass(frozen=True)
class CoralGraph:
    nodes: dict[Kind, Ints]
    links: dict[Bond, Links]
    reviews: Links

    def size(self, kind: Kind) -> int:
        return len(self.nodes[kind])

    def target_degrees(self, bond: Bond) -> Floats:
        links = self.links[bond]
        return np.bincount(links.target, links.weight, self.size(bond.target)).astype(np.float32)

    def activity(self, kind: Kind) -> Floats:
        """How many changes each node has had, the old ones faded. A change itself has none."""
        bonds = [bond for bond in self.links if bond.source is Kind.CHANGE and bond.target is kind]
        return reduce(np.maximum, map(self.target_degrees, bonds), np.zeros(self.size(kind), np.float32))

    def normalised(self, bond: Bond) -> tuple[Floats, Floats]:
        """Equation 4's 1 / sqrt(|N(u)| |N(v)|) for messages to the sources, and to the targets.

        An old change counts for less in the nodes around it, but its own embedding does not fade.
        """
        source, target, weight = self.links[bond]
        source_degrees = np.bincount(source, weight if bond is WORD_WORD else None)
        scale = (source_degrees[source] * np.maximum(self.target_degrees(bond), 1)[target]) ** -0.5
        return scale.astype(np.float32), (scale * weight).astype(np.float32)


def build_coral_graph(
    edges: Edges, text: Ints, recipe: Recipe, before: Timestamp, prompted: Sequence[int] = ()
) -> CoralGraph:
    """`edges` are those of the changes within the recipe's horizon, as they stood at `before`.

    The `prompted` changes pass messages like any other, but their reviewers are not answers to learn.
    """
    opened = edges.select(edges.relation == Relation.CONTAINS)
    nodes = {Kind.CHANGE: opened.source}
    found: dict[Bond, tuple[Ints, Ints, Floats]] = {}
    # Bonds come in order: one from files or work items follows the bond that brings those nodes in.
    for bond in recipe.bonds:
        if bond is WORD_WORD:
            pairs = word_pairs(text)
            both_ways = np.append(pairs.first, pairs.second), np.append(pairs.second, pairs.first)
            source, target, weight = *both_ways, np.tile(pairs.pmi, 2)
        else:
            source, target = _distinct(edges, bond.relations, nodes[bond.source])
            weight = np.ones(len(source), np.float32)
        if bond.source is Kind.CHANGE:
            weight = _freshness(opened, source, before, recipe.edge_half_life_days)
        found[bond] = source, target, weight
        nodes[bond.target] = np.flatnonzero(
            np.bincount(np.append(nodes.get(bond.target, target[:0]), target))
        )

    links = {
        bond: Links(_places(nodes[bond.source], source), _places(nodes[bond.target], target), weight)
        for bond, (source, target, weight) in found.items()
    }
    change, reviewer = _distinct(edges, (Relation.REVIEWS,), np.setdiff1d(opened.source, prompted))
    reviews = Links(
        _places(opened.source, change),
        _places(nodes[Kind.PERSON], reviewer),
        _freshness(opened, change, before, recipe.lesson_half_life_days),
    )
    return CoralGraph(nodes, links, reviews)


def _distinct(edges: Edges, relations: tuple[Relation, ...], sources: Ints) -> tuple[Ints, Ints]:
    rows = np.flatnonzero(np.isin(edges.relation, relations, kind="sort"))
    rows = rows[np.isin(edges.source[rows], sources)]
    pairs = np.sort(edges.source[rows].astype(np.int64) << 32 | edges.target[rows])
    pairs = pairs[np.diff(pairs, prepend=-1) != 0]
    return (pairs >> 32).astype(np.int32), pairs.astype(np.int32)


def _places(ascending: Ints, nodes: Ints) -> Ints:
    """As np.searchsorted, which is slow on tens of millions."""
    place = np.zeros(ascending.max(initial=0) + 1, np.int32)
    place[ascending] = np.arange(len(ascending))
    return place[nodes]


def _freshness(opened: Edges, changes: Ints, now: Timestamp, half_life_days: float) -> Floats:
    ages = (now - opened.at.astype(np.int64)) / DAY
    return np.exp2(-ages / half_life_days).astype(np.float32)[_places(opened.source, changes)]
