"""The metrics of label predictions, and their tables."""

from collections.abc import Mapping, Sequence
from statistics import fmean

import numpy as np
from sklearn.metrics import brier_score_loss, f1_score, roc_auc_score
from tabulate import tabulate

from coralbot.evaluation.labels.methods import Fold, LabelPredictions
from coralbot.evaluation.metrics import reliability
from coralbot.training.labels.examples import targets_of

DEPTHS = (1, 3, 5, 10)
TAG_THRESHOLD = 0.8
NECESSITY_THRESHOLD = 0.7

Figures = dict[str, float]
"""A figure that the tested requests cannot give is left out."""

_TABLES = {
    "tags": {
        f"{key}{depth}": f"{name}@{depth}"
        for depth in DEPTHS
        for key, name in (("p", "P"), ("r", "R"), ("f", "F1"))
    },
    f"tags at {TAG_THRESHOLD} or more": {"sure_tag_share": "requests", "sure_tag_precision": "right"},
    "necessity": {
        "necessity_accuracy": "accuracy",
        "necessity_f1_yes": "F1 yes",
        "necessity_f1_no": "F1 no",
        "necessity_auc": "AUC",
        "necessity_brier": "Brier",
        "necessity_calibration_error": "calibration error",
        "sure_necessity_share": f"at {NECESSITY_THRESHOLD}",
        "sure_necessity_precision": "right",
    },
}


def measure(predictions: LabelPredictions, fold: Fold) -> Figures:
    return (
        _ranking(predictions, fold) | _tags_over_threshold(predictions, fold) | _necessity(predictions, fold)
    )


def scored_rankings(predictions: LabelPredictions, fold: Fold) -> list[tuple[set[str], list[str]]]:
    """Return the true tags and the ranking of each request that has a scored tag."""
    scored = set(fold.tags)
    return [
        (truth, [tag for tag in ranking if tag in scored])
        for request, ranking in zip(fold.tested, predictions.rankings(), strict=True)
        if (truth := scored.intersection(request.tags))
    ]


def _ranking(predictions: LabelPredictions, fold: Fold) -> Figures:
    """Return precision, recall and F1 at each depth, as means over the requests that have a scored tag."""
    cases = scored_rankings(predictions, fold)
    figures = {}
    for depth in DEPTHS if cases else ():
        hits = [(len(truth.intersection(ranking[:depth])), len(truth)) for truth, ranking in cases]
        figures[f"p{depth}"] = fmean(hit / depth for hit, _ in hits)
        figures[f"r{depth}"] = fmean(hit / true for hit, true in hits)
        figures[f"f{depth}"] = fmean(2 * hit / (depth + true) for hit, true in hits)
    return figures


def _tags_over_threshold(predictions: LabelPredictions, fold: Fold) -> Figures:
    """Return the coverage and precision of applying tags, untagged requests included."""
    if not fold.tags:
        return {}
    truth = targets_of(fold.tested, predictions.tags)[:, :-1]
    applied = (
        (predictions.scores.tags >= TAG_THRESHOLD) & np.isin(predictions.tags, fold.tags) & np.isfinite(truth)
    )
    if not applied.any():
        return {"sure_tag_share": 0.0}
    return {
        "sure_tag_share": applied.any(axis=1).mean().item(),
        "sure_tag_precision": truth[applied].mean().item(),
    }


def _necessity(predictions: LabelPredictions, fold: Fold) -> Figures:
    outcomes = targets_of(fold.tested, [])[:, -1]
    truth, scores = outcomes[np.isfinite(outcomes)] == 1, predictions.scores.necessity[np.isfinite(outcomes)]
    if len(set(truth)) < 2:
        return {}
    predicted, sure = scores >= 0.5, scores >= NECESSITY_THRESHOLD
    figures = {
        "necessity_accuracy": np.mean(predicted == truth),
        "necessity_f1_yes": f1_score(truth, predicted),
        "necessity_f1_no": f1_score(~truth, ~predicted),
        "necessity_auc": roc_auc_score(truth, scores),
        "necessity_brier": brier_score_loss(truth, scores),
        "necessity_calibration_error": reliability(list(zip(scores, truth, strict=True))).error,
        "sure_necessity_share": sure.mean(),
    }
    if sure.any():
        figures["sure_necessity_precision"] = truth[sure].mean()
    return {name: float(value) for name, value in figures.items()}


def mean_of(folds: Sequence[Figures]) -> Figures:
    names = dict.fromkeys(name for figures in folds for name in figures)
    return {name: round(fmean(each[name] for each in folds if name in each), 4) for name in names}


def as_tables(methods: Mapping[str, Figures]) -> str:
    """Return the tables that have any figure."""
    tables = []
    for title, columns in _TABLES.items():
        if not any(key in figures for figures in methods.values() for key in columns):
            continue
        rows = [[method, *map(figures.get, columns)] for method, figures in methods.items()]
        tables.append(tabulate(rows, [title, *columns.values()], floatfmt=".3f", missingval="-"))
    return "\n\n".join(tables)
