"""Groups of tested changes that are scored apart. Each is a list of places in the test set."""

from collections import defaultdict
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np

from coralbot.domain import DAY, Change, Timestamp
from coralbot.evaluation.acts import acts_before_each
from coralbot.evaluation.splits import Split

TEAM_WINDOW = 365 * DAY
TEAM_SIZES = ("under 25", "25 to 100", "over 100")
MAX_PERIODS = 10
MIN_IN_PERIOD = 50


@dataclass(frozen=True)
class Slices:
    """Empty groups are left out."""

    repositories: dict[str, list[int]]
    team_sizes: dict[str, list[int]]
    never_touched: list[int]
    periods: list[list[int]]


def slice_test_set(split: Split) -> Slices:
    last_acts: dict[str, dict[str, Timestamp]] = defaultdict(dict)
    touched_by: dict[tuple[str, str], set[str]] = defaultdict(set)
    team_sizes: dict[str, list[int]] = {size: [] for size in TEAM_SIZES}
    never_touched = []
    for place, (acts, change) in enumerate(acts_before_each(split.history, split.tested)):
        for act in acts:
            repo, person = act.change.repo.key, act.person.key
            last_acts[repo][person] = act.at
            for path in act.change.files:
                touched_by[repo, path].add(person)
        repo, since = change.repo.key, change.created_at - TEAM_WINDOW
        team_sizes[_team_size(sum(at >= since for at in last_acts[repo].values()))].append(place)
        reviewers = {person.key for person in change.reviewers}
        if all(reviewers.isdisjoint(touched_by[repo, path]) for path in change.files):
            never_touched.append(place)
    return Slices(
        repositories=_by_repository(split.tested),
        team_sizes={size: places for size, places in team_sizes.items() if places},
        never_touched=never_touched,
        periods=_periods(len(split.tested)),
    )


def day_of(change: Change) -> str:
    return datetime.fromtimestamp(change.created_at, UTC).date().isoformat()


def _team_size(developers: int) -> str:
    return TEAM_SIZES[(developers >= 25) + (developers > 100)]


def _by_repository(tested: list[Change]) -> dict[str, list[int]]:
    """Largest first, each under its latest name."""
    names = {change.repo.key: f"{change.repo.host}/{change.repo.name}".lstrip("/") for change in tested}
    groups = defaultdict(list)
    for place, change in enumerate(tested):
        groups[names[change.repo.key]].append(place)
    return dict(sorted(groups.items(), key=lambda group: -len(group[1])))


def _periods(count: int) -> list[list[int]]:
    """Of equal size and not of equal length, so that a quiet month is no noisier than a busy one."""
    periods = max(min(count // MIN_IN_PERIOD, MAX_PERIODS), 1)
    return [places.tolist() for places in np.array_split(np.arange(count), periods)]
