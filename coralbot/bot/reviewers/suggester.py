"""The steps of suggesting reviewers, which events and commands share."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from coralbot.bot.context import PullContext
from coralbot.bot.labels import LabelPlanner
from coralbot.bot.pool import cached_property
from coralbot.bot.reviewers.candidates import Candidate, Selection
from coralbot.bot.reviewers.finder import CandidateSources, ReviewerFinder
from coralbot.bot.reviewers.plan import plan_comment, plan_skip, unasked_requests
from coralbot.bot.skip_rules import skip_reason
from coralbot.bot.writer import Plan, PullWriter
from coralbot.domain import Exclusion, Person, SelectedReviewer
from coralbot.domain.labels import Forecast
from coralbot.domain.state import CandidateRecord, Decision, Overrides

MAX_DROPPED_RECORDED = 30
MAX_RUNNERS_UP_RECORDED = 3
MAX_FALLBACK_REQUESTS = 2


class Suggester:
    """Selects, shows and requests reviewers on one pull request, during one event."""

    def __init__(
        self, sources: CandidateSources, labels: LabelPlanner, writer: PullWriter, may_forecast: bool
    ) -> None:
        self.named: list[Person] = []
        """The people of the latest selection that was shown."""
        self._sources = sources
        self._writer = writer
        self._labels = labels
        self._may_forecast = may_forecast

    @cached_property
    def forecast(self) -> Forecast:
        """The label model's forecast, computed only if it is needed."""
        return self._labels.forecast(self._writer.context) if self._may_forecast else Forecast()

    def select(self, context: PullContext, overrides: Overrides) -> Selection:
        """Choose the reviewers to suggest, without writing to the forge."""
        selection = self._finder(context, overrides).select()
        _record_selection(selection, self._writer.decision)
        return selection

    def look_further(self, context: PullContext, overrides: Overrides) -> Selection:
        """Return a selection that may not be shown, without recording it."""
        return self._finder(context, overrides).select()

    def add_to(self, selection: Selection, reviewer: SelectedReviewer) -> Selection:
        """Return a selection with one more name, and record it."""
        selection = replace(selection, reviewers=(*selection.reviewers, reviewer), why_empty=None)
        _record_selection(selection, self._writer.decision)
        return selection

    def check_candidate(self, context: PullContext, login: str) -> Candidate:
        return self._finder(context, context.state.posted.overrides).check_login(login)

    def update_comment(
        self, context: PullContext, selection: Selection, overrides: Overrides, asking: Collection[str] = ()
    ) -> bool:
        """Bring the comment up to date, and return whether that took a write."""
        forecast = self._labels.with_own_tags(self.forecast, context.pull.change.repo)
        plan = plan_comment(context, selection, overrides, forecast, asking)
        self._writer.apply(plan)
        self.named = [reviewer.account.person for reviewer in selection.reviewers]
        return plan.comment is not None

    def replace_unavailable(self) -> None:
        """Update the comment for someone who became unavailable here, where it changes only when asked."""
        context = replace(self._writer.context, is_asked=True)
        if context.comment is None or context.is_capped:
            return
        if reason := skip_reason(context):
            self._writer.apply(plan_skip(reason))
        else:
            overrides = context.state.posted.overrides
            self.update_comment(context, self.select(context, overrides), overrides)

    def suggest(self, context: PullContext) -> None:
        """Name reviewers unasked, and request those whom the mode calls for."""
        overrides = context.state.posted.overrides
        selection = self.select(context, overrides)
        self.show_and_request(context, selection, overrides, unasked_requests(context, selection))

    def show_and_request(
        self,
        context: PullContext,
        selection: Selection,
        overrides: Overrides,
        asking: Sequence[SelectedReviewer],
    ) -> None:
        """Write the comment first, so that it waits for nothing. It is corrected if a request is refused."""
        self.update_comment(context, selection, overrides, [each.key for each in asking])
        self.request_reviews(context, selection, asking, may_mention=True)

    def request_reviews(
        self,
        context: PullContext,
        selection: Selection,
        reviewers: Sequence[SelectedReviewer],
        may_mention: bool = False,
    ) -> list[SelectedReviewer]:
        """Request reviews, with the next candidates in place of any whom the forge refuses.

        Returns everyone who was tried. The names change only once a replacement has been accepted.
        """

        def current() -> PullContext:
            return replace(self._writer.context, is_asked_by_member=context.is_asked_by_member)

        def accepted() -> list[str]:
            return [each.key for each in tried if each.account.person in current().pull.requested]

        tried, refused = list(reviewers), self._request(reviewers)
        overrides = current().state.posted.overrides
        for _ in range(MAX_FALLBACK_REQUESTS):
            if not refused:
                break
            overrides = replace(overrides, refused=(*overrides.refused, *(each.key for each in refused)))
            others = self.look_further(current(), overrides)
            seen = current().engaged | {each.key for each in tried}
            replacements = [each for each in others.reviewers if each.key not in seen][: len(refused)]
            tried += replacements
            wanted, refused = refused, self._request(replacements)
            if added := [each.account.person for each in replacements if each not in refused]:
                selection = others
                _record_selection(selection, self._writer.decision)
                self.update_comment(current(), selection, overrides, accepted())
                self._writer.record_requests(added)
            elif current().pull.requested:
                # The forge limits how many can review.
                if may_mention and self._writer.may_be_full:
                    self._writer.apply(Plan(mentions=tuple(each.account.person for each in wanted)))
                break
        posted = current().state.posted
        if any((each.key in posted.requested) != (each.key in accepted()) for each in tried):
            self.update_comment(current(), selection, posted.overrides, accepted())
        return tried

    def _request(self, reviewers: Sequence[SelectedReviewer]) -> list[SelectedReviewer]:
        """Request reviews, and return the reviewers whom the forge refused."""
        self._writer.apply(Plan(requests=tuple(each.account.person for each in reviewers)))
        return [each for each in reviewers if each.account.person not in self._writer.context.pull.requested]

    def _finder(self, context: PullContext, overrides: Overrides) -> ReviewerFinder:
        return ReviewerFinder(self._sources, self._writer.key, context, overrides)


def _record_selection(selection: Selection, decision: Decision) -> None:
    """Note who was named and who was passed over, for `coralbot explain`."""

    def record(candidate: Candidate, why: str) -> CandidateRecord:
        return CandidateRecord(candidate.current.key, candidate.current.login, candidate.probability, why)

    hidden = (f"named nobody for {team}" for team in selection.hidden_teams)
    decision.actions += [action for action in hidden if action not in decision.actions]
    decision.named = [
        CandidateRecord(each.key, each.account.person.login, each.probability, each.reason)
        for each in selection.reviewers
    ]
    selected = {each.key for each in selection.reviewers}
    others = [each for each in selection.candidates if each.exclusion or each.current.key not in selected]
    dropped = [each for each in others if each.exclusion or each.is_lowered][:MAX_DROPPED_RECORDED]
    runners_up = [each for each in others if not (each.exclusion or each.is_lowered)]
    decision.dropped = [record(each, each.exclusion or Exclusion.LOWERED) for each in dropped]
    decision.runners_up = [record(each, each.reason) for each in runners_up[:MAX_RUNNERS_UP_RECORDED]]
