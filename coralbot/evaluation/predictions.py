"""What a replay asks of a ranker, and what it gets back."""

from dataclasses import dataclass

from coralbot.domain import Change, Suggestion

RANKED = 10
"""MRR counts this many names."""


@dataclass(frozen=True)
class Prediction:
    """The ranking for one tested change, best first. Only a calibrated ranker's probabilities mean anything."""

    change: Change
    suggestions: list[Suggestion]
