"""Which notes are obeyed, and who may give which command when: values in, values out."""

import re
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum

from coralbot.bot.commands.parsing import (
    AboutChange,
    AboutSelf,
    Away,
    Back,
    Command,
    Limit,
    OptIn,
    OptOut,
    SurveyOff,
    _call_in,
    read_commands,
)
from coralbot.config.reviewers import CommandSettings
from coralbot.domain import DAY, Note, Person, Timestamp
from coralbot.domain.erasures import marker_inputs_of
from coralbot.storage.people_file import PeopleFile
from coralbot.storage.state.decision_log import RETENTION_SECONDS

OBEYED_FOR = 3 * DAY
# Beyond this, a comment has more to say than a command, and takes a while to parse.
MAX_SHORT_NOTE = 1_000


@dataclass(frozen=True)
class CommandComment:
    """A note that holds commands. Members are the pull request's author and those with write access.

    An author who is an outsider in a public repository is both.
    """

    note: Note
    author: Person
    commands: tuple[Command, ...]
    is_by_member: bool = False
    is_by_outsider: bool = False


class Refusal(StrEnum):
    NOT_ALLOWED = "refused: neither the author nor someone with write access"
    BAD_SETTINGS = "refused: the repository's settings file is invalid"
    SWITCHED_OFF = "refused: commands are switched off"
    CAPPED = "refused: the bot has written too often here"
    OUTSIDER_CAPPED = "refused: people who are no members have caused too many writes lately"
    COOLDOWN = "refused: the same command ran just before"


@dataclass(frozen=True)
class CommandPermissions:
    """`settings` is None where they are not known. `last_runs` is by `name_of`."""

    is_member: bool
    settings: CommandSettings | None
    is_capped: bool
    last_runs: Mapping[str, Timestamp]


def unread_notes(notes: Iterable[Note], handled: Container[int], now: Timestamp) -> list[Note]:
    """The notes that may hold commands which have yet to run."""
    return [note for note in notes if note.key not in handled and now - note.at < RETENTION_SECONDS]


def command_comments_in(notes: Iterable[Note], now: Timestamp) -> list[CommandComment]:
    """Oldest first. An edited note may not be its author's words, since maintainers can edit any note."""
    orders = []
    for note in sorted(notes, key=lambda note: (note.at, note.id)):
        if note.is_edited or note.is_ours or note.author is None or note.author.is_bot:
            continue
        is_fresh = now - note.at < OBEYED_FOR
        if commands := [each for each in read_commands(note.body, note.at) if is_fresh or _is_lasting(each)]:
            orders.append(CommandComment(note, note.author, tuple(commands)))
    return orders


def starts_with_command(body: str) -> bool:
    """Whether a line near the start of a comment looks like a command. It parses no Markdown."""
    return any(map(_call_in, body[:MAX_SHORT_NOTE].splitlines()))


def _is_lasting(command: Command) -> bool:
    """Such a wish still holds after a long downtime, for as long as handled notes can be told apart."""
    return preference_in(command) is not None or isinstance(command, SurveyOff)


def name_of(command: Command) -> str:
    """As in "opt-out"."""
    return re.sub(r"(?<=.)(?=[A-Z])", "-", type(command).__name__).lower()


def preference_in(command: Command) -> tuple[str, int | None] | None:
    """The field of `Preferences` that it sets, and the value."""
    match command:
        case OptOut() | OptIn():
            return "is_opted_out", isinstance(command, OptOut)
        case Away(until):
            return "away_until", until
        case Back():
            return "away_until", None
        case Limit(most):
            return "most_open_reviews", most
    return None


def refusal_of(command: Command, written_at: Timestamp, given: CommandPermissions) -> Refusal | None:
    """Commands about oneself are anyone's, and no repository can switch them off."""
    if not isinstance(command, AboutChange):
        return None
    if not given.is_member:
        return Refusal.NOT_ALLOWED
    if given.settings is None:
        return Refusal.BAD_SETTINGS
    if not given.settings.enabled:
        return Refusal.SWITCHED_OFF
    if given.is_capped:
        return Refusal.CAPPED
    # By when they were written, so that two commands that waited out a downtime together both run.
    last = given.last_runs.get(name_of(command))
    is_too_soon = last is not None and abs(written_at - last) < given.settings.cooldown_seconds
    return Refusal.COOLDOWN if is_too_soon else None


def without_erased_authors(orders: Sequence[CommandComment], people_file: PeopleFile) -> list[CommandComment]:
    """An `opt-in` from after the erasure lifts it. Until then, no wish of theirs is stored."""
    kept = []
    for order in orders:
        erasure = people_file.erased.find(marker_inputs_of(order.author))
        if erasure and OptIn() in order.commands and order.note.at > erasure.at:
            people_file.lift(erasure)
        elif erasure:
            order = replace(
                order, commands=tuple(one for one in order.commands if not isinstance(one, AboutSelf))
            )
        kept += [order] if order.commands else []
    return kept
