"""Fixed test inputs, on which a bundle must answer as its network did. Importing this needs no torch."""

import numpy as np

from coralbot.domain.labels import LabelRequest
from coralbot.domain.neighbourhood import Floats
from coralbot.models.labels.predictor import Predictor
from coralbot.models.reviewers.network import EDGE_TYPES, Network, PersonEdges, Subgraph

NODES = 12
REQUEST = LabelRequest(
    key="probe",
    title="Cache token look-ups",
    body="Each request waited for its session.\n\n```python\ntoken = load(key)\ncached = token\n```",
    files=("src/auth/token.py",),
)


def subgraph_for(network: Network) -> Subgraph:
    """Return a test input for a ranking network, the same on every host."""

    def table(columns: int) -> Floats:
        return (np.arange(NODES * columns).reshape(NODES, columns) ** 2 % 101 / 101).astype(np.float32)

    edge = np.arange(5 * NODES)
    edges = PersonEdges(edge % NODES, edge * 7 % (NODES + 1), edge % len(EDGE_TYPES), edge.astype(np.float32))
    person_features = len(network.centre) - network.edge_weights.shape[1]
    return Subgraph(table(len(network.change_centre)), edges, table(person_features))


def label_answers(predictor: Predictor) -> list[float]:
    """Return a label model's raw scores for the test request."""
    scores = predictor.networks.scores([predictor.networks.reader.read(REQUEST)])
    return [*scores.tags[0].tolist(), *scores.necessity.tolist()]
