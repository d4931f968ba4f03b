"""Answers to commands, follow-ups, the report of a broken settings file, and the survey's wording."""

import re
from collections.abc import Sequence

from coralbot.bot.messages.comment import describe_reviewer
from coralbot.bot.messages.markdown import as_code, as_link, as_text, shortened
from coralbot.domain import Exclusion, Person, SelectedReviewer, SkipReason
from coralbot.domain.text import digest

NONE_REMAIN = "No other candidates remain, so the suggestions stay as they are."
MEMBERS_ONLY = "Only a member of this repository can ask about anyone who is not suggested."
NOT_A_REVIEWER = "Only someone who is suggested or requested here can pass."
NOBODY_TO_HAND_ON_TO = (
    "A reviewer has left this change, and there is nobody else to ask. Please choose someone."
)

REMINDER_MARKER = "<!-- coralbot:reminder -->"
VACANCY_MARKER = "<!-- coralbot:vacancy -->"

_MENTION_MARKER = re.compile(r"<!-- coralbot:asked ([0-9 ]+) -->")
_NOBODY = "There is nobody to suggest: neither history nor ownership points to anyone who can be asked."
_NO_NAMES = {
    SkipReason.CLOSED: "This change is closed, so there are no reviewers to suggest.",
    SkipReason.NO_FILES: "This change has no files yet, so there is nothing to go by.",
    SkipReason.IGNORED_PATHS: "This repository's settings ignore all the paths in this change.",
    SkipReason.TOO_MANY_FILES: (
        "This change has too many files to suggest reviewers. Is its base branch right?"
    ),
    SkipReason.SWITCHED_OFF: "Suggesting reviewers is switched off in this repository.",
    SkipReason.ENOUGH: "This change has enough reviewers. For another name, use `/suggest-reviewers next`.",
    SkipReason.NAMES_CAPPED: "Only a member of this repository can ask for further names.",
    SkipReason.UNSURE: "Nobody is a confident match. For weaker matches, use `/suggest-reviewers next`.",
}

_CANNOT_REVIEW = "cannot be asked to review in this repository"
# All others read "unavailable", so a new exclusion is private until someone decides otherwise.
_IN_PUBLIC = {
    Exclusion.AUTHOR: "is the author",
    Exclusion.CO_AUTHOR: "is a co-author",
    Exclusion.BOT: "is a bot",
    Exclusion.GONE: _CANNOT_REVIEW,
    Exclusion.INACTIVE: _CANNOT_REVIEW,
    Exclusion.NO_ACCESS: _CANNOT_REVIEW,
    Exclusion.NOT_A_MEMBER: _CANNOT_REVIEW,
    Exclusion.REFUSED: _CANNOT_REVIEW,
    Exclusion.CANNOT_APPROVE: _CANNOT_REVIEW,
    Exclusion.REVIEWED: "has already reviewed",
    Exclusion.REQUESTED: "is already requested",
    Exclusion.WITHDRAWN: "was asked before",
    Exclusion.PASSED: "was passed over by `/suggest-reviewers next`",
    Exclusion.OUTSIDE_POOL: "is not in the pool of reviewers for these paths",
    Exclusion.NEVER_REVIEWS: "has no record of reviewing",
}


CONSENT = """\
By writing `/suggest-reviewers survey on` you join the survey on reviewer suggestions, and agree to this:

- When you are suggested as a reviewer, you may be mentioned, at most once a week, and asked whether the \
change is relevant to you. Answering is optional.
- Your answer is a comment, so everyone who can see the change can read it.
- The bot stores your answers and reasons with your account's id, and none of your other comments. It uses \
them to improve its suggestions, and its operator can read and export them.
- `/suggest-reviewers survey off` withdraws your consent at any time, and deletes the stored answers."""

SURVEY_IS_OFF = "The survey is switched off here, so nothing was stored."
NOT_ASKED = "You have no survey question on this change, so nothing was stored."

