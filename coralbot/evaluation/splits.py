"""Which changes of a history are tested, what had happened before each, and the slices that are scored."""

import random
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np

from coralbot.domain import DAY, Change, Person, Timestamp, UserError
from coralbot.domain.relations import Relation, participation

VALIDATION_SHARE = 0.2
SEED = 0

TEAM_WINDOW_SECONDS = 365 * DAY
TEAM_SIZES = ("under 25", "25 to 100", "over 100")
MAX_PERIODS = 10
MIN_IN_PERIOD = 50


@dataclass(frozen=True)
class Split:
    """A history and its test set, which is a part of it. Both are oldest first."""

    history: list[Change]
    tested: list[Change]
    is_random: bool = False
    is_validation: bool = False


def split_history(
    changes: list[Change], share: float, *, is_random: bool = False, is_validation: bool = False
) -> Split:
    """Choose the test set. For validation, drop it and test a fifth of what is left in its place."""
    history = sorted(changes, key=lambda change: change.created_at)
    indices = _tested_indices(history, share, is_random)
    if is_validation:
        cut = set(indices if is_random else range(indices[0], len(history)))
        history = [change for index, change in enumerate(history) if index not in cut]
        try:
            indices = _tested_indices(history, VALIDATION_SHARE, is_random)
        except UserError as error:
            raise UserError(
                "There is nothing to validate on: too few reviewed changes are left once the test set "
                "is cut off. Lower --test-share, or use a longer history."
            ) from error
    return Split(history, [history[index] for index in indices], is_random, is_validation)


def _tested_indices(history: list[Change], share: float, is_random: bool) -> list[int]:
    reviewed = [index for index, change in enumerate(history) if change.reviewers and change.is_counted]
    if not reviewed:
        raise UserError(
            "There is nothing to test: no change has a reviewer. "
            "Bots' changes, bots' reviews and authors' reviews of their own changes do not count."
        )
    count = int(len(reviewed) * share)
    if not count:
        raise UserError(
            f"There is nothing to test: {share:g} of the reviewed changes ({len(reviewed):,}) is less "
            "than one. Raise --test-share, or use a longer history."
        )
    return sorted(random.Random(SEED).sample(reviewed, count)) if is_random else reviewed[-count:]


@dataclass(frozen=True)
class Slices:
    """Groups of indices into the test set. Empty groups are left out."""

    repositories: dict[str, list[int]]
    team_sizes: dict[str, list[int]]
    never_touched: list[int]
    first_change: list[int]
    new_to_author: list[int]
    periods: list[list[int]]


def slice_test_set(split: Split) -> Slices:
    last_acts: dict[str, dict[str, Timestamp]] = defaultdict(dict)
    touched_by: dict[tuple[str, str], set[str]] = defaultdict(set)
    team_sizes: dict[str, list[int]] = {size: [] for size in TEAM_SIZES}
    authors: set[str] = set()
    reviewers_of: dict[str, set[str]] = defaultdict(set)
    never_touched, first_change, new_to_author = [], [], []
    for index, (acts, change) in enumerate(acts_before_each(split.history, split.tested)):
        for act in acts:
            repo, person = act.change.repo.key, act.person.key
            last_acts[repo][person] = act.at
            for path in act.change.files:
                touched_by[repo, path].add(person)
            if act.relation is Relation.CREATES:
                authors.add(person)
            elif act.relation is Relation.REVIEWS and act.change.author:
                reviewers_of[act.change.author.key].add(person)
        repo, since = change.repo.key, change.created_at - TEAM_WINDOW_SECONDS
        team_sizes[_team_size(sum(at >= since for at in last_acts[repo].values()))].append(index)
        reviewers = {person.key for person in change.reviewers}
        if all(reviewers.isdisjoint(touched_by[repo, path]) for path in change.files):
            never_touched.append(index)
        if change.author and change.author.key not in authors:
            first_change.append(index)
        if change.author and reviewers.isdisjoint(reviewers_of[change.author.key]):
            new_to_author.append(index)
    return Slices(
        repositories=_by_repository(split.tested),
        team_sizes={size: indices for size, indices in team_sizes.items() if indices},
        never_touched=never_touched,
        first_change=first_change,
        new_to_author=new_to_author,
        periods=_periods(len(split.tested)),
    )


def day_of(change: Change) -> str:
    return datetime.fromtimestamp(change.created_at, UTC).date().isoformat()


def _team_size(developers: int) -> str:
    small, medium, large = TEAM_SIZES
    if developers < 25:
        return small
    return medium if developers <= 100 else large


def _by_repository(tested: list[Change]) -> dict[str, list[int]]:
    """Group the changes by repository, largest first, each under its latest name."""
    names = {change.repo.key: f"{change.repo.host}/{change.repo.name}".lstrip("/") for change in tested}
    groups = defaultdict(list)
    for index, change in enumerate(tested):
        groups[names[change.repo.key]].append(index)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _periods(count: int) -> list[list[int]]:
    """Split the test set into periods of equal size, so that a quiet month is no noisier than a busy one."""
    periods = max(min(count // MIN_IN_PERIOD, MAX_PERIODS), 1)
    return [indices.tolist() for indices in np.array_split(np.arange(count), periods)]


class Act(NamedTuple):
    """A person's writing, review or comment. `change` holds only what it had when it was opened."""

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
    """Yield each tested change, oldest first, with the new acts that are dated strictly before it."""
    acts = []
    for change in history:
        opened = as_opened(change)
        acts += [Act(at, relation, person, opened) for relation, person, at in participation(change)]
    acts.sort(key=lambda act: act.at)
    start = 0
    for change in tested:
        end = bisect_left(acts, change.created_at, key=lambda act: act.at)
        yield acts[start:end], change
        start = end
