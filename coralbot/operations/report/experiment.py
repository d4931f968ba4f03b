"""Comparing the pull requests on which the bot acted with those held out. See docs/rollout.md."""

import math
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from statistics import NormalDist, fmean
from typing import Literal, NamedTuple, TypeVar

from coralbot.domain import DAY, HOUR, Timestamp
from coralbot.operations.report.history import Period, Pull
from coralbot.operations.report.survival import Estimate, SurvivalCurve, Wait
from coralbot.storage.state.suggestions import Assignment

ERROR_RATE = 0.05
TARGET_GAIN = 0.2
POWER = 0.9
MIN_GROUP_SIZE = 30
MIN_ENDED_WAITS = 30
MIN_WAIT_SECONDS = 600
MAX_REVIEW_WAIT_SECONDS = 14 * DAY
MAX_MERGE_WAIT_SECONDS = 30 * DAY
PACE_SECONDS = 28 * DAY
MIXTURE_WIDTH = 0.15
"""The size of effect, in standard deviations, to which the intervals are tuned."""

Observation = TypeVar("Observation")
Verdict = Literal["faster", "slower", "no_effect", "undecided"]


@dataclass(frozen=True)
class Comparison:
    """One measure in both groups. `low` and `high` enclose the difference, which for times is relative."""

    treated: float
    held_out: float
    difference: float
    low: float
    high: float

    @property
    def is_significant(self) -> bool:
        return self.low > 0 or self.high < 0


@dataclass(frozen=True)
class Experiment:
    """The result so far. A comparison is None while a group is too small for it."""

    since: Timestamp
    treated: int
    held_out: int
    first_review_hours: Comparison | None
    reviewed_within_a_day: Comparison | None
    merge_hours: Comparison | None
    reviewers: Comparison | None
    approvals_without_comment: Comparison | None
    reviews_by_busiest_fifth: Comparison | None
    verdict: Verdict = "undecided"
    pull_requests_needed: int | None = None
    weeks_needed: int | None = None


class _Entry(NamedTuple):
    """One pull request in the experiment.

    Its weight is its chance of being in the other group. Both groups then have the same mix of repositories
    and periods, even where those had different shares held out.
    """

    pull: Pull
    assignment: Assignment
    weight: float


def analyse(pulls: Iterable[Pull], entered: Period, now: Timestamp) -> Experiment | None:
    """Compare the groups of the pull requests that entered in a period. Return None if none did."""
    entries = [
        _Entry(pull, each, 1 - each.share if each.is_held_out else each.share)
        for pull in pulls
        if (each := pull.assignment) and each.at in entered and each.share < 1
    ]
    if not entries:
        return None
    since = min(entry.assignment.at for entry in entries)
    held_out = [entry for entry in entries if entry.assignment.is_held_out]
    # Nothing is known of waits longer than the experiment's age.
    age = max(now - since, 2 * MIN_WAIT_SECONDS)
    longest = min(age, MAX_REVIEW_WAIT_SECONDS)
    reviews = [entry.pull.wait_for_review(entry.assignment.at, now) for entry in entries]
    closed = [entry for entry in entries if entry.pull.closed_at is not None]
    busiest = _busiest_fifth(entry.pull for entry in closed)
    experiment = Experiment(
        since,
        len(entries) - len(held_out),
        len(held_out),
        _compare_times(entries, reviews, longest),
        _compare_first_days(entries, reviews) if age >= DAY else None,
        _compare_times(entries, [_wait_for_merge(e, now) for e in entries], min(age, MAX_MERGE_WAIT_SECONDS)),
        _compare_means(closed, lambda pull: [len(pull.reviewers)]),
        _compare_means(closed, lambda pull: [0 if spoke else 1 for spoke in pull.approvers.values()]),
        _compare_means(closed, lambda pull: [1 if person in busiest else 0 for person in pull.reviewers]),
    )
    if (result := experiment.first_review_hours) and result.is_significant:
        return replace(experiment, verdict="faster" if result.difference < 0 else "slower")
    return _with_forecast(experiment, entries, _size_needed(reviews, longest), min(now, entered.until))


def critical_value(size: float) -> float:
    """Return an interval's half-width in standard errors, for a comparison of this effective size.

    It is that of Robbins's normal mixture, a confidence sequence: the error rate holds for all readings
    together. With the usual 1.96, anyone who looked every week would soon see an effect that is not there.
    """
    information = size * MIXTURE_WIDTH**2
    return math.sqrt((1 + 1 / information) * (math.log1p(information) - 2 * math.log(ERROR_RATE)))


def _wait_for_merge(entry: _Entry, now: Timestamp) -> Wait:
    return Wait(max(0, (entry.pull.closed_at or now) - entry.assignment.at), entry.pull.is_merged)


def _busiest_fifth(pulls: Iterable[Pull]) -> set[str]:
    """Choose from both groups together, since a smaller group on its own would look more concentrated."""
    counts = Counter(person for pull in pulls for person in pull.reviewers)
    return {person for person, _ in counts.most_common(math.ceil(len(counts) / 5))}


