"""TIE (Xia et al. 2015)."""

from collections import Counter, defaultdict
from math import exp, log, log1p

from coralbot.domain import DAY, Change
from coralbot.domain.relations import Relation
from coralbot.domain.words import words
from coralbot.evaluation.acts import Act
from coralbot.evaluation.baselines.paths import ReviewedPaths, shared_components

TEXT_WEIGHT = 0.3
PATH_WINDOW = 100 * DAY
# Adding a whole count would hand every long text to the busiest reviewer.
SMOOTHING = 0.1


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
        since = change.created_at - PATH_WINDOW
        paths = self._paths.similarity(change.files, candidates, [shared_components], since)[:, 0].tolist()
        return [
            TEXT_WEIGHT * by_text + (1 - TEXT_WEIGHT) * by_path
            for by_text, by_path in zip(self._posterior(change, candidates), _shares(paths), strict=True)
        ]

    def _posterior(self, change: Change, candidates: list[str]) -> list[float]:
        """Multinomial naive Bayes. Words never seen before are left out."""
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
