"""Reads the commands in a comment."""

import re
import unicodedata
from dataclasses import dataclass
from datetime import UTC, datetime, time

from rapidfuzz import process
from rapidfuzz.distance import OSA

from coralbot.bot.commands.dates import UnclearDate, in_words, last_day
from coralbot.bot.commands.prose import in_prose
from coralbot.bot.messages.markdown import one_line
from coralbot.config.reviewers import MAX_REVIEWERS
from coralbot.domain import DAY, Timestamp
from coralbot.domain.survey import Relevance, StockReason

NAME = "/suggest-reviewers"
MAX_COMMANDS = 5
MAX_COMMAND_LENGTH = 300
MAX_REASON_LENGTH = 1_000
MAX_COMMENT_LENGTH = 20_000
MAX_LIMIT = 999

HELP = f"""\
Start a line of a new comment with one of these.

| Command | What it does |
|---|---|
| `{NAME}` | Suggests reviewers. Add a number for more or fewer |
| `{NAME} next` | Suggests other people |
| `{NAME} why @login` | Says why someone is suggested, or is not |
| `{NAME} assign` | Requests reviews from those suggested |
| `{NAME} help` | Shows this list |

Those are for the author and people with write access. These are for anyone, and hold in every repository.

| Command | What it does |
|---|---|
| `{NAME} opt-out` | Stops suggesting you, until `opt-in` |
| `{NAME} away until DATE` | Stops suggesting you to the end of that day in UTC, or until `back` |
| `{NAME} limit N` | Passes over you while N reviews wait for you, until `limit off` |"""
SURVEY_HELP = f"""
| `{NAME} survey on` | Lets the bot ask you, at most weekly, if a suggestion was right, until `survey off` |
| `{NAME} feedback A` | Answers that question, with A, B or C and any reason |"""


@dataclass(frozen=True, slots=True)
class Suggest:
    count: int | None = None


@dataclass(frozen=True, slots=True)
class Next:
    pass


@dataclass(frozen=True, slots=True)
class Why:
    login: str


@dataclass(frozen=True, slots=True)
class Assign:
    pass


@dataclass(frozen=True, slots=True)
class Help:
    pass


@dataclass(frozen=True, slots=True)
class OptOut:
    pass


@dataclass(frozen=True, slots=True)
class OptIn:
    pass


@dataclass(frozen=True, slots=True)
class Away:
    """`until` is the first moment back. `wording` names the last day away: "Friday 8 January 2027"."""

    until: Timestamp
    wording: str


@dataclass(frozen=True, slots=True)
class Back:
    pass


@dataclass(frozen=True, slots=True)
class Limit:
    most: int | None


@dataclass(frozen=True, slots=True)
class SurveyOn:
    pass


@dataclass(frozen=True, slots=True)
class SurveyOff:
    pass


@dataclass(frozen=True, slots=True)
class Feedback:
    """`reason` is as written, on one line."""

    relevance: Relevance
    stock_reason: StockReason | None = None
    reason: str = ""


@dataclass(frozen=True, slots=True)
class Unclear:
    """`hint` is one line of Markdown, which repeats none of the writer's text."""

    hint: str


AboutChange = Suggest | Next | Why | Assign | Help
AboutSelf = OptOut | OptIn | Away | Back | Limit | SurveyOn | SurveyOff | Feedback
Command = AboutChange | AboutSelf | Unclear

