"""Every figure of one evaluation, as values that the table, the JSON and the report all read."""

from collections.abc import Container
from dataclasses import asdict, dataclass
from typing import Any

from coralbot.evaluation.metrics import (
    MIN_SAMPLE,
    AskingOne,
    Calibration,
    LoadPoint,
    Outcomes,
    Prediction,
    Scores,
    asking_one,
    balanced,
    busiest_share,
    calibration,
    load_curve,
    outcomes,
    summarise,
)
from coralbot.evaluation.splits import Slices, Split, day_of, slice_test_set


@dataclass(frozen=True)
class Comparison:
    """Scores on all tested changes, and on three hard slices. A slice that is too small is None."""

    overall: Scores
    never_touched: Scores | None
    first_change: Scores | None
    new_to_author: Scores | None


@dataclass(frozen=True)
class RankerResult(Comparison):
    """One ranker's figures. `difference` is this ranker minus the first."""

    name: str
    busiest_share: float
    difference: Comparison | None
    repositories: dict[str, Scores]
    team_sizes: dict[str, Scores]
    periods: list[Scores]
    calibration: Calibration | None
    asking_one: AskingOne | None


@dataclass(frozen=True)
class Results:
    """A whole evaluation. `periods` holds first and last days, and `load_curve` is the first ranker's."""

    changes: int
    split: str
    validation: bool
    balance: float
    periods: list[tuple[str, str]]
    rankers: list[RankerResult]
    load_curve: list[LoadPoint]

    @property
    def first(self) -> RankerResult:
        return self.rankers[0]

    def to_json(self) -> dict[str, Any]:
        first = self.first
        headline = {"ranker": first.name, **asdict(first.overall), "busiest_share": first.busiest_share}
        return headline | asdict(self)


def measure(
    split: Split, unbalanced: dict[str, list[Prediction]], calibrated: Container[str], strength: float = 0
) -> Results:
    """Score each ranker's predictions, after balancing them at `strength`."""
    slices = slice_test_set(split)
    rankers: list[RankerResult] = []
    reference = None
    for name, predictions in unbalanced.items():
        scored = balanced(predictions, strength)
        rows = outcomes(scored)
        reference = rows if reference is None else reference
        result = RankerResult(
            **vars(_compare(rows, slices)),
            name=name,
            busiest_share=busiest_share(scored),
            difference=_compare(rows - reference, slices, lowest=-1) if rankers else None,
            repositories=_score_groups(rows, slices.repositories),
            team_sizes=_score_groups(rows, slices.team_sizes),
            periods=[summarise(rows[indices]) for indices in slices.periods],
            calibration=calibration(scored) if name in calibrated else None,
            asking_one=asking_one(scored),
        )
        rankers.append(result)
    tested = split.tested
    return Results(
        changes=len(split.history),
        split="random" if split.is_random else "time",
        validation=split.is_validation,
        balance=strength,
        periods=[(day_of(tested[indices[0]]), day_of(tested[indices[-1]])) for indices in slices.periods],
        rankers=rankers,
        load_curve=load_curve(unbalanced[rankers[0].name], strength),
    )


def _compare(rows: Outcomes, slices: Slices, lowest: float = 0) -> Comparison:
    def score(indices: list[int]) -> Scores | None:
        return summarise(rows[indices], lowest) if len(indices) >= MIN_SAMPLE else None

    return Comparison(
        overall=summarise(rows, lowest),
        never_touched=score(slices.never_touched),
        first_change=score(slices.first_change),
        new_to_author=score(slices.new_to_author),
    )


def _score_groups(rows: Outcomes, groups: dict[str, list[int]]) -> dict[str, Scores]:
    return {name: summarise(rows[indices]) for name, indices in groups.items() if len(indices) >= MIN_SAMPLE}
