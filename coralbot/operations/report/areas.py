"""Finding the areas whose reviews depend on one person, and who could learn them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice

from coralbot.domain.relations import ancestors, folder_of, is_generated
from coralbot.domain.text import plural
from coralbot.operations.report.figures import Share
from coralbot.operations.report.history import Pull

MIN_REVIEWED = 5
MIN_SOLE_SHARE = 0.75
MAX_OTHERS_SHARE = 0.25
MAX_DEPTH = 4
MAX_LEARNERS = 2

_Area = tuple[str, str]
"""A repository's name and a folder, which is empty for the whole repository."""


@dataclass(frozen=True)
class Learner:
    person: str
    reason: str


@dataclass(frozen=True)
class DependentArea:
    """A folder in which one person reviews nearly everything, and nobody else reviews much."""

    repo: str
    folder: str
    reviewer: str
    reviewed: Share
    learners: list[Learner]


def dependent_areas(pulls: Iterable[Pull], is_available: Callable[[str], bool]) -> list[DependentArea]:
    """Return the areas, busiest first. A folder is left out if one above it depends on the same person."""
    by_area: defaultdict[_Area, list[Pull]] = defaultdict(list)
    for pull in pulls:
        if pull.is_counted and pull.reviewers:
            for folder in {"", *(folder for path in pull.files for folder in _folders_of(path))}:
                by_area[pull.repo, folder].append(pull)
    reviews = {
        area: Counter(person for pull in its for person in pull.reviewers)
        for area, its in by_area.items()
        if len(its) >= MIN_REVIEWED
    }
    sole = {area: _sole_reviewer(counts, len(by_area[area])) for area, counts in reviews.items()}
    found = []
    for area, reviewer in sole.items():
        if reviewer and all(sole[above] != reviewer for above in _areas_above(area)):
            candidates: dict[str, str] = {}
            for person, reason in _nearest_people(area, by_area[area], reviews):
                candidates.setdefault(person, reason)
            learners = (Learner(*each) for each in candidates.items() if each[0] != reviewer)
            chosen = list(islice((each for each in learners if is_available(each.person)), MAX_LEARNERS))
            found.append(
                DependentArea(*area, reviewer, Share(reviews[area][reviewer], len(by_area[area])), chosen)
            )
    return sorted(found, key=lambda each: (-each.reviewed.of, each.repo, each.folder))


@lru_cache(maxsize=20_000)
def _folders_of(path: str) -> list[str]:
    return [] if is_generated(path) else ancestors(folder_of(path))[:MAX_DEPTH]


def _sole_reviewer(reviews: Counter[str], changes: int) -> str | None:
    (first, count), *others = reviews.most_common(2)
    has_deputy = any(theirs >= MAX_OTHERS_SHARE * changes for _, theirs in others)
    return first if count >= MIN_SOLE_SHARE * changes and not has_deputy else None


def _areas_above(area: _Area) -> list[_Area]:
    """Return the areas that contain this one, nearest first."""
    repo, folder = area
    return [(repo, above) for above in reversed(["", *ancestors(folder)][:-1])]


def _nearest_people(
    area: _Area, pulls: list[Pull], reviews: dict[_Area, Counter[str]]
) -> Iterator[tuple[str, str]]:
    """Yield people with a reason: those who have worked in the area, and then those who review around it."""
    reviewed, written = reviews[area], Counter(pull.author for pull in pulls if pull.author)
    for person, _ in (reviewed + written).most_common():
        verb, count = ("reviewed", reviewed) if reviewed[person] >= written[person] else ("wrote", written)
        yield person, f"{verb} {plural(count[person], 'change')} here"
    for above in _areas_above(area):
        place = f"{above[1]}/" if above[1] else "the repository"
        for person, total in reviews[above].most_common():
            yield person, f"reviewed {plural(total, 'change')} in {place}"
