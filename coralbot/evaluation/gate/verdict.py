"""Whether a candidate is no worse than the current model and the untrained default."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from coralbot.storage.registry import Figure, State
from coralbot.training.holdout import FEWEST_JUDGES

# A shortfall is put down to luck within this many standard errors: a one-sided test at 5%.
LUCK = 1.645
# However steady it is, a smaller shortfall is forgiven. However few changes judge, a larger one is not.
NEGLIGIBLE = 0.01
INTOLERABLE = 0.05


@dataclass(frozen=True)
class Marks:
    """One measure on each judging change, for each contender. `current` is empty where there is none."""

    candidate: Sequence[float]
    current: Sequence[float]
    default: Sequence[float]
    is_error: bool = False


@dataclass(frozen=True)
class Verdict:
    state: State
    note: str
    figures: dict[str, Figure] = field(default_factory=dict)


def verdict_on(measures: Mapping[str, Marks]) -> Verdict:
    figures = {name: _figure(marks) for name, marks in measures.items() if len(marks.candidate)}
    for name, marks in measures.items():
        if len(marks.candidate) >= FEWEST_JUDGES and (fault := _fault(name, marks)):
            return Verdict(State.REFUSED, fault, figures)
    counts = [len(marks.candidate) for marks in measures.values()]
    if min(counts) < FEWEST_JUDGES:
        note = f"a verdict needs {FEWEST_JUDGES} changes newer than both models, and there are {min(counts)}"
        return Verdict(State.UNJUDGED, note, figures)
    return Verdict(State.LIVE, f"it was no worse on {max(counts)} newer changes", figures)


def _fault(name: str, marks: Marks) -> str | None:
    for rival, theirs in (("the current model", marks.current), ("the untrained default", marks.default)):
        if not len(theirs):
            continue
        gains = np.subtract(marks.candidate, theirs) * (-1 if marks.is_error else 1)
        forgiven = np.clip(LUCK * gains.std(ddof=1) / np.sqrt(len(gains)), NEGLIGIBLE, INTOLERABLE)
        if not gains.mean() >= -forgiven:
            return (
                f"its {name} was {np.mean(marks.candidate):.3f} against {np.mean(theirs):.3f} "
                f"for {rival}, on {len(gains)} newer changes"
            )
    return None


def _figure(marks: Marks) -> Figure:
    def mean(values: Sequence[float]) -> float:
        return round(float(np.mean(values)), 4)

    current = mean(marks.current) if len(marks.current) else None
    return Figure(len(marks.candidate), mean(marks.candidate), current, mean(marks.default))
