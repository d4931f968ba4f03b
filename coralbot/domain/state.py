"""What the bot remembers of people, pull requests and the survey. Most is stored as JSON, under these names.

Every record that concerns a person holds their `Person.key`.
"""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from pathlib import PurePosixPath
from typing import Any

from msgspec import Struct

from coralbot.domain.labels import Forecast
from coralbot.domain.relations import is_generated
from coralbot.domain.values import DAY, Timestamp

QUESTION_INTERVAL_SECONDS = 7 * DAY
DEMOTION_SECONDS = 180 * DAY
MAX_FOLDERS = 200


@dataclass(frozen=True, slots=True)
class Preferences:
    """One person's preferences, for the whole instance."""

    is_opted_out: bool = False
    away_until: Timestamp | None = None
    most_open_reviews: int | None = None

    def is_away(self, now: Timestamp) -> bool:
        return self.away_until is not None and now < self.away_until

    def is_absent(self, now: Timestamp) -> bool:
        return self.is_opted_out or self.is_away(now)


@dataclass(frozen=True, slots=True)
class PostedReviewer:
    """A name in the bot's comment."""

    key: str
    graph_key: str
    probability: float | None


@dataclass(frozen=True, slots=True)
class Overrides:
    """What commands have asked of one pull request's suggestions.

    `passed` are the keys that `next` has moved past, and `moved_by` is the note that last did so.
    `refused` are the keys of those whom the forge would not request, and `declined` of those who passed,
    removed themselves or became unavailable while requested. `extra` counts the places past `count`.
    """

    count: int | None = None
    passed: tuple[str, ...] = ()
    moved_by: int | None = None
    refused: tuple[str, ...] = ()
    declined: tuple[str, ...] = ()
    extra: int = 0


class ReviewStage(StrEnum):
    """How far one person's review of an open pull request is."""

    IN_FLIGHT = "in flight"
    """The bot has chosen them, and is about to ask."""
    WAITING = "waiting"
    REVIEWED = "reviewed"


class FollowUpKind(StrEnum):
    """What happened to a person after the first requests."""

    REMINDER = "reminder"
    """They were reminded."""
    ADDED = "added"
    """They were asked because no review came in time."""
    REPLACED = "replaced"
    """They were asked in place of someone who declined or became unavailable."""
    DECLINED = "declined"
    """They passed or removed themselves. An absence or an opt-out is no decline."""


@dataclass(frozen=True, slots=True)
class FollowUpState:
    """How far the bot has followed up on one pull request.

    `ready_at` is when its review began, and is None unless it is being timed. `leaving` are the keys of those
    whose requests must be withdrawn, and `vacancies` has an entry for each person who must yet be asked.
    """

    ready_at: Timestamp | None = None
    head_commit: str = ""
    pushed_at: Timestamp = 0
    has_reminded: bool = False
    has_added: bool = False
    leaving: tuple[str, ...] = ()
    vacancies: tuple[FollowUpKind, ...] = ()


class PostedSuggestions(Struct, frozen=True, rename={"fingerprint": "basis", "overrides": "wishes"}):
    """What the bot's comment shows. `fingerprint` is a digest of what its names were chosen for.

    `requested` and `mentioned` are the keys of those whom it says were asked in each way.
    """

    listed: tuple[PostedReviewer, ...] = ()
    fingerprint: str = ""
    overrides: Overrides = Overrides()
    remarks_digest: str = ""
    forecast: Forecast = Forecast()
    requested: tuple[str, ...] = ()
    mentioned: tuple[str, ...] = ()


class PendingComment(Struct, frozen=True, rename={"posted": "showing"}):
    """A comment that is being written. If the forge's reply is lost, the next event looks for it."""

    text: str
    posted: PostedSuggestions
    at: Timestamp


class CommentState(Struct, frozen=True, rename={"posted": "showing", "pending": "attempt"}):
    """The bot's part in one pull request: its comment, its requests, and how often it has written.

    `requesting` holds the keys in a request for reviews whose outcome is not yet known.
    """

    comment_id: int | None = None
    posted: PostedSuggestions = PostedSuggestions()
    pending: PendingComment | None = None
    requesting: tuple[str, ...] = ()
    is_deleted: bool = False
    has_abstained: bool = False
    has_requested: bool = False
    writes: int = 0
    guest_reactions: int = 0
    guest_replies: int = 0
    follow_up: FollowUpState = FollowUpState()

    @property
    def all_writes(self) -> int:
        return self.writes + self.guest_reactions + self.guest_replies


@dataclass(frozen=True, slots=True)
class CandidateRecord:
    """A candidate, with why they were named or were not."""

    key: str
    login: str
    probability: float | None
    why: str


@dataclass(frozen=True, slots=True)
class CommandRun:
    """One command and its outcome. `key` and `login` are its author's."""

    note_id: int
    key: str
    login: str
    name: str
    written_at: Timestamp
    outcome: str
    was_run: bool
    reply: str | None = None


@dataclass(slots=True)
class Decision:
    """The record of one event, filled in as it is handled. `quiet` is its skip reason."""

    at: Timestamp
    url: str
    is_shadow: bool = False
    settings: dict[str, Any] | None = None
    settings_source: str | None = None
    value_sources: dict[str, str] | None = None
    settings_problem: str | None = None
    model: str | None = None
    label_model: str | None = None
    quiet: str | None = None
    named: list[CandidateRecord] = field(default_factory=list)
    dropped: list[CandidateRecord] = field(default_factory=list)
    runners_up: list[CandidateRecord] = field(default_factory=list)
    commands: list[CommandRun] = field(default_factory=list)
    actions: list[str] = field(default_factory=list)
    comment: str | None = None
    failure: str | None = None


class Relevance(StrEnum):
    """An answer: the change is not relevant, worth knowing about, or one to review."""

    NONE = "A"
    INFORM = "B"
    REVIEW = "C"


class StockReason(StrEnum):
    """A predefined reason for an answer."""

    MOVED_ON = "moved on"
    NEVER_REVIEWS = "never reviews"
    NEEDS_NO_REVIEWER = "needs no reviewer"


@dataclass(frozen=True, slots=True)
class Consent:
    """A person's consent to the survey, with the wording that they agreed to."""

    wording: str
    at: Timestamp
    last_asked_at: Timestamp | None = None


@dataclass(frozen=True, slots=True)
class Question:
    """One person, asked about one pull request. `reason` is in their own words."""

    repo: str
    number: int
    person: str
    asked_at: Timestamp
    answered_at: Timestamp | None = None
    relevance: Relevance | None = None
    stock_reason: StockReason | None = None
    reason: str = ""


def area_of(files: Sequence[str]) -> list[str]:
    """The folders that hold the files."""
    folders = Counter(str(PurePosixPath(path).parent) for path in _handwritten(files))
    return sorted(folder for folder, _ in folders.most_common(MAX_FOLDERS))


def lies_in(files: Sequence[str], area: set[str]) -> bool:
    """Return whether at least half of the files are in the area.

    The root and a top folder such as `src` do not cover the folders below them.
    """
    parents = [[str(folder) for folder in PurePosixPath(path).parents] for path in _handwritten(files)]
    inside = [folders for folders in parents if not area.isdisjoint(folders[:1] + folders[1:-2])]
    return 2 * len(inside) >= len(parents) > 0


def _handwritten(files: Sequence[str]) -> Sequence[str]:
    return [path for path in files if not is_generated(path)] or files
