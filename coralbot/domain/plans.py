"""What the bot resolves to do."""

from dataclasses import dataclass
from enum import StrEnum

from coralbot.domain.pulls import Account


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
