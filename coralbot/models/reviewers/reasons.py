"""One reason for a suggestion, as a count that a reader can check in this repository.

Only the new change's own paths, words and work items are ever named, and only changes in its own
repository are counted, so a reason tells nothing of another repository's contents.
"""

from typing import NamedTuple

import numpy as np

from coralbot.domain.neighbourhood import DEPTH, Flags, Floats, Ints, Neighbourhood
from coralbot.domain.relations import Relation
from coralbot.domain.text import plural

ELSEWHERE = "has worked on changes in other repositories"
WINDOWS_DAYS = (30, 90, 365)
_WINDOWS = np.array([*WINDOWS_DAYS, np.inf], np.float32)
HALF_LIFE_DAYS = 90

VERBS = ("reviewed", "wrote", "commented on")
_VERB_WEIGHTS = np.array([1.0, 0.5, 0.4])


class ReasonTemplate(NamedTuple):
    """How a reason words an edge list, and how informative such a reason is."""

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
_INTEREST = np.array([TEMPLATES[each].interest if each in TEMPLATES else 0 for each in (None, *Relation)])


class Actions(NamedTuple):
    """What the suggested people did. `row` is a person's index times three, plus the verb's index."""

    row: Ints
    change: Ints
    age: Floats


def reasons_for(near: Neighbourhood, nodes: list[int]) -> list[str]:
    """Return a reason for each person, from the action and edge list in which they stand out most."""
    if not nodes:
        return []
    actions, people = _actions(near, nodes), np.arange(len(nodes))
    lists, weight = _list_weights(near)
    is_done = np.zeros((len(nodes) * len(VERBS), len(near.change_age)), np.float32)
    is_done[actions.row, actions.change] = 1
    interest = _INTEREST[near.query.list_relation[lists]] / (weight.sum(1) + 3)
    activity = (is_done @ weight.T).reshape(len(nodes), len(VERBS), len(lists))
    strength = activity * (_VERB_WEIGHTS[:, None] * interest)
    verb, best = np.divmod(strength.reshape(len(nodes), -1).argmax(1), len(lists))

    person = actions.row // len(VERBS)
    has_best_verb = actions.row == (people * len(VERBS) + verb)[person]
    is_counted = has_best_verb & (weight[best[person], actions.change] > 0)
    cell = person[is_counted] * len(_WINDOWS) + _WINDOWS.searchsorted(actions.age[is_counted])
    counts = np.bincount(cell, minlength=len(nodes) * len(_WINDOWS)).reshape(len(nodes), -1).cumsum(1)
    in_repo = {place: int(np.count_nonzero(weight[place] > 0)) for place in set(best.tolist())}
    return [
        _reason_from_list(near, VERBS[verb[one]], int(lists[place]), in_repo[place], window_counts)
        if window_counts[-1]
        else _general_reason(near, actions, person == one)
        for one, (place, window_counts) in enumerate(zip(best.tolist(), counts.tolist(), strict=True))
    ]


def _actions(near: Neighbourhood, nodes: list[int]) -> Actions:
    """Collect these people's actions. Of several comments on one change, only the last is kept."""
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
    """Return the edge lists that a reason may name, and the weight of each change on each of them."""
    # Among equals the first wins, so the deepest folder, which is the last edge list, goes first.
    lists = _INTEREST[near.query.list_relation].nonzero()[0][::-1]
    by_change = near.is_same_repo / np.square(1 + near.change_age / HALF_LIFE_DAYS)
    count, changes = near.list_length[lists], len(by_change)
    offsets = near.list_start[lists] + count - count.cumsum()
    linked = near.link_change[offsets.repeat(count) + np.arange(count.sum())]
    weight = np.zeros(len(lists) * changes, np.float32)
    weight[(np.arange(len(lists)) * changes).repeat(count) + linked] = by_change[linked]
    return lists, weight.reshape(-1, changes)


def _reason_from_list(near: Neighbourhood, verb: str, edge_list: int, in_repo: int, counts: list[int]) -> str:
    """Word a reason. `counts` holds the person's actions within each window, and then in all."""
    relation, count = Relation(near.query.list_relation.item(edge_list)), counts[-1]
    subject = TEMPLATES[relation].phrase.format(near.query.list_name[edge_list])
    if near.list_length[edge_list] == DEPTH[relation] and in_repo > 1:
        return f"{verb} {count} of the last {in_repo:,} changes {subject}"
    for days, within in zip(WINDOWS_DAYS, counts, strict=False):
        if within >= min(count, 3):
            return f"{verb} {plural(within, 'change')} {subject} in the last {days} days"
    return f"{verb} {plural(count, 'change')} {subject}"


def _general_reason(near: Neighbourhood, actions: Actions, is_theirs: Flags) -> str:
    ages = actions.age[is_theirs & near.is_same_repo[actions.change]]
    return f"worked on a change in this repository {ages.min():,.0f} days ago" if len(ages) else ELSEWHERE