_QUESTION = """\
you joined the survey, and were suggested as a reviewer. Is this change relevant to you?

| Answer | Meaning |
|---|---|
| `/suggest-reviewers feedback A` | Not relevant |
| `/suggest-reviewers feedback B` | Keep me informed |
| `/suggest-reviewers feedback C` | I would review it or comment on it |

You may add a reason on the same line, after a colon: your own words, or after an A, `moved on`, \
`never reviews` or `needs no reviewer`. Your reply is visible to everyone who can see this page.

<sub>To leave the survey, write `/suggest-reviewers survey off`.</sub>"""


def reply_marker(note_id: int) -> str:
    return f"<!-- coralbot:reply {note_id} -->"


def settings_marker(digest: str) -> str:
    return f"<!-- coralbot:settings {digest} -->"


def mention_marker(people: Sequence[Person]) -> str:
    return f"<!-- coralbot:asked {' '.join(str(person.id) for person in people)} -->"


def mentioned_ids(body: str) -> list[int]:
    """Return the ids in the marker with which a note starts, if it asks for reviews."""
    marker = _MENTION_MARKER.match(body)
    return list(map(int, marker[1].split())) if marker else []


def mention(people: Sequence[Person], has_commands: bool) -> str:
    text = f"{_mentions(people)}, please review this change too. The project takes only one reviewer."
    return _with_pass(text, has_commands)


def reminder(people: Sequence[Person], has_commands: bool) -> str:
    return _with_pass(f"{_mentions(people)}, this change is waiting for your review.", has_commands)


def no_names(reason: SkipReason) -> str:
    return _NO_NAMES.get(reason, _NOBODY)


def suggested(reviewers: Sequence[SelectedReviewer], is_news: bool) -> str:
    opening = "The suggestions above now name" if is_news else "The suggestions above still hold:"
    return f"{opening} {_links(reviewers)}."


def assigned(requested: Sequence[SelectedReviewer], refused: Sequence[SelectedReviewer]) -> str:
    sentences = [f"A review is requested from {_links(requested)}."] if requested else []
    if refused:
        sentences.append(
            f"Could not add {_links(refused)}. This repository may limit who, or how many, can review."
        )
    return " ".join(sentences) or "Everyone who is suggested has already reviewed."


def why_named(reviewer: SelectedReviewer) -> str:
    return f"Suggested: {describe_reviewer(reviewer)}."


def why_not_picked(reviewer: SelectedReviewer) -> str:
    return f"Not among the suggestions, but a candidate: {describe_reviewer(reviewer)}."


def why_unknown(login: str) -> str:
    return f"{as_code(login)} is not suggested, as neither history nor ownership points to them here."


def why_excluded(login: str, exclusion: Exclusion) -> str:
    return f"{as_code(login)} {_IN_PUBLIC.get(exclusion, 'is unavailable')}."


def broken_settings(path: str, line: int | None, problem: str, has_fallback: bool) -> str:
    where = f"Line {line} of {as_code(path)}" if line else f"The file {as_code(path)}"
    meanwhile = "its last valid version applies" if has_fallback else "coralbot suggests nothing here"
    what = as_text(shortened(problem)).rstrip(".")
    return f"{where} on the default branch is invalid: {what}.\n\nUntil it is fixed, {meanwhile}."


def _with_pass(text: str, has_commands: bool) -> str:
    return f"{text} To hand it on, comment `/suggest-reviewers pass`." if has_commands else text


def _mentions(people: Sequence[Person]) -> str:
    return " ".join(f"@{person.login}" for person in people)


def _links(reviewers: Sequence[SelectedReviewer]) -> str:
    return ", ".join(as_link(reviewer.account) for reviewer in reviewers)


def consent_marker(note_id: int) -> str:
    return f"<!-- coralbot:consent {note_id} -->"


def question_marker(person: Person) -> str:
    return f"<!-- coralbot:survey {digest(person.key)} -->"


def survey_question(people: Sequence[Person]) -> str:
    return f"{_mentions(people)}: {_QUESTION}"
