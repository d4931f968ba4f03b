"""Plain features to blend with the network: a request's words and paths, its size and its author's record."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
from scipy.sparse import csr_array

from coralbot.domain.relations import ancestors, folder_of
from coralbot.domain.words import words
from coralbot.models.labels.answers import name_words
from coralbot.models.labels.inputs import Floats, ParsedRequest

MAX_DIFF_CHARACTERS = 200_000
MAX_WORDING_CHARACTERS = 6_000

_WORD = re.compile(r"\w+|[?!]")
_NAME_PART = re.compile(r"[^\W_]+[+#]*")


def content_features(reading: ParsedRequest) -> dict[str, list[str]]:
    """By group. Each group is scaled alone, so that a long description cannot drown the title."""
    title = words(reading.title)
    folders = [folder for path in reading.files for folder in ancestors(folder_of(path))]
    endings = [f"*.{path.rpartition('.')[2]}" for path in reading.files]
    return {
        "title": _with_pairs(title),
        "text": title + words(reading.prose) + words(reading.code),
        "path": [*folders, *reading.files, *endings, *words(" ".join(reading.files))],
    }


def features(reading: ParsedRequest) -> dict[str, list[str]]:
    request = reading.request
    # Small words and their pairs are kept here: they tell a fix from a proposal.
    wording = _WORD.findall(
        f"{reading.title} {reading.prose} {reading.code}"[:MAX_WORDING_CHARACTERS].lower()
    )
    return content_features(reading) | {
        "wording": _with_pairs(wording),
        "origin": [f"in {request.repo}", f"by {request.author}"],
    }


def _with_pairs(found: list[str]) -> list[str]:
    return found + [" ".join(pair) for pair in pairwise(found)]


@dataclass(frozen=True)
class Lexicon:
    """TF-IDF. Names are "group:feature"."""

    names: list[str]
    rarity: list[float]

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    def knows(self, reading: ParsedRequest) -> bool:
        """Whether any of its words or paths was seen in training."""
        groups = content_features(reading).items()
        return any(f"{group}:{feature}" in self._columns for group, found in groups for feature in found)

    def matrix(self, readings: Sequence[ParsedRequest]) -> csr_array:
        rows = [self._row(reading) for reading in readings]
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        columns = np.array([column for row in rows for column in row], np.int32)
        values = np.array([value for row in rows for value in row.values()])
        return csr_array((values, columns, starts), shape=(len(rows), len(self.names)))

    def _row(self, reading: ParsedRequest) -> dict[int, float]:
        row: dict[int, float] = {}
        for group, found in features(reading).items():
            counts = Counter(self._columns.get(f"{group}:{feature}", -1) for feature in found)
            weights = {at: (1 + math.log(n)) * self.rarity[at] for at, n in counts.items() if at >= 0}
            length = math.hypot(*weights.values())
            row |= {at: weight / length for at, weight in weights.items()}
        return row


def mentions(readings: Sequence[ParsedRequest], tags: Sequence[str]) -> Floats:
    """For each request and tag: whether the title, the prose and the code hold the tag's name."""
    names = [_folded(" ".join(name_words(tag))) for tag in tags]
    texts = [[_folded(text) for text in (each.title, each.prose, each.code)] for each in readings]
    found = [[[name in text for text in parts] for name in names] for parts in texts]
    return np.array(found, np.float32).reshape(len(readings), len(tags), 3)


def _folded(text: str) -> str:
    return " " + " ".join(part.removesuffix("s") for part in _NAME_PART.findall(text.lower())) + " "


def facts(reading: ParsedRequest) -> list[float]:
    """What foretells the effort of a review."""
    request, record = reading.request, reading.request.record
    counts = (
        len(request.files),
        len({folder_of(path) for path in reading.files}),
        request.diff.count("\n", 0, MAX_DIFF_CHARACTERS),
        len(reading.title),
        len(reading.prose),
        len(reading.code),
        record.opened,
    )
    odds = (record.drew_feedback + 1) / (record.settled - record.drew_feedback + 1)
    return [*map(math.log1p, counts), math.log(odds)]
