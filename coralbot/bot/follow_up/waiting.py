"""Whose move it is on a pull request, since when, and when a wait is over."""

from datetime import UTC, datetime
from typing import NamedTuple

from coralbot.bot.context import NEW_PULL_SECONDS, PullContext
from coralbot.domain import DAY, Person, Request, Review, Timestamp

_SATURDAY = 5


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
