"""Measure how the choice of reviewers covers areas and shares load on each HISTORY, with the shipped weights.

It replays the test set. It also joins the files of random pairs of tested changes whose best people differ,
with the newer one's author and text, and with neither.
"""

import random
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory

import click
from tabulate import tabulate

from benchmarks.figures import histories
from coralbot.domain import DAY, Change
from coralbot.domain.choice import DEFAULT_STRENGTH
from coralbot.domain.ranking import Ranking
from coralbot.evaluation.metrics import NAMED, RANKED, Prediction, balanced, hits
from coralbot.evaluation.splits import split_history
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import ranking_from, suggest_from
from coralbot.storage.graph import Graph

MAX_DRAWS_FOR_A_PAIR = 50
HEADINGS = (
    *("History", "Tested", "Busiest five: real", "Busiest five", "Gap closed", "Top-1", "Top-3"),
    *("Top-3, areas alone", "Within a day", "Asked", "Joined, with text", "Joined, files only"),
)


@click.command(help=__doc__)
@click.argument("paths", metavar="[HISTORY]...", nargs=-1, type=click.Path(exists=True, path_type=Path))
@click.option("--validation", is_flag=True, help="Use the fifth before the test set.")
@click.option(
    "--newest", type=click.IntRange(2), default=500, show_default=True, help="How many changes to replay."
)
@click.option(
    "--pairs", type=click.IntRange(0), default=100, show_default=True, help="How many pairs to join."
)
def main(paths: tuple[Path, ...], validation: bool, newest: int, pairs: int) -> None:
    rows = []
    with TemporaryDirectory() as folder:
        for name, changes in histories(paths, Path(folder)):
            graph = Graph.open()
            graph.put_changes(changes)
            tested = split_history(changes, 0.2, is_validation=validation).tested[-newest:]
            rows.append([name, *measure(graph, tested, pairs)])
    click.echo(tabulate(rows, HEADINGS, tablefmt="github", disable_numparse=True))


def measure(graph: Graph, tested: list[Change], pairs: int) -> list[str]:
    """Return one history's row. Each pair of figures is the ranking's, and then the choice's."""
    rankings = [(change, _rank(graph, change)) for change in tested]
    plain = [Prediction(change, list(ranking.suggestions), ranking) for change, ranking in rankings]
    chosen = balanced(plain, DEFAULT_STRENGTH)
    unloaded = [ranking.choose(NAMED, change.author) for change, ranking in rankings]
    covering = [
        Prediction(one, [each for each, _ in some]) for one, some in zip(tested, unloaded, strict=True)
    ]
    real = _busiest_five(person.key for change in tested for person in change.reviewers)
    before, after = (
        _busiest_five(first.person.key for each in predictions for first in each.suggestions[:1])
        for predictions in (plain, chosen)
    )
    joined = [list(_joined(graph, tested, pairs, has_text)) for has_text in (True, False)]
    return [
        f"{len(tested):,}",
        f"{real:.0%}",
        f"{before:.0%} to {after:.0%}",
        f"{(before - after) / (before - real):.0%}" if before > real else "",
        f"{_top(plain, 1):.1f} to {_top(chosen, 1):.1f}",
        f"{_top(plain, NAMED):.1f} to {_top(chosen, NAMED):.1f}",
        f"{_top(covering, NAMED) - _top(plain, NAMED):+z.1f}",
        f"{_within_a_day(plain):.1f} to {_within_a_day(chosen):.1f}",
        f"{mean(len([choice for _, choice in some if choice.is_needed]) for some in unloaded):.2f}",
        *(" to ".join(f"{mean(column):.0%}" for column in zip(*rows, strict=True)) for rows in joined),
    ]


def _rank(graph: Graph, change: Change) -> Ranking:
    return ranking_from(graph, Ranker(), change, change.created_at, RANKED)


def _busiest_five(keys: Iterable[str]) -> float:
    counts = Counter(keys)
    return sum(count for _, count in counts.most_common(5)) / counts.total()


def _top(predictions: list[Prediction], places: int) -> float:
    return 100 * mean(any(hits(each)[:places]) for each in predictions)


def _within_a_day(predictions: list[Prediction]) -> float:
    """The percentage of changes that the first person really reviewed within a day of their opening."""
    return 100 * mean(
        any(
            person.key == first.person.key and at - each.change.created_at <= DAY
            for first in each.suggestions[:1]
            for person, at in each.change.reviewers.items()
        )
        for each in predictions
    )


def _joined(graph: Graph, tested: list[Change], pairs: int, has_text: bool) -> Iterator[tuple[bool, bool]]:
    """Yield for each pair whether both best people are in the ranking's top three, and in the choice."""
    draw, left = random.Random(0), pairs
    for _ in range(pairs * MAX_DRAWS_FOR_A_PAIR):
        older, newer = sorted(draw.sample(tested, 2), key=lambda change: change.created_at)
        if older.repo != newer.repo or not (older.files and newer.files) or {*older.files} & {*newer.files}:
            continue
        base = newer if has_text else replace(newer, author=None, title="", body="", work_items=())
        alone = (replace(base, files=each.files) for each in (older, newer))
        best = {
            first.person for one in alone for first in suggest_from(graph, Ranker(), one, one.created_at, 1)
        }
        if len(best) == 2:
            ranking = _rank(graph, replace(base, files=newer.files + older.files))
            chosen = {each.person for each, _ in ranking.choose(NAMED, base.author)}
            yield best <= {each.person for each in ranking.suggestions[:NAMED]}, best <= chosen
            if not (left := left - 1):
                return


if __name__ == "__main__":
    main()
