from dataclasses import replace

import numpy as np
import pytest
import torch

from coralbot.domain import LATEST_TIME, UserError
from coralbot.domain.relations import NodeKind
from coralbot.sandbox.sample import generate_history
from coralbot.storage.graph.bulk_reads import newest_event
from coralbot.storage.graph.neighbourhoods import find_query
from coralbot.training.reviewers import coral_fit
from coralbot.training.reviewers.coral_fit import check_export, export_coral, fit_coral
from coralbot.training.reviewers.coral_network import CoralNetwork, build_adjacencies
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.recipes import PUBLISHED, WORD_WORD
from tests.changes import change, graph_of

pytestmark = pytest.mark.filterwarnings("ignore:Sparse")

HISTORY = generate_history(400)
CUT = HISTORY[300].created_at
CPU = torch.device("cpu")


@pytest.fixture(scope="module")
def past():
    return HistoryView(graph_of(HISTORY))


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


def test_numpy_inference_matches_torch():
    # The published recipe does not tell authors from reviewers, so a change compares only while it has none.
    history = [*HISTORY[:100], replace(HISTORY[100], reviews=(), comments=())]
    past = HistoryView(graph_of(history))
    graph = past.coral_graph(PUBLISHED, newest_event(past.graph) + 1)
    network = network_on(graph, PUBLISHED)
    hidden = network.hidden()
    new = network.embed_as_new(hidden)[-1]
    expected = network.embed(hidden, NodeKind.PERSON) @ new

    scores = export_coral(network, graph).score(past.at_opening(history[-1]), graph.nodes[NodeKind.PERSON])
    assert expected.abs().max() > 0.001
    np.testing.assert_allclose(scores, expected.detach().numpy(), atol=1e-3 * expected.abs().max().item())


def top3(coral, examples):
    best = [coral.people[np.argsort(-coral.score(example.query, coral.people))[:3]] for example in examples]
    return np.mean(
        [np.isin(some, example.reviewers).any() for some, example in zip(best, examples, strict=True)]
    )


def test_it_learns_who_reviews_later_changes(past):
    fit = fit_coral(past.coral_graph(PUBLISHED, CUT), PUBLISHED)
    assert top3(fit.coral, past.examples(LATEST_TIME, 60)) > 0.4  # Three of 24 at random give about 0.17.


def test_training_stops_early_and_keeps_the_best_epoch(past, monkeypatch):
    losses, step = iter(np.repeat([3.0, 2.0, 2.5, 2.6], coral_fit.EPOCHS_PER_CHECK)), coral_fit.step
    graph, best_epoch = past.coral_graph(PUBLISHED, CUT), 2 * coral_fit.EPOCHS_PER_CHECK
    best = fit_coral(graph, replace(PUBLISHED, max_epochs=best_epoch))
    monkeypatch.setattr(coral_fit, "step", lambda *arguments: step(*arguments) and next(losses))
    stopped = fit_coral(graph, replace(PUBLISHED, patience=best_epoch))
    assert stopped.epochs == best.epochs == best_epoch
    np.testing.assert_array_equal(stopped.coral.person_embeddings, best.coral.person_embeddings)


def test_an_export_that_differs_from_the_network_is_not_used(past):
    graph = past.coral_graph(PUBLISHED, CUT)
    network = network_on(graph, PUBLISHED)
    coral = export_coral(network, graph)
    check_export(network, graph, coral)
    with pytest.raises(UserError, match="differs from the trained one"):
        check_export(network, graph, replace(coral, messages=coral.messages[::-1]))


def test_unknown_files_words_and_people_are_left_out(past):
    coral = fit_coral(past.coral_graph(PUBLISHED, CUT), replace(PUBLISHED, max_epochs=5)).coral
    query = find_query(past.graph, change(1, author="dev-99", title="Zeppelin", files=("x.rs",)), CUT)
    assert coral.score(query, np.array([coral.people[0], 10**6])).tolist() == [0, -np.inf]


@pytest.mark.parametrize(
    "recipe", [PUBLISHED, PUBLISHED.without(NodeKind.WORD, NodeKind.FILE)], ids=["whole", "bare"]
)
def test_history_with_files_alone_trains(recipe):
    history = [replace(one, author=None, title="", body="", work_items=()) for one in HISTORY[:80]]
    past = HistoryView(graph_of(history))
    coral = fit_coral(past.coral_graph(recipe, CUT), replace(recipe, max_epochs=5)).coral
    assert np.isfinite(coral.score(past.at_opening(history[-1]), coral.people)).all()


def test_an_empty_graph_gives_no_coral():
    assert fit_coral(HistoryView(graph_of([])).coral_graph(PUBLISHED, CUT), PUBLISHED) is None


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_cuda_computes_what_the_cpu_does(past):
    graph = past.coral_graph(PUBLISHED, CUT)
    on_cpu = network_on(graph, PUBLISHED)
    on_gpu = CoralNetwork(graph, build_adjacencies(graph, torch.device("cuda")), PUBLISHED).cuda()
    on_gpu.load_state_dict(on_cpu.state_dict())
    np.testing.assert_allclose(
        export_coral(on_gpu, graph).messages, export_coral(on_cpu, graph).messages, 2e-3, 1e-4
    )
