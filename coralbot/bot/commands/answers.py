"""What each command does.

To add one: read it in `parsing`, list it in `AboutChange` or `AboutSelf` there, and give it a case
in `answer`. A note that fails halfway is run again, so whatever it does must be safe to repeat.
"""

from dataclasses import dataclass, replace
from typing import assert_never

from coralbot.bot.commands import parsing
from coralbot.bot.commands.rules import CommandComment
from coralbot.bot.context import skip_reason
from coralbot.bot.messages import replies, survey
from coralbot.bot.reviewers.candidates import Selection
from coralbot.bot.visit import Visit
from coralbot.domain import SkipReason
from coralbot.domain.state import Overrides


@dataclass(frozen=True)
class Answer:
    """`outcome` is for the operator."""

    reply: str | None = None
    outcome: str = "ran"
    is_understood: bool = True


def answer(command: parsing.Command, order: CommandComment, visit: Visit) -> Answer:
    match command:
        case parsing.Suggest(count):
            if count and order.is_by_outsider:
                count = min(count, visit.settings.policy.reviewers.count)
            return _suggest(visit, replace(visit.wishes, count=count or visit.wishes.count))
        case parsing.Next():
            return _next(visit, order.note.key)
        case parsing.Why(login):
            return Answer(_why(visit, login, order.is_by_outsider))
        case parsing.Assign():
            return Answer() if _has_moved_on(command, order, visit) else _assign(visit)
        case parsing.Help():
            return Answer(parsing.HELP + parsing.SURVEY_HELP * visit.survey.is_enabled)
        case parsing.Away(wording=wording):
            return Answer(outcome=f"stored, until the end of {wording}")
        case parsing.OptOut() | parsing.OptIn() | parsing.Back() | parsing.Limit() | parsing.SurveyOff():
            return Answer(outcome="stored")
        case parsing.SurveyOn() | parsing.Feedback():
            return _for_survey(command, order, visit)
        case parsing.Unclear(hint):
            return _declined(visit, hint, "not understood")
    assert_never(command)


def _declined(visit: Visit, hint: str, outcome: str) -> Answer:
    return Answer(None if visit.conversation.has_said(hint) else hint, outcome, is_understood=False)


def _for_survey(command: parsing.SurveyOn | parsing.Feedback, order: CommandComment, visit: Visit) -> Answer:
    """No outcome tells what was answered, since decisions outlive a withdrawal."""
    if not visit.survey.is_enabled:
        return _declined(visit, survey.SWITCHED_OFF, "refused: the survey is switched off")
    if isinstance(command, parsing.Feedback):
        given = command.relevance, command.stock_reason, command.reason
        if not visit.survey.answer(order.author, order.note, given, visit.facts(is_asked=True).files):
            return _declined(visit, survey.NOT_ASKED, "refused: they have no question here")
    elif not visit.survey.join(order.author, order.note, is_guest=not order.is_by_member):
        return Answer(outcome="refused: the consent's wording could not be shown", is_understood=False)
    return Answer(outcome="stored")


def _suggest(visit: Visit, wishes: Overrides) -> Answer:
    return _present(visit, visit.look(visit.facts(is_asked=True), wishes), wishes)


def _present(visit: Visit, selection: Selection, wishes: Overrides, has_moved: bool = False) -> Answer:
    """A new comment is its own answer. An edit notifies nobody, and may be far up the page."""
    facts = visit.facts(is_asked=True)
    is_news = visit.show(facts, selection, wishes) or has_moved
    if selection.why_empty:
        return _no_names(selection.why_empty)
    return Answer(replies.suggested(selection.reviewers, is_news) if facts.comment else None)


def _next(visit: Visit, note_id: int) -> Answer:
    wishes, facts = visit.wishes, visit.facts(is_asked=True)
    shown = tuple(each.key for each in facts.thread.showing.listed)
    if wishes.moved_by != note_id:
        wishes = replace(wishes, passed=wishes.passed + shown, moved_by=note_id)
    selection = visit.look(facts, wishes)
    if shown and selection.why_empty is SkipReason.NOBODY:
        return Answer(replies.NONE_REMAIN, "ran, and found nobody else")
    if shown and selection.why_empty is SkipReason.NAMES_CAPPED:
        return _no_names(selection.why_empty)
    return _present(visit, selection, wishes, has_moved=True)


def _has_moved_on(command: parsing.Command, order: CommandComment, visit: Visit) -> bool:
    """Whether an earlier attempt at this note got as far as a `next` below this command."""
    below = order.commands[order.commands.index(command) :]
    return visit.wishes.moved_by == order.note.key and parsing.Next() in below


def _assign(visit: Visit) -> Answer:
    """Its writer means the names that they have read, which on a draft may be older than the last push."""
    facts, talk = visit.facts(is_asked=True), visit.conversation
    as_read = replace(facts.thread, showing=replace(facts.thread.showing, basis=facts.basis))
    selection = visit.look(replace(facts, thread=as_read), visit.wishes)
    visit.show(facts, selection, visit.wishes)
    if selection.why_empty:
        return _no_names(selection.why_empty)
    unasked = [reviewer for reviewer in selection.reviewers if reviewer.key not in facts.engaged]
    tried = visit.request(unasked, is_asked=True) if unasked else []
    keys = {person.key for person in talk.pull.requested}
    requested = [each for each in dict.fromkeys([*selection.reviewers, *tried]) if each.key in keys]
    return Answer(replies.assigned(requested, [reviewer for reviewer in unasked if reviewer.key not in keys]))


def _why(visit: Visit, login: str, is_for_outsider: bool) -> str:
    facts = visit.facts(is_asked=True)
    if quiet := skip_reason(facts):
        return replies.no_names(quiet)
    if not facts.policy.reviewers.enabled:
        return replies.no_names(SkipReason.SWITCHED_OFF)
    candidate = visit.inquire(login)
    is_listed = any(each.key == candidate.today.key for each in facts.thread.showing.listed)
    if is_for_outsider and not is_listed:
        # Any other answer would tell who is in a team or a pool.
        return replies.MEMBERS_ONLY
    if candidate.exclusion:
        return replies.why_excluded(login, candidate.exclusion)
    if not candidate.reason:
        return replies.why_unknown(login)
    reviewer = candidate.as_selected()
    return replies.why_named(reviewer) if is_listed else replies.why_not_picked(reviewer)


def _no_names(reason: SkipReason) -> Answer:
    return Answer(replies.no_names(reason), f"ran, and named nobody, as {reason}")
