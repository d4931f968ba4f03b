import random
from dataclasses import replace

import numpy as np
import pytest
import torch

from coralbot.domain import HOUR, LATEST_TIME, Person, Review, UserError
from coralbot.exporters.bundle import write_bundle
from coralbot.models.reviewers.network import EDGE_TYPES, default_network
from coralbot.models.reviewers.ranker import Ranker, read_bundle
from coralbot.sandbox.sample import generate_history
from coralbot.training.exposure import Exposures
from coralbot.training.reviewers import ranker_fit
from coralbot.training.reviewers.default_weights import random_network
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.network import MASKED_SCORE, Batch, batch_scores
from coralbot.training.reviewers.network_fit import FitSettings, fit_network, network_input_of, tensors_of
from coralbot.training.reviewers.recipes import PUBLISHED
from tests.changes import graph_of, with_details

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")

HISTORY = with_details(generate_history(300))


@pytest.fixture(scope="module")
def past():
    return HistoryView(graph_of(HISTORY))


@pytest.fixture(scope="module")
def examples(past):
    examples = past.examples(LATEST_TIME, 295)
    return [network_input_of(past.evidence(example.query), example.reviewers) for example in examples]


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=needs_cuda)])
@pytest.mark.parametrize("weights", ["shipped", "random"])
def test_numpy_scores_match_torch_alone_and_in_a_padded_batch(examples, weights, device):
    network = default_network() if weights == "shipped" else random_network(examples)
    subgraphs = [each.subgraph for each in examples[::40]]
    # With a shorter shortlist, some edges lead to the row for everyone else.
    edges = (last := subgraphs[-1]).edges
    short = last._replace(people=last.people[:3], edges=edges._replace(person=np.minimum(edges.person, 3)))
    subgraphs += [short, last.without_edges()]
    assert len({len(each.people) for each in subgraphs}) > 2 < len({len(each.changes) for each in subgraphs})
    assert set(edges.type) == set(range(len(EDGE_TYPES)))

    tensors = tensors_of(network, torch.device(device))
    for batch in (subgraphs, *([each] for each in subgraphs)):
        rows = batch_scores(tensors, Batch.of(batch, torch.device(device))).cpu().numpy()
        for subgraph, row in zip(batch, rows, strict=True):
            scores, padding = np.split(row, [len(subgraph.people)])
            np.testing.assert_allclose(network.scores(subgraph), scores, atol=2e-4)
            assert (padding < MASKED_SCORE / 2).all()


def test_a_network_fitted_from_nothing_ranks_well_and_knows_how_well(examples):
    older, newer = examples[:200], examples[200:]
    network = fit_network(random_network(older), older, np.ones(200, np.float32), FitSettings(40, 0.006))
    chances = [network.probabilities(network.scores(one.subgraph), one.reviewers_per_change) for one in newer]
    hits = np.mean([one.is_reviewer[some.argmax()] for one, some in zip(newer, chances, strict=True)])
    assert hits > 0.5
    assert np.mean([some.max() for some in chances]) == pytest.approx(hits, abs=0.15)


def test_the_network_learns_only_from_a_published_model_that_had_not_seen_the_change(past, monkeypatch):
    trained_until, scored = [], []
    coral_graph = past.coral_graph
    monkeypatch.setattr(
        past,
        "coral_graph",
        lambda recipe, before: trained_until.append(before) or coral_graph(recipe, before),
    )

    def spy(evidence, reviewers, named, coral):
        scored.extend([(evidence.query.now, trained_until[-1])] if coral else [])
        return network_input_of(evidence, reviewers, named, coral)

    monkeypatch.setattr(ranker_fit, "network_input_of", spy)
    ranker = ranker_fit.fit_ranker(past, HISTORY[-1].created_at, replace(PUBLISHED, max_epochs=10)).ranker
    assert scored
    assert all(opened >= until for opened, until in scored)
    assert ranker.coral is not None
    assert ranker.network.published[0] != 0


def test_a_review_that_comes_after_the_training_is_no_training_example():
    last = HISTORY[20]
    late = replace(last, reviews=(Review(Person("dev-99"), last.created_at + 1_000),))
    past = HistoryView(graph_of([*HISTORY[:20], late]))
    assert past.examples(last.created_at + 1_000, 1)[0].query.change != late
    assert past.examples(last.created_at + 1_001, 1)[0].query.change == late


def test_a_change_on_which_the_bot_named_someone_is_an_example_that_says_whom(past):
    named = {one.number: {"@dev-1": one.created_at} for one in HISTORY[::2]}
    named[HISTORY[1].number] = {"@dev-1": HISTORY[-1].closed_at}
    prompted = HistoryView(past.graph, Exposures({HISTORY[0].repo.key: named})).examples(LATEST_TIME, 300)
    node = past.graph.nodes.find_identity(Person("dev-1"))
    assert [each.named for each in prompted] == [[node], []] * 150
    assert [each.reviewers for each in prompted] == [
        each.reviewers for each in past.examples(LATEST_TIME, 300)
    ]


@pytest.mark.parametrize(("follow_rate", "least", "most"), [(0, 0.6, 1), (0.7, 0.09, 0.25)])
def test_prompted_reviews_count_less_the_more_people_follow_the_bot(follow_rate, least, most):
    rng, people = random.Random(0), list(dict.fromkeys(one.author for one in HISTORY))
    history, named = [], {}
    for one in HISTORY:
        person = rng.choice([each for each in people if each != one.author])
        reviews = (Review(person, one.created_at + HOUR),) if rng.random() < follow_rate else one.reviews
        named[one.number] = {person.key: one.created_at}
        history.append(replace(one, reviews=reviews).with_prompted(named[one.number]))
    past = HistoryView(graph_of(history), Exposures({HISTORY[0].repo.key: named}))
    (weight,) = ranker_fit.fit_ranker(past, LATEST_TIME).ranker.network.prompted_weight
    assert least < np.exp(weight) < most


def test_a_bundle_holds_the_ranker_and_a_broken_one_is_named(tmp_path):
    path = tmp_path / "bundle.npz"
    write_bundle(Ranker(), path)
    np.testing.assert_array_equal(read_bundle(path).network.first, default_network().first)
    path.write_bytes(path.read_bytes()[:1_000])
    with pytest.raises(UserError, match=r"Cannot read the model .*bundle\.npz"):
        read_bundle(path)


def test_weights_that_are_not_numbers_are_not_saved(tmp_path):
    broken = Ranker(replace(default_network(), published=np.full(2, np.nan)))
    with pytest.raises(UserError, match="not numbers"):
        write_bundle(broken, tmp_path / "bundle.npz")
    assert not list(tmp_path.iterdir())
