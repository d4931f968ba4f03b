"""One period's figures. See docs/operations.md."""

import math
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass

from coralbot.domain import HOUR, Timestamp
from coralbot.operations.report.history import Period, Pull, PullId
from coralbot.operations.report.survival import SurvivalCurve, Wait
from coralbot.storage.state.labels import AddedLabel
from coralbot.storage.state.suggestions import Abstention


@dataclass(frozen=True)
class ReportData:
    """The records behind a report, oldest first."""

    pulls: dict[PullId, Pull]
    abstentions: list[Abstention]
    labels: list[AddedLabel]


@dataclass(frozen=True)
class Share:
    count: int
    of: int


@dataclass(frozen=True)
class Concentration:
    """How much of the work falls on the busiest people."""

    people: int
    busiest: Share
    busiest_fifth: Share


@dataclass(frozen=True)
class SuggestionFigures:
    """How often suggestions were followed.

    The first three shares count only closed pull requests: an open one can be a hit, but not yet a miss.
    """

    pull_requests: int
    followed: Share
    followed_where_reviewed: Share
    people_who_reviewed: Share
    followed_while_open: Share
    abstained: Share
    abstentions: dict[str, int]
    load: Concentration


@dataclass(frozen=True)
class WaitTimes:
    """The time to first review. A percentile is None until that share of pull requests has a review."""

    reviewed: int
    waiting: int
    closed_unreviewed: int
    median_hours: float | None
    p90_hours: float | None


@dataclass(frozen=True)
class Figures:
    """One period's figures. `seen` is for posted suggestions, and `shadow` for those of shadow mode."""

    since: Timestamp
    until: Timestamp
    seen: SuggestionFigures
    shadow: SuggestionFigures
    labels_removed: Share
    labels_removed_by_name: dict[str, Share]
    first_review: WaitTimes
    first_review_with_suggestion: WaitTimes
    first_review_without_suggestion: WaitTimes
    review_load: Concentration


def compute_figures(data: ReportData, period: Period, now: Timestamp) -> Figures:
    labels = [label for label in data.labels if label.at in period]
    added = Counter(label.name for label in labels)
    removed = Counter(label.name for label in labels if label.removed_at is not None)
    pulls = [pull for pull in data.pulls.values() if not pull.is_by_bot]
    opened = [pull for pull in pulls if pull.created_at in period and not pull.is_draft]
    reviews = Counter(person for pull in pulls for person, at in pull.reviewers.items() if at in period)
    return Figures(
        period.since,
        period.until,
        _suggestion_figures(data, period, is_shadow=False),
        _suggestion_figures(data, period, is_shadow=True),
        Share(removed.total(), added.total()),
        {name: Share(removed[name], count) for name, count in added.most_common()},
        wait_times(opened, now),
        wait_times([pull for pull in opened if _was_suggested_first(pull)], now),
        wait_times([pull for pull in opened if not _was_suggested_first(pull)], now),
        _concentration(reviews, reviews.total()),
    )


def _suggestion_figures(data: ReportData, period: Period, is_shadow: bool) -> SuggestionFigures:
    """Score the pull requests whose first suggestion falls in the period."""
    named = {
        pull_id: pull
        for pull_id, pull in data.pulls.items()
        if (people := pull.named(is_shadow)) and min(people.values()) in period
    }
    scored = [(pull, hits) for pull in named.values() if (hits := pull.hits(is_shadow))]
    closed = [hits for pull, hits in scored if pull.closed_at is not None]
    reasons = {
        (each.repo, each.number): each.reason.lower()
        for each in data.abstentions
        if each.is_shadow == is_shadow and each.at in period
    }
    return SuggestionFigures(
        len(named),
        share_of([any(hits) for hits in closed]),
        hit_rate(named.values(), is_shadow),
        share_of([is_hit for hits in closed for is_hit in hits]),
        share_of([any(hits) for pull, hits in scored if pull.closed_at is None]),
        Share(len(reasons), len(named.keys() | reasons.keys())),
        dict(Counter(reasons.values()).most_common()),
        _concentration(Counter(key for pull in named.values() for key in pull.named(is_shadow)), len(named)),
    )


def hit_rate(pulls: Collection[Pull], is_shadow: bool) -> Share:
    """Of the closed pull requests with names and a review, return those that a named person reviewed."""
    reviewed = [pull for pull in pulls if pull.closed_at is not None and pull.reviewers]
    return share_of([any(hits) for pull in reviewed if (hits := pull.hits(is_shadow))])


def share_of(outcomes: Sequence[bool]) -> Share:
    return Share(sum(outcomes), len(outcomes))


def _was_suggested_first(pull: Pull) -> bool:
    first_review = min(pull.reviewers.values(), default=math.inf)
    return any(at <= first_review for at in pull.suggested.values())


def wait_times(pulls: Collection[Pull], now: Timestamp) -> WaitTimes:
    """Estimate the waits by Kaplan-Meier, since omitting unreviewed ones would flatter recent periods."""
    waits = [
        pull.wait_for_review(pull.created_at, now) for pull in pulls if pull.reviewers or pull.is_waiting
    ]
    reviewed = sum(wait.has_ended for wait in waits)
    median, p90 = hours_until(waits, 0.5, 0.9)
    return WaitTimes(reviewed, len(waits) - reviewed, len(pulls) - len(waits), median, p90)


def hours_until(waits: Sequence[Wait], *shares: float) -> list[float | None]:
    """Return the hours by which each share of the waits had ended, or None where it has not."""
    quantiles = map(SurvivalCurve(waits).quantile, shares) if waits else [None for _ in shares]
    return [None if seconds is None else round(seconds / HOUR, 2) for seconds in quantiles]


def _concentration(by_person: Counter[str], busiest_of: int) -> Concentration:
    counts = sorted(by_person.values(), reverse=True)
    fifth = sum(counts[: math.ceil(len(counts) / 5)])
    return Concentration(len(counts), Share(sum(counts[:1]), busiest_of), Share(fifth, sum(counts)))
