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

    `bot_tags` were applied by a bot, so this request is not a training example for tags.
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
