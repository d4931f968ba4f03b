"""Load balancing in a replay, where the bot's own recent suggestions have to be simulated."""

from collections import Counter
from dataclasses import dataclass

from coralbot.domain.balance import DEFAULT_STRENGTH, RECENT, balance
from coralbot.evaluation.metrics import FIGURES, NAMED, Prediction, busiest_share, outcomes

STRENGTHS = (0.0, 0.1, 0.2, 0.5, 0.75, 1.0, 1.5)


@dataclass(frozen=True)
class LoadPoint:
    strength: float
    top3: float
    busiest_share: float


def balanced(predictions: list[Prediction], strength: float) -> list[Prediction]:
    """As if the bot had named its balanced top three on each earlier tested change."""
    done: list[Prediction] = []
    times_named: Counter[str] = Counter()
    counted = expired = 0
    for prediction in predictions:
        now = prediction.change.created_at
        while counted < len(done) and done[counted].change.created_at < now:
            times_named.update(_named(done[counted]))
            counted += 1
        while expired < counted and done[expired].change.created_at < now - RECENT:
            times_named.subtract(_named(done[expired]))
            expired += 1
        done.append(Prediction(prediction.change, balance(prediction.suggestions, times_named, strength)))
    return done


def load_curve(predictions: list[Prediction], chosen: float) -> list[LoadPoint]:
    """From unbalanced predictions. The curve holds the default strength and the chosen one."""
    curve = []
    for strength in sorted({*STRENGTHS, DEFAULT_STRENGTH, chosen}):
        reordered = balanced(predictions, strength)
        top3 = float(outcomes(reordered)[:, FIGURES.index("top3")].mean())
        curve.append(LoadPoint(strength, top3, busiest_share(reordered)))
    return curve


def _named(prediction: Prediction) -> list[str]:
    return [suggestion.person.key for suggestion in prediction.suggestions[:NAMED]]
