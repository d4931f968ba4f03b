"""The reason for a suggestion: the narrowest count of a person's work that a reader can check.

Only the new change's own paths and work items are ever named, and only changes in its own repository are
counted, so a reason tells nothing of another repository's contents. A shared word is never a reason.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from coralbot.domain.neighbourhood import Floats, Ints, Neighbourhood
from coralbot.domain.relations import Relation
from coralbot.domain.text import plural

ELSEWHERE = "has worked on changes in other repositories"
NOT_RECENT = ", but none from the past year"

# A count covers this many of a subject's latest changes from the past year, or else all of its changes.
WINDOWS = np.array([5, 10, 20, 50, 100, 200, 1_000])
MAX_RECENT_DAYS = 365
WINDOW_WEIGHTS = np.array([1] * len(WINDOWS) + [0.3], np.float32)

WROTE, REVIEWED, COMMENTED = range(3)
# A count's strength is count² / (window + 1), times the weights. It is enough to have reviewed 3 of 5,
# 8 of 50 or 16 of 200, or to have written a file's only change. Comments alone are never enough.
VERB_WEIGHTS = np.array([2.5, 1, 0.2], np.float32)
ENOUGH_STRENGTH = 1.25
MAX_COMMENT_STRENGTH = 0.25
MIN_SECOND_FACT_STRENGTH = 3

# Each subject's wording and narrowness. A folder also gains a little for each level of depth.
SUBJECTS = {
    Relation.CHANGES: ("to {}", 1.0),
    Relation.LINKED_TO: ("here for {}", 0.9),
    Relation.UNDER_FOLDER: ("under {}", 0.7),
    Relation.CREATES: ("here by this author", 0.6),
    Relation.CONTAINS: ("in this repository", 0.1),
}
NARROWNESS_PER_LEVEL = 0.005
# A folder is broad if it has most of the repository's latest changes, as `src` often does.
BROAD_FOLDER_WINDOW = 100
BROAD_FOLDER_NARROWNESS = 0.4


class Subject(NamedTuple):
    """Something that a reason can be about, with its changes in this repository, oldest first."""

    phrase: str
    narrowness: float
    is_narrow_path: bool
    changes: Ints


def reasons_for(near: Neighbourhood, nodes: list[int]) -> list[str]:
    """Return each person's narrowest convincing fact, and then what they wrote if that does not say it."""
    subjects = _subjects(near)
    if not (nodes and subjects):
        return [ELSEWHERE] * len(nodes)
    sizes, counts = _count_by_window(near, subjects, nodes)
    weights = (WINDOW_WEIGHTS / (sizes + 1)).astype(np.float32)[..., None, None] * VERB_WEIGHTS[:, None]
    strength = np.square(counts, dtype=np.float32) * weights
    strength[:, :, COMMENTED] = MAX_COMMENT_STRENGTH * _squashed(strength[:, :, COMMENTED])
    strongest = strength.max(1)
    narrowness = np.array([[subject.narrowness] for subject in subjects])
    written = strongest[:, WROTE] * np.array([[subject.is_narrow_path] for subject in subjects])
    firsts = _narrowest(strongest.max(1), narrowness)
    seconds = _narrowest(written * (written >= MIN_SECOND_FACT_STRENGTH), narrowness)

    def fact(place: int, person: int, verb: int, verbs: list[int]) -> str:
        window = strength[place, :, verb, person].argmax()
        done, recent = counts[place, window, :, person].tolist(), counts[place, -2, :, person].tolist()
        suffix = "" if any(recent[each] for each in verbs) else NOT_RECENT
        return f"{_count_phrase(verbs, done, sizes.item(place, window))} {subjects[place].phrase}{suffix}"

    reasons = []
    for person, (first, second) in enumerate(zip(firsts, seconds, strict=True)):
        verb = int(strongest[first, :, person].argmax())
        if not strongest[first, verb, person]:
            reasons.append(_last_work(near, nodes[person]))
            continue
        reason = fact(first, person, verb, [verb] if verb == COMMENTED else [WROTE, REVIEWED])
        if written[first, person] < ENOUGH_STRENGTH and written[second, person] >= MIN_SECOND_FACT_STRENGTH:
            reason += f"; {fact(second, person, WROTE, [WROTE])}"
        reasons.append(reason)
    return reasons


