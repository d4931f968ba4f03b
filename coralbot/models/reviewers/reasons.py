"""One reason for a suggestion, as a count that a reader can check in this repository.

Only the new change's own paths, words and work items are ever named, and only changes in its own
repository are counted, so a reason tells nothing of another repository's contents.
"""

from typing import NamedTuple

import numpy as np

from coralbot.domain.neighbourhood import DEPTH, Flags, Floats, Ints, Neighbourhood
from coralbot.domain.relations import Relation

ELSEWHERE = "has worked on changes in other repositories"
WINDOWS_DAYS = (30, 90, 365)
_WINDOWS = np.array([*WINDOWS_DAYS, np.inf], np.float32)
HALF_LIFE_DAYS = 90


class ReasonTemplate(NamedTuple):
    phrase: str
    interest: float


TEMPLATES = {
    Relation.CHANGES: ReasonTemplate("to {}", 1.0),
    Relation.UNDER_FOLDER: ReasonTemplate("under {}", 1.0),
    Relation.LINKED_TO: ReasonTemplate("for {}", 1.0),
    Relation.CREATES: ReasonTemplate("by this author", 0.9),
    Relation.TITLE_WORD: ReasonTemplate('with "{}" in the title', 0.3),
    Relation.CONTAINS: ReasonTemplate("in this repository", 0.3),
}
_INTEREST = np.array([TEMPLATES[how].interest if how in TEMPLATES else 0 for how in (None, *Relation)])


VERBS = ("reviewed", "wrote", "commented on")
_WORTH = np.array([1.0, 0.5, 0.4])


class Actions(NamedTuple):
    """What the people to explain did. `row` is a person's place among them, times three, plus the verb."""

    row: Ints
    change: Ints
    age: Floats


def reasons_for(near: Neighbourhood, nodes: list[int]) -> list[str]:
    """For each of these people, the deed and trail in which they stand out most."""
    if not nodes:
        return []
    actions, people = _actions(near, nodes), np.arange(len(nodes))
    incoming, weight = _list_weights(near)
    is_done = np.zeros((len(nodes) * len(VERBS), len(near.change_age)), np.float32)
    is_done[actions.row, actions.change] = 1
    interest = _INTEREST[near.query.list_relation[incoming]] / (weight.sum(1) + 3)
    strength = (is_done @ weight.T).reshape(len(nodes), len(VERBS), len(incoming)) * (
        _WORTH[:, None] * interest
    )
    verb, best = np.divmod(strength.reshape(len(nodes), -1).argmax(1), len(incoming))

    person = actions.row // len(VERBS)
    is_counted = (actions.row == (people * len(VERBS) + verb)[person]) & (
        weight[best[person], actions.change] > 0
    )
    cell = person[is_counted] * len(_WINDOWS) + _WINDOWS.searchsorted(actions.age[is_counted])
    counts = np.bincount(cell, minlength=len(nodes) * len(_WINDOWS)).reshape(len(nodes), -1).cumsum(1)
    here = {place: int(np.count_nonzero(weight[place] > 0)) for place in set(best.tolist())}
    return [
        _on_list(near, VERBS[verb[one]], int(incoming[place]), here[place], lately)
        if lately[-1]
        else _off_list(near, actions, person == one)
        for one, (place, lately) in enumerate(zip(best.tolist(), counts.tolist(), strict=True))
    ]


def _actions(near: Neighbourhood, nodes: list[int]) -> Actions:
    """Of several comments on one change, only the last."""
    first_row = np.full(len(near.people), -1)
    by_node = near.people.argsort()
    first_row[by_node[near.people.searchsorted(nodes, sorter=by_node)]] = np.arange(len(nodes)) * len(VERBS)
    parts = []
    for verb, (change, person, age) in enumerate((near.reviews, near.writes, near.comments)):
        row = first_row[person]
        (theirs,) = (row >= 0).nonzero()
        parts.append((row[theirs] + verb, change[theirs], age[theirs]))
    row, change, age = map(np.concatenate, zip(*parts, strict=True))
    is_last = np.ones(len(row), bool)
    is_last[:-1] = (row[:-1] != row[1:]) | (change[:-1] != change[1:])
    return Actions(row[is_last], change[is_last], age[is_last])


def _list_weights(near: Neighbourhood) -> tuple[Ints, Floats]:
    """The trails worth naming, and by trail and change a weight: 0 off the trail or the repository."""
    # Among equals the first wins, so the deepest folder, which is the last trail, goes first.
    incoming = _INTEREST[near.query.list_relation].nonzero()[0][::-1]
    by_change = near.is_same_repo / np.square(1 + near.change_age / HALF_LIFE_DAYS)
    count, changes = near.list_length[incoming], len(by_change)
    offsets = near.list_start[incoming] + count - count.cumsum()
    linked = near.link_change[offsets.repeat(count) + np.arange(count.sum())]
    weight = np.zeros(len(incoming) * changes, np.float32)
    weight[(np.arange(len(incoming)) * changes).repeat(count) + linked] = by_change[linked]
    return incoming, weight.reshape(-1, changes)


def _on_list(near: Neighbourhood, verb: str, edge_list: int, here: int, lately: list[int]) -> str:
    """`lately` counts their deeds within each window, and then in all."""
    relation, count = Relation(near.query.list_relation.item(edge_list)), lately[-1]
    subject = TEMPLATES[relation].phrase.format(near.query.list_name[edge_list])
    if near.list_length[edge_list] == DEPTH[relation] and here > 1:
        return f"{verb} {count} of the last {here:,} changes {subject}"
    for days, within in zip(WINDOWS_DAYS, lately, strict=False):
        if within >= min(count, 3):
            return f"{verb} {_changes(within)} {subject} in the last {days} days"
    return f"{verb} {_changes(count)} {subject}"


def _off_list(near: Neighbourhood, actions: Actions, is_theirs: Flags) -> str:
    ages = actions.age[is_theirs & near.is_same_repo[actions.change]]
    return f"worked on a change in this repository {ages.min():,.0f} days ago" if len(ages) else ELSEWHERE


def _changes(count: int) -> str:
    return "1 change" if count == 1 else f"{count} changes"
