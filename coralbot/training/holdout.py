"""Splitting a history into training examples and a validation set. Importing this needs no torch."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from coralbot.domain import DAY, LATEST_TIME, Change, Timestamp
from coralbot.domain.labels import LabelRequest
from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import newest_event
from coralbot.storage.graph.labels import with_current_labels
from coralbot.storage.graph.public_history import public_changes
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.snapshots import TrainingInputs
from coralbot.training.exposure import Exposures
from coralbot.training.labels.examples import Source, has_outcome, requests_from, training_examples
from coralbot.training.labels.workflow import Overrides, workflow_labels

MAX_CHANGES = 10_000
MIN_VALIDATION_CHANGES = 30
MAX_VALIDATION_CHANGES = 200
# A larger validation set gives a surer verdict, but the live model is older by as much.
VALIDATION_SECONDS = 30 * DAY
VALIDATION_SHARE = 0.15
MIN_REVIEWER_EXAMPLES = 50
MIN_LABEL_EXAMPLES = 100
_EXAMPLE_NAMES = {
    ModelKind.REVIEWERS: "reviewed changes",
    ModelKind.LABELS: "changes",
    ModelKind.PUBLIC_LABELS: "public changes",
}


@dataclass(frozen=True)
class Holdout:
    """A split of a history at `learn_before`, with the number of examples on each side.

    `training_times` is when each earlier change was opened, including those that are not examples.
    """

    kind: ModelKind
    learn_before: Timestamp
    training_times: list[Timestamp]
    examples: int
    validation: int

    @property
    def shortfall(self) -> str | None:
        """Why there is too little data to train and validate, or None if there is enough."""
        needed = MIN_LABEL_EXAMPLES if self.kind.is_for_labels else MIN_REVIEWER_EXAMPLES
        if self.examples < needed:
            return (
                f"training needs {needed} {_EXAMPLE_NAMES[self.kind]} "
                f"and {MIN_VALIDATION_CHANGES} newer ones for validation, "
                f"and there are {self.examples} and {self.validation}"
            )
        if self.validation < MIN_VALIDATION_CHANGES:
            return (
                f"a verdict needs {MIN_VALIDATION_CHANGES} changes newer than the live model, "
                f"with an outcome that the bot did not influence, and there are {self.validation}"
            )
        return None

    def count_since(self, since: Timestamp) -> int:
        return len(self.training_times) - bisect_left(self.training_times, since)


def recent_changes(graph: Graph, before: Timestamp = LATEST_TIME, limit: int = MAX_CHANGES) -> list[Change]:
    """Return the newest changes that training may use, oldest first, without any that is misdated."""
    changes = graph.changes(min(before, newest_event(graph) + 1), limit)
    return [change for change in changes if change.is_counted]


def label_changes(graph: Graph, kind: ModelKind, before: Timestamp = LATEST_TIME) -> list[Change]:
    """Return the recent changes that a label model of this kind may be trained and validated on."""
    if kind is not ModelKind.PUBLIC_LABELS:
        return with_current_labels(graph, recent_changes(graph, before))
    changes = public_changes(graph, min(before, newest_event(graph) + 1), MAX_CHANGES)
    return with_current_labels(graph, [change for change in changes if change.is_counted])


def label_requests(
    source: Source, training_inputs: TrainingInputs, before: Timestamp = LATEST_TIME
) -> list[LabelRequest]:
    """Return the requests opened before a time, with the answers that were known by then."""
    opened = training_examples([each for each in source if each.created_at < before], before)
    workflow = left_out_labels(opened, training_inputs, before).union(training_inputs.workflow_labels)
    return requests_from(opened, before, workflow, training_inputs.added_labels)


def left_out_labels(source: Source, training_inputs: TrainingInputs, before: Timestamp) -> frozenset[str]:
    """Return the workflow labels, which are not learned as tags."""
    return workflow_labels(
        source, before, Overrides(training_inputs.workflow_labels, training_inputs.topic_labels)
    )


def reviewer_split(changes: Sequence[Change], exposures: Exposures, live_before: Timestamp) -> Holdout:
    """Split changes for the ranker. Validation starts no earlier than the live model's cutoff."""
    reviewed = [change for change in changes if change.reviewers]
    times = [change.created_at for change in reviewed]
    eligible = [change.created_at for change in reviewed if exposures.organic_reviewers(change)]
    cutoff = max(_validation_start(times, [eligible]), live_before)
    examples = sum(1 for each in reviewed if min(each.reviewers.values()) < cutoff)
    training_times = times[: bisect_left(times, cutoff)]
    return Holdout(
        ModelKind.REVIEWERS, cutoff, training_times, examples, len(eligible) - bisect_left(eligible, cutoff)
    )


def label_split(source: Source, live_before: Timestamp, kind: ModelKind) -> Holdout:
    """Split examples for a label model. Validation starts no earlier than the live model's cutoff."""
    examples = training_examples(source, LATEST_TIME)
    times, newer = [each.created_at for each in examples], examples[len(examples) // 2 :]
    groups = [[each.created_at for each in newer], [each.created_at for each in newer if has_outcome(each)]]
    cutoff = max(_validation_start(times, groups), live_before)
    training_times = times[: bisect_left(times, cutoff)]
    validation = max(len(group) - bisect_left(group, cutoff) for group in groups)
    return Holdout(kind, cutoff, training_times, len(training_times), validation)


def _validation_start(times: Sequence[Timestamp], groups: Sequence[Sequence[Timestamp]]) -> Timestamp:
    """Return the cutoff, early enough that each group, which validates one answer, has enough after it."""
    if not times:
        return 0
    recent = len(times) - bisect_left(times, times[-1] - VALIDATION_SECONDS)
    usual = max(1, min(recent, round(VALIDATION_SHARE * len(times)), MAX_VALIDATION_CHANGES))
    large_groups = [group for group in groups if len(group) >= MIN_VALIDATION_CHANGES]
    return min([times[-usual], *(group[-MIN_VALIDATION_CHANGES] for group in large_groups)])
