"""Following up on one pull request: whose move it is, who is replaced or reminded, and when to look again.

A place that must be filled is stored before the first write, so a failed attempt is finished by the next.
"""

from collections.abc import Collection, Mapping
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

from msgspec import structs

from coralbot.bot.context import NEW_PULL_SECONDS, PullContext
from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.messages import replies
from coralbot.bot.reviewers.plan import next_to_ask, with_open_place
from coralbot.bot.reviewers.suggester import Suggester
from coralbot.bot.skip_rules import skip_reason
from coralbot.bot.writer import Plan, PullWriter, Reply
from coralbot.config.reviewers import Mode
from coralbot.domain import (
    DAY,
    HOUR,
    Access,
    Intent,
    Person,
    PullRequest,
    Request,
    Review,
    SkipReason,
    Timestamp,
)
from coralbot.domain.state import FollowUpKind, FollowUpState
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey

_SATURDAY = 5


# Each costs a check of an account.
MAX_FURTHER_CANDIDATES = 5


# There is one reminder, so it includes those who were asked just after the first.
MIN_SHARE_WAITED = 0.9


class StandingRequest(NamedTuple):
    """A standing request for someone's review, made on the forge or by a mention."""

    person: Person
    at: Timestamp
    is_by_bot: bool


def standing_requests(context: PullContext) -> dict[str, StandingRequest]:
    """Return the people who are requested or were asked by a mention, by key."""
    pull = context.pull
    latest = {request.user.key: request for request in pull.change.requests}
    requests = {person.key: StandingRequest(person, at, True) for person, at in context.mentioned.items()}
    for person in filter(pull.change.is_peer, pull.requested):
        made = latest.get(person.key, Request(person, pull.change.created_at))
        requests[person.key] = StandingRequest(person, made.at, made.by is not None and made.by.is_bot)
    return requests


def unanswered_requests(context: PullContext) -> list[StandingRequest]:
    """Return the standing requests with no review since. GitLab goes on listing those who have reviewed."""
    reviewed_at = {review.user.key: review.at for review in _reviews(context)}
    requests = standing_requests(context)
    return [each for key, each in requests.items() if key not in reviewed_at or reviewed_at[key] < each.at]


def removed_themselves(context: PullContext) -> list[Person]:
    """Return those who lately removed their own request, unless a person has asked someone else since."""
    pull, found = context.pull, dict[str, Person]()
    since = max(context.state.follow_up.ready_at or 0, context.now - NEW_PULL_SECONDS)
    for place, request in enumerate(pull.change.requests):
        removed_at, removed_by = request.removed_at, request.removed_by
        if removed_at is None or removed_at < since or not removed_by or removed_by.key != request.user.key:
            continue
        later = (each for each in pull.change.requests[place + 1 :] if each.at >= removed_at)
        if not any(each.by and not each.by.is_bot for each in later):
            found[request.user.key] = request.user
    settled = {*context.engaged, *context.state.posted.overrides.declined}
    return [person for key, person in found.items() if key not in settled and pull.change.is_peer(person)]


def holding_it_up(context: PullContext) -> dict[Person, Timestamp]:
    """Return the reviewers whose move it is, with the time since when it has been."""
    start, verdicts = context.state.follow_up.ready_at, _verdicts(context)
    if start is None:
        return {}
    objections = [review for review in verdicts if review.state == "changes_requested"]
    for review in objections:
        if (answered_at := _first_answer(context, review.user, review.at)) is None:
            return {}
        start = max(start, answered_at)

    asked = {each.person.key: (each.person, each.at) for each in unanswered_requests(context)}
    if not objections and _count_unasked_approvals(context, verdicts) >= len(asked):
        return {}
    gone = {*(person.key for person in context.pull.withdrawn), *context.state.posted.overrides.declined}
    asked = {each.user.key: (each.user, each.at) for each in objections if each.user.key not in gone} | asked

    waiting = {}
    for person, asked_at in asked.values():
        said = [each.at for each in context.pull.change.comments if each.user.key == person.key]
        is_talking = bool(said) and max(said) >= asked_at
        since = _first_answer(context, person, max(said)) if is_talking else asked_at
        if since is not None:
            waiting[person] = max(start, since)
    return waiting


def after_waiting(start: Timestamp, seconds: int, skip_weekends: bool) -> Timestamp:
    """Return when a wait ends. If weekends are skipped, they do not count, and it ends on none."""
    if not skip_weekends:
        return start + seconds
    while True:
        next_day = start - start % DAY + DAY
        if datetime.fromtimestamp(start, UTC).weekday() < _SATURDAY:
            if start + seconds < next_day:
                return start + seconds
            seconds -= next_day - start
        start = next_day


