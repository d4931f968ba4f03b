"""A history as a stream of what people did, told only up to the moment of each tested change."""

from bisect import bisect_left
from collections.abc import Iterator
from typing import NamedTuple

from coralbot.domain import Change, Person, Timestamp
from coralbot.domain.relations import Relation, participation


class Act(NamedTuple):
    """A person wrote, reviewed or commented on a change. `change` holds only what it had when opened."""

    at: Timestamp
    relation: Relation
    person: Person
    change: Change


def as_opened(change: Change) -> Change:
    return Change(
        repo=change.repo,
        number=change.number,
        created_at=change.created_at,
        title=change.title,
        body=change.body,
        author=change.author,
        files=tuple(sorted(set(change.files))),
    )


def acts_before_each(history: list[Change], tested: list[Change]) -> Iterator[tuple[list[Act], Change]]:
    """Each tested change, oldest first, with the acts not yet told that are dated strictly before it."""
    acts = []
    for change in history:
        opened = as_opened(change)
        acts += [Act(at, relation, person, opened) for relation, person, at in participation(change)]
    acts.sort(key=lambda act: act.at)
    told = 0
    for change in tested:
        end = bisect_left(acts, change.created_at, key=lambda act: act.at)
        yield acts[told:end], change
        told = end
