"""RevFinder (Thongtanunam et al. 2015)."""

import numpy as np

from coralbot.domain import Change
from coralbot.domain.relations import Relation
from coralbot.evaluation.acts import Act
from coralbot.evaluation.baselines.paths import (
    ReviewedPaths,
    common_prefix,
    common_suffix,
    longest_run,
    longest_subsequence,
)

MEASURES = (common_prefix, common_suffix, longest_run, longest_subsequence)


class RevFinder:
    description = "who reviewed files with similar paths"

    def __init__(self) -> None:
        self._paths = ReviewedPaths()

    def observe(self, act: Act) -> None:
        if act.relation is Relation.REVIEWS:
            self._paths.add_review(act)

    def scores(self, change: Change, candidates: list[str]) -> list[float]:
        """Borda count: under each measure, a point for each person with a score that is no higher."""
        points = np.zeros(len(candidates))
        # Rounded, so that sums which differ only in their order of adding are ties.
        for scores in self._paths.similarity(change.files, candidates, MEASURES).round(9).T:
            points += np.searchsorted(np.sort(scores[scores > 0]), scores, side="right")
        return list(map(float, points))
