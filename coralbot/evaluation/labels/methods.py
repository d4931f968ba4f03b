"""The folds of a label evaluation, and the methods that are compared on them."""

import json
import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase

import numpy as np
from scipy.special import expit
from sklearn.feature_extraction.text import TfidfVectorizer

from coralbot.domain import LATEST_TIME, UserError
from coralbot.domain.labels import LabelRequest
from coralbot.models.labels.blend import NetworkScores, plain_logits, probabilities, signals
from coralbot.models.labels.predictor import Predictor
from coralbot.training.labels.blend_fit import regression
from coralbot.training.labels.examples import (
    Source,
    base_rates,
    common_tags,
    requests_from,
    targets_of,
    training_examples,
)
from coralbot.training.labels.workflow import Overrides, workflow_labels

OLDER_SHARE = 0.8
RANDOM_FOLDS = 10
MIN_SCORED_USES = 20

BLEND = "blend"
NETWORK = "KP-PCR alone"


@dataclass(frozen=True)
class Fold:
    """A training set and a test set. Only `tags` are scored, and any other tag is ignored."""

    past: list[LabelRequest]
    tested: list[LabelRequest]
    tags: list[str]
    workflow: frozenset[str]

    def limited_to(self, count: int) -> "Fold":
        """Return the fold with this many requests at most on each side of the cut."""
        return replace(self, past=self.past[-count:], tested=self.tested[:count])


def older(source: Source) -> Source:
    return source[: int(len(source) * OLDER_SHARE)]


def time_fold(source: Source, overrides: Overrides, patterns: Sequence[str]) -> Fold:
    """Test on the newest fifth, and train on the rest as it stood when the first of those was opened."""
    source = training_examples(source, LATEST_TIME)
    if not source:
        raise UserError("There are no requests to evaluate. In a small Posts.xml, lower --rare-below.")
    cut = len(older(source))
    now = source[cut].created_at
    workflow = workflow_labels(source[:cut], now, overrides)
    final = requests_from(source, LATEST_TIME, workflow)
    past = requests_from(training_examples(source[:cut], now), now, workflow)
    return Fold(past, final[cut:], _scored(final[:cut], patterns), workflow)


def random_folds(source: Source, overrides: Overrides, patterns: Sequence[str]) -> list[Fold]:
    """Return the paper's ten folds, which let a model see the future."""
    workflow = workflow_labels(source, LATEST_TIME, overrides)
    requests = requests_from(training_examples(source, LATEST_TIME), LATEST_TIME, workflow)
    random.Random(0).shuffle(requests)
    folds = []
    for fold in range(RANDOM_FOLDS):
        past = [request for index, request in enumerate(requests) if index % RANDOM_FOLDS != fold]
        folds.append(Fold(past, requests[fold::RANDOM_FOLDS], _scored(past, patterns), workflow))
    return folds


def _scored(past: Sequence[LabelRequest], patterns: Sequence[str]) -> list[str]:
    common = common_tags(past, MIN_SCORED_USES)
    matching = [tag for tag in common if any(fnmatchcase(tag, pattern) for pattern in patterns)]
    if patterns and not matching:
        raise UserError(f"No tag that was used {MIN_SCORED_USES} times matches {', '.join(patterns)}.")
    return matching or common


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
    """Predict by logistic regression on the words and word pairs of the title, description and paths."""
    vectorizer = TfidfVectorizer(ngram_range=(1, 2), min_df=2, max_features=100_000, sublinear_tf=True)
    past = vectorizer.fit_transform(map(_text, fold.past))
    tested = vectorizer.transform(map(_text, fold.tested))
    *tags, necessity = targets_of(fold.past, fold.tags).T
    weights = np.array([*(regression(past, tag, 30.0) for tag in tags), regression(past, necessity, 1.0)]).T
    scores = expit(tested @ weights[:-1] + weights[-1])
    return LabelPredictions(fold.tags, NetworkScores(scores[:, :-1], scores[:, -1]))


def _text(request: LabelRequest) -> str:
    return " ".join([request.title, request.title, request.body, *request.files])


def from_model(predictor: Predictor, tested: Sequence[LabelRequest]) -> dict[str, LabelPredictions]:
    """Return the predictions of the exported model and of its halves, with nothing off and no abstention."""
    tags, networks = predictor.manifest.tags, predictor.networks
    parsed = [networks.reader.read(request) for request in tested]
    alone = networks.scores(parsed)
    stacked = signals(parsed, alone, tags, predictor.lexicon, predictor.plain)
    return {
        "plain features alone": LabelPredictions(tags, _sigmoid(plain_logits(stacked))),
        NETWORK: LabelPredictions(tags, _sigmoid(alone)),
        BLEND: LabelPredictions(tags, probabilities(stacked, predictor.weights)),
    }


def _sigmoid(logits: NetworkScores) -> NetworkScores:
    return NetworkScores(expit(logits.tags), expit(logits.necessity))


def prediction_lines(predictions: LabelPredictions, tested: Sequence[LabelRequest]) -> Iterator[str]:
    for request, tags, necessity in zip(
        tested, predictions.rankings(), predictions.scores.necessity, strict=True
    ):
        yield json.dumps({"id": request.key, "tags": tags, "necessity": float(necessity)}) + "\n"
