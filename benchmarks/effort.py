"""How well review effort is forecast, how often the gate is right about it, and the shipped weights' fit.

Each HISTORY is scored by weights that were fitted on the others alone, so give at least two. A tenant's own
model is measured without the network, which `coralbot evaluate-labels` adds.
"""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import click
import numpy as np
from scipy.special import expit
from sklearn.metrics import roc_auc_score
from tabulate import tabulate

from benchmarks.inputs import histories_argument
from coralbot.domain import Change
from coralbot.domain.labels import LabelRequest
from coralbot.evaluation.metrics import reliability
from coralbot.importers.sources import read_changes
from coralbot.models.labels.blend import effort_matrix, linear
from coralbot.models.labels.changes import GrowingHistory, drew_feedback, is_closed, request_for
from coralbot.models.labels.effort import BIAS, WEIGHTS_FILE, explained, features_of
from coralbot.models.labels.inputs import ParsedRequest
from coralbot.models.labels.related import RelatedChanges
from coralbot.models.labels.text import code_blocks, split_prose
from coralbot.retraining.scoring import GateScores, verdict_on
from coralbot.storage.model_registry import ModelState
from coralbot.training.labels.blend_fit import (
    calibrate_necessity,
    fit_effort,
    fit_lexicon,
    fit_necessity,
    is_clearly_worse,
    recency_weights,
)

OLDER_SHARE = 0.8
VALIDATION_SHARE, MAX_VALIDATION_REQUESTS = 0.15, 2_000
SMALL_TRAINING = 300
NOISES = (0.5, 1.0)
SIZES = (30, 100, 200)
DRAWS = 500

Row = list[object]


@dataclass(frozen=True)
class Replay:
    """A history, with each change's input as it stood when it was opened. An open one has no outcome."""

    name: str
    changes: list[Change]
    related: list[RelatedChanges]
    parsed: list[ParsedRequest]
    values: np.ndarray
    outcomes: np.ndarray

    def older(self, count: int) -> np.ndarray:
        """The outcomes of the oldest changes, as far as they were known when the next one was opened."""
        now = self.changes[count].created_at
        known = [
            drew_feedback(each, now) if is_closed(each, now) else np.nan for each in self.changes[:count]
        ]
        return np.array(known, np.float32)

    def closed_from(self, start: int) -> np.ndarray:
        return start + np.flatnonzero(np.isfinite(self.outcomes[start:]))

    @property
    def cut(self) -> int:
        return int(len(self.changes) * OLDER_SHARE)


def replay(path: Path, is_validation: bool) -> Replay:
    changes = sorted((each for each in read_changes(path) if each.is_counted), key=lambda x: x.created_at)
    changes = changes[: int(len(changes) * OLDER_SHARE)] if is_validation else changes
    history = GrowingHistory()
    related = [history.add(change) for change in changes]
    parsed = [parse(request_for(*each)) for each in zip(changes, related, strict=True)]
    outcomes = np.array([drew_feedback(each) if is_closed(each) else np.nan for each in changes], np.float32)
    return Replay(path.name.partition(".")[0], changes, related, parsed, effort_matrix(parsed), outcomes)


def parse(request: LabelRequest) -> ParsedRequest:
    code = "\n".join(code for _, code in code_blocks(request.body))
    return ParsedRequest(request, request.title, split_prose(request.body), code, request.files, [])


def fit_shipped(replays: list[Replay]) -> np.ndarray:
    """Fit on the older part of each history. A history counts by the square root of its size."""
    values = np.concatenate([each.values[: each.cut] for each in replays])
    outcomes = np.concatenate([each.older(each.cut) for each in replays])
    weights = np.concatenate([np.full(each.cut, each.cut**-0.5) for each in replays])
    return fit_effort(values, outcomes, weights / weights.mean(), np.zeros(values.shape[1] + 1))


def own_logits(history: Replay, shipped: np.ndarray, start: int, rows: np.ndarray) -> np.ndarray:
    """Train on the changes from `start` to the cut, as `train-labels` does, and return these rows' logits."""
    outcomes = history.older(history.cut)

    def logits(end: int, scored: Sequence[int] | np.ndarray) -> np.ndarray:
        lexicon, learned = fit_lexicon(history.parsed[start:end]), np.s_[start:end]
        matrix, recency = lexicon.matrix(history.parsed[learned]), recency_weights(end - start)
        words, facts = fit_necessity(matrix, history.values[learned], outcomes[learned], recency, shipped)
        tested = lexicon.matrix([history.parsed[row] for row in scored])
        return linear(history.values[scored], facts) + linear(tested, words)

    end = history.cut - min(round(VALIDATION_SHARE * (history.cut - start)), MAX_VALIDATION_REQUESTS)
    scale, bias = calibrate_necessity(logits(end, range(end, history.cut)), outcomes[end:])
    return scale * logits(history.cut, rows) + bias