def _reviews(context: PullContext) -> list[Review]:
    """The reviews that count, oldest first."""
    counted = {person.key for person in context.reviewers}
    reviews = (review for review in context.pull.change.reviews if review.user.key in counted)
    return sorted(reviews, key=lambda review: review.at)


def _verdicts(context: PullContext) -> list[Review]:
    """Each reviewer's latest approval, request for changes or dismissed review."""
    return list({each.user.key: each for each in _reviews(context) if each.state != "commented"}.values())


def _count_unasked_approvals(context: PullContext, verdicts: list[Review]) -> int:
    """Count the approvals by people who were never asked, each of which stands in for someone who was."""
    asked = {*standing_requests(context), *(each.user.key for each in context.pull.change.requests)}
    return sum(1 for each in verdicts if each.state == "approved" and each.user.key not in asked)


def _first_answer(context: PullContext, reviewer: Person, after: Timestamp) -> Timestamp | None:
    """When the author next commented or pushed, or the reviewer was requested again."""
    pull, author = context.pull, context.pull.change.author
    times = [
        context.state.follow_up.pushed_at,
        *(each.at for each in pull.change.comments if author and each.user.key == author.key),
        *(each.at for each in pull.change.requests if each.user.key == reviewer.key),
    ]
    return min((at for at in times if at > after), default=None)


def plan_leaving(context: PullContext, person: Person, has_declined: bool, is_replaced: bool) -> Plan:
    """Plan to take someone off a pull request. It only stores what `fill_vacancies` then does."""
    posted, follow_up = context.state.posted, context.state.follow_up
    declined = tuple(dict.fromkeys((*posted.overrides.declined, person.key)))
    if is_replaced and person.key not in follow_up.leaving:
        follow_up = replace(
            follow_up,
            leaving=(*follow_up.leaving, person.key),
            vacancies=(*follow_up.vacancies, FollowUpKind.REPLACED),
        )
    return Plan(
        posted=structs.replace(posted, overrides=replace(posted.overrides, declined=declined)),
        follow_up=follow_up,
        declined=(person,) if has_declined else (),
    )


def fill_vacancies(
    context: PullContext, suggester: Suggester, writer: PullWriter, slow: Collection[str] = ()
) -> None:
    """Withdraw the requests of those who are leaving, and ask one person for each vacancy.

    Someone who knows the same files as the `slow` reviewers is preferred.
    """

    def current() -> PullContext:
        return replace(writer.context, is_asked=True, is_asked_by_member=context.is_asked_by_member)

    if leaving := writer.context.state.follow_up.leaving:
        requested = tuple(person for person in writer.context.pull.requested if person.key in leaving)
        writer.apply(Plan(removals=requested))
        writer.apply(Plan(follow_up=replace(writer.context.state.follow_up, leaving=())))
    while vacancies := writer.context.state.follow_up.vacancies:
        if skip_reason(current()) is None:
            _ask_next(current(), suggester, slow)
        # The writer drops a vacancy once someone has been asked.
        if writer.context.state.follow_up.vacancies == vacancies:
            if vacancies[0] is FollowUpKind.REPLACED:
                writer.apply(Plan(reply=Reply(replies.VACANCY_MARKER, replies.NOBODY_TO_HAND_ON_TO)))
            writer.apply(Plan(follow_up=replace(writer.context.state.follow_up, vacancies=vacancies[1:])))


def _ask_next(context: PullContext, suggester: Suggester, slow: Collection[str]) -> None:
    """Ask someone who is selected already if one fits, and otherwise add a name."""
    overrides = context.state.posted.overrides
    selection = suggester.select(context, overrides)
    files = {path for each in selection.reviewers if each.key in slow for path in each.files}
    chosen = next_to_ask(context, selection, files)
    if chosen is None:
        wider = with_open_place(context, overrides)
        others = suggester.look_further(context, replace(wider, extra=wider.extra + MAX_FURTHER_CANDIDATES))
        chosen = next_to_ask(context, others, files) or next_to_ask(context, others, set())
        if chosen and all(each.key != chosen.key for each in selection.reviewers):
            selection, overrides = suggester.add_to(selection, chosen), wider
    suggester.show_and_request(context, selection, overrides, [chosen] if chosen else [])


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
