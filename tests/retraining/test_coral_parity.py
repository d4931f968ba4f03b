from dataclasses import replace

import pytest
import torch

from coralbot.domain import UserError
from coralbot.sandbox.sample import generate_history
from coralbot.training.reviewers.coral_fit import check_export, export_coral, serving_adjacencies
from coralbot.training.reviewers.coral_network import CoralNetwork, build_adjacencies
from coralbot.training.reviewers.history import HistoryView
from coralbot.training.reviewers.recipes import DEFAULT, PUBLISHED
from tests.changes import START, graph_of


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("recipe", [DEFAULT, PUBLISHED], ids=lambda recipe: recipe.name)
def test_an_export_that_differs_from_the_network_is_not_used(recipe):
    history = generate_history(60, end=START)
    graph = HistoryView(graph_of(history), history).coral_graph(recipe, START)
    torch.manual_seed(0)
    network = CoralNetwork(graph, build_adjacencies(graph, torch.device("cpu")), recipe)
    coral, routes = export_coral(network, graph), serving_adjacencies(network, graph)
    check_export(network, graph, routes, coral)
    with pytest.raises(UserError, match="differs from the trained one"):
        check_export(network, graph, routes, replace(coral, messages=coral.messages[::-1]))
