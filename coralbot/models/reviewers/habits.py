"""What people are like as reviewers, apart from the change: how lately, how much, and at what hours."""

import numpy as np
from numpy.typing import ArrayLike

from coralbot.domain.timeline import Events, Flags, Floats, Neighbourhood
from coralbot.models.reviewers.likeness import devotion

NEVER_DAYS = 2_000
FORGOTTEN_AFTER_DAYS = 14


def habits(near: Neighbourhood, alike: dict[str, Floats]) -> dict[str, ArrayLike]:
    """For each feature, a value for each of the neighbourhood's people, or one value for them all."""
    reviews, writes, people = near.reviews, near.writes, len(near.people)

    def total(events: Events, weight: Floats | Flags | None = None) -> Floats:
        return np.bincount(events.person, weight, people).astype(np.float32)

    def most(events: Events, value: Floats, least: float = 0) -> Floats:
        highest = np.full(people, least, np.float32)
        np.maximum.at(highest, events.person, value)
        return highest

    def idle(events: Events) -> Floats:
        return np.asarray(np.log(0.003 - most(events, -events.age, -NEVER_DAYS)))

    def best_match(events: Events, measure: str) -> Floats:
        return 3 * most(events, alike[measure][events.change] * np.exp2(-events.age / 100)) ** 0.25

    review_count, lately = total(reviews), np.exp2(-reviews.age / 200)
    delay = np.log(near.change_age[reviews.change] - reviews.age + 0.01)
    authors_served = np.zeros((people, people + 1), bool)
    authors_served[reviews.person, near.change_author[reviews.change]] = True
    return {
        "since_review": idle(reviews),
        "since_write": idle(writes),
        "since_comment": idle(near.comments),
        "since_first_review": np.log1p(most(reviews, reviews.age)),
        "reviews": np.log1p(review_count),
        "recent_reviews": np.log1p(total(reviews, np.exp2(-reviews.age / 45))),
        "writes": np.log1p(total(writes)),
        "open_reviews": np.log1p(open_reviews(near)),
        "open_writes": np.log1p(total(writes, near.is_open[writes.change] * np.exp2(-writes.age / 5))),
        "breadth": np.log1p(np.count_nonzero(authors_served, 1)) - np.log1p(review_count),
        "slowness": total(reviews, (delay - delay.sum() / max(len(delay), 1)) * lately)
        / (total(reviews, lately) + 2),
        "devotion": np.log(devotion(near, alike["author"]) + 0.003),
        "best_review": best_match(reviews, "whole"),
        "best_write": best_match(writes, "whole"),
        "best_review_of_author": best_match(reviews, "author_and_whole"),
        "best_review_by_title": best_match(reviews, "title"),
        **{f"streak_{name}": _streak(near, alike[name]) for name in ("author", "file", "folder")},
        **_working_hours(near),
        "files": np.log(max(len(near.query.change.files), 1)),
        "author_writes": np.log1p(alike["author"].sum()),
        "author_reviews": np.log1p(alike["reviewed_by_author"].sum()),
        "history": np.log1p(len(reviews.age)),
        "reviewers_per_change": np.log(reviewers_per_change(near)),
    }


def open_reviews(near: Neighbourhood) -> Floats:
    """How many open changes each person has reviewed lately."""
    change, person, age = near.reviews
    is_live = near.is_open[change] & (age < FORGOTTEN_AFTER_DAYS)
    return np.bincount(person[is_live], minlength=len(near.people)).astype(np.float32)


def reviewers_per_change(near: Neighbourhood) -> float:
    """Among the latest reviewed changes, leaning to a usual figure where there are few."""
    counts = np.bincount(near.reviews.change, minlength=len(near.change_age))
    weight = (counts > 0) / (1 + near.change_age / 30) ** 2
    return float((weight @ counts + 4) / (weight.sum() + 3))


def _streak(near: Neighbourhood, weight: Floats) -> Floats:
    """Who reviewed the last few such changes, however long ago those were."""
    is_such = weight[near.reviews.change] > 0
    change, person = near.reviews.change[is_such], near.reviews.person[is_such]
    ages = near.change_age[change]
    place = np.searchsorted(np.unique(ages), ages)
    return np.log1p(np.bincount(person, 10 * 0.7**place, len(near.people))).astype(np.float32)


def _working_hours(near: Neighbourhood) -> dict[str, Floats]:
    """How usual it is for each person to act in the coming hours and day, and at the author's hours."""
    acts = near.writes, near.reviews, near.comments
    person, age = np.concatenate([some.person for some in acts]), np.concatenate([some.age for some in acts])
    weight = np.exp2(-age / 120)

    def rhythm(period_days: int, slots: int) -> Floats:
        slot = (-age * (slots / period_days) + slots * 10_000).astype(np.int64) % slots
        counts = (
            np.bincount(person * slots + slot, weight, (len(near.people) + 1) * slots).reshape(-1, slots)
            + 0.3
        )
        return np.asarray(counts / counts.mean(1, keepdims=True), np.float32)

    day, week = rhythm(1, 12), rhythm(7, 7)
    return {
        "works_now": np.log(day[:-1, [-1, 0]].mean(1)),
        "works_soon": np.log(day[:-1, 1:4].mean(1)),
        "works_today": np.log(week[:-1, 0]),
        "works_with_author": np.log(day[:-1] @ day[near.author] / 12),
    }
