"""Which candidates fill the places. One who is not yet checked is taken to be available."""

from collections.abc import Sequence

from coralbot.bot.context import PullContext
from coralbot.bot.reviewers.candidates import Candidate, OwnerMembers, PersonSet
from coralbot.domain import Access, Exclusion, SkipReason
from coralbot.domain.state import Overrides

# Beside a confident name, the others need only this share of `least_probability`.
RUNNER_UP_SHARE = 0.2
# The exclusions that a pull request's author cannot bring about.
UNAVAILABLE = frozenset(
    {
        *(Exclusion.GONE, Exclusion.INACTIVE, Exclusion.NO_ACCESS, Exclusion.NOT_A_MEMBER, Exclusion.REFUSED),
        *(Exclusion.OPTED_OUT, Exclusion.AWAY, Exclusion.AT_LIMIT, Exclusion.BUSY, Exclusion.NOT_RELEVANT),
    }
)


def select_reviewers(
    candidates: Sequence[Candidate],
    owners: Sequence[OwnerMembers],
    pool: PersonSet | None,
    context: PullContext,
    overrides: Overrides,
) -> list[Candidate]:
    """Fill the places with those already named, then any missing owners, then the rest. Best first."""
    available = [candidate for candidate in candidates if candidate.exclusion is None]
    available.sort(key=lambda candidate: candidate.is_lowered)
    chosen = _already_named(available, context, overrides)[
        : overrides.count and overrides.count + overrides.extra
    ]
    places = len(chosen) + _open_places(chosen, context, overrides)
    for each in owners:
        chosen += _approvers(each, available, chosen, context)
    if overrides.count is None:
        # Other reviewers cannot stand in for an owner, however many there are.
        engaged = sum(each.current.key in context.engaged for each in chosen)
        places = max(places, min(len(chosen), engaged + context.settings.reviewers.count))
    threshold = context.settings.reviewers.least_probability * _share_left(candidates, context)
    matches = _matches(available, threshold, overrides)
    supplied = [each for each in available if each.is_owner or pool is not None]
    chosen += [candidate for candidate in matches or supplied if candidate not in chosen]
    chosen = _within_name_cap(chosen, candidates, context)[:places]
    return [candidate for candidate in available if candidate in chosen]


def _within_name_cap(
    chosen: list[Candidate], candidates: Sequence[Candidate], context: PullContext
) -> list[Candidate]:
    if not context.are_names_capped:
        return chosen
    new = [each for each in chosen if not _was_named(each, context)]
    return [each for each in chosen if each not in new[_new_names_left(candidates, context) :]]


def _new_names_left(candidates: Sequence[Candidate], context: PullContext) -> int:
    """How many more people an outsider may be shown. Someone who cannot review gives their place back."""
    unavailable = {each.current.key for each in candidates if each.exclusion in UNAVAILABLE}
    return max(context.settings.reviewers.count - len(context.ever_named - unavailable), 0)


def _was_named(candidate: Candidate, context: PullContext) -> bool:
    graph_keys = (each.graph_key for each in context.state.posted.listed)
    return candidate.current.key in context.ever_named or candidate.person.key in graph_keys


def why_nobody(candidates: Sequence[Candidate], context: PullContext, overrides: Overrides) -> SkipReason:
    if not _open_places([], context, overrides):
        return SkipReason.ENOUGH
    if context.are_names_capped and not _new_names_left(candidates, context):
        return SkipReason.NAMES_CAPPED
    return (
        SkipReason.UNSURE
        if any(candidate.exclusion is None for candidate in candidates)
        else SkipReason.NOBODY
    )


def _already_named(
    available: Sequence[Candidate], context: PullContext, overrides: Overrides
) -> list[Candidate]:
    """The candidates who keep their places. Other pull requests shifting the ranking is no reason to swap."""
    posted = context.state.posted
    staying = [
        each
        for each in posted.listed
        if posted.fingerprint == context.fingerprint or each.key in context.engaged
    ]
    keys = {key for each in staying for key in (each.key, each.graph_key) if each.key not in overrides.passed}
    return [candidate for candidate in available if candidate.current.key in keys]


def _open_places(kept: Sequence[Candidate], context: PullContext, overrides: Overrides) -> int:
    """Count the open places. Present reviewers count against the setting, but not a command's number."""
    if overrides.count is not None:
        return overrides.count + overrides.extra - len(kept)
    waiting = sum(candidate.current.key not in context.engaged for candidate in kept)
    at_least = 1 if overrides.moved_by is not None and not kept else 0
    return max(context.settings.reviewers.count + overrides.extra - len(context.engaged) - waiting, at_least)


def _approvers(
    owners: OwnerMembers, available: Sequence[Candidate], chosen: Sequence[Candidate], context: PullContext
) -> list[Candidate]:
    if owners.group.is_optional:
        return []
    able = [each for each in available if each.current in owners.members and _may_approve(each)]
    present = {person.key for person in owners.members.all} & context.engaged
    present |= {each.current.key for each in chosen if each in able}
    lacking = max(owners.group.approvals - len(present), 0)
    return [each for each in able if each not in chosen][:lacking]


def _may_approve(candidate: Candidate) -> bool:
    return candidate.account is None or candidate.account.access is Access.WRITE


def _share_left(candidates: Sequence[Candidate], context: PullContext) -> float:
    """The share of all probability that is left once excluded candidates are taken out."""
    total = sum(each.probability or 0 for each in candidates)
    engaged = PersonSet((*context.pull.requested, *context.reviewers))
    gone = (
        each for each in candidates if (each.exclusion or each.is_lowered) and each.current not in engaged
    )
    return 1 - sum(each.probability or 0 for each in gone) / total if total else 1


def _matches(available: Sequence[Candidate], threshold: float, overrides: Overrides) -> list[Candidate]:
    """The candidates whom history suggests, if it is confident of any. `next` takes weaker ones too."""
    if overrides.moved_by is not None or overrides.extra:
        return list(available)
    ranked = [
        (each, each.probability) for each in available if each.probability is not None and not each.is_lowered
    ]
    if all(probability < threshold for _, probability in ranked):
        return []
    floor = 0 if overrides.count else threshold * RUNNER_UP_SHARE
    return [candidate for candidate, probability in ranked if probability >= floor]