_BARE: dict[str, Command] = {
    "next": Next(),
    "assign": Assign(),
    "help": Help(),
    "opt-out": OptOut(),
    "opt-in": OptIn(),
    "back": Back(),
}
_FORMS = {verb: verb for verb in _BARE} | {"why": "why @login", "away": "away until DATE", "limit": "limit N"}
_FORMS |= {"survey": "survey on` or `survey off", "feedback": "feedback A`, `B` or `C"}
_FEEDBACK = re.compile(
    r"feedback[\s:,]+[`(\"]?([abc])(?!\w|['\u2019|/.,+#-]\w|[+#])([`)\"]?(?:[.,:;!]|\s+-+(?=\s))?)(.*)",
    re.IGNORECASE,
)
# "A or B", "B/C", "C?", "A, maybe B".
_DOUBT = re.compile(
    r"\?|(?:[/|&+,\s-]|(?i:or|and|maybe|perhaps|to)\s)*(?:[BC](?![\w+#'])|[Aabc]\W*$)|(?i:or)\b"
)
_NEVER_AFTER_ARTICLE = re.compile(
    r"(i|we|it|this|that|these|the|my|our|as|because|since|for|sorry|not (relevant|my|for))(?![\w-])"
)
_PASTED_FEEDBACK = re.compile(rf" {{0,3}}`+ ?{NAME} feedback\b[^`]*`", re.IGNORECASE)
_WHICH_ANSWER = Unclear(
    "Is your answer A (not relevant), B (keep me informed) or C (I would review it)? Nothing was stored. "
    f"Give one letter, with a colon before any reason, as in `{NAME} feedback C: my area`."
)
_STOCK_REASONS = {
    StockReason.MOVED_ON: r"(i |i've |i have |has |have )?moved[ -]on",
    StockReason.NEVER_REVIEWS: r"(i )?never[ -]reviews?",
    StockReason.NEEDS_NO_REVIEWER: r"(it |this )?needs?[ -]no[ -]review(ers?)?",
}
_CALL = re.compile(r" {0,3}/((?:suggest )?[a-z_-]{6,24})[.,:;!?]*(?:\s+(.*)|$)", re.IGNORECASE)
_AS_TYPED = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    # Rich-text editors put backslashes before punctuation.
    | dict.fromkeys("\\\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", "")
)


def read_commands(body: str, written_at: Timestamp) -> list[Command]:
    """In the order written, each once, and with at most one hint."""
    if len(body) > MAX_COMMENT_LENGTH:
        too_long = Unclear("That comment is too long to read. Put the command in a comment of its own.")
        return [too_long] if re.search(f"(?im)^{NAME}", body) else []
    lines = re.split(r"\r\n?|\n", body.removeprefix("\ufeff"))
    calls = {number: call for number, line in enumerate(lines) if (call := _call_in(line))}
    meant = [calls[number] for number in in_prose(lines, set(calls))] if calls else []
    if len(meant) > MAX_COMMANDS:
        return [Unclear(f"A comment may hold at most {MAX_COMMANDS} commands, so none of these was run.")]
    commands = list(dict.fromkeys(_read(call, written_at) for call in meant))
    if len({each.relevance for each in commands if isinstance(each, Feedback)}) > 1:
        commands = [_WHICH_ANSWER if isinstance(each, Feedback) else each for each in commands]
        commands = list(dict.fromkeys(commands))
    if not commands and _is_pasted_feedback(lines):
        return [
            Unclear("Nothing was stored, since the command is in backticks. Write it again without them.")
        ]
    further_hints = [command for command in commands if isinstance(command, Unclear)][1:]
    return [command for command in commands if command not in further_hints]


def _is_pasted_feedback(lines: list[str]) -> bool:
    """Whether the comment opens with the survey's answer as the question shows it, in backticks."""
    return bool(_PASTED_FEEDBACK.match(next(filter(str.strip, lines), "")))


@dataclass(frozen=True, slots=True)
class _Call:
    slips: int
    rest: str


def _call_in(line: str) -> _Call | None:
    """None unless the line starts with the command's name, or with something very like it."""
    if "/" not in line or "\\/" in line[:5]:
        return None
    found = _CALL.match(unicodedata.normalize("NFKC", line).translate(_AS_TYPED))
    if not found:
        return None
    slips = OSA.distance(re.sub("[ _-]", "", found[1].lower()), "suggestreviewers")
    return _Call(slips, found[2] or "") if slips <= 3 else None


