"""Training on each fold's past, and scoring every method on its tested requests."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from coralbot.domain import UserError
from coralbot.domain.labels import Term
from coralbot.evaluation.labels.ablation import Comparison, compare
from coralbot.evaluation.labels.figures import Figures, mean_of, measure
from coralbot.evaluation.labels.methods import (
    BLEND,
    NETWORK,
    Fold,
    LabelPredictions,
    from_model,
    majority,
    prediction_lines,
    tf_idf,
)
from coralbot.training.labels.fit import fit_labels
from coralbot.training.labels.loop import Progress
from coralbot.training.labels.presets import Preset, ablate


@dataclass(frozen=True)
class AblationRun:
    """One training, of a design or else of the preset. `off` is what the bot would switch off, and why."""

    design: str | None
    seconds: float
    off: dict[str, str]
    quantised: bool
    int8_agreement: float | None


@dataclass(frozen=True)
class LabelResults:
    """A label evaluation. Figures are means over the folds, `tags` is the first's, and counts are sums."""

    tested: int
    tagged: int
    settled: int
    tags: int
    workflow_labels: list[str]
    methods: dict[str, Figures]
    runs: list[AblationRun]
    ablation: Comparison = field(default_factory=dict)


def run_trial(
    folds: Sequence[Fold], terms: Sequence[Term], preset: Preset, designs: Sequence[str], progress: Progress
) -> tuple[LabelResults, list[str]] | None:
    """Return the results, and the first design's predictions as JSON lines. Only the leader gets them.

    With no designs, the preset is trained as it is.
    """
    by_design: dict[str, list[LabelPredictions]] = defaultdict(list)
    figures: dict[str, list[Figures]] = defaultdict(list)
    runs: list[AblationRun] = []
    lines: list[str] = []
    for fold in folds:
        predictions: dict[str, LabelPredictions] = {}
        for design in [*designs] if designs else (None,):
            if (outcome := _try_design(fold, terms, preset, design, progress)) is None:
                continue
            run, modelled = outcome
            runs.append(run)
            if not predictions:
                predictions = {"majority guess": majority(fold), "TF-IDF": tf_idf(fold)}
                lines += prediction_lines(modelled[BLEND], fold.tested)
            if design:
                by_design[design].append(modelled[NETWORK])
            suffix = f" ({design})" if design and list(designs) != ["a"] else ""
            predictions |= {name + suffix: each for name, each in modelled.items()}
        for name, each in predictions.items():
            figures[name].append(measure(each, fold))
    if not runs:
        return None
    return LabelResults(
        tested=sum(len(fold.tested) for fold in folds),
        tagged=sum(not set(fold.tags).isdisjoint(each.tags) for fold in folds for each in fold.tested),
        settled=sum(each.necessary is not None for fold in folds for each in fold.tested),
        tags=len(folds[0].tags),
        workflow_labels=sorted(folds[0].workflow),
        methods={name: mean_of(each) for name, each in figures.items()},
        runs=runs,
        ablation=compare(by_design, folds),
    ), lines


def _try_design(
    fold: Fold, terms: Sequence[Term], preset: Preset, design: str | None, progress: Progress
) -> tuple[AblationRun, dict[str, LabelPredictions]] | None:
    started = time.monotonic()
    if design:
        progress(f"Training design ({design})")
    trained = fit_labels(fold.past, terms, ablate(preset, design) if design else preset, progress)
    if trained is None:
        return None
    off, seconds = trained.manifest.off, round(time.monotonic() - started, 1)
    if trained.predictor is None:
        raise UserError(f"Cannot evaluate: {'; '.join(dict.fromkeys(off.values()))}.")
    progress(f"Testing {len(fold.tested):,} requests")
    run = AblationRun(design, seconds, off, trained.is_quantised, trained.agreement)
    return run, from_model(trained.predictor, fold.tested)
