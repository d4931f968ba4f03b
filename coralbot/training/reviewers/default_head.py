"""Fitting the head's shipped weights on several histories."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coralbot.domain import Change, Repo, UserError
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.head import Head
from coralbot.storage.graph import Graph
from coralbot.storage.graph.neighbourhoods import find_query, read_neighbourhood
from coralbot.training.reviewers.head_fit import FitSettings, HeadInput, fit_head, head_input_of, random_head
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.ranker_fit import MIN_EXAMPLES

SCHEDULE = FitSettings(steps=4_000, learning_rate=0.006, weight_decay=0.05)
MAX_PER_HISTORY = 30_000
# A history ten times the size counts about four times as much.
SIZE_DAMPING = -0.4
NEW_INSTALLATIONS = 8
UNHEARD_OF = Repo("")


def examples_from(history: list[Change], share: float) -> list[HeadInput]:
    """From the older share of the reviewed changes, with no review that is dated after them."""
    opened = sorted(change.created_at for change in history if change.reviewers and change.teaches)
    before = opened[int(len(opened) * share)] if opened else 0
    older = sorted((each for each in history if each.created_at < before), key=lambda each: each.created_at)
    graph = _graph_of(older)
    known = [example.query.change for example in HistoryView(graph, older).lessons(before, MAX_PER_HISTORY)]
    if len(known) < MIN_EXAMPLES:
        raise UserError(f"Each history needs {MIN_EXAMPLES} reviewed changes in its older share.")
    examples = []
    for seen, lessons in _circumstances(graph, older, known):
        for change in lessons:
            if evidence := gather_evidence(
                read_neighbourhood(seen, find_query(seen, change, change.created_at))
            ):
                reviewers = [
                    seen.nodes.find_identity(who) for who, at in change.reviewers.items() if at < before
                ]
                examples.append(head_input_of(evidence, reviewers))
    return examples


def _circumstances(
    graph: Graph, history: list[Change], lessons: list[Change]
) -> Iterator[tuple[Graph, list[Change]]]:
    """The history as it is, and samples of it as the poorer histories that users also bring."""
    yield graph, lessons
    # A clone without trailers, an export without authors, and a repository's first change.
    yield _graph_of([replace(each, reviews=(), comments=()) for each in history]), lessons[::25]
    yield _graph_of(list(map(_without_author, history))), lessons[12::25]
    yield graph, [replace(each, repo=UNHEARD_OF) for each in lessons[6::25]]
    for start in range(0, len(lessons), len(lessons) // NEW_INSTALLATIONS + 1):
        young = lessons[start : start + 10 + len(lessons) // 200]
        first, last = young[0].created_at, young[-1].created_at
        yield _graph_of([each for each in history if first <= each.created_at <= last]), young


def _without_author(change: Change) -> Change:
    if change.is_by_bot:
        return change
    return replace(
        change,
        author=None,
        reviews=tuple(review for review in change.reviews if change.is_peer(review.user)),
        comments=tuple(comment for comment in change.comments if change.is_peer(comment.user)),
    )


def _graph_of(changes: list[Change]) -> Graph:
    graph = Graph.open()
    graph.put_changes(changes)
    return graph


def fit_default_head(histories: list[list[HeadInput]], seed: int = 0) -> Head:
    examples = [example for history in histories for example in history]
    importance = np.concatenate(
        [np.full(len(some), len(some) ** SIZE_DAMPING, np.float32) for some in histories]
    )
    return fit_head(random_head(examples, seed), examples, importance, SCHEDULE, seed)
