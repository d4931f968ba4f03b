"""Everyone who might be named, from every source, and the filter that each of them must pass."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from coralbot.bot.context import PullContext
from coralbot.bot.messages.comment import LIFTED_REASON, OWNER_REASON, POOL_REASON, TEAM_REASON
from coralbot.domain import Access, Account, Exclusion, Person, SelectedReviewer, SkipReason, Suggestion
from coralbot.domain.accounts import name_matches
from coralbot.domain.choice import AreaKind, Choice
from coralbot.domain.ranking import Ranking
from coralbot.domain.state import Overrides, Preferences
from coralbot.domain.text import digest
from coralbot.domain.values import GIT_HOST
from coralbot.forges.codeowners import OwnerGroup

LOWERED_SHARE = 0.1


# So many changes and comments, in a tenant with so many reviews, show that someone does not review.
MIN_ACTS_WITHOUT_REVIEW = 10
MIN_TENANT_REVIEWS = 50


class PersonSet:
    """A set of people that matches by id, and by login only where one side has no id."""

    def __init__(self, people: Iterable[Person]) -> None:
        self.all = list({person.key: person for person in people if person.host != GIT_HOST}.values())
        self._keys = {person.key for person in self.all}
        self._logins = {person.login.casefold() for person in self.all}
        self._bare_logins = {person.login.casefold() for person in self.all if person.id is None}

    def __contains__(self, person: Person) -> bool:
        logins = self._logins if person.id is None else self._bare_logins
        return person.key in self._keys or (person.host != GIT_HOST and person.login.casefold() in logins)


@dataclass(frozen=True)
class OwnerMembers:
    """A group of code owners, and the people whom it stands for."""

    group: OwnerGroup
    members: PersonSet


@dataclass(frozen=True)
class Candidate:
    """Someone who might be named, as their source knows them.

    Once checked they have an `account`, an `exclusion` or both.
    One who `is_lowered` has said that this area is not relevant to them.
    One who `is_listed` is an owner, or in a pool or a requested team.
    """

    person: Person
    probability: float | None = None
    reason: str = ""
    open_reviews: int = 0
    is_owner: bool = False
    is_listed: bool = False
    is_lowered: bool = False
    account: Account | None = None
    exclusion: Exclusion | None = None

    @property
    def current(self) -> Person:
        """The person as the forge knows them today, once their account has been read."""
        return self.account.person if self.account else self.person

    @property
    def is_checked(self) -> bool:
        return self.account is not None or self.exclusion is not None

    def as_selected(self) -> SelectedReviewer:
        assert self.account is not None
        share = LOWERED_SHARE if self.is_lowered else 1
        return SelectedReviewer(
            self.account, self.probability and share * self.probability, self.reason, self.person.key
        )

    def as_chosen(self, choice: Choice, ranking: Ranking) -> SelectedReviewer:
        """As selected, with their files, and with a reason that fits what they were picked for."""
        reason = ranking.reason_for(choice)
        reasons = [OWNER_REASON, reason] if reason and self.is_owner else [reason or self.reason]
        if choice.area and choice.area.kind is AreaKind.TEAM and TEAM_REASON not in reasons:
            reasons.insert(0, TEAM_REASON)
        if choice.is_lifted and choice.is_needed:
            reasons.append(LIFTED_REASON)
        return replace(
            self.as_selected(), reason="; ".join(reasons), files=choice.files, is_needed=choice.is_needed
        )


@dataclass(frozen=True)
class Selection:
    """The reviewers to name, or why there are none.

    `candidates` are all who were considered, best first.
    `hidden_teams` says, for each team that could not be expanded, why not.
    """

    reviewers: tuple[SelectedReviewer, ...] = ()
    owners: tuple[OwnerGroup, ...] = ()
    candidates: tuple[Candidate, ...] = ()
    why_empty: SkipReason | None = None
    are_owners_required: bool = False
    hidden_teams: tuple[str, ...] = ()


def gather_candidates(
    ranking: Ranking,
    owners: PersonSet,
    pooled: PersonSet,
    in_teams: PersonSet,
    load: Mapping[str, int],
    seed: int,
) -> list[Candidate]:
    """List the ranking, and then the owners and members whom it lacks, the least loaded first."""
    ranked = ranking.everyone
    known, listed = (
        PersonSet(each.person for each in ranked),
        PersonSet([*owners.all, *pooled.all, *in_teams.all]),
    )

    def from_history(suggestion: Suggestion) -> Candidate:
        person, is_owner = suggestion.person, suggestion.person in owners
        reason = f"{OWNER_REASON}; {suggestion.reason}" if is_owner else suggestion.reason
        return Candidate(
            person, suggestion.probability, reason, suggestion.open_reviews, is_owner, person in listed
        )

    def without_history(person: Person) -> Candidate:
        reason = OWNER_REASON if person in owners else POOL_REASON if person in pooled else TEAM_REASON
        return Candidate(person, reason=reason, is_owner=person in owners, is_listed=True)

    # Nothing else tells them apart, so each pull request gets another order.
    unranked = sorted(
        (person for person in listed.all if person not in known),
        key=lambda person: (load.get(person.key, 0), digest(seed, person.key)),
    )
    return [*map(from_history, ranked), *map(without_history, unranked)]


@dataclass(frozen=True)
class CandidateFacts:
    """What is known of a person apart from this pull request and their account."""

    preferences: Preferences
    open_reviews: int
    reviews: int
    other_acts: int
    tenant_reviews: int
    is_busy: bool = False
    has_declined: bool = False
    is_erased: bool = False
    is_co_author: bool = False
    is_pool_hidden: bool = False


def exclusion_of(
    candidate: Candidate,
    facts: CandidateFacts,
    context: PullContext,
    overrides: Overrides,
    pool: PersonSet | None,
) -> Exclusion | None:
    """Return why a candidate cannot be named. Until their account is read, only some reasons can be known.

    `pool` holds all who are in a pool for any of the files, and is None if some file is in no pool.
    """
    person, pull, preferences = candidate.current, context.pull, facts.preferences
    if facts.is_erased:
        return Exclusion.ERASED
    if barred := _bar_to_reviewing(candidate, context):
        return barred
    if facts.is_co_author:
        return Exclusion.CO_AUTHOR
    if person.key in overrides.declined and person.key not in context.engaged:
        return Exclusion.WITHDRAWN
    for listed in context.state.posted.listed:
        if person.key in (listed.key, listed.graph_key) and listed.key in context.engaged:
            # The bot's advice was taken, and the comment goes on saying what it was.
            return Exclusion.PASSED if listed.key in overrides.passed else None
    settings = context.settings.reviewers
    limits = [each for each in (preferences.most_open_reviews, settings.max_open) if each is not None]
    is_seen_often = facts.other_acts >= MIN_ACTS_WITHOUT_REVIEW and facts.tenant_reviews >= MIN_TENANT_REVIEWS
    is_outside_pool = pool is not None and person not in pool
    # The private reasons come last and together, so that no public one can tell them apart.
    rules = {
        Exclusion.REVIEWED: person in PersonSet(pull.change.reviewers),
        Exclusion.REQUESTED: person in PersonSet(pull.requested),
        Exclusion.WITHDRAWN: person in PersonSet(pull.withdrawn),
        Exclusion.PASSED: person.key in overrides.passed,
        Exclusion.REFUSED: person.key in overrides.refused,
        Exclusion.POOL_HIDDEN: is_outside_pool and facts.is_pool_hidden,
        Exclusion.OUTSIDE_POOL: is_outside_pool,
        Exclusion.NEVER_REVIEWS: is_seen_often and not facts.reviews,
        Exclusion.NOT_RELEVANT: facts.has_declined,
        Exclusion.NEVER: name_matches(person.login, *settings.never),
        Exclusion.OPTED_OUT: preferences.is_opted_out,
        Exclusion.AWAY: preferences.is_away(context.now),
        Exclusion.AT_LIMIT: any(facts.open_reviews >= limit for limit in limits),
        Exclusion.BUSY: facts.is_busy,
    }
    return next((exclusion for exclusion, applies in rules.items() if applies), None)


def _bar_to_reviewing(candidate: Candidate, context: PullContext) -> Exclusion | None:
    person, account, author = candidate.current, candidate.account, context.pull.change.author
    if person.is_bot:
        return Exclusion.BOT
    if author and person in PersonSet([author]):
        return Exclusion.AUTHOR
    if account is None:
        return None
    if not account.is_active:
        return Exclusion.INACTIVE
    if account.access is Access.NONE:
        return Exclusion.NO_ACCESS
    if not account.is_member and not context.settings.reviewers.outsiders:
        return Exclusion.NOT_A_MEMBER
    is_only_an_owner = candidate.is_owner and candidate.probability is None
    return Exclusion.CANNOT_APPROVE if is_only_an_owner and account.access < Access.WRITE else None
