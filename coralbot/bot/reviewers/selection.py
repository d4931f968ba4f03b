"""Which candidates fill the places. One who is not yet checked is taken to be available."""

from collections.abc import Sequence

from coralbot.bot.context import PullContext
from coralbot.bot.reviewers.candidates import Candidate, OwnerMembers, PersonSet
from coralbot.domain import Access, SkipReason
from coralbot.domain.state import Overrides

# Beside a confident name, the others need only this share of `least_probability`.
COMPANIONS_SHARE = 0.2


def select_reviewers(
    candidates: Sequence[Candidate],
    owners: Sequence[OwnerMembers],
    pool: PersonSet | None,
    facts: PullContext,
    wishes: Overrides,
) -> list[Candidate]:
    """Those already named, then an owner for each approval that lacks one, then the rest. Best first."""
    available = [candidate for candidate in candidates if candidate.exclusion is None]
    available.sort(key=lambda candidate: candidate.is_lowered)
    chosen = _kept(available, facts, wishes)[: wishes.count]
    places = len(chosen) + _room(chosen, facts, wishes)
    for each in owners:
        chosen += _approvers(each, available, chosen, facts)
    if wishes.count is None:
        # Other reviewers cannot stand in for an owner, however many there are.
        engaged = sum(each.today.key in facts.engaged for each in chosen)
        places = max(places, min(len(chosen), engaged + facts.policy.reviewers.count))
    least = facts.policy.reviewers.least_probability * _share_left(candidates, facts)
    matches = _matches(available, least, wishes)
    supplied = [each for each in available if each.is_owner or pool is not None]
    chosen += [candidate for candidate in matches or supplied if candidate not in chosen]
    chosen = _within_name_cap(chosen, facts)[:places]
    return [candidate for candidate in available if candidate in chosen]


def _within_name_cap(chosen: list[Candidate], facts: PullContext) -> list[Candidate]:
    if facts.new_names_left is None:
        return chosen
    new = [each for each in chosen if not _was_named(each, facts)]
    return [each for each in chosen if each not in new[facts.new_names_left :]]


def _was_named(candidate: Candidate, facts: PullContext) -> bool:
    graph_keys = (each.graph_key for each in facts.thread.showing.listed)
    return candidate.today.key in facts.ever_named or candidate.person.key in graph_keys


def why_nobody(candidates: Sequence[Candidate], facts: PullContext, wishes: Overrides) -> SkipReason:
    if not _room([], facts, wishes):
        return SkipReason.ENOUGH
    if facts.new_names_left == 0:
        return SkipReason.NAMES_CAPPED
    return (
        SkipReason.UNSURE
        if any(candidate.exclusion is None for candidate in candidates)
        else SkipReason.NOBODY
    )


def _kept(available: Sequence[Candidate], facts: PullContext, wishes: Overrides) -> list[Candidate]:
    """Other pull requests shift the ranking and the load all day, which is no reason to swap names."""
    showing = facts.thread.showing
    staying = [each for each in showing.listed if showing.basis == facts.basis or each.key in facts.engaged]
    keys = {key for each in staying for key in (each.key, each.graph_key) if each.key not in wishes.passed}
    return [candidate for candidate in available if candidate.today.key in keys]


def _room(kept: Sequence[Candidate], facts: PullContext, wishes: Overrides) -> int:
    """Reviewers that it has already count against the setting, but not against what a command asks for."""
    if wishes.count is not None:
        return wishes.count - len(kept)
    waiting = sum(candidate.today.key not in facts.engaged for candidate in kept)
    at_least = 1 if wishes.moved_by is not None and not kept else 0
    return max(facts.policy.reviewers.count - len(facts.engaged) - waiting, at_least)


def _approvers(
    owners: OwnerMembers, available: Sequence[Candidate], chosen: Sequence[Candidate], facts: PullContext
) -> list[Candidate]:
    if owners.group.is_optional:
        return []
    able = [each for each in available if each.today in owners.members and _may_approve(each)]
    present = {person.key for person in owners.members.all} & facts.engaged
    present |= {each.today.key for each in chosen if each in able}
    lacking = max(owners.group.approvals - len(present), 0)
    return [each for each in able if each not in chosen][:lacking]


def _may_approve(candidate: Candidate) -> bool:
    return candidate.account is None or candidate.account.access is Access.WRITE


def _share_left(candidates: Sequence[Candidate], facts: PullContext) -> float:
    """When the favourite cannot review, someone else will, so the others are judged on what remains."""
    total = sum(each.probability or 0 for each in candidates)
    engaged = PersonSet((*facts.pull.requested, *facts.reviewers))
    gone = (each for each in candidates if (each.exclusion or each.is_lowered) and each.today not in engaged)
    return 1 - sum(each.probability or 0 for each in gone) / total if total else 1


def _matches(available: Sequence[Candidate], least: float, wishes: Overrides) -> list[Candidate]:
    """Those whom history suggests, if it is confident of any. `next` asks for weaker matches too."""
    if wishes.moved_by is not None:
        return list(available)
    ranked = [
        (each, each.probability) for each in available if each.probability is not None and not each.is_lowered
    ]
    if all(probability < least for _, probability in ranked):
        return []
    floor = 0 if wishes.count else least * COMPANIONS_SHARE
    return [candidate for candidate, probability in ranked if probability >= floor]
