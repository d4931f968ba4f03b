"""A simulation of learning while the bot is on, in which people sometimes follow its suggestion.

The bot is switched on for the newest reviewed changes of each HISTORY, and retrains as they go by. Where
people follow it, its first names review in place of the real reviewers. Rankers are scored on the last
period against the real reviewers, who would have reviewed unprompted. With no HISTORY, one is generated.
"""

import random
from collections import Counter
from dataclasses import replace
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import numpy as np
from tabulate import tabulate

from benchmarks.figures import histories
from benchmarks.inputs import histories_argument
from coralbot.domain import Change, Person
from coralbot.evaluation.splits import split_history
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import neighbourhood_of
from coralbot.storage.graph import Graph
from coralbot.training.exposure import Exposures
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.ranker_fit import fit_ranker

NAMED = 3
RANKED = 10
BUSIEST = 5


def rankings(graph: Graph, change: Change, rankers: list[Ranker]) -> list[list[Person]]:
    evidence = gather_evidence(neighbourhood_of(graph, change, change.created_at))
    ranked = (
        each.rank(evidence, lambda node: graph.nodes.identity(node, Person)) if evidence else ()
        for each in rankers
    )
    return [[suggestion.person for _, suggestion in islice(each, RANKED)] for each in ranked]


def followed(change: Change, named: list[Person]) -> Change:
    """Return the change as if the bot's names had done what its real reviewers did, and nobody else."""
    real = sorted(change.reviewers, key=change.reviewers.__getitem__)
    instead = dict(zip(real, named, strict=False))
    return replace(
        change,
        reviews=tuple(
            replace(each, user=instead[each.user]) for each in change.reviews if each.user in instead
        ),
        comments=tuple(
            replace(each, user=instead[each.user]) for each in change.comments if each.user in instead
        ),
        requests=(),
    )


def simulate(history: list[Change], follow_rate: float, period: int, periods: int) -> dict[str, list[float]]:
    """Return each ranker's MRR, its number of different first names, and the busiest names' share."""
    reviewed = [change for change in history if change.reviewers and change.is_counted][-period * periods :]
    starts = [change.created_at for change in reviewed[::period]]
    graph, exposures, rng = Graph.open(), Exposures({}), random.Random(0)
    graph.put_changes(change for change in history if change.created_at < starts[0])
    rankers = {"never retrained": Ranker()}
    rankers["retrained"] = Ranker()
    scored: list[tuple[Change, list[list[Person]]]] = []
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        if start != starts[0]:
            rankers["retrained"] = fit_ranker(HistoryView(graph, exposures), start).ranker
        if start == starts[-1] and follow_rate:
            blind = fit_ranker(HistoryView(graph), start).ranker
            rankers["retrained, taking every review as unprompted"] = blind
        scored = []
        for change in (each for each in history if start <= each.created_at < end):
            ranked = rankings(graph, change, list(rankers.values()))
            named = ranked[1][:NAMED]
            named_at = {person.key: change.created_at for person in named}
            exposures.named.setdefault(change.repo.key, {})[change.number] = named_at
            happened = followed(change, named) if named and rng.random() < follow_rate else change
            graph.put_changes([happened.with_prompted(named_at)])
            if change.reviewers and change.is_counted:
                scored.append((change, ranked))
    return {
        name: _figures([(change, ranked[place]) for change, ranked in scored])
        for place, name in enumerate(rankers)
    }


def _figures(scored: list[tuple[Change, list[Person]]]) -> list[float]:
    ranks = [
        next((1 / place for place, person in enumerate(ranked, 1) if person in change.reviewers), 0)
        for change, ranked in scored
    ]
    first = Counter(ranked[0] for _, ranked in scored if ranked)
    return [
        float(np.mean(ranks)),
        len(first),
        sum(count for _, count in first.most_common(BUSIEST)) / first.total(),
    ]


@click.command(help=__doc__)
@histories_argument
@click.option("--follow", "follow_rates", multiple=True, default=(0, 0.3, 0.7), type=float, show_default=True)
@click.option("--period", default=800, show_default=True, help="Reviewed changes between two trainings.")
@click.option("--periods", default=3, show_default=True)
@click.option("--validation", is_flag=True, help="Cut the test set off each history first.")
def main(
    paths: tuple[Path, ...], follow_rates: tuple[float, ...], period: int, periods: int, validation: bool
) -> None:
    with TemporaryDirectory() as folder:
        table = [
            [name, f"{rate:.0%}", ranker, *figures]
            for name, history in histories(paths, Path(folder))
            for rate in follow_rates
            for ranker, figures in simulate(
                split_history(history, 0.2, is_validation=validation).history, rate, period, periods
            ).items()
        ]
    headers = ["History", "Followed", "Ranker", "MRR", "First names", f"Share of the busiest {BUSIEST}"]
    click.echo(tabulate(table, headers, "github", floatfmt=".3f") + "\n")


if __name__ == "__main__":
    main()
