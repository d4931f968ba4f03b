"""Everyone who might be named, from every source: the model, CODEOWNERS, pools and requested teams."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace

from coralbot.bot.messages.comment import LIFTED_REASON, OWNER_REASON, POOL_REASON, TEAM_REASON
from coralbot.domain import Account, Exclusion, Person, SelectedReviewer, SkipReason, Suggestion
from coralbot.domain.choice import AreaKind, Choice
from coralbot.domain.ranking import Ranking
from coralbot.domain.text import digest
from coralbot.domain.values import GIT_HOST
from coralbot.forges.codeowners import OwnerGroup

LOWERED_SHARE = 0.1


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
