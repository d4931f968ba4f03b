"""Parting the changes that a candidate learns from and those that judge it. Importing this needs no torch."""

from bisect import bisect_left
from collections.abc import Sequence
from dataclasses import dataclass

from coralbot.domain import DAY, LATEST_TIME, Change, Timestamp
from coralbot.domain.labels import LabelRequest
from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import newest_event
from coralbot.storage.graph.public_history import public_changes
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.snapshots import TrainingInputs
from coralbot.training.exposure import Exposures
from coralbot.training.labels.examples import Source, requests_from, training_examples
from coralbot.training.labels.workflow import Overrides, workflow_labels

MAX_CHANGES = 10_000
MIN_VALIDATION_CHANGES = 30
MAX_VALIDATION_CHANGES = 200
# More judges give a surer verdict, but the live model is older by as much.
VALIDATION_PERIOD = 30 * DAY
VALIDATION_SHARE = 0.15
# As the fits need. They cannot be asked without importing torch.
MIN_EXAMPLES = {ModelKind.REVIEWERS: 50, ModelKind.LABELS: 100, ModelKind.PUBLIC_LABELS: 100}
_EXAMPLES = {
    ModelKind.REVIEWERS: "changes reviewed with no prompt",
    ModelKind.LABELS: "changes",
    ModelKind.PUBLIC_LABELS: "public changes",
}


@dataclass(frozen=True)
class Holdout:
    """`earlier` is when each change before the cut was opened. Only `lessons` of them can be learned from."""

    kind: ModelKind
    learn_before: Timestamp
    earlier: list[Timestamp]
    lessons: int
    validation: int

    @property
    def lack(self) -> str | None:
        """Why a training would be in vain."""
        if self.lessons < (fewest := MIN_EXAMPLES[self.kind]):
            return (
                f"training needs {fewest} {_EXAMPLES[self.kind]} "
                f"and {MIN_VALIDATION_CHANGES} newer ones to judge it, "
                f"and there are {self.lessons} and {self.validation}"
            )
        if self.validation < MIN_VALIDATION_CHANGES:
            return (
                f"a verdict needs {MIN_VALIDATION_CHANGES} changes newer than the live model, "
                f"with an outcome that the bot did not prompt, and there are {self.validation}"
            )
        return None

    def new_since(self, since: Timestamp) -> int:
        return len(self.earlier) - bisect_left(self.earlier, since)


def recent_changes(graph: Graph, before: Timestamp = LATEST_TIME, most: int = MAX_CHANGES) -> list[Change]:
    """Those that teach, oldest first, without any whose date is a mistake."""
    changes = graph.changes(min(before, newest_event(graph) + 1), most)
    return [change for change in changes if change.teaches]


def label_changes(graph: Graph, kind: ModelKind, before: Timestamp = LATEST_TIME) -> list[Change]:
    """The recent changes that a label model of this kind may learn from and be judged on."""
    if kind is not ModelKind.PUBLIC_LABELS:
        return recent_changes(graph, before)
    changes = public_changes(graph, min(before, newest_event(graph) + 1), MAX_CHANGES)
    return [change for change in changes if change.teaches]


def label_requests(
    source: Source, training_inputs: TrainingInputs, before: Timestamp = LATEST_TIME
) -> list[LabelRequest]:
    """Those opened before the time, with the answers that were known by then."""
    opened = training_examples([each for each in source if each.created_at < before], before)
    return requests_from(opened, before, left_out_labels(opened, training_inputs, before))


def left_out_labels(source: Source, training_inputs: TrainingInputs, before: Timestamp) -> frozenset[str]:
    return workflow_labels(
        source, before, Overrides(training_inputs.workflow_labels, training_inputs.topic_labels)
    )


def reviewer_split(changes: Sequence[Change], prompts: Exposures, live_before: Timestamp) -> Holdout:
    """`live_before` is where the live model's knowledge ends. No judge is older than that."""
    reviewed = [change for change in changes if change.reviewers]
    times = [change.created_at for change in reviewed]
    panel = [change.created_at for change in reviewed if prompts.organic_reviewers(change)]
    cut = max(_validation_start(times, [panel]), live_before)
    lessons = sum(prompts.is_unexposed(each) and min(each.reviewers.values()) < cut for each in reviewed)
    earlier = times[: bisect_left(times, cut)]
    return Holdout(ModelKind.REVIEWERS, cut, earlier, lessons, len(panel) - bisect_left(panel, cut))


def label_split(
    requests: Sequence[LabelRequest], live_before: Timestamp, kind: ModelKind = ModelKind.LABELS
) -> Holdout:
    times, newer = [request.created_at for request in requests], requests[len(requests) // 2 :]
    panels = [
        [request.created_at for request in newer if not request.bot_tags],
        [request.created_at for request in newer if request.necessary is not None],
    ]
    cut = max(_validation_start(times, panels), live_before)
    earlier = times[: bisect_left(times, cut)]
    validation = max(len(panel) - bisect_left(panel, cut) for panel in panels)
    return Holdout(kind, cut, earlier, len(earlier), validation)


def _validation_start(times: Sequence[Timestamp], panels: Sequence[Sequence[Timestamp]]) -> Timestamp:
    """Each panel holds the changes that can judge one answer. The cut goes back until each has enough."""
    if not times:
        return 0
    lately = len(times) - bisect_left(times, times[-1] - VALIDATION_PERIOD)
    usual = max(1, min(lately, round(VALIDATION_SHARE * len(times)), MAX_VALIDATION_CHANGES))
    return min(
        [
            times[-usual],
            *(panel[-MIN_VALIDATION_CHANGES] for panel in panels if len(panel) >= MIN_VALIDATION_CHANGES),
        ]
    )
