"""Whether a candidate is no worse than the current model and the untrained default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from coralbot.storage.model_registry import GateMetric, ModelState
from coralbot.training.holdout import MIN_VALIDATION_CHANGES

# A shortfall is put down to luck within this many standard errors: a one-sided test at 5%.
NOISE_MARGIN = 1.645
# However steady it is, a smaller shortfall is forgiven. However few changes judge, a larger one is not.
NEGLIGIBLE = 0.01
MAX_LOSS = 0.05


@dataclass(frozen=True)
class GateScores:
    """One measure on each judging change, for each contender. `current` is empty where there is none."""

    candidate: Sequence[float]
    current: Sequence[float]
    default: Sequence[float]
    is_error: bool = False


@dataclass(frozen=True)
class Verdict:
    state: ModelState
    note: str
    figures: dict[str, GateMetric] = field(default_factory=dict)


def verdict_on(measures: Mapping[str, GateScores]) -> Verdict:
    figures = {name: _figure(marks) for name, marks in measures.items() if len(marks.candidate)}
    for name, marks in measures.items():
        if len(marks.candidate) >= MIN_VALIDATION_CHANGES and (fault := _fault(name, marks)):
            return Verdict(ModelState.REFUSED, fault, figures)
    counts = [len(marks.candidate) for marks in measures.values()]
    if min(counts) < MIN_VALIDATION_CHANGES:
        note = (
            f"a verdict needs {MIN_VALIDATION_CHANGES} changes newer than both models, "
            f"and there are {min(counts)}"
        )
        return Verdict(ModelState.UNJUDGED, note, figures)
    return Verdict(ModelState.LIVE, f"it was no worse on {max(counts)} newer changes", figures)


def _fault(name: str, marks: GateScores) -> str | None:
    for rival, theirs in (("the current model", marks.current), ("the untrained default", marks.default)):
        if not len(theirs):
            continue
        gains = np.subtract(marks.candidate, theirs) * (-1 if marks.is_error else 1)
        forgiven = np.clip(NOISE_MARGIN * gains.std(ddof=1) / np.sqrt(len(gains)), NEGLIGIBLE, MAX_LOSS)
        if not gains.mean() >= -forgiven:
            return (
                f"its {name} was {np.mean(marks.candidate):.3f} against {np.mean(theirs):.3f} "
                f"for {rival}, on {len(gains)} newer changes"
            )
    return None


def _figure(marks: GateScores) -> GateMetric:
    def mean(values: Sequence[float]) -> float:
        return round(float(np.mean(values)), 4)

    current = mean(marks.current) if len(marks.current) else None
    return GateMetric(len(marks.candidate), mean(marks.candidate), current, mean(marks.default))
