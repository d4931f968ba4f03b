"""Deciding who gets the survey's question on a pull request."""

from collections.abc import Sequence

from coralbot.bot.context import PullContext
from coralbot.bot.messages.replies import question_marker
from coralbot.bot.writer import Plan
from coralbot.domain import DAY, Person, Timestamp
from coralbot.domain.state import QUESTION_INTERVAL_SECONDS, Consent
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

# Long enough for the retries of a job.
MAX_DELAY_SECONDS = DAY


def plan_survey_questions(
    state: BotState, key: PullKey, context: PullContext, people: Sequence[Person]
) -> Plan:
    """Plan one question to those of these people who are named in the comment, and are due."""
    if not context.may_write or context.pull.change.closed_at is not None:
        return Plan()
    asked = state.survey.asked_on(key)
    unconfirmed = {person.key: person for person in people if not asked.get(person.key)}.values()
    # An earlier attempt may have posted the question, and then crashed.
    posted = [person for person in unconfirmed if context.has_said(question_marker(person))]
    if found := [person.key for person in posted if person.key in asked]:
        state.survey.confirm_questions(key, found)
    others = [person for person in unconfirmed if person not in posted]
    due = tuple(person for person in others if _is_due(state, key, context, person, person.key in asked))
    return Plan() if context.is_capped else Plan(survey_questions=due)


def is_due(consent: Consent, occasion: Timestamp, now: Timestamp, is_retry: bool) -> bool:
    """Whether a question was due at the `occasion`, when they were named or joined."""
    has_waited = (
        consent.last_asked_at is None or occasion - consent.last_asked_at >= QUESTION_INTERVAL_SECONDS
    )
    return consent.at <= occasion and now - occasion < MAX_DELAY_SECONDS and (has_waited or is_retry)


def _is_due(state: BotState, key: PullKey, context: PullContext, person: Person, is_retry: bool) -> bool:
    consent, preferences = state.survey.consent(person.key), state.preferences.get(person.key)
    named_at = state.suggestions.listed_on(key).get(person.key)
    if consent is None or named_at is None or preferences.is_absent(context.now):
        return False
    joined_here = any(note.author == person and note.at == consent.at for note in context.pull.notes)
    return is_due(consent, max(named_at, consent.at) if joined_here else named_at, context.now, is_retry)
