"""Comparing the prompt designs of an ablation, with bootstrap intervals."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.stats import rankdata
from tabulate import tabulate

from coralbot.evaluation.labels.figures import scored_rankings
from coralbot.evaluation.labels.methods import Fold, LabelPredictions
from coralbot.evaluation.metrics import MIN_SAMPLE
from coralbot.training.labels.examples import targets_of

RESAMPLES = 1_000
REFERENCE = "b"
"""Every other design differs from this one in a single part."""

_METRICS = {"p1": "P@1", "necessity_auc": "necessity AUC"}


@dataclass(frozen=True)
class Estimate:
    """A figure and its 95% interval."""

    value: float
    low: float
    high: float


Comparison = dict[str, dict[str, Estimate]]
"""For each design, each metric, and under `METRIC_gain` its paired difference from the reference design."""


def compare(designs: Mapping[str, Sequence[LabelPredictions]], folds: Sequence[Fold]) -> Comparison:
    """Compare the designs' predictions, one for each fold, on the folds' tested requests together."""
    samples = {design: _resampled(predictions, folds) for design, predictions in designs.items()}
    comparison: Comparison = {design: {} for design in designs}
    for design, metrics in samples.items():
        for metric, values in metrics.items():
            comparison[design][metric] = _estimate(values)
            if design != REFERENCE and REFERENCE in samples:
                comparison[design][f"{metric}_gain"] = _estimate(values - samples[REFERENCE][metric])
    return comparison


def _resampled(predictions: Sequence[LabelPredictions], folds: Sequence[Fold]) -> dict[str, np.ndarray]:
    """Return each metric on the tested requests, and then on each resample of them."""
    cases = [case for each in zip(predictions, folds, strict=True) for case in scored_rankings(*each)]
    hits = np.array([not truth.isdisjoint(ranking[:1]) for truth, ranking in cases])
    outcomes = np.concatenate([targets_of(fold.tested, [])[:, -1] for fold in folds])
    scores = np.concatenate([each.scores.necessity for each in predictions])
    yes, no = scores[outcomes == 1], scores[outcomes == 0]
    # The same seed gives every design the same resamples, which pairs their differences.
    rng, metrics = np.random.default_rng(0), {}
    if len(hits) >= MIN_SAMPLE:
        metrics["p1"] = _with_resamples(hits, rng).mean(axis=1)
    if len(yes) and len(no) and len(yes) + len(no) >= MIN_SAMPLE:
        ranks = rankdata(np.hstack([_with_resamples(yes, rng), _with_resamples(no, rng)]), axis=1)
        metrics["necessity_auc"] = (ranks[:, : len(yes)].mean(axis=1) - (len(yes) + 1) / 2) / len(no)
    return metrics


def _with_resamples(values: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    return np.vstack([values, rng.choice(values, (RESAMPLES, len(values)))])


def _estimate(values: np.ndarray) -> Estimate:
    low, high = np.quantile(values[1:], [0.025, 0.975])
    return Estimate(*(round(float(each), 4) for each in (values[0], low, high)))


def as_table(comparison: Comparison) -> str:
    columns = {
        key: title
        for metric, name in _METRICS.items()
        for key, title in ((metric, name), (f"{metric}_gain", f"gain over ({REFERENCE})"))
        if any(key in estimates for estimates in comparison.values())
    }
    rows = [
        [f"({design})", *(_cell(estimates.get(key)) for key in columns)]
        for design, estimates in comparison.items()
    ]
    return tabulate(rows, ["KP-PCR alone, 95% intervals", *columns.values()])


def _cell(estimate: Estimate | None) -> str:
    return f"{estimate.value:.3f} ({estimate.low:.3f} to {estimate.high:.3f})" if estimate else "-"