def _compare_times(entries: Sequence[_Entry], waits: Sequence[Wait], longest: float) -> Comparison | None:
    """Compare geometric means, in hours."""
    if sum(wait.has_ended for wait in waits) < MIN_ENDED_WAITS:
        return None
    logs = _compare(entries, waits, lambda *group: SurvivalCurve(*group).mean_log(MIN_WAIT_SECONDS, longest))
    if logs is None:
        return None
    treated, held_out = (math.exp(each) / HOUR for each in (logs.treated, logs.held_out))
    return Comparison(treated, held_out, *map(math.expm1, (logs.difference, logs.low, logs.high)))


def _compare_first_days(entries: Sequence[_Entry], waits: Sequence[Wait]) -> Comparison | None:
    """Compare the shares reviewed within a day. One that closed with no review is known to have missed."""
    known = [
        wait if wait.has_ended or entry.pull.is_waiting else Wait(math.inf, has_ended=False)
        for entry, wait in zip(entries, waits, strict=True)
    ]
    return _compare(entries, known, lambda *group: SurvivalCurve(*group).ended_within(DAY))


def _compare_means(entries: Sequence[_Entry], values_of: Callable[[Pull], list[int]]) -> Comparison | None:
    """Compare the pull requests' own means, since the reviews of one are not independent."""
    kept = [(entry, fmean(values)) for entry in entries if (values := values_of(entry.pull))]
    return _compare([entry for entry, _ in kept], [mean for _, mean in kept], _mean)


def _mean(values: Sequence[float], weights: Sequence[float]) -> Estimate:
    mean = fmean(values, weights)
    return Estimate(mean, fmean([(each - mean) ** 2 for each in values], weights) / _effective_count(weights))


def _compare(
    entries: Sequence[_Entry],
    observations: Sequence[Observation],
    estimate: Callable[[Sequence[Observation], Sequence[float]], Estimate],
) -> Comparison | None:
    groups = _places_by_group(entries)
    if min(map(len, groups)) < MIN_GROUP_SIZE:
        return None
    weights = [entry.weight for entry in entries]
    treated, held_out = (
        estimate([observations[place] for place in group], [weights[place] for place in group])
        for group in groups
    )
    # A small group may by chance show too little spread, so the spread of both together is a lower limit.
    size = _effective_size(entries)
    pooled = estimate(observations, weights).variance * _effective_count(weights) / size
    margin = critical_value(size) * math.sqrt(max(pooled, treated.variance + held_out.variance))
    difference = round(treated.value - held_out.value, 9)
    return Comparison(treated.value, held_out.value, difference, difference - margin, difference + margin)


def _places_by_group(entries: Sequence[_Entry]) -> list[list[int]]:
    return [
        [place for place, entry in enumerate(entries) if entry.assignment.is_held_out == is_held_out]
        for is_held_out in (False, True)
    ]


def _effective_count(weights: Sequence[float]) -> float:
    return sum(weights) ** 2 / sum(weight * weight for weight in weights)


def _effective_size(entries: Sequence[_Entry]) -> float:
    """Return one observation's variance divided by that of the difference between the groups."""
    groups = [[entries[place].weight for place in group] for group in _places_by_group(entries)]
    return 1 / sum(1 / _effective_count(group) for group in groups) if all(groups) else 0


def _size_needed(waits: Sequence[Wait], longest: float) -> float | None:
    """Return the effective size at which the target gain would be found, if the waits so far can tell."""
    if sum(wait.has_ended for wait in waits) < MIN_ENDED_WAITS:
        return None
    curve = SurvivalCurve(waits)
    variance = curve.mean_log(MIN_WAIT_SECONDS, longest).variance * len(waits)
    # A gain does not show in the waits that are clipped.
    unclipped = curve.ended_within(longest).value - curve.ended_within(MIN_WAIT_SECONDS).value
    if not (effect := -math.log(1 - TARGET_GAIN) * unclipped):
        return None
    size = float(MIN_GROUP_SIZE)
    while (critical_value(size) + NormalDist().inv_cdf(POWER)) ** 2 * variance > size * effect**2:
        size *= 1.01
    return size


def _with_forecast(
    experiment: Experiment, entries: Sequence[_Entry], size_needed: float | None, end: Timestamp
) -> Experiment:
    """Add how much longer an undecided experiment must run, at its recent share and pace."""
    if size_needed is None:
        return experiment
    if (missing := size_needed - _effective_size(entries)) <= 0 and experiment.first_review_hours:
        return replace(experiment, verdict="no_effect")
    recent = [entry.assignment for entry in entries if entry.assignment.at >= end - PACE_SECONDS]
    shares = [each.share for each in recent or [entry.assignment for entry in entries]]
    more = max(1, math.ceil(missing / fmean(share * (1 - share) for share in shares)))
    weekly = len(recent) * 7 * DAY / min(max(end - experiment.since, DAY), PACE_SECONDS)
    weeks = math.ceil(more / weekly) if recent else None
    return replace(experiment, pull_requests_needed=len(entries) + more, weeks_needed=weeks)
