"""What the bot remembers. Most is stored as JSON, so renaming a field needs a migration.

Every record that concerns a person holds their `Person.key`.
"""

from dataclasses import dataclass, field
from typing import Any

from coralbot.domain.values import Timestamp


@dataclass(frozen=True, slots=True)
class Preferences:
    """One person's wishes, for the whole instance."""

    is_opted_out: bool = False
    away_until: Timestamp | None = None
    most_open_reviews: int | None = None

    def is_away(self, now: Timestamp) -> bool:
        return self.away_until is not None and now < self.away_until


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
    `refused` are the keys of those whom the forge would not request.
    """

    count: int | None = None
    passed: tuple[str, ...] = ()
    moved_by: int | None = None
    refused: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class PostedSuggestions:
    """The names in the bot's comment. `basis` is a digest of what they were chosen for."""

    listed: tuple[PostedReviewer, ...] = ()
    basis: str = ""
    wishes: Overrides = Overrides()


@dataclass(frozen=True, slots=True)
class PendingComment:
    """A comment that is being written. If the reply is lost, the next look at the forge tells its fate."""

    text: str
    showing: PostedSuggestions
    at: Timestamp


@dataclass(frozen=True, slots=True)
class CommentState:
    """The bot's part in one pull request. Guests are those who may not command it there.

    `requesting` holds the keys in a request for reviews whose outcome is not yet known.
    """

    comment_id: int | None = None
    showing: PostedSuggestions = PostedSuggestions()
    attempt: PendingComment | None = None
    requesting: tuple[str, ...] = ()
    has_abstained: bool = False
    has_requested: bool = False
    writes: int = 0
    guest_reactions: int = 0
    guest_replies: int = 0


@dataclass(frozen=True, slots=True)
class CandidateRecord:
    """A candidate, with why they were named or were not."""

    key: str
    login: str
    probability: float | None
    why: str


@dataclass(frozen=True, slots=True)
class CommandRun:
    """`key` is its author's."""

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
    """What the bot made of one event, filled in as it goes. In shadow mode nothing in it was written."""

    at: Timestamp
    url: str
    is_shadow: bool = False
    settings: dict[str, Any] | None = None
    settings_source: str | None = None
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
