"""Telling labels that say what a change is about from those that say where it stands."""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from coralbot.domain import Change, Label, Timestamp
from coralbot.models.labels.changes import is_closed, labels_that_count
from coralbot.training.labels.examples import Source, training_examples

MIN_USES = 5
# Nearly all, since some projects add a topic as they merge.
SHARE_AFTER_APPROVAL = 0.95
SHARE_KEPT_ON_CLOSING = 0.1

_WORKFLOW_NAME = re.compile(
    r"""
    \b(?: needs? | a?waiting | pending | required | failed | failing | stale | stalled | inactive | blocked
        | rebase | wip | lgtm | approved | delegated | merged | mergeable | automerge | triaged | untriaged
        | grabs | adopt | abandoned | superseded | duplicate | wontfix | invalid | cla | dco | backport(?:ed)?
        | ready | reviewed | cherry\ pick(?:ed)? | in\ progress | (?:in|under)\ review | changes\ requested
        | (?:auto|not|maintainer)\ merge | merge\ conflicts? | ok\ to\ test | help\ wanted | on\ hold )\b
    | ^(?: status | state | lifecycle | review | size | workflow | s )\  | ^(?: hold | draft | conflicts? )$
    """,
    re.VERBOSE,
)


@dataclass(frozen=True)
class Overrides:
    """Names that are, and are not, workflow labels, whatever they look like."""

    workflow: Sequence[str] = ()
    topics: Sequence[str] = ()


def workflow_labels(source: Source, now: Timestamp, overrides: Overrides) -> frozenset[str]:
    """Return the workflow labels on these changes, going by their names and their use before `now`."""
    changes = [change for change in training_examples(source, now) if isinstance(change, Change)]
    uses: dict[str, list[tuple[Change, Label]]] = defaultdict(list)
    for change in changes:
        for label in labels_that_count(change):
            uses[label.name].append((change, label))
    closed_share = sum(is_closed(change, now) for change in changes) / max(len(changes), 1)
    workflow = {name.casefold() for name in overrides.workflow}
    topics = {name.casefold() for name in overrides.topics}

    def is_workflow(name: str) -> bool:
        if name.casefold() in workflow | topics:
            return name.casefold() in workflow
        applied = [(change, label) for change, label in uses[name] if (label.at or 0) < now]
        return (
            bool(_WORKFLOW_NAME.search(re.sub(r"[\W_]+", " ", name.casefold()).strip()))
            or _follows_approval(applied)
            or _comes_off_before_closing(applied, closed_share, now)
        )

    return frozenset(filter(is_workflow, uses))


def _follows_approval(uses: list[tuple[Change, Label]]) -> bool:
    # An import may know the times of only the newest labels.
    uses = [(change, label) for change, label in uses if label.at]
    late = sum(
        any(
            review.state == "approved" and not review.is_by_outsider and review.at <= (label.at or 0)
            for review in change.reviews
        )
        for change, label in uses
    )
    return len(uses) >= MIN_USES and late >= SHARE_AFTER_APPROVAL * len(uses)


def _comes_off_before_closing(uses: list[tuple[Change, Label]], closed_share: float, now: Timestamp) -> bool:
    """Return whether a label is found on open changes, and hardly ever on closed ones."""
    expected = closed_share * len(uses)
    closed = sum(is_closed(change, now) for change, _ in uses)
    return expected >= 2 * MIN_USES and closed <= SHARE_KEPT_ON_CLOSING * expected
