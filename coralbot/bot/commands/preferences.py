"""The commands that store a person's preferences: opt-out, opt-in, away, back and limit."""

import re
from collections.abc import Callable
from dataclasses import fields
from datetime import UTC, datetime, time
from typing import Any, NamedTuple

from coralbot.bot.commands.command import PREFIX, Answer, CommandComment, Invocation, Unclear
from coralbot.bot.commands.dates import in_words, last_day
from coralbot.domain import DAY, Timestamp
from coralbot.domain.state import Preferences
from coralbot.storage.state import BotState

MAX_LIMIT = 999


class Absence(NamedTuple):
    """`until` is the first moment back. `wording` names the last day away: "Friday 8 January 2027"."""

    until: Timestamp
    wording: str


def set_preference(
    name: str, value_of: Callable[[Any], int | None]
) -> Callable[[BotState, CommandComment, Any], None]:
    """Return an effect that sets one field of `Preferences`, from the command's argument."""
    assert name in [field.name for field in fields(Preferences)]

    def store(state: BotState, comment: CommandComment, argument: Any) -> None:
        state.preferences.put(comment.author.key, name, value_of(argument), comment.note)

    return store


def read_absence(match: re.Match[str], written_at: Timestamp) -> Absence:
    day = last_day((match[1] or "").lower(), datetime.fromtimestamp(written_at, UTC).date())
    return Absence(int(datetime.combine(day, time(), UTC).timestamp()) + DAY, in_words(day))


def confirm_absence(invocation: Invocation) -> Answer:
    return Answer(outcome=f"stored, until the end of {invocation.argument.wording}")


def read_limit(match: re.Match[str], _: Timestamp) -> int | None:
    text = (match[1] or "").lower()
    if text in ("off", "none", "unlimited"):
        return None
    # 0 is refused, since some mean by it "no limit" and others "no reviews".
    if text.isdecimal() and 1 <= int(text) <= MAX_LIMIT:
        return int(text)
    raise Unclear(f"Give a number from 1 to {MAX_LIMIT}, as in `{PREFIX} limit 5`, or `{PREFIX} limit off`.")
