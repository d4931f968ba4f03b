"""Choosing people who together cover a change, and preferring the less busy among those who match equally.

People are given by `Person.key`.
"""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from enum import Enum, StrEnum, auto
from functools import cached_property
from math import exp, sqrt
from typing import NamedTuple

from coralbot.domain.values import DAY

DEFAULT_STRENGTH = 0.35
TURN_PERIOD_SECONDS = 90 * DAY
MAX_TURNS = 500
"""Turns count for that period, and only the latest so many."""

TURN_WEIGHT = 3
WAITING_WEIGHT = 2
DECLINE_WEIGHT = 1


DEFAULT_MIN_PROBABILITY = 0.1
# Beside a confident name, the others need this share of the minimum probability.
RUNNER_UP_SHARE = 0.5
# Someone covers an area with this share of its best person's probability.
MIN_SHARE_TO_COVER = 0.5
# Every member of a pool or team counts as this share of its best, so that load can reach them all.
MIN_MEMBER_SHARE = 0.25


@dataclass(frozen=True)
class Workload:
    """What has lately been asked of people, by `Person.key`. A turn is being named first, or requested."""

    usual_shares: Mapping[str, float] = field(default_factory=dict)
    """Each person's share of the recent reviews."""
    turns: Sequence[str] = ()
    """Who took each turn, oldest first."""
    waiting: Mapping[str, int] = field(default_factory=dict)
    """Requests that have no answer yet, including those that are being sent."""
    open_reviews: Mapping[str, int] = field(default_factory=dict)
    """Those, and the open pull requests that the person has reviewed."""
    declines: Mapping[str, int] = field(default_factory=dict)

    @cached_property
    def last_turns(self) -> dict[str, int]:
        """The index of each person's latest turn."""
        return {key: index for index, key in enumerate(self.turns)}

    @cached_property
    def _turn_counts(self) -> Counter[str]:
        return Counter(self.turns)

    def excess_turns(self, key: str) -> float:
        """How far a person's turns exceed their usual share, in standard deviations of such a count."""
        usual = self.usual_shares.get(key, 0) * len(self.turns)
        return max(self._turn_counts[key] - usual, 0) / sqrt(usual + 1)


def best_balanced(probabilities: Mapping[str, float], load: Workload, strength: float) -> str:
    """Return whose probability is highest once lowered for load. Among equals the first wins."""
    # Relative to the others, so that one strength suits a quiet and a busy team.
    spread = sqrt(sum(load.waiting.get(key, 0) for key in probabilities) / len(probabilities) + 1)
    # A request that waits was usually a turn too, so only the larger of the two counts.
    burdens = {
        key: max(TURN_WEIGHT * load.excess_turns(key), WAITING_WEIGHT * load.waiting.get(key, 0) / spread)
        + DECLINE_WEIGHT * load.declines.get(key, 0)
        for key in probabilities
    }
    least = min(burdens.values())
    return max(probabilities, key=lambda key: probabilities[key] * exp(strength * (least - burdens[key])))


class Strategy(StrEnum):
    """How one of a pool's members is picked."""

    BEST = "best"
    LEAST_LOADED = "least_loaded"
    ROUND_ROBIN = "round_robin"


class AreaKind(Enum):
    """Why some files call for a person."""

    TEAM = auto()
    STACK = auto()
    OWNERS = auto()
    FILES = auto()
    REVERT = auto()


@dataclass(frozen=True, eq=False)
class Area:
    """Files that call for a person, with each person's probability of reviewing them.

    Any of `members` covers it, and nobody else. With None, history says who does. Only areas of the kind
    `FILES` never overlap.
    """

    files: tuple[str, ...]
    probabilities: Mapping[str, float]
    kind: AreaKind = AreaKind.FILES
    members: Collection[str] | None = None
    strategy: Strategy = Strategy.BEST
    approvals: int = 1

    def admits(self, key: str) -> bool:
        return self.members is None or key in self.members


class Choice(NamedTuple):
    """A chosen person, with the `area` that they were picked for, if any.

    One who `is_lifted` was preferred to a closer match, and one who `is_leading` is for the whole change.
    """

    key: str
    files: tuple[str, ...] = ()
    is_needed: bool = False
    area: Area | None = None
    is_lifted: bool = False
    is_leading: bool = False


