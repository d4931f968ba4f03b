"""Users' text, made safe to show: it adds no line, and mentions, links and formats nothing."""

import re

from coralbot.domain import Account
from coralbot.domain.text import printable

MAX_CHARACTERS = 300

# Seven hex digits would link to a commit.
_PLAIN_WORD = re.compile(r"""["']?(?![0-9a-f]{7})[^\W_]+(?:,\d{3})*(?:'s)?["']?""", re.IGNORECASE)
# Where a ranking's reason names a file or folder, which may look like any other words.
_PATH_IN_REASON = re.compile(
    r"(?:\d|last) changes? (?:to|under) (?P<path>.+?)(?:, but none from the past year)?(?:; |$)"
)


def as_code(text: str) -> str:
    """One code span, on one line."""
    line = one_line(text)
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if "`" in line or not line else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def as_text(text: str) -> str:
    """One line of Markdown that shows this text.

    Forges look for mentions and references after undoing backslash escapes. Only code spans are safe.
    """
    return _inert_words(one_line(text))


def as_reason(reason: str) -> str:
    """A reason as Markdown, with each path that it names as one code span."""
    line, markdown, done = one_line(reason), "", 0
    for found in _PATH_IN_REASON.finditer(line):
        markdown += _inert_words(line[done : found.start("path")]) + as_code(found["path"])
        done = found.end("path")
    return markdown + _inert_words(line[done:])


def as_link(account: Account) -> str:
    """A link to a profile. Unlike a mention, it notifies nobody."""
    login = re.sub(r"[^A-Za-z0-9-]", r"\\\g<0>", account.person.login)
    return f"[{login}]({account.profile_url})"


def as_percent(probability: float) -> str:
    return "under 1%" if probability < 0.005 else f"{min(round(100 * probability), 99)}%"


def one_line(text: str) -> str:
    return " ".join(printable(text, " ").split())


def shortened(text: str) -> str:
    return text if len(text) <= MAX_CHARACTERS else text[:MAX_CHARACTERS] + "…"


def _inert_words(line: str) -> str:
    return " ".join(_inert(word) for word in line.split(" "))


def _inert(word: str) -> str:
    core = word.rstrip(".,;:")
    if not core or _PLAIN_WORD.fullmatch(core):
        return word
    return as_code(core) + word[len(core) :]
