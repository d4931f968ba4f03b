"""The five published rules: most active, cHRev, RevFinder, TIE and WhoDo."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field
from math import exp, log, log1p

import numpy as np

from coralbot.domain import DAY, Change, Timestamp
from coralbot.domain.relations import Relation, folder_of
from coralbot.domain.words import words
from coralbot.evaluation.baselines.paths import (
    ReviewedPaths,
    common_prefix,
    common_suffix,
    longest_run,
    longest_subsequence,
    shared_components,
)
from coralbot.evaluation.splits import Act

HALF_LIFE_SECONDS = 45 * DAY
ALL_REPOS = ""

MEASURES = (common_prefix, common_suffix, longest_run, longest_subsequence)
TEXT_WEIGHT = 0.3
PATH_WINDOW_SECONDS = 100 * DAY
# Adding a whole count would hand every long text to the busiest reviewer.
SMOOTHING = 0.1
Place = tuple[str, str]


class MostActive:
    description = "whoever has lately reviewed most in the repository"

    def __init__(self) -> None:
        self._reviews: dict[tuple[str, str], tuple[float, Timestamp]] = {}

    def observe(self, act: Act) -> None:
        if act.relation is Relation.REVIEWS:
            person = act.person.key
            for repo in (act.change.repo.key, ALL_REPOS):
                self._reviews[repo, person] = (self._decayed(repo, person, act.at) + 1, act.at)

    def usual_shares(self, people: list[str], now: Timestamp) -> dict[str, float]:
        """Return each person's share of these people's recent reviews, in all repositories."""
        counts = {person: self._decayed(ALL_REPOS, person, now) for person in people}
        total = sum(counts.values()) or 1
        return {person: count / total for person, count in counts.items()}

    def scores(self, change: Change, candidates: list[str]) -> list[float]:
        repo = change.repo.key
        return [self._decayed(repo, person, change.created_at) for person in candidates]

    def _decayed(self, repo: str, person: str, now: Timestamp) -> float:
        count, at = self._reviews.get((repo, person), (0.0, now))
        return float(count * 0.5 ** ((now - at) / HALF_LIFE_SECONDS))


@dataclass(slots=True)
class ReviewCounts:
    reviews: int = 0
    days: int = 0
    last_day: int = -1

    def add(self, day: int) -> None:
        self.reviews += 1
        if day != self.last_day:
            self.days += 1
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


class RevFinder:
    description = "who reviewed files with similar paths"

    def __init__(self) -> None:
        self._paths = ReviewedPaths()

    def observe(self, act: Act) -> None:
        if act.relation is Relation.REVIEWS:
            self._paths.add_review(act)

    def scores(self, change: Change, candidates: list[str]) -> list[float]:
        """Return Borda counts: under each measure, a point for each person who scores no higher."""
        points = np.zeros(len(candidates))
        # Rounded, so that sums which differ only in their order of adding are ties.
        for scores in self._paths.similarity(change.files, candidates, MEASURES).round(9).T:
            points += np.searchsorted(np.sort(scores[scores > 0]), scores, side="right")
        return list(map(float, points))


class Tie:
    description = "naive Bayes on the text, mixed with recently reviewed paths"

    def __init__(self) -> None:
        self._paths = ReviewedPaths()
        self._reviews: Counter[str] = Counter()
        self._words: dict[str, Counter[str]] = defaultdict(Counter)
        self._word_total: Counter[str] = Counter()
        self._vocabulary: set[str] = set()

    def observe(self, act: Act) -> None:
        if act.relation is Relation.REVIEWS:
            person, text = act.person.key, _words_of(act.change)
            self._paths.add_review(act)
            self._reviews[person] += 1
            self._words[person].update(text)
            self._word_total[person] += len(text)
            self._vocabulary.update(text)

    def scores(self, change: Change, candidates: list[str]) -> list[float]:
        since = change.created_at - PATH_WINDOW_SECONDS
        paths = self._paths.similarity(change.files, candidates, [shared_components], since)[:, 0].tolist()
        return [
            TEXT_WEIGHT * by_text + (1 - TEXT_WEIGHT) * by_path
            for by_text, by_path in zip(self._posterior(change, candidates), _shares(paths), strict=True)
        ]

    def _posterior(self, change: Change, candidates: list[str]) -> list[float]:
        """Return the posterior of multinomial naive Bayes, leaving out unknown words."""
        text = Counter(word for word in _words_of(change) if word in self._vocabulary)
        logs = {person: self._log_joint(person, text) for person in candidates if self._reviews[person]}
        best = max(logs.values(), default=0)
        return _shares([exp(logs[person] - best) if person in logs else 0 for person in candidates])

    def _log_joint(self, person: str, text: Counter[str]) -> float:
        seen = self._words[person]
        evidence = sum(count * log1p(seen[word] / SMOOTHING) for word, count in text.items() if word in seen)
        size = self._word_total[person] + SMOOTHING * len(self._vocabulary)
        return log(self._reviews[person]) + evidence - text.total() * log(size or 1)


def _words_of(change: Change) -> list[str]:
    return words(f"{change.title}\n{change.body}")


def _shares(scores: list[float]) -> list[float]:
    total = sum(scores) or 1
    return [score / total for score in scores]


class WhoDo:
    description = "who wrote and reviewed these files and folders, often and lately"

    def __init__(self) -> None:
        self._acts: dict[Place, dict[tuple[str, Relation], tuple[int, Timestamp]]] = defaultdict(dict)

    def observe(self, act: Act) -> None:
        if act.relation is Relation.COMMENTS_ON:
            return
        role = (act.person.key, act.relation)
        for place in _places(act.change):
            count, _ = self._acts[place].get(role, (0, 0))
            self._acts[place][role] = (count + 1, act.at)

    def scores(self, change: Change, candidates: list[str]) -> list[float]:
        scores: dict[str, float] = defaultdict(float)
        for place in _places(change):
            for (person, _), (count, latest) in self._acts[place].items():
                scores[person] += count / max((change.created_at - latest) / DAY, 1)
        return [scores[person] for person in candidates]


def _places(change: Change) -> list[Place]:
    """Return the files and the folders that hold them, each once."""
    repo = change.repo.key
    folders = dict.fromkeys(folder_of(path) + "/" for path in change.files)
    return [(repo, name) for name in (*change.files, *folders)]