def _read(call: _Call, written_at: Timestamp) -> Command:
    if call.slips > 1:
        return Unclear(f"Did you mean `{NAME}`?")
    if found := _FEEDBACK.fullmatch(one_line(call.rest)):
        return _feedback(found)
    if len(call.rest) > MAX_COMMAND_LENGTH:
        return Unclear(f"That line is too long for a command. `{NAME} help` lists them.")
    words = _words(call.rest)
    verb, arguments = (words[0].lower().removeprefix("--"), words[1:]) if words else ("", [])
    match verb, arguments:
        case "", []:
            return Suggest()
        case _, [] if verb in _BARE:
            return _BARE[verb]
        case _, [] if re.fullmatch(r"-?\d+", verb):
            is_in_range = 1 <= int(verb) <= MAX_REVIEWERS
            return Suggest(int(verb)) if is_in_range else Unclear(f"Ask for 1 to {MAX_REVIEWERS} reviewers.")
        case "why", ([login] | ["not", login]) if re.fullmatch(r"@?\w[\w.-]*(\[bot\])?", login, re.ASCII):
            return Why(login.removeprefix("@"))
        case "limit", _:
            return _limit(" ".join(arguments).lower())
        case "survey", [switch] if switch.lower() in ("on", "off"):
            return SurveyOn() if switch.lower() == "on" else SurveyOff()
        case "away", _:
            return _away(" ".join(arguments).lower(), written_at)
    return _hint(verb)


def _words(text: str) -> list[str]:
    text = re.sub(r"<!--.*?-->|[`\"\u201c\u201d]", "", text)
    text = re.sub(r"(?i)^opt[\s_-]*(in|out)\b", r"opt-\1", text.strip())
    words = [word.rstrip(",:;") for word in text.rstrip(" .!?").split()]
    return [word for word in words if word and word.lower() not in ("please", "pls", "thanks")]


def _feedback(found: re.Match[str]) -> Command:
    letter, separator, reason = found[1], found[2], found[3].strip()
    relevance = Relevance(letter.upper())
    if len(reason) > MAX_REASON_LENGTH:
        return Unclear(f"A reason may have at most {MAX_REASON_LENGTH:,} characters, so nothing was stored.")
    opening = reason.strip('`"(').lower().replace("\u2019", "'")
    stock = next((each for each, form in _STOCK_REASONS.items() if re.match(rf"{form}\b", opening)), None)
    # In "a bit outside my area", the letter is an article.
    runs_on = not separator and reason[:1].isalnum() and not (stock or _NEVER_AFTER_ARTICLE.match(opening))
    if (relevance is Relevance.NONE and runs_on) or _DOUBT.match(reason):
        return _WHICH_ANSWER
    return Feedback(relevance, stock if relevance is Relevance.NONE else None, reason)


def _limit(text: str) -> Command:
    if text in ("off", "none", "unlimited"):
        return Limit(None)
    # 0 is refused, since some mean by it "no limit" and others "no reviews".
    if text.isdecimal() and 1 <= int(text) <= MAX_LIMIT:
        return Limit(int(text))
    return Unclear(f"Give a number from 1 to {MAX_LIMIT}, as in `{NAME} limit 5`, or `{NAME} limit off`.")


def _away(text: str, written_at: Timestamp) -> Command:
    try:
        day = last_day(text, datetime.fromtimestamp(written_at, UTC).date())
    except UnclearDate as unclear:
        return Unclear(str(unclear))
    return Away(int(datetime.combine(day, time(), UTC).timestamp()) + DAY, in_words(day))


def _hint(verb: str) -> Unclear:
    if verb in _BARE:
        return Unclear(f"`{NAME} {verb}` takes nothing more on its line.")
    nearest = process.extractOne(verb, list(_FORMS), scorer=OSA.normalized_similarity, score_cutoff=0.6)
    if nearest:
        return Unclear(f"Did you mean `{NAME} {_FORMS[nearest[0]]}`?")
    return Unclear(f"That is not a command. `{NAME} help` lists them.")
