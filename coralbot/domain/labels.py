"""The inputs and outputs of the label model, KP-PCR."""

from dataclasses import dataclass
from typing import NamedTuple

from coralbot.domain.values import Timestamp


class HistoryFeatures(NamedTuple):
    """What earlier changes said about review effort when a request was opened. With none, all are zero.

    Counts, sizes and the odds of feedback are logarithms. Most are relative to the repository's usual.
    """

    recent_author_changes: float = 0
    recent_author_odds: float = 0
    author_odds: float = 0
    author_share: float = 0
    repeats_title: float = 0
    repo_odds: float = 0
    repo_size: float = 0
    tenant_odds: float = 0
    backport: float = 0
    file_odds: float = 0
    file_changes: float = 0
    folder_odds: float = 0
    folder_size: float = 0
    title_word_odds: float = 0


NO_HISTORY = HistoryFeatures()


@dataclass(frozen=True, slots=True)
class LabelRequest:
    """A pull request or a question. `body` is Markdown. `tags` and `necessary` are the answers.

    This bot applied `bot_tags`, which are unconfirmed, and `removed_tags`, which were taken off again.
    """

    key: str
    title: str
    body: str = ""
    diff: str = ""
    files: tuple[str, ...] = ()
    author: str = ""
    created_at: Timestamp = 0
    tags: tuple[str, ...] = ()
    necessary: bool | None = None
    repo: str = ""
    additions: int | None = None
    deletions: int | None = None
    history: HistoryFeatures = NO_HISTORY
    bot_tags: tuple[str, ...] = ()
    removed_tags: tuple[str, ...] = ()

    @property
    def tagged_by_bot(self) -> tuple[str, ...]:
        """Every tag that this bot applied, whether or not it is still there."""
        return self.bot_tags + self.removed_tags


@dataclass(frozen=True, slots=True)
class FolderRecord:
    """How many of the latest changes to a folder drew feedback."""

    folder: str
    changes: int
    discussed: int


@dataclass(frozen=True, slots=True)
class Effort:
    """The chance that a review draws feedback, and the usual chance in its repository.

    `lines_added` and `folder` are its causes. It has them only if it is clearly above the usual.
    """

    probability: float
    usual: float
    lines_added: int | None = None
    folder: FolderRecord | None = None

    @property
    def has_causes(self) -> bool:
        return self.lines_added is not None or self.folder is not None


@dataclass(frozen=True, slots=True)
class Forecast:
    """Calibrated probabilities: of each tag, best first, and that a review will draw feedback.

    `tags` and `necessity` come from the tenant's own model, and only they may apply a label. An answer that
    is switched off is empty, or None. `effort` is for showing: it rests on `necessity`, or else on the
    shipped weights.
    """

    tags: tuple[tuple[str, float], ...] = ()
    necessity: float | None = None
    effort: Effort | None = None


@dataclass(frozen=True, slots=True)
class Term:
    """A glossary term or a label, with its definition."""

    name: str
    definition: str
    aliases: tuple[str, ...] = ()
