"""Which labels to add: values in, values out."""

from collections.abc import Sequence
from dataclasses import dataclass

from coralbot.bot.facts import PullContext, skip_reason
from coralbot.config import LabelSettings
from coralbot.domain import LabelEdit, Plan
from coralbot.domain.requests import Forecast
from coralbot.models.labels.answers import is_same_label


@dataclass(frozen=True)
class LabelFacts:
    """`existing` is the repository's labels as they are now, and `edits` the pull request's."""

    existing: Sequence[str]
    edits: Sequence[LabelEdit]
    has_had_in_depth: bool


def wanted_labels(facts: PullContext, forecast: Forecast) -> list[str]:
    """What the forecast and the settings call for. While this is empty, nothing more need be fetched."""
    change, settings = facts.pull.change, facts.policy.labels
    if skip_reason(facts) or not facts.is_starting:
        return []
    present = {label.name.casefold() for label in change.labels}
    wanted = [
        name
        for name, chance in forecast.tags
        if chance >= settings.tag_threshold and settings.allows(name) and name.casefold() not in present
    ]
    in_depth, light = settings.in_depth_label, settings.light_label(change.repo.name)
    # The bot removes nothing, so it must not add the opposite of what is there.
    if forecast.necessity is not None and not present & {in_depth.casefold(), light.casefold()}:
        if in_depth and forecast.necessity >= settings.in_depth_threshold:
            wanted.append(in_depth)
        elif light and forecast.necessity <= settings.light_threshold:
            wanted.append(light)
    return wanted


def decide_labels(wanted: Sequence[str], facts: LabelFacts, settings: LabelSettings) -> Plan:
    """A label that the pull request has ever had is left as it now stands, whoever changed it."""
    touched = {edit.name for edit in facts.edits}
    untouched = dict.fromkeys(
        name.casefold() for name in wanted if not any(is_same_label(name, old) for old in touched)
    )
    spellings = {name.casefold(): name for name in facts.existing}
    in_depth = settings.in_depth_label.casefold()
    is_missing = in_depth in untouched and in_depth not in spellings and not facts.has_had_in_depth
    return Plan(
        labels=tuple(spellings[name] for name in untouched if name in spellings),
        new_label=settings.in_depth_label if is_missing else None,
    )
