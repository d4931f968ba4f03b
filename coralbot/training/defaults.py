"""Fitting the head's shipped weights on several histories."""

from collections.abc import Iterator

import numpy as np

from coralbot.domain import Change, UserError
from coralbot.domain.relations import Relation
from coralbot.domain.timeline import Edges, Flags
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.head import Head
from coralbot.storage.graph import Graph
from coralbot.storage.graph_arrays import read_timeline
from coralbot.training.head_fit import Example, Schedule, example_of, fit_head, random_head
from coralbot.training.past import Lesson, Past
from coralbot.training.ranker_fit import FEWEST_LESSONS

SCHEDULE = Schedule(steps=4_000, learning_rate=0.006, weight_decay=0.05)
MOST_PER_HISTORY = 30_000
# A history ten times the size counts about four times as much.
SIZE_DAMPING = -0.4
NEW_INSTALLATIONS = 8
OWN_TO_A_REPOSITORY = (Relation.CONTAINS, Relation.CHANGES, Relation.IN_FOLDER, Relation.UNDER_FOLDER)


def examples_from(history: list[Change], share: float) -> list[Example]:
    """From the older share of the reviewed changes, with no review that is dated after them."""
    opened = sorted(change.created_at for change in history if change.reviewers and not change.is_by_bot)
    before = opened[int(len(opened) * share)] if opened else 0
    graph = Graph.open()
    older = [change for change in history if change.created_at < before]
    graph.put_changes(older)
    past = Past(graph, older)
    known = past.lessons(before, MOST_PER_HISTORY)
    if len(known) < FEWEST_LESSONS:
        raise UserError(f"Each history needs {FEWEST_LESSONS} reviewed changes in its older share.")
    examples = []
    for is_visible, lessons in _circumstances(past.edges, known):
        timeline = read_timeline(graph, past.edges.select(is_visible))
        for lesson in lessons:
            if evidence := gather_evidence(timeline.around(lesson.query)):
                examples.append(example_of(evidence, lesson.reviewers))
    return examples


def _circumstances(edges: Edges, lessons: list[Lesson]) -> Iterator[tuple[Flags, list[Lesson]]]:
    """The history as it is, and samples of it as the poorer histories that users also bring."""
    yield np.ones(len(edges.at), bool), lessons
    # A clone without trailers, an export without authors, and a repository's first change.
    yield ~np.isin(edges.relation, (Relation.REVIEWS, Relation.COMMENTS_ON)), lessons[::25]
    yield edges.relation != Relation.CREATES, lessons[12::25]
    yield ~np.isin(edges.relation, OWN_TO_A_REPOSITORY), lessons[6::25]
    for start in range(0, len(lessons), len(lessons) // NEW_INSTALLATIONS + 1):
        young = lessons[start : start + 10 + len(lessons) // 200]
        yield (edges.source >= young[0].query.node) & (edges.source <= young[-1].query.node), young


def fit_default_head(histories: list[list[Example]], seed: int = 0) -> Head:
    examples = [example for history in histories for example in history]
    importance = np.concatenate(
        [np.full(len(some), len(some) ** SIZE_DAMPING, np.float32) for some in histories]
    )
    return fit_head(random_head(examples, seed), examples, importance, SCHEDULE, seed)
