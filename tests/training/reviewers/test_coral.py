from dataclasses import replace

import numpy as np
import pytest
import torch

from coralbot.domain import LATEST_TIME, WorkItem
from coralbot.domain.relations import NodeKind
from coralbot.sandbox.sample import generate_history
from coralbot.storage.graph.bulk_reads import newest_event
from coralbot.storage.graph.neighbourhoods import find_query
from coralbot.training.reviewers import coral_fit
from coralbot.training.reviewers.coral_fit import export_coral, fit_coral, serving_adjacencies
from coralbot.training.reviewers.coral_network import CoralNetwork, build_adjacencies, narrow
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.recipes import DEFAULT, PUBLISHED, WORD_WORD
from tests.changes import change, graph_of

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

HISTORY = generate_history(400)
CUT = HISTORY[300].created_at
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def past():
    return HistoryView(graph_of(HISTORY), HISTORY)


def network_on(graph, recipe):
    torch.manual_seed(0)
    return CoralNetwork(graph, build_adjacencies(graph, CPU), replace(recipe, feature_size=0.1)).eval()


def dense_layer(graph, layer, x):
    """Equation 4, written out with whole adjacency matrices."""
    out = {kind: layer.weights[kind.name](x[kind]) for kind in x}
    for edge_type, links in graph.links.items():
        adjacency = torch.zeros(graph.size(edge_type.source), graph.size(edge_type.target))
        adjacency[links.source, links.target] = torch.from_numpy(links.weight)
        degrees = adjacency.sum(1, keepdim=True) * adjacency.sum(0, keepdim=True).clamp(min=1)
        normalised = adjacency / degrees.sqrt().clamp(min=1e-9)
        out[edge_type.target] = out[edge_type.target] + normalised.T @ layer.weights[f"to_{edge_type.name}"](
            x[edge_type.source]
        )
        if edge_type is not WORD_WORD:
            out[edge_type.source] = out[edge_type.source] + normalised @ layer.weights[
                f"from_{edge_type.name}"
            ](x[edge_type.target])
    return out


def test_the_network_and_its_gradients_are_equation_4(past):
    graph = past.coral_graph(PUBLISHED, CUT)
    network = network_on(graph, PUBLISHED)
    first = dense_layer(graph, network.first, {kind: network.features[kind.name] for kind in graph.nodes})
    expected = dense_layer(graph, network.second, {kind: h.relu() for kind, h in first.items()})
    actual = {kind: network.embed(network.hidden(), kind) for kind in graph.nodes}
    torch.testing.assert_close(actual, expected)

    def gradients(embedded):
        return torch.autograd.grad(
            sum(z.square().mean() for z in embedded.values()), list(network.parameters())
        )

    torch.testing.assert_close(gradients(actual), gradients(expected))


def test_summing_fixed_features_once_changes_no_output_or_gradient(past):
    graph = past.coral_graph(DEFAULT, CUT)
    fixed, learned = network_on(graph, DEFAULT), network_on(graph, replace(DEFAULT, fixed_kinds=()))
    fixed.hidden()
    losses = [coral_fit.reviewer_loss(network, graph) for network in (fixed, learned)]
    torch.testing.assert_close(*losses)
    sum(losses).backward()
    for name in ("from_file", "from_title", "from_folder", "WORD"):
        torch.testing.assert_close(*(each.first.weights[name].weight.grad for each in (fixed, learned)))


def test_the_loss_in_parts_is_the_weighted_cross_entropy(past, monkeypatch):
    monkeypatch.setattr(coral_fit, "SCORES_PER_CHUNK", 1_000)
    graph = past.coral_graph(DEFAULT, CUT)
    network, (change, person, weight) = network_on(graph, DEFAULT), graph.reviews
    hidden, (reviewers, answer) = network.hidden(), np.unique(person, return_inverse=True)
    changes = network.embed_as_new(hidden, serving_adjacencies(network, graph))
    chances = (changes @ network.embed(hidden, NodeKind.PERSON)[reviewers].T).log_softmax(1)
    expected = -chances[change, answer] @ torch.from_numpy(weight / weight.sum())
    actual = coral_fit.reviewer_loss(network, graph)
    torch.testing.assert_close(actual, expected)
    torch.testing.assert_close(
        *(torch.autograd.grad(x, network.features["PERSON"]) for x in (actual, expected))
    )


def test_a_few_changes_embed_as_they_do_among_all(past):
    graph, some = past.coral_graph(DEFAULT, CUT), np.array([3, 50, 51, 290])
    network = network_on(graph, DEFAULT)
    routes = serving_adjacencies(network, graph)
    narrowed, senders = narrow(routes, some)
    assert len(senders[NodeKind.FILE]) < graph.size(NodeKind.FILE)
    torch.testing.assert_close(
        network.embed_as_new(network.hidden(senders), narrowed),
        network.embed_as_new(network.hidden(), routes)[some],
    )


