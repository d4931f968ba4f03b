"""Suggesting on one pull request, for an event or for a command: fetch, decide, apply."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from coralbot.bot.context import PullContext, skip_reason
from coralbot.bot.labels import LabelUpdater
from coralbot.bot.repo_config import RepoConfig
from coralbot.bot.reviewers.candidates import Candidate, Selection
from coralbot.bot.reviewers.finder import ReviewerFinder, Sources
from coralbot.bot.reviewers.plan import decide, unasked_requests
from coralbot.bot.survey import SurveyQuestions
from coralbot.bot.writer import PullWriter
from coralbot.domain import Exclusion, Intent, Person, SelectedReviewer
from coralbot.domain.labels import Forecast
from coralbot.domain.state import CandidateRecord, Decision, Overrides, PostedReviewer, PostedSuggestions

MAX_DROPPED_KEPT = 30
MAX_RUNNERS_UP_KEPT = 3
MAX_FALLBACK_REQUESTS = 2


class Visit:
    def __init__(
        self,
        conversation: PullWriter,
        settings: RepoConfig,
        intent: Intent,
        sources: Sources,
        labelling: LabelUpdater,
        survey: SurveyQuestions,
        may_forecast: bool,
    ) -> None:
        self.conversation = conversation
        self.settings = settings
        self.survey = survey
        self.shown: list[Person] = []
        self.intent = intent
        self.is_asked_by_member = False
        self.is_author_capped = False
        self._sources = sources
        self._labelling = labelling
        self._may_forecast = may_forecast

    def facts(self, is_asked: bool) -> PullContext:
        talk, settings = self.conversation, self.settings
        return PullContext(
            talk.pull,
            self.intent,
            talk.now,
            settings.policy,
            talk.thread,
            talk.comment,
            is_asked,
            settings.is_known,
            self.is_asked_by_member,
            frozenset(talk.ever_named()),
            self.is_author_capped,
        )

    @property
    def wishes(self) -> Overrides:
        return self.conversation.thread.showing.wishes

    def act_unasked(self) -> None:
        """The comment first, so that it waits for nothing else."""
        facts = self.facts(is_asked=False)
        selection = self.look(facts, self.wishes)
        self.show(facts, selection, self.wishes)
        if reviewers := unasked_requests(facts, selection):
            self.request(reviewers, facts.is_asked)
        if not skip_reason(facts):
            self._labelling.update(self.conversation, facts, self._forecast)

    def request(self, reviewers: Sequence[SelectedReviewer], is_asked: bool) -> list[SelectedReviewer]:
        """Request reviews, with the next candidates in place of any whom the forge refuses.

        Returns all who were tried. The comment changes only once someone else has been accepted.
        """
        talk, tried, wishes = self.conversation, list(reviewers), self.wishes
        refused = talk.request(reviewers)
        for _ in range(MAX_FALLBACK_REQUESTS):
            if not refused:
                break
            wishes = replace(wishes, refused=(*wishes.refused, *(each.key for each in refused)))
            facts = self.facts(is_asked)
            selection = self._search(facts, wishes).selection()
            seen = facts.engaged | {each.key for each in tried}
            if not (others := [each for each in selection.reviewers if each.key not in seen][: len(refused)]):
                break
            tried += others
            refused = talk.request(others)
            if len(refused) < len(others):
                _record(selection, talk.decision)
                self.show(facts, selection, wishes)
                talk.record_requested([each for each in others if each not in refused])
            elif talk.pull.requested:
                # The forge limits how many can review, as GitLab's free tier does.
                break
        return tried

    def take_leavers_out(self) -> None:
        """For one who bows out on the page that names them, where the bot writes only when asked."""
        facts = self.facts(is_asked=True)
        if facts.comment and not self.conversation.is_capped:
            self.show(facts, self.look(facts, self.wishes), self.wishes)

    def look(self, facts: PullContext, wishes: Overrides) -> Selection:
        """Whom it would name. Nothing is written."""
        if quiet := skip_reason(facts):
            return Selection(why_empty=quiet)
        selection = self._search(facts, wishes).selection()
        _record(selection, self.conversation.decision)
        return selection

    def inquire(self, login: str) -> Candidate:
        return self._search(self.facts(is_asked=True), self.wishes).inquire(login)

    def show(self, facts: PullContext, selection: Selection, wishes: Overrides) -> bool:
        """Bring the comment up to date. Returns whether that took a write."""
        talk = self.conversation
        if selection.why_empty and selection.why_empty.is_abstention:
            talk.abstain(selection.why_empty)
        if quiet := skip_reason(facts):
            talk.decision.quiet = quiet
            return False
        forecast = self._labelling.showable(self._forecast, facts.pull.change.repo)
        plan = decide(facts, selection, forecast)
        talk.decision.quiet = plan.quiet
        self.shown = [reviewer.account.person for reviewer in selection.reviewers]
        if plan.comment is not None:
            listed = tuple(
                PostedReviewer(each.key, each.graph_key, each.probability) for each in selection.reviewers
            )
            talk.show(plan.comment, plan.replaces, PostedSuggestions(listed, facts.basis, wishes))
        elif facts.comment:
            talk.remember(showing=replace(talk.thread.showing, basis=facts.basis, wishes=wishes))
        return plan.comment is not None

    def _search(self, facts: PullContext, wishes: Overrides) -> ReviewerFinder:
        return ReviewerFinder(
            self._sources, self.conversation.key, facts, wishes, self.conversation.is_shadow
        )

    @cached_property
    def _forecast(self) -> Forecast:
        if not self._may_forecast:
            return Forecast()
        talk = self.conversation
        return self._labelling.forecast(talk.pull.change, self.settings.policy.labels, talk.now)


def _record(selection: Selection, decision: Decision) -> None:
    chosen = {each.key for each in selection.reviewers}
    hidden = (f"named nobody for {team}" for team in selection.hidden_teams)
    decision.actions += [action for action in hidden if action not in decision.actions]
    others = [each for each in selection.candidates if each.exclusion or each.today.key not in chosen]
    decision.named = [
        CandidateRecord(each.key, each.account.person.login, each.probability, each.reason)
        for each in selection.reviewers
    ]
    decision.dropped = [
        CandidateRecord(
            each.today.key, each.today.login, each.probability, each.exclusion or Exclusion.LOWERED
        )
        for each in others
        if each.exclusion or each.is_lowered
    ][:MAX_DROPPED_KEPT]
    decision.runners_up = [
        CandidateRecord(each.today.key, each.today.login, each.probability, each.reason)
        for each in others
        if not (each.exclusion or each.is_lowered)
    ][:MAX_RUNNERS_UP_KEPT]
