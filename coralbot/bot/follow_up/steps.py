"""Following up on one pull request: who is replaced, who is reminded, and when to look again."""

from collections.abc import Mapping
from dataclasses import replace

from coralbot.bot.context import PullContext
from coralbot.bot.follow_up.handing_on import fill_vacancies, plan_leaving
from coralbot.bot.follow_up.waiting import (
    StandingRequest,
    after_waiting,
    holding_it_up,
    removed_themselves,
    unanswered_requests,
)
from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.reviewers.suggester import Suggester
from coralbot.bot.skip_rules import skip_reason
from coralbot.bot.writer import Plan, PullWriter
from coralbot.config.reviewers import Mode
from coralbot.domain import DAY, HOUR, Access, Intent, Person, PullRequest, SkipReason, Timestamp
from coralbot.domain.state import FollowUpKind, FollowUpState
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

# There is one reminder, so it includes those who were asked just after the first.
MIN_SHARE_WAITED = 0.9


def may_need_follow_up(state: BotState, key: PullKey, pull: PullRequest, now: Timestamp) -> bool:
    """Whether a passive event is worth reading the settings for."""
    states = (state.comments.get(key, is_shadow) for is_shadow in (False, True))
    return any(each.has_requested or each.follow_up != FollowUpState() for each in states) or any(
        state.preferences.get(person.key).is_absent(now) for person in pull.requested
    )


def plan_clock(context: PullContext) -> Plan:
    """Plan to note when the review began, and the latest push. The forges' replies give neither time.

    Only a pull request that is seen to open, reopen or become ready is timed, so older ones are left alone.
    """
    pull, settings, old = context.pull, context.settings, context.state.follow_up
    if pull.change.is_draft or pull.change.closed_at is not None:
        return Plan(follow_up=replace(old, ready_at=None, head_commit=""))
    if old.ready_at is None:
        is_timed = context.intent is Intent.SUGGEST and (settings.remind_seconds or settings.add_seconds)
        started = replace(old, ready_at=context.now, head_commit=pull.change.head_commit)
        return Plan(follow_up=started if is_timed else old)
    if pull.change.head_commit == old.head_commit:
        return Plan()
    pushed_at = min(context.now, pull.change.updated_at or context.now)
    return Plan(follow_up=replace(old, head_commit=pull.change.head_commit, pushed_at=pushed_at))


class FollowUps:
    """The unasked follow-ups on one pull request, during one event."""

    def __init__(self, state: BotState, cache: ForgeCache, suggester: Suggester, writer: PullWriter) -> None:
        self._state = state
        self._cache = cache
        self._suggester = suggester
        self._writer = writer

    def run(self, is_author_capped: bool) -> Timestamp | None:
        """Do what is due, and return when to look again if no event comes first."""
        reason = skip_reason(replace(self._context, intent=Intent.SUGGEST, is_author_capped=is_author_capped))
        if reason:
            return self._context.now + HOUR if reason is SkipReason.OUTSIDER_CAPPED else None
        self._pick_from_team()
        self._hand_on()
        times = self._remind(), self._add_reviewer()
        return min((at for at in times if at is not None), default=None)

    @property
    def _context(self) -> PullContext:
        return self._writer.context

    def _pick_from_team(self) -> None:
        """Ask a member of a team that was requested after the bot had found nobody."""
        context = self._context
        if context.settings.mode is not Mode.REQUEST or context.intent is not Intent.RECORD:
            return
        found_nobody = context.state.has_abstained and not context.state.has_requested
        if found_nobody and context.pull.requested_teams and not context.engaged and context.is_starting:
            self._suggester.suggest(context)

    def _hand_on(self) -> None:
        if self._context.settings.mode is Mode.REQUEST or self._context.state.has_requested:
            absent = [each.person for each in unanswered_requests(self._context) if self._has_left(each)]
            declined = removed_themselves(self._context)
            for person in (*declined, *absent):
                self._writer.apply(plan_leaving(self._context, person, person in declined, is_replaced=True))
        fill_vacancies(self._context, self._suggester, self._writer)

    def _has_left(self, request: StandingRequest) -> bool:
        """Whether someone opted out or went away. A request that a person made after that stands."""
        key = request.person.key
        since = self._state.preferences.absent_since(key, self._context.now)
        if since is None or key in self._context.state.posted.overrides.declined:
            return False
        return request.is_by_bot or request.at <= since

    def _remind(self) -> Timestamp | None:
        """Post the reminder if it is due, or return when it will be."""
        context, seconds = self._context, self._context.settings.remind_seconds
        if seconds is None or context.state.follow_up.has_reminded:
            return None
        waiting = self._present(holding_it_up(context))
        if not waiting:
            return None
        if self._due_at(min(waiting.values()), seconds) > context.now:
            return self._due_at(min(waiting.values()), seconds)

        waiting = self._with_accounts(waiting)
        busy = self._cache.busy(list(waiting)) if context.settings.reviewers.respect_busy else set()
        times = {each: self._due_at(at, seconds) for each, at in waiting.items() if each.key not in busy}
        if all(at > context.now for at in times.values()):
            return min([*times.values(), *([context.now + DAY] if busy else [])], default=None)
        nearly = int(seconds * MIN_SHARE_WAITED)
        overdue = tuple(each for each in times if self._due_at(waiting[each], nearly) <= context.now)
        self._writer.apply(Plan(reminder=overdue))
        return None

    def _add_reviewer(self) -> Timestamp | None:
        """Ask one more person if that is due, or return when it will be."""
        context, seconds = self._context, self._context.settings.add_seconds
        follow_up, waiting = context.state.follow_up, holding_it_up(context)
        if seconds is None or follow_up.has_added or not waiting:
            return None
        if (due_at := self._due_at(min(waiting.values()), seconds)) > context.now:
            return due_at
        self._writer.apply(
            Plan(follow_up=replace(follow_up, has_added=True, vacancies=(FollowUpKind.ADDED,)))
        )
        slow = [
            person.key for person, since in waiting.items() if self._due_at(since, seconds) <= context.now
        ]
        fill_vacancies(self._context, self._suggester, self._writer, slow)
        return None

    def _due_at(self, since: Timestamp, seconds: int) -> Timestamp:
        """When a wait ends. One that ended while the bot was down still waits for a weekday."""
        skip_weekends = self._context.settings.follow_up.skip_weekends
        end = max(after_waiting(since, seconds, skip_weekends), self._context.now)
        return after_waiting(end, 0, skip_weekends)

    def _present(self, waiting: Mapping[Person, Timestamp]) -> dict[Person, Timestamp]:
        """Leave out those who opted out or are erased, and count a wait from the end of an absence."""
        present = {}
        for person, since in waiting.items():
            preferences = self._state.preferences.get(person.key)
            if not (preferences.is_opted_out or self._state.people_file.erased.covers(person)):
                present[person] = max(since, preferences.away_until or 0)
        return present

    def _with_accounts(self, waiting: Mapping[Person, Timestamp]) -> dict[Person, Timestamp]:
        """Keep those who can still review, under the logins that they have today."""
        repo, outsiders = self._context.pull.change.repo, self._context.settings.reviewers.outsiders
        accounts = ((self._cache.account(repo, person), since) for person, since in waiting.items())
        return {
            account.person: since
            for account, since in accounts
            if account and account.is_active and account.access > Access.NONE
            if account.is_member or outsiders
        }
