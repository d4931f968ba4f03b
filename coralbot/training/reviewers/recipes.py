"""The published model's edge types and settings. Importing this needs no torch."""

from dataclasses import dataclass, replace
from typing import Self

from coralbot.domain.relations import NodeKind, Relation


@dataclass(frozen=True)
class EdgeType:
    """A type of edge in Coral, made of one or more of the graph's relations. Messages pass both ways."""

    name: str
    source: NodeKind
    target: NodeKind
    relations: tuple[Relation, ...]


USER = EdgeType("user", NodeKind.CHANGE, NodeKind.PERSON, (Relation.CREATES, Relation.REVIEWS))
FILE = EdgeType("file", NodeKind.CHANGE, NodeKind.FILE, (Relation.CHANGES,))
WORD = EdgeType("word", NodeKind.CHANGE, NodeKind.WORD, (Relation.TITLE_WORD, Relation.BODY_WORD))
FILE_WORD = EdgeType("file_word", NodeKind.FILE, NodeKind.WORD, (Relation.FILE_WORD,))
WORD_WORD = EdgeType("word_word", NodeKind.WORD, NodeKind.WORD, ())


@dataclass(frozen=True)
class Recipe:
    """The paper's model. Each default is the paper's or, failing that, the best on validation."""

    edge_types: tuple[EdgeType, ...]
    dimensions: int = 64
    # Each node's features start as random numbers of this size.
    feature_size: float = 0.01
    learning_rate: float = 0.003
    max_epochs: int = 150
    # The link loss rests on a plateau for a while before it falls again.
    patience: int = 40

    @property
    def relations(self) -> set[Relation]:
        """The relations of the graph that training reads."""
        return {Relation.CONTAINS}.union(*(each.relations for each in self.edge_types))

    def without(self, *kinds: NodeKind) -> Self:
        kept = (each for each in self.edge_types if each.source not in kinds and each.target not in kinds)
        return replace(self, edge_types=tuple(kept))


PUBLISHED = Recipe((USER, FILE, WORD, FILE_WORD, WORD_WORD))
