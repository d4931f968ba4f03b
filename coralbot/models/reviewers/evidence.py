"""Evidence: a shortlist of people for a change, each with the numbers that the head weighs."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from scipy.sparse import coo_array

from coralbot.domain.neighbourhood import Flags, Floats, Ints, Neighbourhood, Query
from coralbot.models.reviewers.features import (
    open_reviews,
    reviewer_features,
    reviewers_per_change,
    usual_shares,
)
from coralbot.models.reviewers.similarity import similarities

SHORTLIST_SIZE = 40
INACTIVE_AFTER_DAYS = 330
# A pause counts as at most this long, until the project has had so many active days or reviews since.
MAX_PAUSE_DAYS = 90
RESUMED_AFTER_DAYS = 30
RESUMED_AFTER_REVIEWS = 3
# Where a smaller share of changes has a review, those who acted on fewer days are passing contributors.
MIN_REVIEWED_SHARE = 0.1
MIN_ACTIVE_DAYS = 3

# Each view is one kind of event, decayed with a half-life in days.
VIEWS = (
    ("reviews", 0.5),
    ("reviews", 5),
    ("reviews", 45),
    ("reviews", 400),
    ("writes", 5),
    ("writes", 200),
    ("comments", 5),
    ("comments", 200),
)
_SHORTLIST_WEIGHT = np.array([0.2, 1, 1, 1, 0.5, 0.5, 0.3, 0.3], np.float32)

# Added to each total, so that a share of very little evidence is a small share.
_SMOOTHING = 0.1
# Lifts small shares, so that some evidence is clearly more than none.
_SHARE_POWER = 0.7


@dataclass(frozen=True)
class Evidence:
    """The head's input: a row for each shortlisted person, of their shares and then reviewer features."""

    query: Query
    people: Ints
    features: Floats
    is_passing: Flags
    open_reviews: Ints
    usual_shares: Floats
    reviewers_per_change: float
    feature_names: tuple[str, ...]


def gather_evidence(near: Neighbourhood) -> Evidence | None:
    """Return the shortlist and its features, or None if nobody but the author is still active."""
    if not len(near.people):
        return None
    (others,) = (_is_present(near) & (near.people != near.query.author)).nonzero()
    if not len(others):
        return None
    similarity = similarities(near)
    shares = _shares(near, np.array(list(similarity.values())).T)
    shares[near.author : near.author + 1] = 0
    scale = 1 / (shares.sum(0) + _SMOOTHING)
    shortlist_score = shares @ (scale * _SHORTLIST_WEIGHT.repeat(len(similarity)))
    candidates = others[(-shortlist_score[others]).argsort(kind="stable")[:SHORTLIST_SIZE]]

    personal = reviewer_features(near, similarity)
    table = np.empty((len(personal), len(near.people)), np.float32)
    for row, values in enumerate(personal.values()):
        table[row] = values
    features = np.hstack([(shares[candidates] * scale) ** _SHARE_POWER, table[:, candidates].T])
    return Evidence(
        query=near.query,
        people=near.people[candidates],
        features=features,
        is_passing=_is_passing(near)[candidates],
        open_reviews=open_reviews(near)[candidates],
        usual_shares=usual_shares(near, similarity["tenant"] > 0)[candidates],
        reviewers_per_change=reviewers_per_change(near),
        feature_names=_names(tuple(similarity), tuple(personal)),
    )


def _is_present(near: Neighbourhood) -> Flags:
    """Return who is still active. Time in which the whole project was idle does not count."""
    idle = near.days_since.min(0)
    latest = idle.min()
    active_days = np.bincount(near.change_age.astype(np.int32)).nonzero()[0][:RESUMED_AFTER_DAYS]
    if len(near.reviews.age) >= RESUMED_AFTER_REVIEWS:
        resumed = np.partition(near.reviews.age, RESUMED_AFTER_REVIEWS - 1)[RESUMED_AFTER_REVIEWS - 1]
        active_days = active_days[active_days <= resumed]
    ages = np.append(latest, active_days[active_days > latest])
    excused = np.maximum(np.diff(ages, prepend=latest) - MAX_PAUSE_DAYS, 0).cumsum()
    return np.asarray(idle - np.interp(idle, ages, excused) < latest + INACTIVE_AFTER_DAYS)


def _is_passing(near: Neighbourhood) -> Flags:
    """Return who is only a passing contributor, in a history with too few reviews to show maintainers."""
    reviewed = np.count_nonzero(np.bincount(near.reviews.change))
    if reviewed >= MIN_REVIEWED_SHARE * len(near.change_age):
        return np.zeros(len(near.people), bool)
    acts, people = (near.writes, near.reviews, near.comments), len(near.people)
    person_days = np.unique(np.concatenate([age.astype(int) * people + person for _, person, age in acts]))
    return np.bincount(person_days % people, minlength=people) < MIN_ACTIVE_DAYS


@cache
def _names(measures: tuple[str, ...], personal: tuple[str, ...]) -> tuple[str, ...]:
    return (*(f"{events}/{days}/{measure}" for events, days in VIEWS for measure in measures), *personal)


def _shares(near: Neighbourhood, similarity: Floats) -> Floats:
    """Sum each person's events, weighted by age and similarity, with a column for each view and measure."""
    rows, columns, weights = [], [], []
    for view, (name, half_life) in enumerate(VIEWS):
        change, person, age = getattr(near, name)
        (recent,) = (age < 20 * half_life).nonzero()
        rows.append(person[recent] * len(VIEWS) + view)
        columns.append(change[recent])
        weights.append(np.exp2(age[recent] / -half_life))
    cells = np.concatenate(rows), np.concatenate(columns)
    events = coo_array(
        (np.concatenate(weights), cells), shape=(len(near.people) * len(VIEWS), len(similarity))
    )
    return np.asarray(events @ similarity, np.float32).reshape(len(near.people), -1)
