"""The commands about a pull request's reviewers: suggest, next, why, assign and pass."""

import re
from dataclasses import replace

from msgspec import structs

from coralbot.bot.commands.command import RAN_BEFORE, Answer, Invocation, Unclear
from coralbot.bot.follow_up import fill_vacancies, plan_leaving, standing_requests
from coralbot.bot.messages import replies
from coralbot.bot.reviewers.candidates import Selection
from coralbot.bot.reviewers.plan import plan_skip
from coralbot.bot.skip_rules import skip_reason
from coralbot.bot.writer import Plan
from coralbot.config.reviewers import MAX_REVIEWERS
from coralbot.domain import SkipReason, Timestamp
from coralbot.domain.state import Overrides


def read_count(match: re.Match[str], _: Timestamp) -> int | None:
    if match[1] is None:
        return None
    if not 1 <= int(match[1]) <= MAX_REVIEWERS:
        raise Unclear(f"Ask for 1 to {MAX_REVIEWERS} reviewers.")
    return int(match[1])


def suggest(invocation: Invocation) -> Answer:
    context, count = invocation.context, invocation.argument
    if reason := skip_reason(context):
        return _skip(invocation, reason)
    if count and invocation.comment.is_by_outsider:
        count = min(count, context.settings.reviewers.count)
    overrides = context.state.posted.overrides
    overrides = replace(overrides, count=count or overrides.count)
    return _show(invocation, invocation.suggester.select(context, overrides), overrides)


def suggest_others(invocation: Invocation) -> Answer:
    context, note = invocation.context, invocation.comment.note
    if reason := skip_reason(context):
        return _skip(invocation, reason)
    overrides = context.state.posted.overrides
    shown = tuple(each.key for each in context.state.posted.listed)
    if overrides.moved_by != note.key:
        overrides = replace(overrides, passed=overrides.passed + shown, moved_by=note.key)
    selection = invocation.suggester.select(context, overrides)
    if shown and selection.why_empty is SkipReason.NOBODY:
        return Answer(replies.NONE_REMAIN, "ran, and found nobody else")
    if shown and selection.why_empty is SkipReason.NAMES_CAPPED:
        return _no_names(SkipReason.NAMES_CAPPED)
    return _show(invocation, selection, overrides, is_news=True)


def recall_others(invocation: Invocation) -> Answer:
    """Record that the stored names were passed over, and that the comment's present ones are unknown."""
    posted, note = invocation.context.state.posted, invocation.comment.note
    if posted.overrides.moved_by != note.key:
        passed = posted.overrides.passed + tuple(each.key for each in posted.listed)
        overrides = replace(posted.overrides, passed=passed, moved_by=note.key)
        invocation.writer.apply(Plan(posted=structs.replace(posted, listed=(), overrides=overrides)))
    return RAN_BEFORE


def explain(invocation: Invocation) -> Answer:
    """Say why one person is suggested, or is not."""
    context, login = invocation.context, invocation.argument
    if reason := skip_reason(context):
        return Answer(replies.no_names(reason))
    if not context.settings.reviewers.enabled:
        return Answer(replies.no_names(SkipReason.SWITCHED_OFF))
    candidate = invocation.suggester.check_candidate(context, login)
    is_listed = any(each.key == candidate.current.key for each in context.state.posted.listed)
    if invocation.comment.is_by_outsider and not is_listed:
        # Any other answer would tell who is in a team or a pool.
        return Answer(replies.MEMBERS_ONLY)
    if candidate.exclusion:
        return Answer(replies.why_excluded(login, candidate.exclusion))
    if not candidate.reason:
        return Answer(replies.why_unknown(login))
    reviewer = candidate.as_selected()
    return Answer(replies.why_named(reviewer) if is_listed else replies.why_not_picked(reviewer))


def assign(invocation: Invocation) -> Answer:
    """Request the people whom the comment names, which on a draft may be older than the last push."""
    context, suggester = invocation.context, invocation.suggester
    if _later_next_has_run(invocation):
        return Answer()
    if reason := skip_reason(context):
        return _skip(invocation, reason)
    posted = structs.replace(context.state.posted, fingerprint=context.fingerprint)
    as_read = replace(context, state=structs.replace(context.state, posted=posted))
    selection = suggester.select(as_read, posted.overrides)
    suggester.update_comment(context, selection, posted.overrides)
    if selection.why_empty:
        return _no_names(selection.why_empty)
    unasked = [each for each in selection.reviewers if each.key not in context.engaged]
    tried = suggester.request_reviews(context, selection, unasked)
    keys = {person.key for person in invocation.context.pull.requested}
    requested = {each.key: each for each in (*selection.reviewers, *tried) if each.key in keys}
    return Answer(
        replies.assigned(list(requested.values()), [each for each in unasked if each.key not in keys])
    )


def hand_on(invocation: Invocation) -> Answer:
    """Take the writer off the pull request. If they were asked to review it, ask the next person."""
    context, person = invocation.context, invocation.comment.author
    if context.pull.change.closed_at is not None:
        return _skip(invocation, SkipReason.CLOSED)
    posted, was_asked = context.state.posted, person.key in standing_requests(context)
    is_listed = any(each.key == person.key for each in posted.listed)
    if not (was_asked or is_listed or person.key in posted.overrides.declined):
        return invocation.decline(replies.NOT_A_REVIEWER, "refused: neither suggested nor requested")
    invocation.writer.apply(plan_leaving(context, person, has_declined=True, is_replaced=was_asked))
    fill_vacancies(invocation.context, invocation.suggester, invocation.writer)
    if any(each.key == person.key for each in invocation.context.state.posted.listed):
        invocation.suggester.replace_unavailable()
    return Answer()


def _later_next_has_run(invocation: Invocation) -> bool:
    """Whether an earlier attempt at this note got as far as a `next` below its `assign`."""
    names = [call.command.name for call in invocation.comment.calls]
    has_moved = invocation.context.state.posted.overrides.moved_by == invocation.comment.note.key
    return has_moved and "next" in names[names.index("assign") :]


def _show(
    invocation: Invocation, selection: Selection, overrides: Overrides, is_news: bool = False
) -> Answer:
    """Update the comment. A new one is its own answer, but an edit notifies nobody and needs a reply."""
    context = invocation.context
    was_written = invocation.suggester.update_comment(context, selection, overrides)
    if selection.why_empty:
        return _no_names(selection.why_empty)
    return Answer(replies.suggested(selection.reviewers, is_news or was_written) if context.comment else None)


def _skip(invocation: Invocation, reason: SkipReason) -> Answer:
    invocation.writer.apply(plan_skip(reason))
    return _no_names(reason)


def _no_names(reason: SkipReason) -> Answer:
    return Answer(replies.no_names(reason), f"ran, and named nobody, as {reason}")
