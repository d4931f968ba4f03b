"""What a command is: its declaration, one use of it, and its answer."""

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from enum import Enum, auto
from typing import Any

from coralbot.bot.context import PullContext
from coralbot.bot.reviewers.suggester import Suggester
from coralbot.bot.writer import PullWriter
from coralbot.domain import Note, Person, Timestamp
from coralbot.storage.state import BotState

PREFIX = "/suggest-reviewers"


class Unclear(Exception):
    """A command that cannot be understood. The message is a hint that repeats none of the writer's text."""


class Scope(Enum):
    """What a command is about, which decides who may give it."""

    PULL_REQUEST = auto()
    """For its author and people with write access."""
    OWN_REVIEW = auto()
    """For those who are suggested or requested, which the command itself checks. It has no cooldown."""
    SELF = auto()
    """For anyone, and no repository can switch it off."""
    NOTHING = auto()


@dataclass(frozen=True)
class Answer:
    """The result of one command. `reply` is posted, and `outcome` is recorded for the operator."""

    reply: str | None = None
    outcome: str = "ran"
    is_understood: bool = True


STORED = Answer(outcome="stored")
RAN_BEFORE = Answer(outcome="ran before, as the bot's reply or reaction shows")


@dataclass(frozen=True)
class Command:
    """One row of the table of commands."""

    name: str
    """Stored in the record of handled notes, so it must not change."""
    scope: Scope
    pattern: str
    """A regular expression for all that follows the prefix, once stray punctuation and "please" are gone."""
    usage: str
    summary: str = ""
    """Its row in the help. One with no summary is covered by another's."""
    read: Callable[[re.Match[str], Timestamp], Any] | None = None
    """Gives its argument, from the match and the time of writing, or raises `Unclear`."""
    store: Callable[[BotState, "CommandComment", Any], None] | None = None
    """Stores a lasting preference. It runs first, in every mode, and whatever the caps."""
    run: Callable[["Invocation"], Answer] | None = None
    """Carries it out. A note that fails halfway is run again, so this must be safe to repeat."""
    hint: str = ""
    """What to suggest after a misspelling, where `usage` is not enough."""
    is_verbatim: bool = False
    """Whether `pattern` is matched against the line as it was written."""
    needs_survey: bool = False
    recall: Callable[["Invocation"], Answer] | None = None
    """Stands in for `run` if the forge shows that it has run, but the bot has lost its record of that."""


@dataclass(frozen=True)
class Call:
    """One command in a comment, with its argument."""

    command: Command
    argument: Any = None


@dataclass(frozen=True)
class CommandComment:
    """A note that holds commands. An outsider who is the pull request's author is no guest."""

    note: Note
    author: Person
    calls: tuple[Call, ...]
    is_by_guest: bool = True
    is_by_outsider: bool = False


@dataclass(frozen=True)
class Invocation:
    """All that a running command can use."""

    argument: Any
    comment: CommandComment
    suggester: Suggester
    writer: PullWriter
    state: BotState
    has_survey: bool

    @property
    def context(self) -> PullContext:
        """The pull request as it is now, with the skip rules that a command overrides lifted."""
        is_by_member = not (self.comment.is_by_guest or self.comment.is_by_outsider)
        return replace(self.writer.context, is_asked=True, is_asked_by_member=is_by_member)

    def decline(self, hint: str, outcome: str) -> Answer:
        """An answer that nothing was done. The same hint is given only once on a pull request."""
        return Answer(None if self.context.has_said(hint) else hint, outcome, is_understood=False)
