"""Marking label models on requests that none of them has seen."""

from collections import Counter
from collections.abc import Sequence

from coralbot.domain import Timestamp
from coralbot.domain.labels import Forecast, LabelRequest
from coralbot.models.labels.predictor import Predictor
from coralbot.retraining.verdict import GateScores
from coralbot.training.holdout import MAX_VALIDATION_CHANGES

# The default of the setting labels.tag_threshold.
APPLIED_PROBABILITY = 0.8
MIN_LABELLED = 10
MIN_SHARE_STILL_LABELLED = 0.5


def score_predictors(
    requests: Sequence[LabelRequest], since: Timestamp, candidate: Predictor, current: Predictor | None
) -> dict[str, GateScores]:
    """Brier's score for each answer that either gives.

    The default is the usual rate, which also stands in for an answer that is not given.
    A request that a bot tagged does not judge tags.
    """
    models = [candidate, current] if current else [candidate]
    unseen = [request for request in requests if request.created_at >= since]
    tagged = [request for request in unseen if not request.bot_tags][-MAX_VALIDATION_CHANGES:]
    closed = [request for request in unseen if request.necessary is not None][-MAX_VALIDATION_CHANGES:]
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
        f"{answer} error": GateScores(marks[0], marks[1], marks[2], is_error=True)
        for answer, marks in errors.items()
        if any(answer not in model.manifest.off for model in models)
    }


def loss_of_labelling(
    requests: Sequence[LabelRequest], since: Timestamp, candidate: Predictor, current: Predictor
) -> str | None:
    """The gate's objection to a candidate that rightly labels far fewer requests than the current model.

    Brier's score hardly changes when probabilities slip below the threshold. Tags that the bot applied and
    nobody removed count as right here, since those are the ones that users would miss.
    """
    tagged = [each for each in requests if each.created_at >= since and (each.tags or each.bot_tags)]
    validation = tagged[-MAX_VALIDATION_CHANGES:]
    before, after = (
        len([each for each in validation if _labels_rightly(model, each)]) for model in (current, candidate)
    )
    if before < MIN_LABELLED or after >= MIN_SHARE_STILL_LABELLED * before:
        return None
    return (
        f"it would rightly label {after} of {len(validation)} newer changes, "
        f"against {before} for the current model"
    )


def _labels_rightly(model: Predictor, request: LabelRequest) -> bool:
    chances = dict((model.forecast(request) or Forecast()).tags)
    return any(chances.get(tag, 0) >= APPLIED_PROBABILITY for tag in (*request.tags, *request.bot_tags))


def _tag_rates(requests: Sequence[LabelRequest], tags: set[str]) -> dict[str, float]:
    known = [request for request in requests if not request.bot_tags]
    uses = Counter(tag for request in known for tag in request.tags)
    return {tag: (uses[tag] + 0.5) / (len(known) + 1) for tag in sorted(tags)}


def _tag_error(request: LabelRequest, forecast: Forecast, rates: dict[str, float]) -> float:
    chances = rates | dict(forecast.tags)
    return sum((chance - (tag in request.tags)) ** 2 for tag, chance in chances.items())


def _necessity_error(request: LabelRequest, forecast: Forecast, usual: float) -> float:
    return ((usual if forecast.necessity is None else forecast.necessity) - bool(request.necessary)) ** 2
