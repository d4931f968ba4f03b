"""What a replay asks of a ranker, and what it gets back."""

import json
from dataclasses import dataclass

from coralbot.domain import Change, Suggestion

RANKED = 10
"""MRR counts this many names."""

NAMED = 3
"""The bot names this many."""


@dataclass(frozen=True)
class Prediction:
    """The ranking for one tested change, best first. Probabilities mean something only if calibrated."""

    change: Change
    suggestions: list[Suggestion]


def to_json_line(prediction: Prediction) -> str:
    change = prediction.change
    logins = [suggestion.person.login for suggestion in prediction.suggestions[:RANKED]]
    return json.dumps({"repo": change.repo.name, "number": change.number, "reviewers": logins}) + "\n"
