"""Fitting the head's shipped weights on several histories."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from coralbot.domain import Change, Repo, UserError
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.head import Head
from coralbot.models.reviewers.recommender import neighbourhood_of
from coralbot.storage.graph import Graph
from coralbot.training.holdout import MIN_REVIEWER_EXAMPLES
from coralbot.training.reviewers.head_fit import FitSettings, HeadInput, fit_head, head_input_of, random_head
from coralbot.training.reviewers.history import HistoryView

FIT_SETTINGS = FitSettings(steps=4_000, learning_rate=0.006, weight_decay=0.05)
MAX_PER_HISTORY = 30_000
# A history ten times the size counts about four times as much.
SIZE_DAMPING = -0.4
NEW_INSTALLATIONS = 8
UNKNOWN_REPO = Repo("")


def examples_from(history: list[Change], share: float) -> list[HeadInput]:
    """Return training examples from the older share of the reviewed changes, with no later review."""
    opened = sorted(change.created_at for change in history if change.reviewers and change.is_counted)
    before = opened[int(len(opened) * share)] if opened else 0
    older = sorted((each for each in history if each.created_at < before), key=lambda each: each.created_at)
    graph = _graph_of(older)
    known = [example.query.change for example in HistoryView(graph, older).examples(before, MAX_PER_HISTORY)]
    if len(known) < MIN_REVIEWER_EXAMPLES:
        raise UserError(f"Each history needs {MIN_REVIEWER_EXAMPLES} reviewed changes in its older share.")
    examples = []
    for variant, changes in _augmented(graph, older, known):
        for change in changes:
            if evidence := gather_evidence(neighbourhood_of(variant, change, change.created_at)):
                reviewers = [person for person, at in change.reviewers.items() if at < before]
                examples.append(head_input_of(evidence, list(map(variant.nodes.find_identity, reviewers))))
    return examples


def _augmented(
    graph: Graph, history: list[Change], changes: list[Change]
) -> Iterator[tuple[Graph, list[Change]]]:
    """Yield the history as it is, and samples that are degraded to look like sparser histories."""
    yield graph, changes
    # A clone without trailers, an export without authors, and a repository's first change.
    yield _graph_of([replace(each, reviews=(), comments=()) for each in history]), changes[::25]
    yield _graph_of(list(map(_without_author, history))), changes[12::25]
    yield graph, [replace(each, repo=UNKNOWN_REPO) for each in changes[6::25]]
    for start in range(0, len(changes), len(changes) // NEW_INSTALLATIONS + 1):
        early = changes[start : start + 10 + len(changes) // 200]
        first, last = early[0].created_at, early[-1].created_at
        yield _graph_of([each for each in history if first <= each.created_at <= last]), early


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
    weights = [np.full(len(history), len(history) ** SIZE_DAMPING, np.float32) for history in histories]
    return fit_head(random_head(examples, seed), examples, np.concatenate(weights), FIT_SETTINGS, seed)
