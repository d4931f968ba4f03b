"""A simulation of learning while the bot is on, in which people sometimes follow its suggestion.

The bot is switched on for the newest reviewed changes of each HISTORY, once with each policy. Where people
follow it, its first names review in place of the real reviewers. It is scored on the last period against
the real reviewers, who would have reviewed unprompted. With no HISTORY, one is generated.
"""

import random
from collections import Counter
from dataclasses import replace
from enum import StrEnum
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


class Policy(StrEnum):
    """What the bot makes of the changes on which it named someone."""

    IGNORING = "stores no reviews of them"
    SHIPPED = "keeps the shipped weights"
    BLIND = "retrains, taking every review as unprompted"
    DEFAULT = "retrains"


def ranking(graph: Graph, change: Change, ranker: Ranker) -> list[Person]:
    evidence = gather_evidence(neighbourhood_of(graph, change, change.created_at))
    ranked = ranker.rank(evidence, lambda node: graph.nodes.identity(node, Person)) if evidence else ()
    return [suggestion.person for _, suggestion in islice(ranked, RANKED)]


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


def simulate(
    history: list[Change], policy: Policy, follow_rate: float, period: int, periods: int
) -> list[float]:
    """Return the last period's MRR, its number of different first names, and the busiest names' share."""
    reviewed = [change for change in history if change.reviewers and change.is_counted][-period * periods :]
    starts = [change.created_at for change in reviewed[::period]]
    graph, exposures, ranker, rng = Graph.open(), Exposures({}), Ranker(), random.Random(0)
    graph.put_changes(change for change in history if change.created_at < starts[0])
    scored: list[tuple[Change, list[Person]]] = []
    for start, end in zip(starts, [*starts[1:], np.inf], strict=True):
        if start != starts[0] and policy in (Policy.BLIND, Policy.DEFAULT):
            ranker = fit_ranker(HistoryView(graph, exposures), start).ranker
        scored = []
        for change in (each for each in history if start <= each.created_at < end):
            ranked = ranking(graph, change, ranker)
            named = ranked[:NAMED]
            stored = followed(change, named) if named and rng.random() < follow_rate else change
            if policy is Policy.IGNORING:
                stored = replace(stored, reviews=(), comments=(), requests=())
            elif policy is not Policy.BLIND:
                named_at = {person.key: change.created_at for person in named}
                exposures.named.setdefault(change.repo.key, {})[change.number] = named_at
                stored = stored.with_prompted(named_at)
            graph.put_changes([stored])
            if change.reviewers and change.is_counted:
                scored.append((change, ranked))
    return _figures(scored)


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
@click.option("--period", default=500, show_default=True, help="Reviewed changes between two trainings.")
@click.option("--periods", default=3, show_default=True)
@click.option("--validation", is_flag=True, help="Cut the test set off each history first.")
def main(
    paths: tuple[Path, ...], follow_rates: tuple[float, ...], period: int, periods: int, validation: bool
) -> None:
    headers = ["Followed", "The bot", "MRR", "First names", f"Share of the busiest {BUSIEST}"]
    with TemporaryDirectory() as folder:
        for name, whole in histories(paths, Path(folder)):
            history = split_history(whole, 0.2, is_validation=validation).history
            table = [
                [f"{rate:.0%}", policy, *simulate(history, policy, rate, period, periods)]
                for rate in follow_rates
                for policy in Policy
            ]
            click.echo(f"{name}\n{tabulate(table, headers, 'github', floatfmt='.3f')}\n")


if __name__ == "__main__":
    main()
