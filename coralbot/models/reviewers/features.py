"""The features of the network's nodes: plain facts about each past change and each person.

"Writes" are the changes that a person authored. The features' names are stored with the weights.
"""

from math import log, log1p

import numpy as np
from numpy.typing import ArrayLike

from coralbot.domain.neighbourhood import Flags, Floats, Ints, Neighbourhood, PersonEvents
from coralbot.domain.relations import lines_changed

NEVER_DAYS = 2_000
OPEN_REVIEW_DAYS = 14
USUAL_SHARE_HALF_LIFE_DAYS = 45


def change_features(near: Neighbourhood, changes: Ints) -> dict[str, ArrayLike]:
    """Return each feature's value for each of these past changes, or one for them all."""
    age, authors = near.change_age[changes], near.change_author[changes]
    files, own_files = np.log1p(near.file_count[changes]), log1p(near.query.file_count)
    lines, own_lines = np.log1p(near.lines[changes]), log1p(lines_changed(near.query.change))
    writes, reviews = np.log1p(near.write_counts), np.log1p(near.review_counts)
    return {
        "age": np.log(age + 0.003),
        "age_in_months": np.log1p(age / 30),
        "time_of_day": np.cos(2 * np.pi * age),
        "is_open": near.is_open[changes],
        "is_move": files == 0,
        "files": files,
        "own_files": own_files,
        "files_difference": np.abs(files - own_files),
        "lines": lines,
        "own_lines": own_lines,
        "title_length": np.log1p(near.title_length[changes]),
        "reviewers": np.log1p(np.bincount(near.reviews.change, minlength=len(near.change_age))[changes]),
        "author_writes": writes[authors],
        "author_reviews": reviews[authors],
        "own_author_writes": writes[near.author],
        "own_author_reviews": reviews[near.author],
    }


def person_features(near: Neighbourhood) -> dict[str, ArrayLike]:
    """Return each feature's value for each of the neighbourhood's people, or one for them all."""
    reviews, writes, people = near.reviews, near.writes, len(near.people)

    def count(events: PersonEvents, weight: Floats | None = None) -> Floats:
        return np.asarray(np.log1p(np.bincount(events.person, weight, people)))

    since_write, since_review, since_comment = np.log(np.minimum(near.days_since, NEVER_DAYS) + 0.003)
    since_first_review = np.zeros(people, np.float32)
    np.maximum.at(since_first_review, reviews.person, reviews.age)
    return {
        "since_review": since_review,
        "since_write": since_write,
        "since_comment": since_comment,
        "since_first_review": np.log1p(since_first_review),
        "reviews": np.log1p(near.review_counts[:-1]),
        "recent_reviews": count(reviews, _decayed(reviews.age, 45)),
        "writes": np.log1p(near.write_counts[:-1]),
        "requests": count(near.requests),
        "declines": count(near.declines),
        "open_reviews": np.log1p(open_reviews(near)),
        "open_writes": count(writes, near.is_open[writes.change] * _decayed(writes.age, 5)),
        **_working_hours(near),
        "is_mentioned": _is_among(near, near.query.mentioned),
        "is_on_work_item": _is_among(near, near.query.on_work_items),
        "files": log(max(near.query.file_count, 1)),
        "lines": log1p(lines_changed(near.query.change)),
        "author_writes": log1p(near.write_counts[near.author]),
        "author_reviews": log1p(near.review_counts[near.author]),
        "history": log1p(len(reviews.age)),
        "reviewers_per_change": log(reviewers_per_change(near)),
    }


def _is_among(near: Neighbourhood, nodes: list[int]) -> Flags | bool:
    return np.isin(near.people, nodes) if nodes else False


def _decayed(age: Floats, half_life: float) -> Floats:
    return np.asarray(np.exp2(np.maximum(age / -half_life, -40)))


def open_reviews(near: Neighbourhood) -> Ints:
    """Count the open changes that each person has reviewed recently."""
    change, person, age = near.reviews
    is_live = near.is_open[change] & (age < OPEN_REVIEW_DAYS)
    return np.bincount(person[is_live], minlength=len(near.people))


def usual_shares(near: Neighbourhood, is_counted: Flags) -> Floats:
    """Return each person's share of the recent reviews of the counted changes."""
    change, person, age = near.reviews
    weight = is_counted[change] * _decayed(age, USUAL_SHARE_HALF_LIFE_DAYS)
    return np.asarray(np.bincount(person, weight, len(near.people)) / (weight.sum() or 1))


def reviewers_per_change(near: Neighbourhood) -> float:
    """Return the recent mean number of reviewers of a change, smoothed towards a prior."""
    counts = np.bincount(near.reviews.change, minlength=len(near.change_age)).astype(np.float32)
    weight = (counts > 0) / np.square(1 + near.change_age / 30)
    return float((weight @ counts + 4) / (weight.sum() + 3))


def _working_hours(near: Neighbourhood) -> dict[str, Floats]:
    """Return how usual it is for each person to act in the coming hours, and at the author's hours."""
    acts, people = (near.writes, near.reviews, near.comments), len(near.people) + 1
    person, age = np.concatenate([some.person for some in acts]), np.concatenate([some.age for some in acts])
    weight = np.exp2(age / -120).astype(np.float64)

    def profile(period_days: int, slots: int) -> Floats:
        slot = (slots * 10_000 - age * (slots / period_days)).astype(np.int32)
        slot -= slot // slots * slots  # Several times as fast as %.
        counts = np.bincount(slot * people + person, weight, slots * people).reshape(slots, -1) + 0.3
        return np.asarray(counts * (slots / counts.sum(0)))

    day, week = profile(1, 12), profile(7, 7)
    return {
        "works_now": np.log((day[-1] + day[0]) / 2)[:-1],
        "works_soon": np.log((day[1] + day[2] + day[3]) / 3)[:-1],
        "works_today": np.log(week[0, :-1]),
        "works_with_author": np.log(day[:, near.author] @ day / 12)[:-1],
    }
