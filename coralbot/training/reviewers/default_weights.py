"""Fitting the network's shipped weights on several histories."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from coralbot.domain import Change, Repo, UserError
from coralbot.domain.neighbourhood import NEIGHBOUR_LIMITS, Floats
from coralbot.models.reviewers.evidence import MESSAGES, gather_evidence
from coralbot.models.reviewers.network import Network, Subgraph
from coralbot.models.reviewers.recommender import neighbourhood_of
from coralbot.storage.graph import Graph
from coralbot.training.holdout import MIN_REVIEWER_EXAMPLES
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.network import BLOCKS
from coralbot.training.reviewers.network_fit import FitSettings, NetworkInput, fit_network, network_input_of

FIT_SETTINGS = FitSettings(steps=5_000, learning_rate=0.006, weight_decay=0.1)
CHANGE_UNITS = 48
CHANNELS = 32
HEAD_UNITS = 48
RELATION_DROPOUT = 0.05
# What a review that the bot prompted counts for, until a tenant's training has measured it.
PROMPTED_WEIGHT = 0.5
MAX_PER_HISTORY = 22_000
# A history ten times the size counts about six times as much.
SIZE_DAMPING = -0.2
NEW_INSTALLATIONS = 8
UNKNOWN_REPO = Repo("")


def examples_from(history: list[Change], share: float) -> list[NetworkInput]:
    """Return training examples from the older share of the reviewed changes, with no later review."""
    opened = sorted(change.created_at for change in history if change.reviewers and change.is_counted)
    before = opened[int(len(opened) * share)] if opened else 0
    older = sorted((each for each in history if each.created_at < before), key=lambda each: each.created_at)
    graph = _graph_of(older)
    known = [example.query.change for example in HistoryView(graph).examples(before, MAX_PER_HISTORY)]
    if len(known) < MIN_REVIEWER_EXAMPLES:
        raise UserError(f"Each history needs {MIN_REVIEWER_EXAMPLES} reviewed changes in its older share.")
    examples = []
    for variant, changes in _augmented(graph, older, known):
        for change in changes:
            if evidence := gather_evidence(neighbourhood_of(variant, change, change.created_at)):
                reviewers = [person for person, at in change.reviewers.items() if at < before]
                example = network_input_of(evidence, list(map(variant.nodes.find_identity, reviewers)))
                examples.append(example._replace(subgraph=_in_half_precision(example.subgraph)))
    return examples


def _in_half_precision(subgraph: Subgraph) -> Subgraph:
    return subgraph._replace(changes=subgraph.changes.astype(np.float16, order="C"))


def _augmented(
    graph: Graph, history: list[Change], changes: list[Change]
) -> Iterator[tuple[Graph, list[Change]]]:
    """Yield the history as it is, and samples that are degraded to look like sparser histories."""
    yield graph, changes
    # A clone without trailers, an export without authors, and a repository's first change.
    yield _graph_of([replace(each, reviews=(), comments=(), requests=()) for each in history]), changes[::25]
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


def fit_default_weights(
    histories: list[list[NetworkInput]], settings: FitSettings = FIT_SETTINGS, seed: int = 0
) -> Network:
    examples, rng = [example for history in histories for example in history], np.random.default_rng(seed)
    importance = np.concatenate([np.full(len(each), len(each) ** SIZE_DAMPING) for each in histories])
    settings = replace(settings, augment=partial(_with_relations_dropped, rng))
    return fit_network(random_network(examples, seed), examples, importance, settings, seed)


def _with_relations_dropped(rng: np.random.Generator, subgraph: Subgraph) -> Subgraph:
    """Silence whole relations at random, so that the network does not depend on any one."""
    (dropped,) = np.tile(rng.random(len(NEIGHBOUR_LIMITS)) < RELATION_DROPOUT, len(MESSAGES)).nonzero()
    if not len(dropped):
        return subgraph
    changes = subgraph.changes.copy()
    changes[:, dropped] = 0
    return subgraph._replace(changes=changes)


def random_network(examples: Sequence[NetworkInput], seed: int = 0) -> Network:
    """Return random weights, with inputs standardised on a sample of the examples."""
    sample, rng = examples[:: len(examples) // 2_000 + 1], np.random.default_rng(seed)
    changes = np.concatenate([each.subgraph.changes[::8] for each in sample], dtype=np.float32)
    people = np.concatenate([each.subgraph.people for each in sample])
    # An input that is always 0 keeps its first weights, which must not matter when a tenant has it.
    is_seen = np.append(
        np.ones(CHANNELS, bool), np.any([each.subgraph.people.any(0) for each in examples], 0)
    )

    def noise(*shape: int) -> Floats:
        return rng.standard_normal(shape, np.float32) / np.float32(np.sqrt(3 * shape[0]))

    return Network(
        change_centre=changes.mean(0),
        change_scale=changes.std(0) + 0.1,
        change_hidden=noise(changes.shape[1], CHANGE_UNITS),
        change_hidden_bias=noise(CHANGE_UNITS),
        change_out=noise(CHANGE_UNITS, CHANNELS),
        change_skip=2 * noise(changes.shape[1], CHANNELS),
        edge_weights=2 * rng.standard_normal((BLOCKS, CHANNELS), np.float32) - 4,
        prompted_weight=np.log([PROMPTED_WEIGHT], dtype=np.float32),
        centre=np.append(np.full(CHANNELS, -4.5, np.float32), people.mean(0)),
        scale=np.append(np.full(CHANNELS, 1.5, np.float32), people.std(0) + 0.2),
        direct=np.zeros(len(is_seen), np.float32),
        first=noise(len(is_seen), HEAD_UNITS) * is_seen[:, None],
        first_bias=noise(HEAD_UNITS),
        second=noise(HEAD_UNITS, HEAD_UNITS // 2),
        second_from_rivals=noise(HEAD_UNITS, HEAD_UNITS // 2),
        second_bias=noise(HEAD_UNITS // 2),
        last=noise(HEAD_UNITS // 2),
        published=np.zeros(2, np.float32),
        calibration=np.array([1, 1, 1, 0], np.float32),
    )
