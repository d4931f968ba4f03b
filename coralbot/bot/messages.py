"""All that the bot says, and the rule that keeps users' text from acting as anything but text."""

import re
from collections.abc import Sequence

from coralbot.domain import Nominee
from coralbot.domain.requests import Forecast

MARKER = "<!-- coralbot:reviewers -->"

MAX_REASON_CHARACTERS = 300

IN_DEPTH_DESCRIPTION = "Forecast by coralbot: the review is likely to draw comments or change requests"

_FOOTER = "<sub>Each figure is the estimated chance that this person reviews the change.</sub>"
_EFFORT = "**Review effort:** {}% chance that the review draws inline comments or a change request."
_EFFORT_LINE = re.compile(r"^\*\*Review effort:\*\* \D*(\d+)%", re.MULTILINE)
_TAG_LINE = re.compile(r"^- (`.*`) \(\D*(\d+)%\)", re.MULTILINE)
_NOMINEE_LINE = re.compile(r"^\d+\. \[.*?\]\((\S+)\) \(\D*(\d+)%\)", re.MULTILINE)
# Seven hex digits would link to a commit.
_PLAIN_WORD = re.compile(r"""["']?(?![0-9a-f]{7})[^\W_]+(?:,\d{3})*(?:'s)?["']?""", re.IGNORECASE)


def suggestions_comment(nominees: Sequence[Nominee], forecast: Forecast) -> str:
    paragraphs = []
    if nominees:
        lines = [_nominee_line(place, nominee) for place, nominee in enumerate(nominees, 1)]
        paragraphs += ["**Suggested reviewers**", "\n".join(lines), _FOOTER]
    if forecast.tags:
        lines = [f"- {as_code(name)} ({_percent(chance)}%)" for name, chance in forecast.tags]
        paragraphs += ["**Likely tags**", "\n".join(lines)]
    if forecast.necessity is not None:
        paragraphs.append(_EFFORT.format(_percent(forecast.necessity)))
    return MARKER + "\n" + "\n\n".join(paragraphs)


def percents_shown(comment: str) -> dict[str, int]:
    """The figure beside each profile link in one of the bot's comments."""
    return {url: int(percent) for url, percent in _NOMINEE_LINE.findall(comment)}


def tags_shown(comment: str) -> dict[str, int]:
    """The figure beside each tag, by `as_code` of its name."""
    return {code: int(percent) for code, percent in _TAG_LINE.findall(comment)}


def effort_shown(comment: str) -> int | None:
    found = _EFFORT_LINE.search(comment)
    return int(found[1]) if found else None


def as_code(text: str) -> str:
    """One code span, on one line."""
    line = " ".join(_words(text))
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if "`" in line or not line else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def as_text(text: str) -> str:
    """One line of Markdown that shows this text and mentions, links and formats nothing.

    Forges look for mentions and references after undoing backslash escapes. Only code spans are safe.
    """
    return " ".join(_inert(word) for word in _words(text))


def _words(text: str) -> list[str]:
    return "".join(character if character.isprintable() else " " for character in text).split()


def _percent(probability: float) -> str:
    return "under 1" if probability < 0.005 else str(min(round(100 * probability), 99))


def _nominee_line(place: int, nominee: Nominee) -> str:
    login = re.sub(r"[^A-Za-z0-9-]", r"\\\g<0>", nominee.account.person.login)
    percent, reason = _percent(nominee.probability), nominee.reason
    if len(reason) > MAX_REASON_CHARACTERS:
        reason = reason[:MAX_REASON_CHARACTERS] + "…"
    return f"{place}. [{login}]({nominee.account.profile_url}) ({percent}%): {as_text(reason)}"


def _inert(word: str) -> str:
    core = word.rstrip(".,;:")
    if not core or _PLAIN_WORD.fullmatch(core):
        return word
    return as_code(core) + word[len(core) :]
