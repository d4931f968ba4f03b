"""The ways of labelling that are compared."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer

from coralbot.domain.requests import LabelRequest
from coralbot.evaluation.labels.folds import Fold
from coralbot.models.labels.blend import NetworkScores, plain_opinion, probabilities, signals
from coralbot.models.labels.predictor import Predictor
from coralbot.training.labels.blend_fit import regression
from coralbot.training.labels.lessons import base_rates, targets_of

BLEND = "blend"


@dataclass(frozen=True)
class LabelPredictions:
    """Probabilities for each tested request. `tags` names the columns of `scores.tags`."""

    tags: list[str]
    scores: NetworkScores

    def rankings(self) -> list[list[str]]:
        return [[self.tags[column] for column in np.argsort(-row, kind="stable")] for row in self.scores.tags]


def majority(fold: Fold) -> LabelPredictions:
    rates = np.tile(base_rates(targets_of(fold.past, fold.tags)), (len(fold.tested), 1))
    return LabelPredictions(fold.tags, NetworkScores(rates[:, :-1], rates[:, -1]))


def tf_idf(fold: Fold) -> LabelPredictions:
    """Logistic regression on the words and word pairs of the title, description and paths."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_features=100_000, sublinear_tf=True)
    past = vectorizer.fit_transform(map(_text, fold.past))
    tested = vectorizer.transform(map(_text, fold.tested))
    *tags, necessity = targets_of(fold.past, fold.tags).T
    weights = np.array([*(regression(past, tag, 30.0) for tag in tags), regression(past, necessity, 1.0)]).T
    chances = expit(tested @ weights[:-1] + weights[-1])
    return LabelPredictions(fold.tags, NetworkScores(chances[:, :-1], chances[:, -1]))


def _text(request: LabelRequest) -> str:
    return " ".join([request.title, request.title, request.body, *request.files])


def from_model(predictor: Predictor, tested: Sequence[LabelRequest]) -> dict[str, LabelPredictions]:
    """What the exported model answers, and each of its halves. Nothing is switched off, or abstained from."""
    tags, networks = predictor.manifest.tags, predictor.networks
    readings = [networks.reader.read(request) for request in tested]
    alone = networks.scores(readings)
    opinions = signals(readings, alone, tags, predictor.lexicon, predictor.plain)
    return {
        "plain features alone": LabelPredictions(tags, _chances(plain_opinion(opinions))),
        "KP-PCR alone": LabelPredictions(tags, _chances(alone)),
        BLEND: LabelPredictions(tags, probabilities(opinions, predictor.weights)),
    }


def _chances(logits: NetworkScores) -> NetworkScores:
    return NetworkScores(expit(logits.tags), expit(logits.necessity))


def prediction_lines(answers: LabelPredictions, tested: Sequence[LabelRequest]) -> Iterator[str]:
    for request, tags, necessity in zip(tested, answers.rankings(), answers.scores.necessity, strict=True):
        yield json.dumps({"id": request.key, "tags": tags, "necessity": float(necessity)}) + "\n"
