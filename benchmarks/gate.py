"""How often the gate passes good and bad rankers, and what holding changes out costs.

It reads only the older four fifths of each HISTORY. With none, 13,000 changes are generated.
"""

from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from tabulate import tabulate

from benchmarks.figures import histories
from benchmarks.inputs import histories_argument
from coralbot.domain import Change
from coralbot.models.reviewers.ranker import Ranker
from coralbot.retraining.scoring import GateScores, score_rankers, verdict_on
from coralbot.storage.graph import Graph
from coralbot.storage.model_registry import ModelState
from coralbot.training.exposure import Exposures
from coralbot.training.holdout import MAX_VALIDATION_CHANGES, MIN_VALIDATION_CHANGES, reviewer_split
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.ranker_fit import fit_ranker

MAX_CHANGES = 2_500
SIZES = (MIN_VALIDATION_CHANGES, 100, MAX_VALIDATION_CHANGES)
NOISES = (0.15, 0.3, 0.6)
DRAWS = 500


def rows_for(title: str, changes: list[Change]) -> list[list[object]]:
    """The current model is one that the gate would have held changes back from. The candidate saw them."""
    history = [each for each in changes if each.reviewers and not each.is_by_bot]
    history = history[: len(history) * 4 // 5][-MAX_CHANGES:]
    earlier, later = history[:-MAX_VALIDATION_CHANGES], history[-MAX_VALIDATION_CHANGES:]
    graph, prompts = Graph.open(), Exposures({})
    graph.put_changes(history)
    past, split = HistoryView(graph), reviewer_split(earlier, prompts, 0)
    current = fit_ranker(past, split.learn_before).ranker
    fresh = fit_ranker(past, later[0].created_at).ranker
    candidates = {f"{split.validation} changes fresher": fresh}
    candidates |= {f"noise {noise}": spoilt(fresh, noise) for noise in NOISES}
    marked = {name: score_rankers(graph, later, prompts, each, current) for name, each in candidates.items()}
    equal = {measure: levelled(scores) for measure, scores in next(iter(marked.values())).items()}
    rows: list[list[object]] = []
    for name, scores in {"equal": equal, **marked}.items():
        mrr = verdict_on(scores).figures["MRR"]
        passes = [f"{pass_rate(scores, size):.0%}" for size in SIZES]
        rows.append([title, name, mrr.candidate, mrr.current, mrr.default, *passes])
    return rows


def levelled(scores: GateScores) -> GateScores:
    """The candidate's own ups and downs, moved so that on average it equals the better of its rivals."""
    best = (min if scores.is_error else max)(np.mean(scores.current), np.mean(scores.default))
    return replace(scores, candidate=np.add(scores.candidate, best - np.mean(scores.candidate)).tolist())


def spoilt(ranker: Ranker, noise: float) -> Ranker:
    direct = ranker.network.direct
    shaken = direct + noise * np.random.default_rng(0).standard_normal(direct.shape, np.float32)
    return replace(ranker, network=replace(ranker.network, direct=shaken))


def pass_rate(scores: dict[str, GateScores], size: int) -> float:
    """Return the share of bootstrap samples of the validation set on which the candidate passes."""
    samples = np.random.default_rng(0).integers(len(scores["MRR"].candidate), size=(DRAWS, size))

    def on(each: GateScores, sample: np.ndarray) -> GateScores:
        drawn = (np.take(column, sample).tolist() for column in (each.candidate, each.current, each.default))
        return GateScores(next(drawn), next(drawn), next(drawn), each.is_error)

    verdicts = (verdict_on({name: on(each, sample) for name, each in scores.items()}) for sample in samples)
    return sum(verdict.state is ModelState.LIVE for verdict in verdicts) / DRAWS


@click.command(help=__doc__)
@histories_argument
def main(paths: tuple[Path, ...]) -> None:
    with TemporaryDirectory() as folder:
        table = [row for each in histories(paths, Path(folder)) for row in rows_for(*each)]
    headers = ["History", "Candidate", "MRR", "Current", "Default", *(f"Passes on {size}" for size in SIZES)]
    click.echo(tabulate(table, headers, "github", floatfmt=".3f") + "\n")


if __name__ == "__main__":
    main()