def accuracy_row(history: Replay, rows: np.ndarray, probabilities: np.ndarray) -> Row:
    truth, samples = (
        history.outcomes[rows],
        np.random.default_rng(0).integers(len(rows), size=(200, len(rows))),
    )
    spread = np.std([roc_auc_score(truth[sample], probabilities[sample]) for sample in samples])
    efforts = [
        explained(probability, history.changes[row].additions, history.related[row])
        for row, probability in zip(rows, probabilities.tolist(), strict=True)
    ]
    is_shown = np.array([effort.has_causes for effort in efforts])
    shown = f"{is_shown.mean():.0%}, {truth[is_shown].mean():.0%} right" if is_shown.any() else "never"
    error = reliability(list(zip(probabilities, truth == 1, strict=True))).error
    return [len(rows), f"{truth.mean():.0%}", roc_auc_score(truth, probabilities), spread, error, shown]


def accuracy_rows(history: Replay, shipped: np.ndarray) -> Iterator[Row]:
    """Score the newest fifth. Where older changes lack diffs, also the newest fifth of those with one."""
    rows = history.closed_from(history.cut)
    with_diffs = [row for row in history.closed_from(0) if history.changes[row].diff]
    is_later = np.isin(rows, with_diffs[int(len(with_diffs) * OLDER_SHARE) :])
    logits = {"shipped": linear(history.values[rows], shipped), "own": own_logits(history, shipped, 0, rows)}
    for name, each in logits.items():
        yield [history.name, name, *accuracy_row(history, rows, expit(each))]
        if 0 < is_later.mean() < OLDER_SHARE:
            yield [
                f"{history.name}, with diffs",
                name,
                *accuracy_row(history, rows[is_later], expit(each[is_later])),
            ]


def gate_rows(history: Replay, shipped: np.ndarray) -> Iterator[Row]:
    """Draw validation sets from the newest fifth, whose whole score stands for a candidate's true one."""
    rows = history.closed_from(history.cut)
    truth, default = history.outcomes[rows], expit(linear(history.values[rows], shipped))
    own, noise = own_logits(history, shipped, 0, rows), np.random.default_rng(0).standard_normal(len(rows))
    candidates = {
        "trained on all": own,
        f"trained on {SMALL_TRAINING}": own_logits(history, shipped, history.cut - SMALL_TRAINING, rows),
        **{f"noise {size}": own + size * noise for size in NOISES},
    }
    for name, logits in candidates.items():
        gain = np.mean((expit(logits) - truth) ** 2 - (default - truth) ** 2)
        rates = [pass_rates(expit(logits), default, truth, size) for size in SIZES]
        yield [history.name, name, f"{gain:+.4f}", *rates]


def pass_rates(candidate: np.ndarray, default: np.ndarray, truth: np.ndarray, size: int) -> str:
    """Return how often the training's own check passes the candidate, and how often the gate does."""
    in_training = at_gate = 0
    for sample in np.random.default_rng(0).integers(len(truth), size=(DRAWS, size)):
        if not is_clearly_worse(candidate[sample], default[sample], truth[sample]):
            in_training += 1
        own, shipped = (((each - truth)[sample] ** 2).tolist() for each in (candidate, default))
        if verdict_on({"error": GateScores(own, [], shipped, is_error=True)}).state is ModelState.LIVE:
            at_gate += 1
    return f"{in_training / DRAWS:.0%}, {at_gate / DRAWS:.0%}"


def write_weights(replays: list[Replay]) -> None:
    names = [*features_of(replays[0].parsed[0].request), BIAS]
    weights = dict(zip(names, fit_shipped(replays).astype(float).round(4).tolist(), strict=True))
    stored = {"fitted_on": [each.name for each in replays], "weights": weights}
    WEIGHTS_FILE.write_text(json.dumps(stored, indent=2) + "\n")
    click.echo(f"Wrote {WEIGHTS_FILE}.")


@click.command(help=__doc__)
@histories_argument
@click.option("--validation", is_flag=True, help="Cut the newest fifth off first. Choose settings with this.")
@click.option("--gate", is_flag=True, help="Measure the gate instead. It implies --validation.")
@click.option("--write", is_flag=True, help="Refit the shipped weights on the older four fifths instead.")
def main(paths: tuple[Path, ...], validation: bool, gate: bool, write: bool) -> None:
    if len(paths) < 2:
        raise click.UsageError("Give at least two histories.")
    replays = [replay(path, validation or gate) for path in paths]
    if write:
        write_weights(replays)
        return
    table: list[Row] = []
    for history in replays:
        shipped = fit_shipped([other for other in replays if other is not history])
        table += (gate_rows if gate else accuracy_rows)(history, shipped)
    if gate:
        headers = ["Candidate", "Brier less shipped", *(f"On {size}: training, gate" for size in SIZES)]
    else:
        headers = ["Weights", "Tested", "Discussed", "AUC", "Standard error", "Calibration error", "Shown"]
    click.echo(tabulate(table, ["History", *headers], "github", floatfmt=".3f"))


if __name__ == "__main__":
    main()