def _subjects(near: Neighbourhood) -> list[Subject]:
    """Return the edge lists that a reason may name, if they have changes in this repository."""
    ages = near.change_age[near.is_same_repo]
    latest = min(BROAD_FOLDER_WINDOW, len(ages))
    if not latest:
        return []
    is_latest = near.change_age <= np.partition(ages, latest - 1)[latest - 1]
    subjects = []
    for place, relation in enumerate(near.query.list_relation.tolist()):
        if relation not in SUBJECTS:
            continue
        name, start = near.query.list_name[place], near.list_start.item(place)
        changes = near.link_change[start : start + near.list_length.item(place)]
        (phrase, narrowness), is_narrow_path = SUBJECTS[relation], relation == Relation.CHANGES
        if relation == Relation.UNDER_FOLDER:
            is_narrow_path = bool(np.count_nonzero(is_latest[changes]) <= latest / 2)
            narrowness = narrowness if is_narrow_path else BROAD_FOLDER_NARROWNESS
            narrowness += NARROWNESS_PER_LEVEL * name.count("/")
        elif relation != Relation.CHANGES:
            changes = changes[near.is_same_repo[changes]]
        if len(changes):
            subjects.append(Subject(phrase.format(name), narrowness, is_narrow_path, changes))
    return subjects


def _count_by_window(near: Neighbourhood, subjects: list[Subject], nodes: list[int]) -> tuple[Ints, Ints]:
    """Return the size of each subject's windows, and the count for each subject, window, verb and person."""
    column = np.full(len(near.people), len(nodes))
    by_node = near.people.argsort()
    column[by_node[near.people.searchsorted(nodes, sorter=by_node)]] = np.arange(len(nodes))
    # The extra column takes everyone else.
    is_done = np.zeros((len(near.change_age), len(VERB_WEIGHTS), len(nodes) + 1), np.int16)
    for verb, acts in enumerate((near.writes, near.reviews, near.comments)):
        is_done[acts.change, verb, column[acts.person]] = 1

    changes = np.concatenate([subject.changes for subject in subjects])
    lengths = np.array([len(subject.changes) for subject in subjects])
    ends = lengths.cumsum()
    recent = np.add.reduceat(near.change_age[changes] <= MAX_RECENT_DAYS, ends - lengths)
    sizes = np.column_stack([np.minimum(WINDOWS, recent[:, None]), lengths])
    # A row holds the changes that one window adds to the next smaller. A subject's rows go oldest first.
    row_starts = np.append(ends[:, None] - sizes[:, ::-1], len(changes))
    rows = csr_array((np.ones(len(changes), np.int16), changes, row_starts), (sizes.size, len(is_done)))
    added = (rows @ is_done.reshape(len(is_done), -1)).reshape(*sizes.shape, *is_done.shape[1:])
    return sizes, added[:, ::-1, :, :-1].cumsum(1)


def _narrowest(strength: Floats, narrowness: Floats) -> list[int]:
    """Return each person's best subject. Strength beyond what is enough only breaks ties."""
    score = narrowness * np.minimum(strength, ENOUGH_STRENGTH) + NARROWNESS_PER_LEVEL * _squashed(strength)
    return list(score.argmax(0).tolist())


def _squashed(strength: Floats) -> Floats:
    return np.asarray(strength / (strength + 1))


def _count_phrase(verbs: list[int], counts: list[int], size: int) -> str:
    """Return a phrase such as `wrote 2 and reviewed 6 of the last 9 changes`."""
    done = {("wrote", "reviewed", "commented on")[verb]: counts[verb] for verb in verbs if counts[verb]}
    changes = "the last change" if size == 1 else f"the last {size:,} changes"
    if list(done.values()) == [size]:
        return f"{next(iter(done))} {changes}"
    return f"{' and '.join(f'{verb} {count:,}' for verb, count in done.items())} of {changes}"


def _last_work(near: Neighbourhood, node: int) -> str:
    """Return the reason for someone who has done nothing on any subject's changes."""
    acts = (near.writes, near.reviews, near.comments)
    ages = np.concatenate([age[(near.people[who] == node) & near.is_same_repo[on]] for on, who, age in acts])
    if not len(ages):
        return ELSEWHERE
    return f"worked on a change in this repository {plural(round(ages.min().item()), 'day')} ago"
