"""Marking label models on requests that none of them has seen."""

from collections import Counter
from collections.abc import Sequence

from coralbot.domain import Timestamp
from coralbot.domain.requests import Forecast, Request
from coralbot.evaluation.gate.verdict import Marks
from coralbot.models.labels.predictor import Predictor
from coralbot.training.holdout import MOST_JUDGES


def mark_predictors(
    requests: Sequence[Request], since: Timestamp, candidate: Predictor, current: Predictor | None
) -> dict[str, Marks]:
    """Brier's score for each answer that either gives.

    The default is the usual rate, which also stands in for an answer that is not given.
    A request that a bot tagged does not judge tags.
    """
    models = [candidate, current] if current else [candidate]
    unseen = [request for request in requests if request.created_at >= since]
    tagged = [request for request in unseen if not request.bot_tags][-MOST_JUDGES:]
    closed = [request for request in unseen if request.necessary is not None][-MOST_JUDGES:]
    forecasts = [
        {each: model.forecast(each) or Forecast() for each in {*tagged, *closed}} for model in models
    ]
    forecasts += [{}] * (2 - len(models)) + [dict.fromkeys({*tagged, *closed}, Forecast())]

    earlier = [request for request in requests if request.created_at < since]
    rates = _tag_rates(earlier, {tag for model in models for tag in model.manifest.tags})
    outcomes = [request.necessary for request in earlier if request.necessary is not None]
    usual = (sum(outcomes) + 0.5) / (len(outcomes) + 1)
    errors = {
        "tags": [[_tag_error(each, said[each], rates) for each in tagged if said] for said in forecasts],
        "necessity": [
            [_necessity_error(each, said[each], usual) for each in closed if said] for said in forecasts
        ],
    }
    return {
        f"{answer} error": Marks(marks[0], marks[1], marks[2], is_error=True)
        for answer, marks in errors.items()
        if any(answer not in model.manifest.off for model in models)
    }


def _tag_rates(requests: Sequence[Request], tags: set[str]) -> dict[str, float]:
    known = [request for request in requests if not request.bot_tags]
    uses = Counter(tag for request in known for tag in request.tags)
    return {tag: (uses[tag] + 0.5) / (len(known) + 1) for tag in sorted(tags)}


def _tag_error(request: Request, forecast: Forecast, rates: dict[str, float]) -> float:
    chances = rates | dict(forecast.tags)
    return sum((chance - (tag in request.tags)) ** 2 for tag, chance in chances.items())


def _necessity_error(request: Request, forecast: Forecast, usual: float) -> float:
    return ((usual if forecast.necessity is None else forecast.necessity) - bool(request.necessary)) ** 2
