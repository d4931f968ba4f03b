"""What people are like as reviewers, apart from the change: how lately, how much, and at what hours."""

from math import log, log1p

import numpy as np
from numpy.typing import ArrayLike

from coralbot.domain.neighbourhood import Floats, Ints, Neighbourhood, PersonEvents
from coralbot.models.reviewers.similarity import author_affinity

NEVER_DAYS = 2_000
FORGOTTEN_AFTER_DAYS = 14


def reviewer_features(near: Neighbourhood, alike: dict[str, Floats]) -> dict[str, ArrayLike]:
    """For each feature, a value for each of the neighbourhood's people, or one value for them all."""
    reviews, writes, people = near.reviews, near.writes, len(near.people)

    def total(events: PersonEvents, weight: Floats) -> Floats:
        return np.asarray(np.bincount(events.person, weight, people), np.float64)

    def most(events: PersonEvents, value: Floats) -> Floats:
        highest = np.zeros(people, np.float32)
        np.maximum.at(highest, events.person, value)
        return highest

    def best_match(events: PersonEvents, faded: Floats, measure: str) -> Floats:
        return 3 * most(events, alike[measure][events.change] * faded) ** 0.25

    review_count, lately = np.log1p(near.review_counts[:-1]), np.exp2(reviews.age / -200)
    opened = near.change_age[reviews.change]
    delay, faded = np.log(opened - reviews.age + 0.01), lately * lately
    since_write, since_review, since_comment = np.log(np.minimum(near.days_since, NEVER_DAYS) + 0.003)
    return {
        "since_review": since_review,
        "since_write": since_write,
        "since_comment": since_comment,
        "since_first_review": np.log1p(most(reviews, reviews.age)),
        "reviews": review_count,
        "recent_reviews": np.log1p(total(reviews, np.exp2(reviews.age / -45))),
        "writes": np.log1p(near.write_counts[:-1]),
        "open_reviews": np.log1p(open_reviews(near)),
        "open_writes": np.log1p(total(writes, near.is_open[writes.change] * _faded(writes.age, 5))),
        "breadth": np.log1p(_authors_served(near)) - review_count,
        "slowness": total(reviews, (delay - delay.sum() / max(len(delay), 1)) * lately)
        / (total(reviews, lately) + 2),
        "devotion": np.log(author_affinity(near, alike["author"]) + 0.003),
        "best_review": best_match(reviews, faded, "whole"),
        "best_write": best_match(writes, np.exp2(writes.age / -100), "whole"),
        "best_review_of_author": best_match(reviews, faded, "author_and_whole"),
        "best_review_by_title": best_match(reviews, faded, "title"),
        **{f"streak_{name}": _streak(near, opened, alike[name]) for name in ("author", "file", "folder")},
        **_working_hours(near),
        "files": log(max(near.query.file_count, 1)),
        "author_writes": log1p(np.count_nonzero(alike["author"])),
        "author_reviews": log1p(np.count_nonzero(alike["reviewed_by_author"])),
        "history": log1p(len(reviews.age)),
        "reviewers_per_change": log(reviewers_per_change(near)),
    }


def _authors_served(near: Neighbourhood) -> Ints:
    """How many different authors each person has reviewed."""
    authors = len(near.people) + 1
    pairs = np.sort(near.reviews.person * authors + near.reviewed_author)
    is_first = np.ones(len(pairs), bool)
    is_first[1:] = pairs[1:] != pairs[:-1]
    return np.bincount(pairs.compress(is_first) // authors, minlength=len(near.people))


def _faded(age: Floats, half_life: float) -> Floats:
    return np.asarray(np.exp2(np.maximum(age / -half_life, -40)))


def open_reviews(near: Neighbourhood) -> Ints:
    """How many open changes each person has reviewed lately."""
    change, person, age = near.reviews
    is_live = near.is_open[change] & (age < FORGOTTEN_AFTER_DAYS)
    return np.bincount(person[is_live], minlength=len(near.people))


def reviewers_per_change(near: Neighbourhood) -> float:
    """Among the latest reviewed changes, leaning to a usual figure where there are few."""
    counts = np.bincount(near.reviews.change, minlength=len(near.change_age)).astype(np.float32)
    weight = (counts > 0) / np.square(1 + near.change_age / 30)
    return float((weight @ counts + 4) / (weight.sum() + 3))


def _streak(near: Neighbourhood, opened: Floats, weight: Floats) -> Floats:
    """Who reviewed the last few such changes, however long ago those were."""
    (such,) = (weight[near.reviews.change] > 0).nonzero()
    ages = opened[such]
    place = np.array(sorted(set(ages.tolist())), np.float32).searchsorted(ages)
    return np.log1p(np.bincount(near.reviews.person[such], 10 * 0.7**place, len(near.people)))


def _working_hours(near: Neighbourhood) -> dict[str, Floats]:
    """How usual it is for each person to act in the coming hours and day, and at the author's hours."""
    acts, people = (near.writes, near.reviews, near.comments), len(near.people) + 1
    person, age = np.concatenate([some.person for some in acts]), np.concatenate([some.age for some in acts])
    weight = np.exp2(age / -120).astype(np.float64)

    def rhythm(period_days: int, slots: int) -> Floats:
        slot = (slots * 10_000 - age * (slots / period_days)).astype(np.int32)
        slot -= slot // slots * slots  # Several times as fast as %.
        counts = np.bincount(slot * people + person, weight, slots * people).reshape(slots, -1) + 0.3
        return np.asarray(counts * (slots / counts.sum(0)))

    day, week = rhythm(1, 12), rhythm(7, 7)
    return {
        "works_now": np.log((day[-1] + day[0]) / 2)[:-1],
        "works_soon": np.log((day[1] + day[2] + day[3]) / 3)[:-1],
        "works_today": np.log(week[0, :-1]),
        "works_with_author": np.log(day[:, near.author] @ day / 12)[:-1],
    }
