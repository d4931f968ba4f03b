"""The inputs and outputs of the label model, KP-PCR."""

from dataclasses import dataclass

from coralbot.domain.values import Timestamp


@dataclass(frozen=True, slots=True)
class AuthorHistory:
    """An author's latest changes, as they stood when a request was opened."""

    opened: int = 0
    settled: int = 0
    drew_feedback: int = 0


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
    record: AuthorHistory = AuthorHistory()
    bot_tags: tuple[str, ...] = ()
    removed_tags: tuple[str, ...] = ()

    @property
    def tagged_by_bot(self) -> tuple[str, ...]:
        """Every tag that this bot applied, whether or not it is still there."""
        return self.bot_tags + self.removed_tags


@dataclass(frozen=True, slots=True)
class Forecast:
    """Calibrated probabilities: of each tag, best first, and that a review will draw feedback.

    An answer that is switched off is empty, or None.
    """

    tags: tuple[tuple[str, float], ...] = ()
    necessity: float | None = None


@dataclass(frozen=True, slots=True)
class Term:
    """A glossary term or a label, with its definition."""

    name: str
    definition: str
    aliases: tuple[str, ...] = ()
