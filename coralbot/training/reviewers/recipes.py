"""The ways to train Coral. Importing this needs no torch."""

from dataclasses import dataclass, replace
from math import inf
from typing import Literal, Self

from coralbot.domain import DAY, Timestamp
from coralbot.domain.relations import NodeKind, Relation


@dataclass(frozen=True)
class EdgeType:
    """A type of edge in Coral, made of one or more of the graph's relations. Messages pass both ways."""

    name: str
    source: NodeKind
    target: NodeKind
    relations: tuple[Relation, ...]


USER = EdgeType("user", NodeKind.CHANGE, NodeKind.PERSON, (Relation.CREATES, Relation.REVIEWS))
AUTHOR = EdgeType("author", NodeKind.CHANGE, NodeKind.PERSON, (Relation.CREATES,))
REVIEWER = EdgeType("reviewer", NodeKind.CHANGE, NodeKind.PERSON, (Relation.REVIEWS, Relation.COMMENTS_ON))
REPO = EdgeType("repo", NodeKind.CHANGE, NodeKind.REPO, (Relation.CONTAINS,))
FILE = EdgeType("file", NodeKind.CHANGE, NodeKind.FILE, (Relation.CHANGES,))
FOLDER = EdgeType("folder", NodeKind.CHANGE, NodeKind.FOLDER, (Relation.UNDER_FOLDER,))
WORD = EdgeType("word", NodeKind.CHANGE, NodeKind.WORD, (Relation.TITLE_WORD, Relation.BODY_WORD))
TITLE = EdgeType("title", NodeKind.CHANGE, NodeKind.WORD, (Relation.TITLE_WORD,))
BODY = EdgeType("body", NodeKind.CHANGE, NodeKind.WORD, (Relation.BODY_WORD,))
PATH = EdgeType("path", NodeKind.CHANGE, NodeKind.WORD, (Relation.PATH_WORD,))
ITEM = EdgeType("item", NodeKind.CHANGE, NodeKind.WORK_ITEM, (Relation.LINKED_TO,))
FILE_WORD = EdgeType("file_word", NodeKind.FILE, NodeKind.WORD, (Relation.FILE_WORD,))
ITEM_WORD = EdgeType("item_word", NodeKind.WORK_ITEM, NodeKind.WORD, (Relation.ITEM_WORD,))
ITEM_PARENT = EdgeType("item_parent", NodeKind.WORK_ITEM, NodeKind.WORK_ITEM, (Relation.PARENT_OF,))
WORD_WORD = EdgeType("word_word", NodeKind.WORD, NodeKind.WORD, ())


@dataclass(frozen=True)
class Recipe:
    """Coral's hyperparameters. Each default is the paper's or, failing that, the best on validation."""

    name: str
    objective: Literal["links", "reviewers"]
    edge_types: tuple[EdgeType, ...]
    horizon_days: int = 36_500
    edge_half_life_days: float = inf
    example_half_life_days: float = inf
    dimensions: int = 64
    # Each node's features start as random numbers of this size, times its number of changes to this power.
    feature_size: float = 0.01
    activity_power: float = 0
    # These keep their random features. They are so many that learning them would memorise the past.
    fixed_kinds: tuple[NodeKind, ...] = ()
    embedding_length: float | None = None
    dropout: float = 0
    learning_rate: float = 0.003
    max_epochs: int = 150
    # The link loss rests on a plateau for a while before it falls again.
    patience: int = 40

    @property
    def relations(self) -> set[Relation]:
        """The relations of the graph that training reads."""
        return {Relation.CONTAINS, Relation.REVIEWS}.union(*(each.relations for each in self.edge_types))

    def since(self, now: Timestamp) -> Timestamp:
        return now - self.horizon_days * DAY

    def without(self, *kinds: NodeKind) -> Self:
        kept = (each for each in self.edge_types if each.source not in kinds and each.target not in kinds)
        return replace(self, edge_types=tuple(kept))


PUBLISHED = Recipe("published", "links", (USER, FILE, WORD, FILE_WORD, WORD_WORD))
DEFAULT = Recipe(
    "default",
    "reviewers",
    (AUTHOR, REVIEWER, REPO, FILE, FOLDER, TITLE, BODY, PATH, ITEM, ITEM_WORD, ITEM_PARENT),
    horizon_days=600,
    edge_half_life_days=90,
    example_half_life_days=120,
    feature_size=0.04,
    activity_power=0.75,
    fixed_kinds=(NodeKind.FILE, NodeKind.WORD, NodeKind.WORK_ITEM),
    embedding_length=3,
    dropout=0.3,
    learning_rate=0.006,
    max_epochs=60,
    patience=10,
)
RECIPES = {recipe.name: recipe for recipe in (DEFAULT, PUBLISHED)}
