"""Load balancing: among people who match about equally well, prefer the one who has less to do."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from math import exp, sqrt

from coralbot.domain.values import DAY

DEFAULT_STRENGTH = 0.35
TURN_PERIOD_SECONDS = 90 * DAY
MAX_TURNS = 500
"""Turns count for that period, and only the latest so many."""

TURN_WEIGHT = 3
WAITING_WEIGHT = 2
DECLINE_WEIGHT = 1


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
