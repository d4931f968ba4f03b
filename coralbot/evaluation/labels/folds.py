"""Dividing requests into those that are learned from and those that are tested."""

import random
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from coralbot.domain import LATEST_TIME, UserError
from coralbot.domain.requests import LabelRequest
from coralbot.training.labels.lessons import Source, common_tags, requests_from, training_examples
from coralbot.training.labels.workflow import Overrides, workflow_labels

OLDER_SHARE = 0.8
RANDOM_FOLDS = 10
MIN_SCORED_USES = 20


@dataclass(frozen=True)
class Fold:
    """Only `tags` are scored. Any other, predicted or true, is passed over."""

    past: list[LabelRequest]
    tested: list[LabelRequest]
    tags: list[str]
    workflow: frozenset[str]


def older(source: Source) -> Source:
    return source[: int(len(source) * OLDER_SHARE)]


def time_fold(source: Source, overrides: Overrides, patterns: Sequence[str]) -> Fold:
    """The newest fifth is tested. The rest is learned as it stood when the first of those was opened."""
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
    """The paper's ten folds, which let a model see the future."""
    workflow = workflow_labels(source, LATEST_TIME, overrides)
    requests = requests_from(training_examples(source, LATEST_TIME), LATEST_TIME, workflow)
    random.Random(0).shuffle(requests)
    folds = []
    for fold in range(RANDOM_FOLDS):
        past = [request for place, request in enumerate(requests) if place % RANDOM_FOLDS != fold]
        folds.append(Fold(past, requests[fold::RANDOM_FOLDS], _scored(past, patterns), workflow))
    return folds


def _scored(past: Sequence[LabelRequest], patterns: Sequence[str]) -> list[str]:
    common = common_tags(past, MIN_SCORED_USES)
    matching = [tag for tag in common if any(fnmatchcase(tag, pattern) for pattern in patterns)]
    if patterns and not matching:
        raise UserError(f"No tag that was used {MIN_SCORED_USES} times matches {', '.join(patterns)}.")
    return matching or common
