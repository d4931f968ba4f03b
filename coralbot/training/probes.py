"""Fixed test inputs, on which a bundle must answer as its network did. Importing this needs no torch."""

import numpy as np

from coralbot.domain.labels import LabelRequest
from coralbot.domain.neighbourhood import Floats
from coralbot.models.labels.predictor import Predictor
from coralbot.models.reviewers.head import CORAL_INPUTS, Head

PEOPLE = 12
REQUEST = LabelRequest(
    key="probe",
    title="Cache token look-ups",
    body="Each request waited for its session.\n\n```python\ntoken = load(key)\ncached = token\n```",
    files=("src/auth/token.py",),
)


def shortlist_for(head: Head) -> tuple[Floats, Floats]:
    """Return test evidence and Coral inputs for a head, the same on every host."""
    shares, blends = head.blends.shape
    width = shares + len(head.centre) - blends + CORAL_INPUTS
    values = (np.arange(PEOPLE * width).reshape(PEOPLE, width) ** 2 % 101 / 101).astype(np.float32)
    return values[:, :-CORAL_INPUTS], values[:, -CORAL_INPUTS:]


def label_answers(predictor: Predictor) -> list[float]:
    """Return a label model's raw scores for the test request."""
    scores = predictor.networks.scores([predictor.networks.reader.read(REQUEST)])
    return [*scores.tags[0].tolist(), *scores.necessity.tolist()]
