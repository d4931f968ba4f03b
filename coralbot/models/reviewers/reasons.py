"""One reason for a suggestion, as a count that a reader can check in this repository.

Only the new change's own paths, words and work items are ever named, and only changes in its own
repository are counted, so a reason tells nothing of another repository's contents.
"""

from typing import NamedTuple

import numpy as np

from coralbot.domain.relations import Relation
from coralbot.domain.timeline import DEPTH, Events, Neighbourhood

ELSEWHERE = "has worked on changes in other repositories"
WINDOWS_DAYS = (30, 90, 365)
HALF_LIFE_DAYS = 90


class Subject(NamedTuple):
    phrase: str
    interest: float


SUBJECTS = {
    Relation.CHANGES: Subject("to {}", 1.0),
    Relation.UNDER_FOLDER: Subject("under {}", 1.0),
    Relation.LINKED_TO: Subject("for {}", 1.0),
    Relation.CREATES: Subject("by this author", 0.9),
    Relation.TITLE_WORD: Subject('with "{}" in the title', 0.3),
    Relation.CONTAINS: Subject("in this repository", 0.3),
}
_INTEREST = np.array([SUBJECTS[how].interest if how in SUBJECTS else 0 for how in (None, *Relation)])


def reason_for(near: Neighbourhood, node: int) -> str:
    """The trail on which this person stands out most."""
    person = int(np.searchsorted(near.people, node))
    deeds = (
        ("reviewed", near.reviews, 1.0),
        ("wrote", near.writes, 0.5),
        ("commented on", near.comments, 0.4),
    )
    options = [(*_best_trail(near, events, person, worth), verb, events) for verb, events, worth in deeds]
    strength, trail, verb, events = max(options, key=lambda option: option[0])
    if not strength:
        ages = np.concatenate(
            [e.age[(e.person == person) & near.is_same_repo[e.change]] for _, e, _ in deeds]
        )
        return f"worked on a change in this repository {ages.min():,.0f} days ago" if len(ages) else ELSEWHERE

    relation = Relation(near.query.trail_relation[trail])
    subject = SUBJECTS[relation].phrase.format(near.query.trail_name[trail])
    on_trail = near.link_change[near.link_trail == trail]
    here = on_trail[near.is_same_repo[on_trail]]
    is_theirs = (events.person == person) & np.isin(events.change, here)
    count = len(np.unique(events.change[is_theirs]))
    if len(on_trail) == DEPTH[relation] and len(here) > 1:
        return f"{verb} {count} of the last {len(here):,} changes {subject}"

    for days in WINDOWS_DAYS:
        lately = len(np.unique(events.change[is_theirs & (events.age <= days)]))
        if lately >= min(count, 3):
            return f"{verb} {_changes(lately)} {subject} in the last {days} days"
    return f"{verb} {_changes(count)} {subject}"


def _best_trail(near: Neighbourhood, events: Events, person: int, worth: float) -> tuple[float, int]:
    trails = len(near.query.trail_relation)
    weight = near.is_same_repo / (1 + near.change_age / HALF_LIFE_DAYS) ** 2
    theirs = np.zeros_like(weight)
    changes = events.change[events.person == person]
    theirs[changes] = weight[changes]
    share = np.bincount(near.link_trail, theirs[near.link_change], trails) / (
        np.bincount(near.link_trail, weight[near.link_change], trails) + 3
    )
    strength = worth * share * _INTEREST[near.query.trail_relation]
    # Among equals take the last, which is the deepest folder.
    trail = trails - 1 - int(np.argmax(strength[::-1]))
    return float(strength[trail]), trail


def _changes(count: int) -> str:
    return "1 change" if count == 1 else f"{count} changes"
