"""All that the bot says, and the rule that keeps users' text from acting as anything but text."""

import re
from collections.abc import Sequence

from coralbot.domain import Nominee

MARKER = "<!-- coralbot:reviewers -->"

MAX_REASON_CHARACTERS = 300

_FOOTER = "<sub>Each figure is the estimated chance that this person reviews the change.</sub>"
_NOMINEE_LINE = re.compile(r"^\d+\. \[.*?\]\((\S+)\) \(\D*(\d+)%\)", re.MULTILINE)
# Seven hex digits would link to a commit.
_PLAIN_WORD = re.compile(r"""["']?(?![0-9a-f]{7})[^\W_]+(?:,\d{3})*(?:'s)?["']?""", re.IGNORECASE)


def suggestions_comment(nominees: Sequence[Nominee]) -> str:
    lines = [_nominee_line(place, nominee) for place, nominee in enumerate(nominees, 1)]
    return "\n".join([MARKER, "**Suggested reviewers**", "", *lines, "", _FOOTER])


def percents_shown(comment: str) -> dict[str, int]:
    """The figure beside each profile link in one of the bot's comments."""
    return {url: int(percent) for url, percent in _NOMINEE_LINE.findall(comment)}


def as_text(text: str) -> str:
    """One line of Markdown that shows this text and mentions, links and formats nothing.

    Forges look for mentions and references after undoing backslash escapes. Only code spans are safe.
    """
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(_inert(word) for word in printable.split())


def _nominee_line(place: int, nominee: Nominee) -> str:
    login = re.sub(r"[^A-Za-z0-9-]", r"\\\g<0>", nominee.account.person.login)
    percent = "under 1" if nominee.probability < 0.005 else min(round(100 * nominee.probability), 99)
    reason = nominee.reason
    if len(reason) > MAX_REASON_CHARACTERS:
        reason = reason[:MAX_REASON_CHARACTERS] + "…"
    return f"{place}. [{login}]({nominee.account.profile_url}) ({percent}%): {as_text(reason)}"


def _inert(word: str) -> str:
    core = word.rstrip(".,;:")
    if not core or _PLAIN_WORD.fullmatch(core):
        return word
    fence = "`" * (1 + max(map(len, re.findall("`+", core)), default=0))
    padding = " " if "`" in core else ""
    return f"{fence}{padding}{core}{padding}{fence}{word[len(core) :]}"
