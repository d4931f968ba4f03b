"""One period's figures, and the data that they are computed from. docs/report.md defines each."""

import math
from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass

from scipy.stats import CensoredData, ecdf

from coralbot.domain import Change, Person, Timestamp
from coralbot.storage.state.labels import AddedLabel
from coralbot.storage.state.suggestions import Abstention, SuggestionRecord

Pull = tuple[str, int]
"""A repository's key and a number."""


@dataclass(frozen=True)
class Period:
    """`until` is the first moment after it."""

    since: Timestamp
    until: Timestamp

    def __contains__(self, at: Timestamp) -> bool:
        return self.since <= at < self.until

    @property
    def previous(self) -> "Period":
        return Period(max(0, 2 * self.since - self.until), self.since)


@dataclass(frozen=True)
class ReportData:
    """Each list is oldest first. `node_of` joins a person's imported history to their account."""

    changes: dict[Pull, Change]
    namings: list[SuggestionRecord]
    abstentions: list[Abstention]
    labels: list[AddedLabel]
    node_of: Callable[[Person], int]

    def named(self, is_shadow: bool) -> dict[Pull, list[SuggestionRecord]]:
        found: dict[Pull, list[SuggestionRecord]] = {}
        for naming in self.namings:
            if naming.is_shadow == is_shadow:
                found.setdefault((naming.repo, naming.number), []).append(naming)
        return found


HOUR = 3_600


@dataclass(frozen=True)
class Share:
    count: int
    of: int


@dataclass(frozen=True)
class Concentration:
    people: int
    busiest: Share
    busiest_fifth: Share


@dataclass(frozen=True)
class Suggestions:
    """The first three shares are of closed pull requests alone.

    An open one can already be a hit but not yet a miss, so counting it would flatter the bot.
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
class Waits:
    """A time is None until that share of the pull requests has had a review."""

    reviewed: int
    waiting: int
    closed_unreviewed: int
    median_hours: float | None
    p90_hours: float | None


@dataclass(frozen=True)
class Figures:
    since: Timestamp
    until: Timestamp
    seen: Suggestions
    shadow: Suggestions
    labels_removed: Share
    labels_removed_by_name: dict[str, Share]
    first_review: Waits
    first_review_with_suggestion: Waits
    first_review_without_suggestion: Waits
    review_load: Concentration


def figures_of(record: ReportData, period: Period, now: Timestamp) -> Figures:
    labels, seen = [label for label in record.labels if label.at in period], record.named(is_shadow=False)
    added = Counter(label.name for label in labels)
    removed = Counter(label.name for label in labels if label.removed_at is not None)
    changes = {pull: change for pull, change in record.changes.items() if not change.is_by_bot}
    opened = {pull: each for pull, each in changes.items() if each.created_at in period and not each.is_draft}
    helped = {pull for pull in opened.keys() & seen.keys() if seen[pull][0].at <= _first_review(opened[pull])}
    reviews = (review for change in changes.values() for review in change.reviewers.items())
    return Figures(
        period.since,
        period.until,
        _suggestions(record, period, is_shadow=False),
        _suggestions(record, period, is_shadow=True),
        Share(removed.total(), added.total()),
        {name: Share(removed[name], count) for name, count in added.most_common()},
        _waits(list(opened.values()), now),
        _waits([opened[pull] for pull in helped], now),
        _waits([opened[pull] for pull in opened.keys() - helped], now),
        _concentration(record.node_of(person) for person, at in reviews if at in period),
    )


def _suggestions(record: ReportData, period: Period, is_shadow: bool) -> Suggestions:
    """A pull request belongs to the period of its first suggestion."""
    # Once people have seen a suggestion, a shadow one no longer tells what they do unprompted.
    spoilt = record.named(is_shadow=False) if is_shadow else {}
    named = {
        pull: namings
        for pull, namings in record.named(is_shadow).items()
        if namings[0].at in period and pull not in spoilt
    }
    came = {pull: _went_on_to_review(record.changes[pull], namings) for pull, namings in named.items()}
    tried = [pull for pull in named if came[pull]]
    closed = [pull for pull in tried if record.changes[pull].closed_at is not None]
    reasons = {
        (each.repo, each.number): each.reason.lower()
        for each in record.abstentions
        if each.is_shadow == is_shadow and each.at in period
    }
    return Suggestions(
        len(named),
        _share([any(came[pull]) for pull in closed]),
        _share([any(came[pull]) for pull in closed if record.changes[pull].reviewers]),
        _share([has_come for pull in closed for has_come in came[pull]]),
        _share([any(came[pull]) for pull in tried if record.changes[pull].closed_at is None]),
        Share(len(reasons), len(named.keys() | reasons.keys())),
        dict(Counter(reasons.values()).most_common()),
        _concentration(naming.person for namings in named.values() for naming in namings),
    )


def _went_on_to_review(change: Change, namings: Sequence[SuggestionRecord]) -> list[bool]:
    """For each who was named. One who had reviewed already is neither a hit nor a miss."""
    reviewed_at = {person.key: at for person, at in change.reviewers.items()}
    return [
        each.person in reviewed_at for each in namings if each.at <= reviewed_at.get(each.person, each.at)
    ]


def _share(outcomes: Sequence[bool]) -> Share:
    return Share(sum(outcomes), len(outcomes))


def _first_review(change: Change) -> float:
    return min(change.reviewers.values(), default=math.inf)


def _waits(changes: Sequence[Change], now: Timestamp) -> Waits:
    """By Kaplan and Meier. Leaving out those that still wait would make every recent period look quick."""
    ended = [max(0, _first_review(change) - change.created_at) for change in changes if change.reviewers]
    waiting = [max(0, now - one.created_at) for one in changes if not one.reviewers and one.closed_at is None]

    def hours_until(share: float) -> float | None:
        if not ended:
            return None
        curve = ecdf(CensoredData(ended, right=waiting)).cdf
        reached = curve.quantiles[curve.probabilities.round(9) >= share]
        return round(float(reached[0]) / HOUR, 2) if len(reached) else None

    unreviewed = len(changes) - len(ended) - len(waiting)
    return Waits(len(ended), len(waiting), unreviewed, hours_until(0.5), hours_until(0.9))


def _concentration(people: Iterable[Hashable]) -> Concentration:
    counts = sorted(Counter(people).values(), reverse=True)
    total, fifth = sum(counts), math.ceil(len(counts) / 5)
    return Concentration(len(counts), Share(sum(counts[:1]), total), Share(sum(counts[:fifth]), total))
