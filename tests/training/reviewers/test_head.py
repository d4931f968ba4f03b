from dataclasses import replace

import numpy as np
import pytest
import torch

from coralbot.domain import LATEST_TIME, Person, Review, UserError
from coralbot.domain.relations import NodeKind
from coralbot.exporters.bundle import write_bundle
from coralbot.models.reviewers.head import default_head
from coralbot.models.reviewers.ranker import Ranker, read_bundle
from coralbot.sandbox.sample import generate_history
from coralbot.training.reviewers import ranker_fit
from coralbot.training.reviewers.head_fit import (
    FitSettings,
    batch_scores,
    fit_head,
    head_input_of,
    random_head,
)
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.recipes import DEFAULT, REVIEWER
from tests.changes import graph_of

HISTORY = generate_history(300)


@pytest.fixture(scope="module")
def past():
    return HistoryView(graph_of(HISTORY), HISTORY)


@pytest.fixture(scope="module")
def examples(past):
    examples = past.examples(LATEST_TIME, 295)
    return [head_input_of(past.evidence(example.query), example.reviewers) for example in examples]


def test_numpy_scores_match_torch_on_lists_of_any_length(examples):
    head = replace(default_head(), coral=np.array([0.3, -0.2], np.float32))
    rng = np.random.default_rng(0)
    batch = [one._replace(coral=rng.standard_normal(one.coral.shape, np.float32)) for one in examples[::40]]
    assert len({len(one.features) for one in batch}) > 1
    expected = batch_scores({name: torch.tensor(array) for name, array in vars(head).items()}, batch)
    for one, row in zip(batch, expected.numpy(), strict=True):
        np.testing.assert_allclose(head.scores(one.features, one.coral), row[: len(one.features)], atol=1e-4)


def test_a_head_fitted_from_nothing_ranks_well_and_knows_how_well(examples):
    older, newer = examples[:200], examples[200:]
    head = fit_head(random_head(older), older, np.ones(200, np.float32), FitSettings(30, 0.002))
    chances = [
        head.probabilities(head.scores(one.features, one.coral), one.reviewers_per_change) for one in newer
    ]
    hits = np.mean([one.is_reviewer[some.argmax()] for one, some in zip(newer, chances, strict=True)])
    assert hits > 0.5
    assert np.mean([some.max() for some in chances]) == pytest.approx(hits, abs=0.15)


def test_the_head_learns_only_from_scores_of_a_coral_that_had_not_seen_the_change(past, monkeypatch):
    trained_until, scored = [], []
    coral_graph = past.coral_graph
    monkeypatch.setattr(
        past, "coral_graph", lambda r, before, **_: trained_until.append(before) or coral_graph(r, before)
    )

    def spy(evidence, reviewers, coral):
        scored.extend([(evidence.query.now, trained_until[-1])] if coral else [])
        return head_input_of(evidence, reviewers, coral)

    monkeypatch.setattr(ranker_fit, "head_input_of", spy)
    ranker = ranker_fit.fit_ranker(past, HISTORY[-1].created_at, DEFAULT).ranker
    assert scored
    assert all(opened >= until for opened, until in scored)
    assert ranker.coral is not None
    assert ranker.head.coral[0] != 0


def test_a_review_that_comes_after_the_training_is_no_training_example():
    last = HISTORY[20]
    late = replace(last, reviews=(Review(Person("dev-99"), last.created_at + 1_000),))
    past = HistoryView(graph_of([*HISTORY[:20], late]), [*HISTORY[:20], late])
    assert past.examples(last.created_at + 1_000, 1)[0].query.change != late
    assert past.examples(last.created_at + 1_001, 1)[0].query.change == late


def test_exposed_changes_are_no_training_examples_but_stay_in_the_graph(past):
    def is_odd(change):
        return change.number % 2

    everything, odd = (past.coral_graph(DEFAULT, HISTORY[-1].closed_at, keep) for keep in (None, is_odd))
    taught = {
        past.graph.change_at(int(node)).number for node in odd.nodes[NodeKind.CHANGE][odd.reviews.source]
    }
    assert taught == set(range(1, 301, 2))
    np.testing.assert_array_equal(odd.links[REVIEWER], everything.links[REVIEWER])
    assert ranker_fit.fit_ranker(past, LATEST_TIME, None, unexposed=is_odd).example_count == 150


def test_a_bundle_holds_the_ranker_and_a_broken_one_is_named(tmp_path):
    path = tmp_path / "bundle.npz"
    write_bundle(Ranker(), path)
    np.testing.assert_array_equal(read_bundle(path).head.first, default_head().first)
    path.write_bytes(path.read_bytes()[:1_000])
    with pytest.raises(UserError, match=r"Cannot read the model .*bundle\.npz"):
        read_bundle(path)


def test_weights_that_are_not_numbers_are_not_saved(tmp_path):
    broken = Ranker(replace(default_head(), coral=np.full(2, np.nan)))
    with pytest.raises(UserError, match="not numbers"):
        write_bundle(broken, tmp_path / "bundle.npz")
    assert not list(tmp_path.iterdir())
