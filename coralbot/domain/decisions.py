"""The outcomes of choosing reviewers: who is selected, why a candidate is not, and why the bot skips."""

from dataclasses import dataclass
from enum import StrEnum

from coralbot.domain.pulls import Account


@dataclass(frozen=True, slots=True)
class SelectedReviewer:
    """A suggested reviewer whose account has been checked. `reason` is plain text.

    One whom history does not suggest has no probability. `graph_key` is the key by which the graph knows
    them, which in imported history is not their account's. `files` are the changed files that they are for.
    `is_needed` holds for the first person, and for each who covers a further area or a required owner.
    Someone who is already reviewing takes the first person's part.
    """

    account: Account
    probability: float | None
    reason: str
    graph_key: str = ""
    files: tuple[str, ...] = ()
    is_needed: bool = False

    @property
    def key(self) -> str:
        return self.account.person.key


class Exclusion(StrEnum):
    """Why a candidate is not named. This wording is for the operator, never for the public."""

    AUTHOR = "is the author"
    CO_AUTHOR = "is a co-author"
    BOT = "is a bot"
    GONE = "has no account on this forge"
    INACTIVE = "has a blocked or deactivated account"
    NO_ACCESS = "cannot read the repository"
    NOT_A_MEMBER = "is not a member of the repository"
    CANNOT_APPROVE = "is a code owner without write access"
    REVIEWED = "has already reviewed"
    REQUESTED = "is already requested"
    WITHDRAWN = "declined or was removed as a reviewer"
    NOT_RELEVANT = "said in the survey that this change is not relevant to them"
    LOWERED = "is lowered for this area by a survey answer"
    PASSED = "was passed over by the command next"
    REFUSED = "was refused by the forge as a reviewer"
    OUTSIDE_POOL = "is outside the pool for these paths"
    POOL_HIDDEN = "is not known to be in the pool, as one of its teams is hidden"
    NEVER = "is listed in reviewers.never"
    ERASED = "was erased"
    OPTED_OUT = "opted out"
    AWAY = "is away"
    AT_LIMIT = "is at their limit of open reviews"
    BUSY = "has a busy status"
    NEVER_REVIEWS = "is often active, but never reviews"
    DUPLICATE = "is another record of a candidate"
    UNCHECKED = "was not checked, as too many others had been"


class SkipReason(StrEnum):
    """Why the bot writes nothing."""

    NOT_ASKED = "the event calls for no suggestions"
    LOCKED = "it is locked or its repository is archived"
    CLOSED = "it is closed"
    BAD_SETTINGS = "the repository's settings file is invalid, and no valid one is known"
    COMMAND_MODE = "the mode is command, and nobody asked"
    DRAFT = "it is a draft"
    BY_BOT = "a bot opened it"
    IGNORED_AUTHOR = "its author is ignored"
    IGNORED_TITLE = "its title is ignored"
    IGNORED_BRANCH = "its base or head branch is ignored"
    DELETED = "the comment was deleted"
    UNDER_REVIEW = "its review has begun"
    OLD = "it is an old pull request that the bot never spoke on"
    NO_FILES = "it changes no files"
    IGNORED_PATHS = "all of its paths are ignored"
    TOO_MANY_FILES = "it changes too many files"
    CAPPED = "the bot has written too often on it"
    OUTSIDER_CAPPED = "its author is no member, and has caused too many writes in the last hour"
    SWITCHED_OFF = "suggesting reviewers is switched off"
    ENOUGH = "it has enough reviewers"
    NOBODY = "there is nobody to name"
    NAMES_CAPPED = "its author is no member, and has been shown enough names"
    UNSURE = "no candidate is likely enough"
    UNCHANGED = "the comment still holds"

    @property
    def is_abstention(self) -> bool:
        """Whether names were due, and the bot had none that were good enough."""
        return self in (SkipReason.TOO_MANY_FILES, SkipReason.NOBODY, SkipReason.UNSURE)
