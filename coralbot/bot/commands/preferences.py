"""The commands that store a person's preferences (opt-out, opt-in, away, back and limit), and their dates."""

import calendar
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields
from datetime import UTC, date, datetime, time, timedelta
from typing import Any, NamedTuple

from coralbot.bot.commands.command import PREFIX, Answer, CommandComment, Invocation, Unclear
from coralbot.domain import DAY, Timestamp
from coralbot.domain.state import Preferences
from coralbot.storage.state import BotState

MAX_ABSENCE = timedelta(days=731)
# Without a year, a day that has only just gone by is a mistake, and not a plan to be away for a year.
_JUST_GONE = timedelta(days=31)

_WEEKDAYS = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_NUMBERS = ("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten")
_NAMED_MONTH = ("%d %b", "%d %B", "%b %d", "%B %d")


MAX_LIMIT = 999


def last_day(text: str, today: date) -> date:
    """Return the one day that lower-case text can mean, or raise `Unclear` with a question."""
    readings = _readings(text, today)
    possible = sorted({day for day in readings if today <= day <= today + MAX_ABSENCE})
    if len(possible) == 1:
        return possible[0]
    if possible:
        offers = (f"{in_words(day)} (`/suggest-reviewers away until {day}`)" for day in possible)
        raise Unclear(f"Do you mean {' or '.join(offers)}?")
    if not readings:
        example = today + timedelta(days=14)
        raise Unclear(f"Name your last day away, as in `/suggest-reviewers away until {example}`.")
    if max(readings) < today:
        raise Unclear(f"That day has passed: today is {in_words(today)} in UTC.")
    raise Unclear("That is more than two years away. To stop for good, use `/suggest-reviewers opt-out`.")


def in_words(day: date) -> str:
    return f"{day:%A} {day.day} {day:%B %Y}"


def _readings(text: str, today: date) -> list[date]:
    # "Until next week" ends where that week starts, and "next week" alone takes all of it.
    text = re.sub(r"^(untill?|'?till?|to)\b", "until", text)
    text = re.sub(r"^(until(?! next (week|month)$)|through|thru)\b", "", text)
    if re.fullmatch(r"\s*(the )?\d\d?(st|nd|rd|th)", text):
        return _by_day_of_month(int(re.sub(r"\D", "", text)), today)
    text = re.sub(r"(?<=\d)(st|nd|rd|th)\b|\b(the|of|on)\b|(?<=\bsep)t\b", " ", text)
    # A time keeps its colon, so that 10:12 is not taken for a day and a month.
    words = re.findall(r"[\d:]+|[^\W\d]+", text)
    return _by_span(words, today) or _by_weekday(words, today) or _by_calendar(words, today, "." in text)


def _by_day_of_month(number: int, today: date) -> list[date]:
    coming = (today + timedelta(days=ahead) for ahead in range(62))
    return [day for day in coming if day.day == number][:1]


def _by_span(words: list[str], today: date) -> list[date]:
    sunday = today + timedelta(days=6 - today.weekday())
    match words:
        case ["today" | "tonight"]:
            return [today]
        case ["tomorrow"]:
            return [today + timedelta(days=1)]
        case ["until", "next", "week"] | ["end", "week"] | ["end", "this", "week"] | ["this", "week"]:
            return [sunday]
        case ["next", "week"] | ["end", "next", "week"]:
            return [sunday + timedelta(weeks=1)]
        case ["until", "next", "month"] | ["end", "month"] | ["end", "this", "month"]:
            return [today.replace(day=calendar.monthrange(today.year, today.month)[1])]
        case [*lead, count, unit] if lead in ([], ["in"], ["for"]):
            days = {"day": 1, "week": 7, "month": 30}.get(unit.removesuffix("s"), 0) * _number(count)
            return [today + timedelta(days=min(days, MAX_ABSENCE.days + 1))] if days else []
    return []


def _number(word: str) -> int:
    if word in _NUMBERS:
        return _NUMBERS.index(word) + 1
    return int(word) if word.isdecimal() else int(word == "a")


def _weekday(word: str) -> int | None:
    return next((at for at, name in enumerate(_WEEKDAYS) if len(word) > 2 and name.startswith(word)), None)


def _by_weekday(words: list[str], today: date) -> list[date]:
    weekdays = [weekday for weekday in map(_weekday, words) if weekday is not None]
    if len(weekdays) != 1:
        return []
    ahead = weekdays[0] - today.weekday()
    coming, in_next_week = today + timedelta(days=ahead % 7), today + timedelta(days=ahead + 7)
    match [word for word in words if _weekday(word) is None]:
        case []:
            return [coming] if ahead else [today, in_next_week]
        case ["this"]:
            return [coming]
        case ["next"]:
            return [coming, in_next_week] if ahead else [in_next_week]
        case ["next", "week"]:
            return [in_next_week]
    return []


def _by_calendar(words: list[str], today: date, is_dotted: bool) -> list[date]:
    weekday = _weekday(words[0]) if words else None
    text = " ".join(words if weekday is None else words[1:])
    # Those who write 3.4. put the day first.
    orders = (*_NAMED_MONTH, "%d %m", *(() if is_dotted else ("%m %d",)))
    with_year = ("%Y %m %d", "%Y %b %d", "%Y %B %d", *(f"{order} %{y}" for order in orders for y in "Yy"))
    days = [day for form in with_year for day in _parsed(text, form)]
    for order in orders:
        yearly = (day for step in (-1, 0, 1) for day in _parsed(f"{text} {today.year + step}", f"{order} %Y"))
        days += [day for day in yearly if day >= today - _JUST_GONE][:1]
    return [day for day in days if weekday in (None, day.weekday())]


def _parsed(text: str, form: str) -> list[date]:
    with suppress(ValueError):
        return [datetime.strptime(text, form).replace(tzinfo=UTC).date()]
    return []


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
