"""Suggesting on one pull request, for an event or for a command: fetch, decide, apply."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

from coralbot.bot.conversation import Conversation
from coralbot.bot.decisions import decide, unasked_requests
from coralbot.bot.facts import Facts, reason_for_quiet
from coralbot.bot.labelling import Labelling
from coralbot.bot.naming.candidates import Candidate, Lineup
from coralbot.bot.naming.search import Search, Sources
from coralbot.bot.policies import InForce
from coralbot.bot.survey.asking import Asking
from coralbot.domain import Exclusion, Intent, Nominee, Person
from coralbot.domain.records import Considered, Decision, Listed, Showing, Wishes
from coralbot.domain.requests import Forecast

MAX_DROPPED_KEPT = 30
MAX_RUNNERS_UP_KEPT = 3
MAX_FALLBACK_REQUESTS = 2


class Visit:
    def __init__(
        self,
        conversation: Conversation,
        settings: InForce,
        intent: Intent,
        sources: Sources,
        labelling: Labelling,
        survey: Asking,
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

    def facts(self, is_asked: bool) -> Facts:
        talk, settings = self.conversation, self.settings
        return Facts(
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
    def wishes(self) -> Wishes:
        return self.conversation.thread.showing.wishes

    def act_unasked(self) -> None:
        """The comment first, so that it waits for nothing else."""
        facts = self.facts(is_asked=False)
        lineup = self.look(facts, self.wishes)
        self.show(facts, lineup, self.wishes)
        if nominees := unasked_requests(facts, lineup):
            self.request(nominees, facts.is_asked)
        if not reason_for_quiet(facts):
            self._labelling.update(self.conversation, facts, self._forecast)

    def request(self, nominees: Sequence[Nominee], is_asked: bool) -> list[Nominee]:
        """Request reviews, with the next candidates in place of any whom the forge refuses.

        Returns all who were tried. The comment changes only once someone else has been accepted.
        """
        talk, tried, wishes = self.conversation, list(nominees), self.wishes
        refused = talk.request(nominees)
        for _ in range(MAX_FALLBACK_REQUESTS):
            if not refused:
                break
            wishes = replace(wishes, refused=(*wishes.refused, *(each.key for each in refused)))
            facts = self.facts(is_asked)
            lineup = self._search(facts, wishes).lineup()
            seen = facts.engaged | {each.key for each in tried}
            if not (others := [each for each in lineup.nominees if each.key not in seen][: len(refused)]):
                break
            tried += others
            refused = talk.request(others)
            if len(refused) < len(others):
                _record(lineup, talk.decision)
                self.show(facts, lineup, wishes)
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

    def look(self, facts: Facts, wishes: Wishes) -> Lineup:
        """Whom it would name. Nothing is written."""
        if quiet := reason_for_quiet(facts):
            return Lineup(why_empty=quiet)
        lineup = self._search(facts, wishes).lineup()
        _record(lineup, self.conversation.decision)
        return lineup

    def inquire(self, login: str) -> Candidate:
        return self._search(self.facts(is_asked=True), self.wishes).inquire(login)

    def show(self, facts: Facts, lineup: Lineup, wishes: Wishes) -> bool:
        """Bring the comment up to date. Returns whether that took a write."""
        talk = self.conversation
        if lineup.why_empty and lineup.why_empty.is_abstention:
            talk.abstain(lineup.why_empty)
        if quiet := reason_for_quiet(facts):
            talk.decision.quiet = quiet
            return False
        forecast = self._labelling.showable(self._forecast, facts.pull.change.repo)
        plan = decide(facts, lineup, forecast)
        talk.decision.quiet = plan.quiet
        self.shown = [nominee.account.person for nominee in lineup.nominees]
        if plan.comment is not None:
            listed = tuple(Listed(each.key, each.graph_key, each.probability) for each in lineup.nominees)
            talk.show(plan.comment, plan.replaces, Showing(listed, facts.basis, wishes))
        elif facts.comment:
            talk.remember(showing=replace(talk.thread.showing, basis=facts.basis, wishes=wishes))
        return plan.comment is not None

    def _search(self, facts: Facts, wishes: Wishes) -> Search:
        return Search(self._sources, self.conversation.key, facts, wishes, self.conversation.is_shadow)

    @cached_property
    def _forecast(self) -> Forecast:
        if not self._may_forecast:
            return Forecast()
        talk = self.conversation
        return self._labelling.forecast(talk.pull.change, self.settings.policy.labels, talk.now)


def _record(lineup: Lineup, decision: Decision) -> None:
    chosen = {each.key for each in lineup.nominees}
    hidden = (f"named nobody for {team}" for team in lineup.hidden_teams)
    decision.actions += [action for action in hidden if action not in decision.actions]
    others = [each for each in lineup.candidates if each.exclusion or each.today.key not in chosen]
    decision.named = [
        Considered(each.key, each.account.person.login, each.probability, each.reason)
        for each in lineup.nominees
    ]
    decision.dropped = [
        Considered(each.today.key, each.today.login, each.probability, each.exclusion or Exclusion.LOWERED)
        for each in others
        if each.exclusion or each.is_lowered
    ][:MAX_DROPPED_KEPT]
    decision.runners_up = [
        Considered(each.today.key, each.today.login, each.probability, each.reason)
        for each in others
        if not (each.exclusion or each.is_lowered)
    ][:MAX_RUNNERS_UP_KEPT]
