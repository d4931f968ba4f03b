"""Withdrawing a request, and asking the next person.

What is owed is stored before the first write, so an attempt that fails halfway is finished by the next.
"""

from collections.abc import Collection
from dataclasses import replace

from msgspec import structs

from coralbot.bot.context import PullContext
from coralbot.bot.messages import replies
from coralbot.bot.reviewers.plan import next_to_ask, with_open_place
from coralbot.bot.reviewers.suggester import Suggester
from coralbot.bot.skip_rules import skip_reason
from coralbot.bot.writer import Plan, PullWriter, Reply
from coralbot.domain import Person
from coralbot.domain.state import FollowUpKind

# Each costs a check of an account.
MAX_FURTHER_CANDIDATES = 5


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
