"""Whoever has lately reviewed most in the repository."""

from coralbot.domain import DAY, Change, Timestamp
from coralbot.domain.relations import Relation
from coralbot.evaluation.acts import Act

HALF_LIFE = 45 * DAY


class MostActive:
    description = "whoever has lately reviewed most in the repository"

    def __init__(self) -> None:
        self._reviews: dict[tuple[str, str], tuple[float, Timestamp]] = {}

    def observe(self, act: Act) -> None:
        if act.relation is Relation.REVIEWS:
            repo, person = act.change.repo.key, act.person.key
            self._reviews[repo, person] = (self._decayed(repo, person, act.at) + 1, act.at)

    def scores(self, change: Change, candidates: list[str]) -> list[float]:
        repo = change.repo.key
        return [self._decayed(repo, person, change.created_at) for person in candidates]

    def _decayed(self, repo: str, person: str, now: Timestamp) -> float:
        count, at = self._reviews.get((repo, person), (0.0, now))
        return float(count * 0.5 ** ((now - at) / HALF_LIFE))
