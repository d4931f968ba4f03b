"""Results as text for a terminal."""

from collections.abc import Iterable, Sequence
from itertools import islice

from tabulate import tabulate

from coralbot.domain.text import printable
from coralbot.evaluation.metrics import FIGURES, MIN_SAMPLE, AskingOne, Calibration, Scores
from coralbot.evaluation.results import Comparison, RankerResult, Results

HEADINGS = ("top-1", "top-3", "top-5", "top-7", "MRR")
MAX_REPOSITORIES = 10


def as_text(results: Results) -> str:
    first = results.first
    parts = [_introduction(results), _accuracy(results.rankers)]
    if len(results.rankers) > 1:
        parts.append(_differences(results.rankers))
    parts.append(_slices(first))
    if first.asking_one:
        parts.append(_asking_one(results.rankers))
    if first.calibration:
        parts.append(_calibration(first.calibration))
    return "\n\n".join(parts)


def _introduction(results: Results) -> str:
    kind = "Validated on" if results.validation else "Tested"
    lines = [
        f"{kind} {results.first.overall.n:,} of {results.changes:,} changes, "
        f"opened from {results.periods[0][0]} to {results.periods[-1][1]}. Ranges are 95% intervals."
    ]
    if results.split == "random":
        lines.append("The split is random, so rankers saw the future. Expect less in real use.")
    if results.balance:
        lines.append(f"Rankings are balanced for load at strength {results.balance:g}.")
    return "\n".join(lines)


def _accuracy(rankers: list[RankerResult]) -> str:
    rows = []
    for ranker in rankers:
        intervals = ranker.overall.intervals.values()
        rows.append([ranker.name, *_figures(ranker.overall), _figure(ranker.busiest_share)])
        rows.append(["", *(f"{_figure(low)}-{_figure(high)}" for low, high in intervals), ""])
    return _table(["ranker", *HEADINGS, "busiest"], rows)


def _differences(rankers: list[RankerResult]) -> str:
    rows = [
        [ranker.name, label, *(_difference(scores, figure) for figure in ("top1", "top3", "mrr"))]
        for ranker in rankers
        if (both := ranker.difference)
        for label, scores in [("all", both.overall), *_hard_slices(both)]
    ]
    return _table([f"minus {rankers[0].name}", "changes", "top-1", "top-3", "MRR"], rows)


def _slices(ranker: RankerResult) -> str:
    groups = [(f"team of {size}", scores) for size, scores in ranker.team_sizes.items()]
    groups += _hard_slices(ranker)
    if any(scores.n < ranker.overall.n for scores in ranker.repositories.values()):
        groups += islice(ranker.repositories.items(), MAX_REPOSITORIES)
    rows = [[printable(name), f"{scores.n:,}", *_figures(scores)] for name, scores in groups]
    left_out = len(ranker.repositories) - MAX_REPOSITORIES
    note = f"\nSmaller repositories ({left_out:,}) are in --json and --report." if left_out > 0 else ""
    note += f"\nSlices with fewer than {MIN_SAMPLE} tested changes are left out."
    return _table([f"{ranker.name} by slice", "changes", *HEADINGS], rows) + note


def _hard_slices(comparison: Comparison) -> list[tuple[str, Scores]]:
    slices = {
        "author's first change": comparison.first_change,
        "reviewers new to the author": comparison.new_to_author,
        "never touched the files": comparison.never_touched,
    }
    return [(label, scores) for label, scores in slices.items() if scores]


def _asking_one(rankers: list[RankerResult]) -> str:
    scored = {ranker.name: ranker.asking_one for ranker in rankers if ranker.asking_one}
    rows = [[name, _figure(each.ranked), _difference(each, "gain")] for name, each in scored.items()]
    asked = scored[rankers[0].name]
    rows += [["at random", _figure(asked.random), ""], ["with hindsight", _figure(asked.hindsight), ""]]
    return (
        f"{_table(['asking one person', 'reviewed in a day', 'minus random'], rows)}\n"
        f"On {asked.n:,} changes, one is picked from the people who were really asked in the first hour."
    )


def _calibration(calibration: Calibration) -> str:
    rows = [
        [f"{cutoff.probability:.0%}", _figure(cutoff.coverage), _figure(cutoff.precision)]
        for cutoff in calibration.cutoffs
    ]
    return (
        f"{_table(['threshold', 'coverage', 'precision'], rows)}\n"
        f"Expected calibration error: {_figure(calibration.top3.error)} over the top three, "
        f"{_figure(calibration.first.error)} for the first."
    )


def _table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> str:
    return tabulate(rows, headings, disable_numparse=True)


def _figures(scores: Scores) -> list[str]:
    return [_figure(getattr(scores, figure)) for figure in FIGURES]


def _figure(value: float | None, sign: str = "") -> str:
    return "-" if value is None else f"{value:{sign}z.3f}".replace("0.", ".")


def _difference(scores: Scores | AskingOne, figure: str) -> str:
    value, low, high = (_figure(each, "+") for each in (getattr(scores, figure), *scores.intervals[figure]))
    return f"{value} ({low}, {high})"
