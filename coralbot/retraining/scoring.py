"""Scoring a candidate model, the current one and the untrained default, and the verdict on those scores."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import numpy as np

from coralbot.domain import Change, Person, Suggestion, Timestamp
from coralbot.domain.labels import Forecast, LabelRequest
from coralbot.models.labels.effort import shipped_probability
from coralbot.models.labels.predictor import Predictor
from coralbot.models.reviewers.evidence import gather_evidence
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import neighbourhood_of
from coralbot.storage.graph import Graph
from coralbot.storage.model_registry import GateMetric, ModelState
from coralbot.training.exposure import Exposures
from coralbot.training.holdout import MAX_VALIDATION_CHANGES, MIN_VALIDATION_CHANGES

# A shortfall is put down to luck within this many standard errors: a one-sided test at 5%.
NOISE_MARGIN = 1.645
# A smaller shortfall always passes, and a larger one never does, however noisy the scores are.
MIN_TOLERANCE = 0.01
MAX_TOLERANCE = 0.05

MAX_RANKED = 10
# The default of the setting labels.tag_threshold.
APPLIED_PROBABILITY = 0.8
MIN_LABELLED = 10
MIN_SHARE_STILL_LABELLED = 0.5


@dataclass(frozen=True)
class GateScores:
    """Each model's score on each validation change. `current` is empty if no model is live."""

    candidate: Sequence[float]
    current: Sequence[float]
    default: Sequence[float]
    is_error: bool = False


@dataclass(frozen=True)
class Verdict:
    """The gate's decision on a candidate model, with its reason and mean scores."""

    state: ModelState
    note: str
    figures: dict[str, GateMetric] = field(default_factory=dict)


def verdict_on(measures: Mapping[str, GateScores]) -> Verdict:
    """Decide whether the candidate is no worse than the current model and the default on every measure."""
    figures = {name: _mean_scores(scores) for name, scores in measures.items() if len(scores.candidate)}
    for name, scores in measures.items():
        if len(scores.candidate) >= MIN_VALIDATION_CHANGES and (reason := _why_worse(name, scores)):
            return Verdict(ModelState.REFUSED, reason, figures)
    counts = [len(scores.candidate) for scores in measures.values()]
    if min(counts) < MIN_VALIDATION_CHANGES:
        note = (
            f"a verdict needs {MIN_VALIDATION_CHANGES} changes newer than both models, "
            f"and there are {min(counts)}"
        )
        return Verdict(ModelState.UNJUDGED, note, figures)
    return Verdict(ModelState.LIVE, f"it was no worse on {max(counts)} newer changes", figures)


def score_rankers(
    graph: Graph, unseen: Sequence[Change], exposures: Exposures, candidate: Ranker, current: Ranker | None
) -> dict[str, GateScores]:
    """Score rankers on unseen changes, each ranked as it was when it opened.

    Those whom the bot named are removed from the ranking and from the reviewers alike, so a ranker neither
    gains nor loses by agreeing with the bot.
    """
    person_of = cache(lambda node: graph.nodes.identity(node, Person))
    ranks: list[list[float]] = [[], [], []]
    errors: list[list[float]] = [[], [], []]
    validation = [change for change in unseen if exposures.organic_reviewers(change)]
    for change in validation[-MAX_VALIDATION_CHANGES:]:
        with graph.snapshot():
            evidence = gather_evidence(neighbourhood_of(graph, change, change.created_at))
            exposed, organic_reviewers = exposures.exposed(change), exposures.organic_reviewers(change)
            # By node, since imported history and a forge may have different keys for one person.
            truth = {
                graph.nodes.find_identity(each) for each in change.reviewers if each.key in organic_reviewers
            }
            for index, ranker in enumerate((candidate, current, Ranker())):
                if ranker and evidence:
                    listed = ranker.rank(evidence, person_of)
                    ranking = [(node, each) for node, each in listed if each.person.key not in exposed]
                    ranks[index].append(_reciprocal_rank(ranking[:MAX_RANKED], truth))
                    errors[index].append(_squared_error(ranking[:MAX_RANKED], truth))
    return {
        "MRR": GateScores(ranks[0], ranks[1], ranks[2]),
        "probability error": GateScores(errors[0], errors[1], errors[2], is_error=True),
    }


