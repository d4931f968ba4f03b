"""Load balancing: among people who match about equally well, prefer the one who has less to do."""

from collections.abc import Mapping
from dataclasses import replace
from math import exp

from coralbot.domain.values import DAY, Suggestion

DEFAULT_STRENGTH = 0.35
LOAD_PERIOD_SECONDS = 7 * DAY
"""How long being named counts as load."""

# Only the best matches trade places, so the outcome does not depend on how many others are listed.
MAX_REORDERED = 10
LIGHTER_LOAD_REASON = "has a lighter review load than a closer match"


def balance(
    suggestions: list[Suggestion], times_named: Mapping[str, int], strength: float = DEFAULT_STRENGTH
) -> list[Suggestion]:
    """Re-order a ranking, given how often the bot named each `Person.key` within `LOAD_PERIOD_SECONDS`.

    Probabilities stay as they are, and a strength of 0 changes nothing.
    """
    top, rest = suggestions[:MAX_REORDERED], suggestions[MAX_REORDERED:]
    if not strength or not top:
        return list(suggestions)
    loads = [each.open_reviews + times_named.get(each.person.key, 0) for each in top]
    # Relative, so that one strength suits a quiet and a busy team. The 1 keeps a lone review from counting
    # as a heavy load.
    usual = sum(loads) / len(loads) + 1
    scores = [
        each.probability * exp(-strength * max(load / usual - 1, 0))
        for each, load in zip(top, loads, strict=True)
    ]
    order = sorted(range(len(top)), key=lambda place: -scores[place])
    balanced = [top[place] for place in order]
    return [_explained(each, balanced[place + 1 :]) for place, each in enumerate(balanced)] + rest


def _explained(suggestion: Suggestion, below: list[Suggestion]) -> Suggestion:
    """Add a note to the reason of someone who was moved above a closer match."""
    if all(other.probability <= suggestion.probability for other in below):
        return suggestion
    return replace(suggestion, reason=f"{suggestion.reason}; {LIGHTER_LOAD_REASON}")
