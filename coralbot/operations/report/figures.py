"""One period's figures, and the data that they are computed from. docs/report.md defines each."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from scipy.stats import CensoredData, ecdf

from coralbot.domain import Change, Person, Timestamp
from coralbot.storage.state.labels import AddedLabel
from coralbot.storage.state.suggestions import Abstention, SuggestionRecord

HOUR_SECONDS = 3_600

Pull = tuple[str, int]
"""A repository's key and a number."""


@dataclass(frozen=True)
class Period:
    """The time from `since` up to, but not including, `until`."""

    since: Timestamp
    until: Timestamp

    def __contains__(self, at: Timestamp) -> bool:
        return self.since <= at < self.until

    @property
    def previous(self) -> "Period":
        return Period(max(0, 2 * self.since - self.until), self.since)


@dataclass(frozen=True)
class ReportData:
    """The records behind a report, oldest first. `node_of` joins imported history to a person's account."""

    changes: dict[Pull, Change]
    suggestions: list[SuggestionRecord]
    abstentions: list[Abstention]
    labels: list[AddedLabel]
    node_of: Callable[[Person], int]

    def suggestions_by_pull(self, is_shadow: bool) -> dict[Pull, list[SuggestionRecord]]:
        found: dict[Pull, list[SuggestionRecord]] = {}
        for suggestion in self.suggestions:
            if suggestion.is_shadow == is_shadow:
                found.setdefault((suggestion.repo, suggestion.number), []).append(suggestion)
        return found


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
    labels, seen = (
        [label for label in data.labels if label.at in period],
        data.suggestions_by_pull(is_shadow=False),
    )
    added = Counter(label.name for label in labels)
    removed = Counter(label.name for label in labels if label.removed_at is not None)
    changes = {pull: change for pull, change in data.changes.items() if not change.is_by_bot}
    opened = {pull: each for pull, each in changes.items() if each.created_at in period and not each.is_draft}
    helped = {pull for pull in opened.keys() & seen.keys() if seen[pull][0].at <= _first_review(opened[pull])}
    reviews = (review for change in changes.values() for review in change.reviewers.items())
    return Figures(
        period.since,
        period.until,
        _suggestion_figures(data, period, is_shadow=False),
        _suggestion_figures(data, period, is_shadow=True),
        Share(removed.total(), added.total()),
        {name: Share(removed[name], count) for name, count in added.most_common()},
        _wait_times(list(opened.values()), now),
        _wait_times([opened[pull] for pull in helped], now),
        _wait_times([opened[pull] for pull in opened.keys() - helped], now),
        _concentration(data.node_of(person) for person, at in reviews if at in period),
    )


def _suggestion_figures(data: ReportData, period: Period, is_shadow: bool) -> SuggestionFigures:
    """Score the pull requests whose first suggestion falls in the period."""
    # Once people have seen a suggestion, a shadow one no longer measures what they would have done anyway.
    exposed = data.suggestions_by_pull(is_shadow=False) if is_shadow else {}
    named = {
        pull: suggestions
        for pull, suggestions in data.suggestions_by_pull(is_shadow).items()
        if suggestions[0].at in period and pull not in exposed
    }
    hits = {pull: _hits(data.changes[pull], suggestions) for pull, suggestions in named.items()}
    scored = [pull for pull in named if hits[pull]]
    closed = [pull for pull in scored if data.changes[pull].closed_at is not None]
    reasons = {
        (each.repo, each.number): each.reason.lower()
        for each in data.abstentions
        if each.is_shadow == is_shadow and each.at in period
    }
    return SuggestionFigures(
        len(named),
        _share([any(hits[pull]) for pull in closed]),
        _share([any(hits[pull]) for pull in closed if data.changes[pull].reviewers]),
        _share([is_hit for pull in closed for is_hit in hits[pull]]),
        _share([any(hits[pull]) for pull in scored if data.changes[pull].closed_at is None]),
        Share(len(reasons), len(named.keys() | reasons.keys())),
        dict(Counter(reasons.values()).most_common()),
        _concentration(suggestion.person for suggestions in named.values() for suggestion in suggestions),
    )


def _hits(change: Change, suggestions: Sequence[SuggestionRecord]) -> list[bool]:
    """Return whether each suggested person went on to review, leaving out those who already had."""
    reviewed_at = {person.key: at for person, at in change.reviewers.items()}
    return [
        each.person in reviewed_at for each in suggestions if each.at <= reviewed_at.get(each.person, each.at)
    ]


def _share(outcomes: Sequence[bool]) -> Share:
    return Share(sum(outcomes), len(outcomes))


def _first_review(change: Change) -> float:
    return min(change.reviewers.values(), default=math.inf)


def _wait_times(changes: Sequence[Change], now: Timestamp) -> WaitTimes:
    """Estimate the waits by Kaplan-Meier, since omitting unreviewed ones would flatter recent periods."""
    ended = [max(0, _first_review(change) - change.created_at) for change in changes if change.reviewers]
    waiting = [max(0, now - one.created_at) for one in changes if not one.reviewers and one.closed_at is None]

    def hours_until(share: float) -> float | None:
        if not ended:
            return None
        curve = ecdf(CensoredData(ended, right=waiting)).cdf
        reached = curve.quantiles[curve.probabilities.round(9) >= share]
        return round(float(reached[0]) / HOUR_SECONDS, 2) if len(reached) else None

    unreviewed = len(changes) - len(ended) - len(waiting)
    return WaitTimes(len(ended), len(waiting), unreviewed, hours_until(0.5), hours_until(0.9))


def _concentration(people: Iterable[Hashable]) -> Concentration:
    counts = sorted(Counter(people).values(), reverse=True)
    total, fifth = sum(counts), math.ceil(len(counts) / 5)
    return Concentration(len(counts), Share(sum(counts[:1]), total), Share(sum(counts[:fifth]), total))
