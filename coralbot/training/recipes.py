"""The ways to train Coral. Importing this needs no torch."""

from dataclasses import dataclass, replace
from math import inf
from typing import Literal, Self

from coralbot.domain import DAY, Timestamp
from coralbot.domain.relations import Kind, Relation


@dataclass(frozen=True)
class Bond:
    """One relation of the network, made of one or more relations of the graph. Messages pass both ways."""

    name: str
    source: Kind
    target: Kind
    relations: tuple[Relation, ...]


USER = Bond("user", Kind.CHANGE, Kind.PERSON, (Relation.CREATES, Relation.REVIEWS))
AUTHOR = Bond("author", Kind.CHANGE, Kind.PERSON, (Relation.CREATES,))
REVIEWER = Bond("reviewer", Kind.CHANGE, Kind.PERSON, (Relation.REVIEWS, Relation.COMMENTS_ON))
REPO = Bond("repo", Kind.CHANGE, Kind.REPO, (Relation.CONTAINS,))
FILE = Bond("file", Kind.CHANGE, Kind.FILE, (Relation.CHANGES,))
FOLDER = Bond("folder", Kind.CHANGE, Kind.FOLDER, (Relation.UNDER_FOLDER,))
WORD = Bond("word", Kind.CHANGE, Kind.WORD, (Relation.TITLE_WORD, Relation.BODY_WORD))
TITLE = Bond("title", Kind.CHANGE, Kind.WORD, (Relation.TITLE_WORD,))
BODY = Bond("body", Kind.CHANGE, Kind.WORD, (Relation.BODY_WORD,))
PATH = Bond("path", Kind.CHANGE, Kind.WORD, (Relation.PATH_WORD,))
ITEM = Bond("item", Kind.CHANGE, Kind.WORK_ITEM, (Relation.LINKED_TO,))
FILE_WORD = Bond("file_word", Kind.FILE, Kind.WORD, (Relation.FILE_WORD,))
ITEM_WORD = Bond("item_word", Kind.WORK_ITEM, Kind.WORD, (Relation.ITEM_WORD,))
ITEM_PARENT = Bond("item_parent", Kind.WORK_ITEM, Kind.WORK_ITEM, (Relation.PARENT_OF,))
WORD_WORD = Bond("word_word", Kind.WORD, Kind.WORD, ())


@dataclass(frozen=True)
class Recipe:
    """The defaults are the paper's choices, or where it is silent those that did best on validation."""

    name: str
    objective: Literal["links", "reviewers"]
    bonds: tuple[Bond, ...]
    horizon_days: int = 36_500
    edge_half_life_days: float = inf
    lesson_half_life_days: float = inf
    dimensions: int = 64
    # Each node's features start as random numbers of this size, times its number of changes to this power.
    feature_size: float = 0.01
    activity_power: float = 0
    # These keep their random features. They are so many that learning them would memorise the past.
    fixed_kinds: tuple[Kind, ...] = ()
    embedding_length: float | None = None
    dropout: float = 0
    learning_rate: float = 0.003
    most_epochs: int = 150
    # The link loss rests on a plateau for a while before it falls again.
    patience: int = 40

    @property
    def relations(self) -> set[Relation]:
        """Those of the graph that training reads."""
        return {Relation.CONTAINS, Relation.REVIEWS, *(how for bond in self.bonds for how in bond.relations)}

    def since(self, now: Timestamp) -> Timestamp:
        return now - self.horizon_days * DAY

    def without(self, *kinds: Kind) -> Self:
        return replace(self, bonds=tuple(b for b in self.bonds if not {b.source, b.target} & set(kinds)))


PUBLISHED = Recipe("published", "links", (USER, FILE, WORD, FILE_WORD, WORD_WORD))
DEFAULT = Recipe(
    "default",
    "reviewers",
    (AUTHOR, REVIEWER, REPO, FILE, FOLDER, TITLE, BODY, PATH, ITEM, ITEM_WORD, ITEM_PARENT),
    horizon_days=600,
    edge_half_life_days=90,
    lesson_half_life_days=120,
    feature_size=0.04,
    activity_power=0.75,
    fixed_kinds=(Kind.FILE, Kind.WORD, Kind.WORK_ITEM),
    embedding_length=3,
    dropout=0.3,
    learning_rate=0.006,
    most_epochs=60,
    patience=10,
)
RECIPES = {recipe.name: recipe for recipe in (DEFAULT, PUBLISHED)}
