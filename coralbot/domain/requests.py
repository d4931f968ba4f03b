"""What KP-PCR reads and answers."""

from dataclasses import dataclass

from coralbot.domain.values import Timestamp


@dataclass(frozen=True, slots=True)
class Request:
    """A pull request or a question. `body` is Markdown. `tags` and `necessary` are the answers."""

    key: str
    title: str
    body: str = ""
    diff: str = ""
    files: tuple[str, ...] = ()
    author: str = ""
    created_at: Timestamp = 0
    tags: tuple[str, ...] = ()
    necessary: bool | None = None


@dataclass(frozen=True, slots=True)
class Term:
    name: str
    definition: str
    aliases: tuple[str, ...] = ()
