"""Replaying a history through the code that serves, with models refitted on the past as time goes on."""

from bisect import bisect_left
from collections.abc import Callable, Iterator
from functools import cached_property, partial
from itertools import islice

import numpy as np

from coralbot.domain import LATEST_TIME, Change, Suggestion, Timestamp, UserError
from coralbot.domain.relations import NodeKind
from coralbot.evaluation import baselines
from coralbot.evaluation.baselines import IDLE_AFTER_SECONDS
from coralbot.evaluation.metrics import RANKED, Prediction
from coralbot.evaluation.splits import Split
from coralbot.models.reviewers.coral import Coral
from coralbot.models.reviewers.ranker import Ranker, may_review
from coralbot.models.reviewers.recommender import ranking_from
from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import newest_event
from coralbot.training import require_torch
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.recipes import PUBLISHED

MODELS = {
    "coralbot": "the Coral network, tuned as time goes on",
    "no-coral": "the same network with its graph layers off, refitted as time goes on",
    "untrained": "the Coral network with the shipped weights, as before any training",
    "coral-published": "Coral alone, as published",
    "coral-published-bare": "Coral as published, with no words or files",
    "coral-published-words": "Coral as published, with words but no files",
    "coral-published-files": "Coral as published, with files but no words",
}
CALIBRATED = {"coralbot", "no-coral", "untrained"}
CORAL_ALONE = {
    "coral-published": PUBLISHED,
    "coral-published-bare": PUBLISHED.without(NodeKind.WORD, NodeKind.FILE),
    "coral-published-words": PUBLISHED.without(NodeKind.FILE),
    "coral-published-files": PUBLISHED.without(NodeKind.WORD),
}

# Models are refitted when the history has grown by this share, and by at least this many changes.
REFIT_GROWTH = 0.06
REFIT_CHANGES = 150

Rank = Callable[[Change], Prediction]

DESCRIPTIONS = MODELS | {name: rule.description for name, rule in baselines.BASELINES.items()}


class Replay:
    """A replay of the bot's own models. In a random split they see all but the tested changes."""

    def __init__(
        self,
        history: list[Change],
        tested: list[Change],
        random_split: bool = False,
        with_areas: bool = False,
    ) -> None:
        hidden = set(tested) if random_split else set()
        self._history = [change for change in history if not hidden or change not in hidden]
        self._tested = tested
        self._random_split = random_split
        self._with_areas = with_areas

    @cached_property
    def _past(self) -> HistoryView:
        graph = Graph.open()
        graph.put_changes(self._history)
        return HistoryView(graph)

    def predict(self, name: str, progress: Callable[[int], object] = lambda _: None) -> list[Prediction]:
        if name != "untrained":
            require_torch(f"The ranker {name}", "Without it, use `--ranker untrained`.")
        predictions = []
        for fitted_at, changes in self._periods():
            rank = self._fit(name, fitted_at)
            for change in changes:
                predictions.append(rank(change))
                progress(1)
        return predictions

    def _periods(self) -> Iterator[tuple[Timestamp, list[Change]]]:
        """Yield the tested changes in runs, each with the moment at which its models are fitted."""
        if self._random_split:
            yield newest_event(self._past.graph) + 1, self._tested
            return
        opened = sorted(change.created_at for change in self._history)
        waiting = self._tested
        while waiting:
            known = bisect_left(opened, waiting[0].created_at)
            due = known + max(REFIT_CHANGES, int(known * REFIT_GROWTH))
            until = opened[due] if due < len(opened) else LATEST_TIME
            count = max(1, sum(change.created_at <= until for change in waiting))
            yield waiting[0].created_at, waiting[:count]
            waiting = waiting[count:]

    def _fit(self, name: str, before: Timestamp) -> Rank:
        if name == "untrained":
            return partial(self._rank, Ranker())
        from coralbot.training.reviewers.coral_fit import fit_coral
        from coralbot.training.reviewers.ranker_fit import fit_ranker, fit_without_graph_layers

        if recipe := CORAL_ALONE.get(name):
            fit = fit_coral(self._past.coral_graph(recipe, before), recipe)
            return partial(self._rank_by_coral, fit.coral if fit else None)
        if name == "no-coral":
            return partial(self._rank, fit_without_graph_layers(self._past, before))
        return partial(self._rank, fit_ranker(self._past, before).ranker)

    def _rank(self, ranker: Ranker, change: Change) -> Prediction:
        if self._with_areas:
            ranking = ranking_from(self._past.graph, ranker, change, change.created_at, RANKED)
            return Prediction(change, list(ranking.suggestions), ranking)
        evidence = self._past.evidence(self._past.at_opening(change))
        ranked = ranker.rank(evidence, self._past.person_of) if evidence else ()
        return Prediction(change, [suggestion for _, suggestion in islice(ranked, RANKED)])

    def _rank_by_coral(self, coral: Coral | None, change: Change) -> Prediction:
        """Rank by equation 7, leaving out those who have not reviewed recently."""
        if coral is None:
            return Prediction(change, [])
        query = self._past.at_opening(change)
        active = np.intersect1d(
            coral.people, self._past.reviewers_between(query.now - IDLE_AFTER_SECONDS, query.now)
        )
        best = active[np.argsort(-coral.score(query, active), kind="stable")]
        people = (self._past.person_of(node) for node in best.tolist())
        ranked = [Suggestion(person, 0, "") for person in people if may_review(person, change.author)]
        return Prediction(change, ranked[:RANKED])


def check_names(names: list[str], is_random: bool) -> None:
    """Raise UserError for a ranker that cannot run, before any time is spent on the others."""
    for name in names:
        if name not in DESCRIPTIONS:
            raise UserError(f"There is no ranker {name!r}. The rankers are: {', '.join(DESCRIPTIONS)}.")
        if is_random and name not in CORAL_ALONE:
            raise UserError(
                f"{name} cannot use --split random, since it ranks from what came before each change. "
                f"Choose with --ranker from: {', '.join(CORAL_ALONE)}."
            )


class Rankers:
    """Every ranker that can be replayed on a split, by name: the bot's models and the baselines."""

    def __init__(self, split: Split, with_areas: bool = False) -> None:
        self._split = split
        self._replay = Replay(split.history, split.tested, split.is_random, with_areas)

    def predict(self, name: str, progress: Callable[[int], object]) -> list[Prediction]:
        if name in baselines.BASELINES:
            return baselines.predict(name, self._split.history, self._split.tested, progress)
        return self._replay.predict(name, progress)
