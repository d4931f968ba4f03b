"""What the bot hears from a forge, what it reads there, and what it resolves to do."""

from dataclasses import dataclass
from enum import IntEnum, StrEnum

from coralbot.domain.values import Change, Person, Timestamp


class SubjectKind(StrEnum):
    CHANGE = "change"
    WORK_ITEM = "work item"


class Intent(IntEnum):
    """How much an event asks for. Stored by number; of two merged events, the higher one stands."""

    RECORD = 0
    REFRESH = 1
    SUGGEST = 2


@dataclass(frozen=True, slots=True)
class Event:
    """Says that a pull request or an issue changed, and never how: the worker reads its current state."""

    tenant: str
    kind: SubjectKind
    repo: str
    number: int
    intent: Intent = Intent.RECORD

    @property
    def subject(self) -> str:
        return f"{self.repo}#{self.number}"


@dataclass(frozen=True, slots=True)
class Note:
    """A comment in a pull request's conversation. `is_ours` says that the bot's account wrote it."""

    id: int
    body: str
    is_ours: bool


@dataclass(frozen=True, slots=True)
class LabelEdit:
    """A label put on a pull request or taken off it. A user of None is a deleted account."""

    name: str
    at: Timestamp
    user: Person | None
    is_removal: bool = False


@dataclass(frozen=True, slots=True)
class PullRequest:
    change: Change
    url: str
    notes: tuple[Note, ...] = ()


@dataclass(frozen=True, slots=True)
class Account:
    """A person as the forge knows them today."""

    person: Person
    profile_url: str


@dataclass(frozen=True, slots=True)
class Nominee:
    """A suggested reviewer whose account has been checked. `reason` is plain text."""

    account: Account
    probability: float
    reason: str


class Quiet(StrEnum):
    """Why the bot writes nothing."""

    NOT_ASKED = "the event calls for no suggestions"
    CLOSED = "it is closed"
    DRAFT = "it is a draft"
    BY_BOT = "a bot opened it"
    DELETED = "the comment was deleted"
    UNDER_REVIEW = "its review has begun"
    NOBODY = "there is nobody to name"
    UNCHANGED = "the comment still holds"


@dataclass(frozen=True, slots=True)
class Plan:
    """A comment to write, over the one that it `replaces` if any, or else the reason to stay quiet.

    `labels` are to be added. `new_label` is to be created, and then added.
    """

    comment: str | None = None
    replaces: int | None = None
    quiet: Quiet | None = None
    labels: tuple[str, ...] = ()
    new_label: str | None = None
