"""cHRev (Zanjani et al. 2016). It counts reviews, not review comments, which many histories lack."""

from collections import defaultdict
from dataclasses import dataclass, field

from coralbot.domain import DAY, Change
from coralbot.domain.relations import Relation
from coralbot.evaluation.acts import Act


@dataclass(slots=True)
class ReviewCounts:
    reviews: int = 0
    days: int = 0
    last_day: int = -1

    def add(self, day: int) -> None:
        self.reviews += 1
        self.days += day != self.last_day
        self.last_day = day


@dataclass(slots=True)
class FileReviews:
    everyone: ReviewCounts = field(default_factory=ReviewCounts)
    people: dict[str, ReviewCounts] = field(default_factory=lambda: defaultdict(ReviewCounts))


class Chrev:
    description = "each person's share of the reviews of these files, and how recent it is"

    def __init__(self) -> None:
        self._files: dict[tuple[str, str], FileReviews] = defaultdict(FileReviews)

    def observe(self, act: Act) -> None:
        if act.relation is Relation.REVIEWS:
            for file in self._files_of(act.change):
                file.everyone.add(act.at // DAY)
                file.people[act.person.key].add(act.at // DAY)

    def scores(self, change: Change, candidates: list[str]) -> list[float]:
        scores: dict[str, float] = defaultdict(float)
        for file in self._files_of(change):
            whole = file.everyone
            for person, own in file.people.items():
                recency = 1 / max(whole.last_day - own.last_day, 1)
                scores[person] += own.reviews / whole.reviews + own.days / whole.days + recency
        return [scores[person] for person in candidates]

    def _files_of(self, change: Change) -> list[FileReviews]:
        return [self._files[change.repo.key, path] for path in change.files]
