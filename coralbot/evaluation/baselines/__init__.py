"""Published rules for suggesting reviewers, to compare with. docs/benchmarks.md describes them."""

from collections.abc import Callable, Sequence
from typing import Protocol

from coralbot.domain import DAY, Change, Person, Suggestion, Timestamp
from coralbot.evaluation.baselines.rules import Chrev, MostActive, RevFinder, Tie, WhoDo
from coralbot.evaluation.metrics import RANKED, Prediction
from coralbot.evaluation.splits import Act, acts_before_each, as_opened

IDLE_AFTER_SECONDS = 90 * DAY


class Baseline(Protocol):
    """A rule that learns from a stream of acts, and scores candidates."""

    description: str

    def observe(self, act: Act) -> None:
        """Learn from one act. Acts come in time order."""

    def scores(self, change: Change, candidates: list[str]) -> Sequence[float]:
        """Return a score of zero or more for each `Person.key`."""


BASELINES: dict[str, type[Baseline]] = {
    "most-active": MostActive,
    "revfinder": RevFinder,
    "chrev": Chrev,
    "whodo": WhoDo,
    "tie": Tie,
}


class ActivePeople:
    """The people who have acted recently, and so may be suggested."""

    def __init__(self) -> None:
        self.people: dict[str, Person] = {}
        self._last_act: dict[str, Timestamp] = {}
        self.activity = MostActive()

    def observe(self, act: Act) -> None:
        key = act.person.key
        self.people[key] = act.person
        self._last_act[key] = act.at
        self.activity.observe(act)

    def candidates(self, change: Change) -> list[str]:
        """Return the candidates in tie-breaking order: by recent reviews here, then by last act."""
        author = change.author and change.author.key
        since = change.created_at - IDLE_AFTER_SECONDS
        active = [key for key, at in self._last_act.items() if at >= since and key != author]
        activity = dict(zip(active, self.activity.scores(change, active), strict=True))
        return sorted(active, key=lambda key: (-activity[key], -self._last_act[key], key))


def predict(
    name: str, history: list[Change], tested: list[Change], progress: Callable[[int], object] = lambda _: None
) -> list[Prediction]:
    """Replay a baseline. A suggestion's `probability` is only its share of the candidates' scores."""
    baseline, active = BASELINES[name](), ActivePeople()
    predictions = []
    for acts, change in acts_before_each(history, tested):
        for act in acts:
            active.observe(act)
            baseline.observe(act)
        candidates = active.candidates(change)
        scores = baseline.scores(as_opened(change), candidates)
        total = sum(scores) or 1
        best = sorted(zip(candidates, scores, strict=True), key=lambda pair: -pair[1])[:RANKED]
        shares = active.activity.usual_shares(candidates, change.created_at)
        suggestions = [
            Suggestion(active.people[key], score / total, "", usual_share=shares[key]) for key, score in best
        ]
        predictions.append(Prediction(change, suggestions))
        progress(1)
    return predictions
