"""The opt-in survey: what is asked, and what is answered."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from enum import StrEnum
from pathlib import PurePosixPath

from coralbot.domain.relations import is_generated
from coralbot.domain.values import DAY, Timestamp

QUESTION_INTERVAL_SECONDS = 7 * DAY
DEMOTION_SECONDS = 180 * DAY
MAX_FOLDERS = 200


class Relevance(StrEnum):
    """An answer: the change is not relevant, worth knowing about, or one to review."""

    NONE = "A"
    INFORM = "B"
    REVIEW = "C"


class StockReason(StrEnum):
    """A predefined reason for an answer."""

    MOVED_ON = "moved on"
    NEVER_REVIEWS = "never reviews"
    NEEDS_NO_REVIEWER = "needs no reviewer"


@dataclass(frozen=True, slots=True)
class Consent:
    """A person's consent to the survey, with the wording that they agreed to."""

    wording: str
    at: Timestamp
    last_asked_at: Timestamp | None = None


@dataclass(frozen=True, slots=True)
class Question:
    """One person, asked about one pull request. `reason` is in their own words."""

    repo: str
    number: int
    person: str
    asked_at: Timestamp
    answered_at: Timestamp | None = None
    relevance: Relevance | None = None
    stock_reason: StockReason | None = None
    reason: str = ""


def area_of(files: Sequence[str]) -> list[str]:
    """The folders that hold the files."""
    folders = Counter(str(PurePosixPath(path).parent) for path in _handwritten(files))
    return sorted(folder for folder, _ in folders.most_common(MAX_FOLDERS))


def lies_in(files: Sequence[str], area: set[str]) -> bool:
    """Return whether at least half of the files are in the area.

    The root and a top folder such as `src` do not cover the folders below them.
    """
    parents = [[str(folder) for folder in PurePosixPath(path).parents] for path in _handwritten(files)]
    inside = [folders for folders in parents if not area.isdisjoint(folders[:1] + folders[1:-2])]
    return 2 * len(inside) >= len(parents) > 0


def _handwritten(files: Sequence[str]) -> Sequence[str]:
    return [path for path in files if not is_generated(path)] or files