@pytest.mark.parametrize("recipe", [DEFAULT, PUBLISHED], ids=lambda recipe: recipe.name)
def test_numpy_inference_matches_torch(recipe):
    # The published recipe does not tell authors from reviewers, so a change compares only while it has none.
    history = [*HISTORY[:100], replace(HISTORY[100], reviews=(), comments=())]
    past = HistoryView(graph_of(history), history)
    graph = past.coral_graph(recipe, newest_event(past.graph) + 1)
    network = network_on(graph, recipe)
    hidden = network.hidden()
    new = network.embed_as_new(hidden, serving_adjacencies(network, graph))[-1]
    expected = network.embed(hidden, NodeKind.PERSON) @ new

    scores = export_coral(network, graph).score(past.at_opening(history[-1]), graph.nodes[NodeKind.PERSON])
    assert expected.abs().max() > 0.001
    np.testing.assert_allclose(scores, expected.detach().numpy(), atol=1e-3 * expected.abs().max().item())


def top3(coral, examples):
    best = [coral.people[np.argsort(-coral.score(example.query, coral.people))[:3]] for example in examples]
    return np.mean(
        [np.isin(some, example.reviewers).any() for some, example in zip(best, examples, strict=True)]
    )


@pytest.mark.parametrize(
    ("recipe", "at_least"), [(DEFAULT, 0.8), (PUBLISHED, 0.4)], ids=["default", "published"]
)
def test_it_learns_who_reviews_later_changes(past, recipe, at_least):
    examples = past.examples(LATEST_TIME, 100)
    fit = fit_coral(past.coral_graph(recipe, CUT), recipe, examples[:40])
    assert top3(fit.coral, examples[40:]) > at_least  # Three of 24 people at random give about 0.17.


def test_it_also_learns_from_samples_where_there_are_too_many_reviews_to_score(past, monkeypatch):
    monkeypatch.setattr(coral_fit, "MAX_SCORES", 24 * 150)
    examples = past.examples(LATEST_TIME, 100)
    assert top3(fit_coral(past.coral_graph(DEFAULT, CUT), DEFAULT, examples[:40]).coral, examples[40:]) > 0.75


def test_training_stops_early_and_keeps_the_best_epoch(past, monkeypatch):
    losses = iter([3.0, 2.0, 2.5, 2.6])
    monkeypatch.setattr(coral_fit, "validation_loss", lambda *_: next(losses))
    fit = fit_coral(past.coral_graph(DEFAULT, CUT), DEFAULT, past.examples(LATEST_TIME, 5))
    assert fit.epochs == 2 * coral_fit.EPOCHS_PER_CHECK


def test_unknown_files_words_and_people_are_left_out(past):
    coral = fit_coral(past.coral_graph(DEFAULT, CUT), replace(DEFAULT, max_epochs=5)).coral
    query = find_query(past.graph, change(1, author="dev-99", title="Zeppelin", files=("x.rs",)), CUT)
    assert coral.score(query, np.array([coral.people[0], 10**6])).tolist() == [0, -np.inf]


@pytest.mark.parametrize(
    "recipe", [DEFAULT, PUBLISHED.without(NodeKind.WORD, NodeKind.FILE)], ids=["default", "bare"]
)
def test_history_with_files_alone_trains(recipe):
    history = [replace(one, author=None, title="", body="", work_items=()) for one in HISTORY[:80]]
    past = HistoryView(graph_of(history), history)
    coral = fit_coral(past.coral_graph(recipe, CUT), replace(recipe, max_epochs=5)).coral
    assert np.isfinite(coral.score(past.at_opening(history[-1]), coral.people)).all()


def test_work_items_bring_their_words_and_parents():
    item = WorkItem("a#1", "Slow login", parent="a#2", updated_at=HISTORY[0].created_at)
    history = [replace(HISTORY[0], work_items=(item,)), *HISTORY[1:20]]
    graph = HistoryView(graph_of(history), history).coral_graph(DEFAULT, CUT)
    sizes = {edge_type.name: len(links.source) for edge_type, links in graph.links.items()}
    assert (sizes["item_word"], sizes["item_parent"]) == (2, 1)
    assert fit_coral(graph, replace(DEFAULT, max_epochs=5)).epochs == 5


def test_an_empty_graph_gives_no_coral():
    assert fit_coral(HistoryView(graph_of([]), []).coral_graph(DEFAULT, CUT), DEFAULT) is None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_computes_what_the_cpu_does(past):
    graph = past.coral_graph(DEFAULT, CUT)
    on_cpu = network_on(graph, DEFAULT)
    on_gpu = CoralNetwork(graph, build_adjacencies(graph, torch.device("cuda")), DEFAULT).cuda()
    on_gpu.load_state_dict(on_cpu.state_dict())
    np.testing.assert_allclose(
        export_coral(on_gpu, graph).messages, export_coral(on_cpu, graph).messages, 2e-3, 1e-4
    )