@dataclass(frozen=True)
class Chooser:
    """Chooses from `available`, whose order settles ties.

    `kept` are already named, in that order, and `present` are already requested or reviewing.
    `departed` were asked and left. Their areas need someone new, even where others know a little of them.
    """

    whole: Area
    areas: Sequence[Area]
    available: Sequence[str]
    load: Workload = field(default_factory=Workload)
    strength: float = DEFAULT_STRENGTH
    min_probability: float = DEFAULT_MIN_PROBABILITY
    kept: Sequence[str] = ()
    present: Sequence[str] = ()
    departed: Sequence[str] = ()

    def by_priority(self, others: Iterable[str]) -> list[Choice]:
        """List everyone worth a place, so that cutting the list short loses the least. `others` come last."""
        picks = self._needed()
        for area in self._of_kind(AreaKind.REVERT):
            if not any(map(area.admits, (*picks, *self.present))) and (choice := self._pick(area, picks)):
                picks[choice.key] = choice._replace(is_needed=False)
        # Even where someone else covers an area, its best person is named.
        for area in self._of_kind(AreaKind.FILES):
            for key in self._contenders(area)[:1]:
                picks.setdefault(key, Choice(key, area=area))
        keys = dict.fromkeys((*self.kept, *picks, *others))
        return [self._with_files(picks.get(key, Choice(key))) for key in keys if key in self.available]

    def in_order_to_ask(self, choices: Iterable[Choice]) -> list[Choice]:
        """Put the needed people first. While nobody is present, the very first is needed in any case."""

        kept = {key: index for index, key in enumerate(self.kept)}

        def place(choice: Choice) -> tuple[int, ...]:
            if not choice.is_needed or choice.area is None:
                return 3, self.available.index(choice.key)
            if choice.area.kind in (AreaKind.TEAM, AreaKind.STACK):
                return (0,)
            if choice.is_leading:
                return (1,)
            return 2, kept.get(choice.key, len(kept)), -len(choice.files)

        ordered = sorted(choices, key=place)
        if ordered and not self.present:
            ordered[0] = ordered[0]._replace(is_needed=True)
        return ordered

    def _needed(self) -> dict[str, Choice]:
        """Pick for teams and stacks, then for owners, then for the whole, then for each area that is left."""
        picks: dict[str, Choice] = {}
        for area in self._of_kind(AreaKind.TEAM, AreaKind.STACK):
            self._fill(area, picks)
        leaders = list(picks)
        for area in self._of_kind(AreaKind.OWNERS):
            self._fill(area, picks)
        parts = self._of_kind(AreaKind.FILES)
        if not leaders and not self.present and all(area.members is None for area in parts):
            leaders = self._lead(picks)
        # These answer for the area that they know best, even if others know it better.
        for key in self.present:
            if own := self._best_area(key):
                picks.setdefault(key, Choice(key, is_needed=True, area=own))
        taken = {self._best_area(key) for key in (*leaders, *self.present)}
        for area in parts:
            if area not in taken:
                self._fill(area, picks)
        return picks

    def _lead(self, picks: dict[str, Choice]) -> list[str]:
        """Pick the first person for the whole change, who may be an owner that is needed anyway."""
        owner = next((key for key in picks if self._covers(key, self.whole)), None)
        choice = picks[owner] if owner and not self.kept else self._pick(self.whole, ())
        if choice is None:
            return []
        picks[choice.key] = picks.get(choice.key, choice)._replace(is_leading=True)
        return [choice.key]

    def _fill(self, area: Area, picks: dict[str, Choice]) -> None:
        """Add as many people as the area still lacks."""
        people = {key: Choice(key) for key in self.present} | picks
        covering = [key for key, choice in people.items() if self._answers_for(choice, area)]
        for key in covering[: area.approvals]:
            picks.setdefault(key, Choice(key, is_needed=True, area=area))
        for _ in range(area.approvals - len(covering)):
            choice = self._pick(area, (*picks, *covering))
            if choice is None:
                return
            picks[choice.key] = choice

    def _pick(self, area: Area, taken: Collection[str]) -> Choice | None:
        """Pick one person. Whoever is already named keeps their role, however the load has shifted."""
        contenders = [key for key in self._contenders(area) if key not in taken]
        if not contenders:
            return None
        staying = (
            key
            for key in self.kept
            if key in contenders
            and (area is self.whole or self._covers(key, area) or self._best_area(key) is area)
        )
        key = next(staying, None) or self._by_strategy(area, contenders)
        is_lifted = area.probabilities.get(key, 0) < area.probabilities.get(contenders[0], 0)
        return Choice(key, is_needed=True, area=area, is_lifted=is_lifted)

    def _by_strategy(self, area: Area, contenders: list[str]) -> str:
        if area.strategy is Strategy.ROUND_ROBIN:
            return min(contenders, key=lambda key: self.load.last_turns.get(key, -1))
        if area.strategy is Strategy.LEAST_LOADED:
            # Outside `request` mode nothing may be open, and then members take turns.
            open_reviews, last_turns = self.load.open_reviews, self.load.last_turns
            return min(contenders, key=lambda key: (open_reviews.get(key, 0), last_turns.get(key, -1)))
        probabilities, load = {key: area.probabilities.get(key, 0) for key in contenders}, self.load
        if area.members is not None:
            probabilities = _with_floor(probabilities)
            shares = _with_floor({key: load.usual_shares.get(key, 0) for key in contenders})
            load = replace(load, usual_shares=shares)
        return best_balanced(probabilities, load, self.strength)

    def _contenders(self, area: Area) -> list[str]:
        """The available people who could be picked for an area, best first."""
        chances, threshold = area.probabilities, self._threshold(area)
        ranked = sorted(filter(area.admits, self.available), key=lambda key: -chances.get(key, -1))
        if area.members is not None:
            return ranked
        if not ranked or chances.get(ranked[0], -1) < threshold:
            return []
        return [key for key in ranked if chances.get(key, -1) >= threshold * RUNNER_UP_SHARE]

    def _threshold(self, area: Area) -> float:
        """The minimum probability, lowered by the share that belongs to people who cannot be chosen."""
        left = sum(area.probabilities.get(key, 0) for key in dict.fromkeys((*self.available, *self.present)))
        return (
            self.min_probability * left / sum(area.probabilities.values()) if left else self.min_probability
        )

    def _answers_for(self, choice: Choice, area: Area) -> bool:
        """Whether someone covers an area, or was picked in place of a closer match who does."""
        if self._covers(choice.key, area):
            return True
        if not choice.is_needed or choice.area is None or _is_only_an_owner(choice):
            return False
        own = self._best_area(choice.key) if choice.area.kind is not AreaKind.FILES else choice.area
        closest = self._contenders(own)[:1] if own and area.kind is AreaKind.FILES else []
        return area.admits(choice.key) and any(self._covers(key, area) for key in closest)

    def _covers(self, key: str, area: Area) -> bool:
        if area.members is not None and area.kind is not AreaKind.FILES:
            return key in area.members
        return area.admits(key) and self._share_of_best(key, area) >= MIN_SHARE_TO_COVER

    def _share_of_best(self, key: str, area: Area) -> float:
        """A person's probability over that of the area's best. Where nobody is likely, all are equal."""
        rivals = filter(area.admits, (*self.available, *self.departed))
        best = max((area.probabilities.get(each, 0) for each in rivals), default=0)
        if not best or best < self._threshold(area) or area.strategy is not Strategy.BEST:
            return 1
        return area.probabilities.get(key, 0) / best

    def _best_area(self, key: str) -> Area | None:
        admitting = [area for area in self._of_kind(AreaKind.FILES) if area.admits(key)]
        return max(admitting, key=lambda area: area.probabilities.get(key, 0), default=None)

    def _with_files(self, choice: Choice) -> Choice:
        """Add the files that a person was picked for, and any others that they cover."""
        own = [area for area in self._of_kind(AreaKind.FILES) if self._answers_for(choice, area)]
        if choice.area and _is_only_an_owner(choice):
            own = [choice.area]
        elif choice.area and choice.area.kind is AreaKind.FILES and choice.area is not self.whole:
            own.append(choice.area)
        elif best := self._best_area(choice.key):
            own.append(best)
        return choice._replace(files=tuple(sorted({path for area in own for path in area.files})))

    def _of_kind(self, *kinds: AreaKind) -> list[Area]:
        return [area for area in self.areas if area.kind in kinds]


def _with_floor(values: Mapping[str, float]) -> dict[str, float]:
    floor = (max(values.values()) or 1) * MIN_MEMBER_SHARE
    return {key: max(value, floor) for key, value in values.items()}


def _is_only_an_owner(choice: Choice) -> bool:
    return choice.area is not None and choice.area.kind is AreaKind.OWNERS and not choice.is_leading
