"""The survey on one pull request: consent, the question, and its answers."""

from collections.abc import Sequence

from coralbot.bot.messages import survey as messages
from coralbot.bot.writer import PullWriter
from coralbot.domain import DAY, Note, Person, Timestamp
from coralbot.domain.survey import BETWEEN_QUESTIONS, Consent, Relevance, StockReason, area_of
from coralbot.storage.state import BotState

# Long enough for the retries of a job.
ASKED_WITHIN = DAY


class SurveyQuestions:
    def __init__(self, state: BotState, conversation: PullWriter, is_enabled: bool) -> None:
        self.is_enabled = is_enabled
        self._state = state
        self._survey = state.survey
        self._talk = conversation

    def join(self, person: Person, note: Note, is_guest: bool) -> bool:
        """A consent counts only once its wording is on the page. Many may join under one copy of it."""
        talk, marker = self._talk, messages.consent_marker(note.id)
        is_shown = talk.has_said(messages.CONSENT) or talk.say_once(marker, messages.CONSENT, is_guest)
        if is_shown:
            self._survey.join(person.key, messages.CONSENT, note)
        return is_shown

    def answer(
        self,
        person: Person,
        note: Note,
        answer: tuple[Relevance, StockReason | None, str],
        files: Sequence[str],
    ) -> bool:
        """False where this person has no question here."""
        if person.key not in self._survey.asked_on(self._talk.key):
            return False
        area = area_of(files) if answer[0] is Relevance.NONE else []
        self._survey.put_answer(self._talk.key, person.key, note, answer, area)
        return True

    def ask(self, people: Sequence[Person]) -> None:
        """One comment asks those of these people who are in the bot's comment, and are due."""
        self._survey.finish_deletions()
        talk = self._talk
        if not self.is_enabled or not talk.may_write or talk.pull.change.closed_at is not None:
            return
        asked = self._survey.asked_on(talk.key)
        unsettled = {each.key: each for each in people if not asked.get(each.key)}.values()
        if found := [each.key for each in unsettled if each.key in asked and self._is_posted(each)]:
            self._survey.confirm_questions(talk.key, found)
        due = [
            each for each in unsettled if not self._is_posted(each) and self._is_due(each, each.key in asked)
        ]
        if due and not talk.is_capped:
            keys = [person.key for person in due]
            self._survey.put_questions(talk.key, keys, talk.now)
            talk.say_once("".join(map(messages.question_marker, due)), messages.question(due))
            self._survey.confirm_questions(talk.key, keys)
            talk.decision.actions.append(f"put the survey's question to {len(due)} of those named")

    def _is_posted(self, person: Person) -> bool:
        return self._talk.has_said(messages.question_marker(person))

    def _is_due(self, person: Person, is_retry: bool) -> bool:
        talk = self._talk
        consent, wishes = self._survey.consent(person.key), self._state.preferences.get(person.key)
        named_at = self._state.named.listed_on(talk.key).get(person.key)
        if consent is None or named_at is None or wishes.is_opted_out or wishes.is_away(talk.now):
            return False
        joined_here = any(note.author == person and note.at == consent.at for note in talk.pull.notes)
        occasion = max(named_at, consent.at) if joined_here else named_at
        return is_due(consent, occasion, talk.now, is_retry)


def is_due(consent: Consent, occasion: Timestamp, now: Timestamp, is_retry: bool) -> bool:
    """Judged as of the `occasion`, when they were named or joined here, so that no later push brings one."""
    is_rested = consent.last_asked_at is None or occasion - consent.last_asked_at >= BETWEEN_QUESTIONS
    return consent.at <= occasion and now - occasion < ASKED_WITHIN and (is_rested or is_retry)
