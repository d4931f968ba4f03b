"""Finding the commands in a comment, as people type them."""

import re
import unicodedata
from collections import Counter
from html.parser import HTMLParser
from typing import NamedTuple

from markdown_it import MarkdownIt
from rapidfuzz import process
from rapidfuzz.distance import OSA

from coralbot.bot.commands.command import PREFIX, Call, Unclear
from coralbot.bot.commands.survey import WHICH_ANSWER, Feedback
from coralbot.bot.commands.table import COMMANDS, UNCLEAR
from coralbot.bot.messages.markdown import one_line
from coralbot.domain import Timestamp

MAX_COMMANDS = 5
MAX_COMMAND_LENGTH = 300
MAX_COMMENT_LENGTH = 20_000
# Beyond this, a comment has more to say than a command, and takes a while to parse.
MAX_SHORT_COMMENT_LENGTH = 1_000

_PASTED_FEEDBACK = re.compile(rf" {{0,3}}`+ ?{PREFIX} feedback\b[^`]*`", re.IGNORECASE)
_COMMAND_LINE = re.compile(r" {0,3}/((?:suggest )?[a-z_-]{6,24})[.,:;!?]*(?:\s+(.*)|$)", re.IGNORECASE)
_AS_TYPED = str.maketrans(
    dict.fromkeys("\u2010\u2011\u2012\u2013\u2014\u2015\u2212", "-")
    # Rich-text editors put backslashes before punctuation.
    | dict.fromkeys("\\\u00ad\u200b\u200c\u200d\u200e\u200f\u2060\ufeff", "")
)
_MARK = "\ue000"
_QUOTE_FENCE = "gitlab-quote-fence"
_NOT_PROSE = ("blockquote", "q", "pre", "code", "kbd", "samp", "tt", "script", "style", "textarea")


class _CommandLine(NamedTuple):
    """A line that starts with the prefix, give or take so many typos."""

    typos: int
    rest: str


def read_commands(body: str, written_at: Timestamp) -> list[Call]:
    """Return a comment's commands in the order written, each once, and with at most one hint."""
    if len(body) > MAX_COMMENT_LENGTH:
        too_long = "That comment is too long to read. Put the command in a comment of its own."
        return [Call(UNCLEAR, too_long)] if re.search(f"(?im)^{PREFIX}", body) else []
    lines = re.split(r"\r\n?|\n", body.removeprefix("\ufeff"))
    found = {number: each for number, line in enumerate(lines) if (each := _command_line(line))}
    meant = [found[number] for number in in_prose(lines, set(found))] if found else []
    if len(meant) > MAX_COMMANDS:
        return [
            Call(UNCLEAR, f"A comment may hold at most {MAX_COMMANDS} commands, so none of these was run.")
        ]
    if not meant and _PASTED_FEEDBACK.match(next(filter(str.strip, lines), "")):
        hint = "Nothing was stored, since the command is in backticks. Write it again without them."
        return [Call(UNCLEAR, hint)]
    calls = list(dict.fromkeys(_without_conflicting_answers([_read(line, written_at) for line in meant])))
    further_hints = [call for call in calls if call.command is UNCLEAR][1:]
    return [call for call in calls if call not in further_hints]


def starts_with_command(body: str) -> bool:
    """Whether a line near the start of a comment looks like a command. It parses no Markdown."""
    return any(map(_command_line, body[:MAX_SHORT_COMMENT_LENGTH].splitlines()))


def _command_line(line: str) -> _CommandLine | None:
    if "/" not in line or "\\/" in line[:5]:
        return None
    match = _COMMAND_LINE.match(unicodedata.normalize("NFKC", line).translate(_AS_TYPED))
    if not match:
        return None
    typos = OSA.distance(re.sub("[ _-]", "", match[1].lower()), "suggestreviewers")
    return _CommandLine(typos, match[2] or "") if typos <= 3 else None


def _read(line: _CommandLine, written_at: Timestamp) -> Call:
    if line.typos > 1:
        return Call(UNCLEAR, f"Did you mean `{PREFIX}`?")
    is_too_long, text = len(line.rest) > MAX_COMMAND_LENGTH, _tidied(line.rest[:MAX_COMMAND_LENGTH])
    for command in COMMANDS:
        if is_too_long and not command.is_verbatim:
            continue
        if match := re.fullmatch(command.pattern, one_line(line.rest) if command.is_verbatim else text, re.I):
            try:
                return Call(command, command.read(match, written_at) if command.read else None)
            except Unclear as unclear:
                return Call(UNCLEAR, str(unclear))
    if is_too_long:
        return Call(UNCLEAR, f"That line is too long for a command. `{PREFIX} help` lists them.")
    return Call(UNCLEAR, _hint(text.partition(" ")[0].lower()))


def _tidied(text: str) -> str:
    """The words of a command, without stray punctuation, quotes, comments or politeness."""
    text = re.sub(r"<!--.*?-->|[`\"\u201c\u201d]", "", text)
    text = re.sub(r"(?i)^opt[\s_-]*(in|out)\b", r"opt-\1", text.strip())
    words = [word.rstrip(",:;") for word in text.rstrip(" .!?").split()]
    kept = [word for word in words if word and word.lower() not in ("please", "pls", "thanks")]
    return " ".join(kept).removeprefix("--")


def _hint(verb: str) -> str:
    if any(command.pattern == verb for command in COMMANDS):
        return f"`{PREFIX} {verb}` takes nothing more on its line."
    by_verb = {command.usage.partition(" ")[0]: command for command in reversed(COMMANDS) if command.usage}
    nearest = process.extractOne(verb, list(by_verb), scorer=OSA.normalized_similarity, score_cutoff=0.6)
    if nearest is None:
        return f"That is not a command. `{PREFIX} help` lists them."
    command = by_verb[nearest[0]]
    return f"Did you mean `{PREFIX} {command.hint or command.usage}`?"


def _without_conflicting_answers(calls: list[Call]) -> list[Call]:
    """Two different survey answers in one comment get a question, and neither is stored."""
    answers = [call for call in calls if isinstance(call.argument, Feedback)]
    if len({call.argument.relevance for call in answers}) <= 1:
        return calls
    return [Call(UNCLEAR, WHICH_ANSWER) if call in answers else call for call in calls]


def in_prose(lines: list[str], numbers: set[int]) -> list[int]:
    """Return those of the numbered lines that are their writer's own words: not quoted, code or hidden.

    It marks the slash on each, renders the comment, and sees where the marks came out.
    """
    marked = []
    for number, line in enumerate(lines):
        line = line.replace(_MARK, "")
        if re.fullmatch(r" {0,3}>{3,}\s*", line):
            line = f"\n<{_QUOTE_FENCE}>\n"
        marked.append(line.replace("/", f"{_MARK}{number}{_MARK}/", 1) if number in numbers else line)
    reader = _ProseReader()
    # A browser takes these for comments, and HTMLParser raises an error on some.
    reader.feed(MarkdownIt("commonmark").render("\n".join(marked)).replace("<![", "<!x"))
    return sorted(number for number in numbers if f"{_MARK}{number}{_MARK}" in reader.prose)


class _ProseReader(HTMLParser):
    """Collects the text of a rendered comment that is outside every quote and code block."""

    def __init__(self) -> None:
        super().__init__()
        self.prose = ""
        self._open: Counter[str] = Counter()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == _QUOTE_FENCE:
            self._open[tag] ^= 1
        elif tag in _NOT_PROSE:
            self._open[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if self._open[tag]:
            self._open[tag] -= 1

    def handle_data(self, data: str) -> None:
        if not self._open.total():
            self.prose += data
