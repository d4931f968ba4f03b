"""Which candidates fill the places. One who is not yet checked is taken to be available."""

from collections.abc import Sequence

from coralbot.bot.context import PullContext
from coralbot.bot.reviewers.areas import Coverage
from coralbot.bot.reviewers.candidates import Candidate, PersonSet
from coralbot.domain import Exclusion, SkipReason
from coralbot.domain.choice import RUNNER_UP_SHARE, AreaKind, Choice, Chooser, Workload
from coralbot.domain.state import Overrides

# The exclusions that a pull request's author cannot bring about.
UNAVAILABLE = frozenset(
    {
        *(Exclusion.GONE, Exclusion.INACTIVE, Exclusion.NO_ACCESS, Exclusion.NOT_A_MEMBER, Exclusion.REFUSED),
        Exclusion.NEVER,
        *(Exclusion.OPTED_OUT, Exclusion.AWAY, Exclusion.AT_LIMIT, Exclusion.BUSY, Exclusion.NOT_RELEVANT),
    }
)


def select_reviewers(
    candidates: Sequence[Candidate],
    coverage: Coverage,
    load: Workload,
    context: PullContext,
    overrides: Overrides,
) -> dict[Candidate, Choice]:
    """Fill the places with those already named, then those needed, then the rest. In the order to ask."""
    settings = context.settings.reviewers
    usable = sorted((each for each in candidates if each.exclusion is None), key=lambda each: each.is_lowered)
    available = {each.person.key: each for each in usable}
    kept = _already_named(usable, context, overrides)[: _asked_count(overrides)]
    threshold = settings.least_probability * _share_left(candidates, context)
    chooser = Chooser(
        whole=coverage.whole(candidates),
        areas=coverage.areas(candidates),
        available=list(available),
        load=load,
        strength=settings.load_balancing,
        min_probability=settings.least_probability,
        kept=[each.person.key for each in kept],
        present=_present(candidates, context),
        departed=[each.person.key for each in candidates if each.exclusion is Exclusion.WITHDRAWN],
    )
    others = _matches(usable, threshold, overrides) or [each for each in usable if each.is_listed]
    wanted = {available[each.key]: each for each in chooser.by_priority(one.person.key for one in others)}

    places = len(kept) + _open_places(kept, context, overrides)
    if overrides.count is None:
        # Other reviewers cannot stand in for an owner or a requested team, however many there are.
        required = {
            each for each, choice in wanted.items() if _is_for(choice, AreaKind.OWNERS, AreaKind.TEAM)
        }
        required.update(kept)
        engaged = sum(each.current.key in context.engaged for each in required)
        places = max(places, min(len(required), engaged + settings.count))
    # A team that is requested after the comment takes a place from those who are only named.
    firm = [
        each
        for each, choice in wanted.items()
        if each.current.key in context.engaged or _is_for(choice, AreaKind.TEAM)
    ]
    chosen = _within_name_cap(list(dict.fromkeys((*firm, *wanted))), candidates, context)[:places]
    return {available[each.key]: each for each in chooser.in_order_to_ask(wanted[one] for one in chosen)}


def _is_for(choice: Choice, *kinds: AreaKind) -> bool:
    return choice.area is not None and choice.area.kind in kinds


def _present(candidates: Sequence[Candidate], context: PullContext) -> list[str]:
    """The keys of those who are requested or have reviewed: as candidates, where they are any."""
    people = {each.key: each for each in (*context.pull.requested, *context.reviewers)}
    records = [each for each in candidates if each.exclusion is not Exclusion.DUPLICATE]
    keys = []
    for key in sorted(context.engaged):
        same = PersonSet([people[key]] if key in people else [])
        theirs = (each.person.key for each in records if each.current.key == key or each.current in same)
        keys.append(next(theirs, key))
    return keys


def _asked_count(overrides: Overrides) -> int | None:
    return None if overrides.count is None else overrides.count + overrides.extra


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
    unavailable.update(context.state.posted.overrides.declined)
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
    by_key = {candidate.current.key: candidate for candidate in available}
    keys = (key for each in staying for key in (each.key, each.graph_key) if each.key not in overrides.passed)
    return [by_key[key] for key in dict.fromkeys(keys) if key in by_key]


def _open_places(kept: Sequence[Candidate], context: PullContext, overrides: Overrides) -> int:
    """Count the open places. Present reviewers count against the setting, but not a command's number."""
    if (count := _asked_count(overrides)) is not None:
        return count - len(kept)
    waiting = sum(candidate.current.key not in context.engaged for candidate in kept)
    at_least = 1 if overrides.moved_by is not None and not kept else 0
    count = context.settings.reviewers.count + overrides.extra
    return max(count - len(context.engaged) - waiting, at_least)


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
