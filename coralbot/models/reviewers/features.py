"""Features of each person as a reviewer: how recently, how much and at what hours they work.

"Writes" are the changes that a person authored, and "whole" is similarity over all of a change's nodes.
The half-lives with which past work fades in the main features are in `evidence`.
"""

from math import log, log1p

import numpy as np
from numpy.typing import ArrayLike

from coralbot.domain.neighbourhood import Flags, Floats, Ints, Neighbourhood, PersonEvents
from coralbot.models.reviewers.similarity import author_affinity

NEVER_DAYS = 2_000
OPEN_REVIEW_DAYS = 14
USUAL_SHARE_HALF_LIFE_DAYS = 45


def reviewer_features(near: Neighbourhood, similarity: dict[str, Floats]) -> dict[str, ArrayLike]:
    """Return each feature's value for each of the neighbourhood's people, or one for them all."""
    reviews, writes, people = near.reviews, near.writes, len(near.people)

    def total(events: PersonEvents, weight: Floats) -> Floats:
        return np.asarray(np.bincount(events.person, weight, people), np.float64)

    def maximum(events: PersonEvents, value: Floats) -> Floats:
        highest = np.zeros(people, np.float32)
        np.maximum.at(highest, events.person, value)
        return highest

    def best_match(events: PersonEvents, decayed: Floats, measure: str) -> Floats:
        return 3 * maximum(events, similarity[measure][events.change] * decayed) ** 0.25

    review_count, recency = np.log1p(near.review_counts[:-1]), np.exp2(reviews.age / -200)
    opened = near.change_age[reviews.change]
    delay, decayed = np.log(opened - reviews.age + 0.01), recency * recency
    since_write, since_review, since_comment = np.log(np.minimum(near.days_since, NEVER_DAYS) + 0.003)
    return {
        # These names are stored in bundles and in the shipped weights.
        "since_review": since_review,
        "since_write": since_write,
        "since_comment": since_comment,
        "since_first_review": np.log1p(maximum(reviews, reviews.age)),
        "reviews": review_count,
        "recent_reviews": np.log1p(total(reviews, np.exp2(reviews.age / -45))),
        "writes": np.log1p(near.write_counts[:-1]),
        "open_reviews": np.log1p(open_reviews(near)),
        "open_writes": np.log1p(total(writes, near.is_open[writes.change] * _decayed(writes.age, 5))),
        "breadth": np.log1p(_authors_reviewed(near)) - review_count,
        "slowness": total(reviews, (delay - delay.sum() / max(len(delay), 1)) * recency)
        / (total(reviews, recency) + 2),
        "devotion": np.log(author_affinity(near, similarity["author"]) + 0.003),
        "best_review": best_match(reviews, decayed, "whole"),
        "best_write": best_match(writes, np.exp2(writes.age / -100), "whole"),
        "best_review_of_author": best_match(reviews, decayed, "author_and_whole"),
        "best_review_by_title": best_match(reviews, decayed, "title"),
        **{
            f"streak_{name}": _streak(near, opened, similarity[name]) for name in ("author", "file", "folder")
        },
        **_working_hours(near),
        "files": log(max(near.query.file_count, 1)),
        "author_writes": log1p(np.count_nonzero(similarity["author"])),
        "author_reviews": log1p(np.count_nonzero(similarity["reviewed_by_author"])),
        "history": log1p(len(reviews.age)),
        "reviewers_per_change": log(reviewers_per_change(near)),
    }


def _authors_reviewed(near: Neighbourhood) -> Ints:
    """Count the different authors whom each person has reviewed."""
    authors = len(near.people) + 1
    pairs = np.sort(near.reviews.person * authors + near.reviewed_author)
    is_first = np.ones(len(pairs), bool)
    is_first[1:] = pairs[1:] != pairs[:-1]
    return np.bincount(pairs.compress(is_first) // authors, minlength=len(near.people))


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


def _streak(near: Neighbourhood, opened: Floats, weight: Floats) -> Floats:
    """Score each person by their reviews of the last few similar changes, however old those are."""
    (similar,) = (weight[near.reviews.change] > 0).nonzero()
    ages = opened[similar]
    rank = np.array(sorted(set(ages.tolist())), np.float32).searchsorted(ages)
    return np.log1p(np.bincount(near.reviews.person[similar], 10 * 0.7**rank, len(near.people)))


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