def score_predictors(
    requests: Sequence[LabelRequest], since: Timestamp, candidate: Predictor, current: Predictor | None
) -> dict[str, GateScores]:
    """Return the Brier scores of label models on unseen requests, for each answer that either gives.

    The default, which also stands in for an answer that is not given, is each tag's usual rate, and the
    shipped weights for effort.
    A tag that the bot applied is not scored on that request, since only its mistakes are known.
    """
    models = [candidate, current] if current else [candidate]
    unseen = [request for request in requests if request.created_at >= since]
    tagged = unseen[-MAX_VALIDATION_CHANGES:]
    closed = [request for request in unseen if request.necessary is not None][-MAX_VALIDATION_CHANGES:]
    validation = {*tagged, *closed}
    # Those of the candidate, the current model and the default.
    forecasts = [
        {each: candidate.forecast(each) or Forecast() for each in validation},
        {each: current.forecast(each) or Forecast() for each in validation} if current else {},
        dict.fromkeys(validation, Forecast()),
    ]

    earlier = [request for request in requests if request.created_at < since]
    rates = _tag_rates(earlier, {tag for model in models for tag in model.manifest.tags})
    errors = {
        "tags": [
            [_tag_error(each, by_request[each], rates) for each in tagged if by_request]
            for by_request in forecasts
        ],
        "necessity": [
            [_necessity_error(each, by_request[each]) for each in closed if by_request]
            for by_request in forecasts
        ],
    }
    return {
        f"{answer} error": GateScores(scores[0], scores[1], scores[2], is_error=True)
        for answer, scores in errors.items()
        if any(answer not in model.manifest.off for model in models)
    }


def loss_of_labelling(
    requests: Sequence[LabelRequest], since: Timestamp, candidate: Predictor, current: Predictor
) -> str | None:
    """Return the reason to refuse a candidate that rightly labels far fewer requests than the current model.

    The Brier score hardly changes when probabilities slip below the threshold. Tags that the bot applied and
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


def _why_worse(name: str, scores: GateScores) -> str | None:
    for baseline, baseline_scores in (
        ("the current model", scores.current),
        ("the untrained default", scores.default),
    ):
        if not len(baseline_scores):
            continue
        gains = np.subtract(scores.candidate, baseline_scores) * (-1 if scores.is_error else 1)
        tolerance = np.clip(
            NOISE_MARGIN * gains.std(ddof=1) / np.sqrt(len(gains)), MIN_TOLERANCE, MAX_TOLERANCE
        )
        if not gains.mean() >= -tolerance:
            return (
                f"its {name} was {np.mean(scores.candidate):.3f} against {np.mean(baseline_scores):.3f} "
                f"for {baseline}, on {len(gains)} newer changes"
            )
    return None


def _mean_scores(scores: GateScores) -> GateMetric:
    def mean(values: Sequence[float]) -> float:
        return round(float(np.mean(values)), 4)

    current = mean(scores.current) if len(scores.current) else None
    return GateMetric(len(scores.candidate), mean(scores.candidate), current, mean(scores.default))


def _reciprocal_rank(ranking: list[tuple[int, Suggestion]], truth: set[int]) -> float:
    return next((1 / rank for rank, (node, _) in enumerate(ranking, 1) if node in truth), 0)


def _squared_error(ranking: list[tuple[int, Suggestion]], truth: set[int]) -> float:
    """Return the Brier score per reviewer. The bot abstains by probability, so order is not enough."""
    probabilities = {node: each.probability for node, each in ranking}
    total = sum(_brier(probabilities.get(node, 0), node in truth) for node in {*probabilities, *truth})
    return total / len(truth)


def _labels_rightly(model: Predictor, request: LabelRequest) -> bool:
    probabilities = dict((model.forecast(request) or Forecast()).tags)
    return any(probabilities.get(tag, 0) >= APPLIED_PROBABILITY for tag in (*request.tags, *request.bot_tags))


def _tag_rates(requests: Sequence[LabelRequest], tags: set[str]) -> dict[str, float]:
    uses = Counter(tag for request in requests for tag in request.tags)
    unknown = Counter(tag for request in requests for tag in request.tagged_by_bot)
    return {tag: (uses[tag] + 0.5) / (len(requests) - unknown[tag] + 1) for tag in sorted(tags)}


def _tag_error(request: LabelRequest, forecast: Forecast, rates: dict[str, float]) -> float:
    probabilities = rates | dict(forecast.tags)
    scored = (tag for tag in probabilities if tag not in request.tagged_by_bot)
    return sum(_brier(probabilities[tag], tag in request.tags) for tag in scored)


def _necessity_error(request: LabelRequest, forecast: Forecast) -> float:
    probability = shipped_probability(request) if forecast.necessity is None else forecast.necessity
    return _brier(probability, bool(request.necessary))


def _brier(probability: float, happened: bool) -> float:
    return (1 - probability if happened else probability) ** 2
