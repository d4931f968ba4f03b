"""What the bot says in the survey."""

from collections.abc import Sequence

from coralbot.domain import Person
from coralbot.domain.text import digest

CONSENT = """\
By writing `/suggest-reviewers survey on` you join the survey on reviewer suggestions, and agree to this:

- When you are suggested as a reviewer, you may be mentioned, at most once a week, and asked whether the \
change is relevant to you. Answering is optional.
- Your answer is a comment, so everyone who can see the change can read it.
- The bot stores your answers and reasons with your account's id, and none of your other comments. It uses \
them to improve its suggestions, and its operator can read and export them.
- `/suggest-reviewers survey off` withdraws your consent at any time, and deletes the stored answers."""

SWITCHED_OFF = "The survey is switched off here, so nothing was stored."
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


def consent_marker(note_id: int) -> str:
    return f"<!-- coralbot:consent {note_id} -->"


def question_marker(person: Person) -> str:
    return f"<!-- coralbot:survey {digest(person.key)} -->"


def question(people: Sequence[Person]) -> str:
    return f"{' '.join(f'@{person.login}' for person in people)}: {_QUESTION}"
