"""Plain features to blend with the network: a request's words, paths and size."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from functools import cached_property
from itertools import pairwise

import msgspec
import numpy as np
from scipy.sparse import csr_array

from coralbot.domain.relations import ancestors, folder_of
from coralbot.domain.words import words
from coralbot.models.labels.answers import name_words
from coralbot.models.labels.inputs import Floats, ParsedRequest
from coralbot.models.labels.related import size_of
from coralbot.models.labels.text import ticked_lines

MAX_WORDING_CHARACTERS = 6_000
COMPONENT_DEPTH = 2

_WORD = re.compile(r"\w+|[?!]")
_NAME_PART = re.compile(r"[^\W_]+[+#]*")


def content_features(parsed: ParsedRequest) -> dict[str, list[str]]:
    """Return words and paths by group. Each is normalised alone, so the body cannot outweigh the title."""
    title = words(parsed.title)
    folders = [folder for path in parsed.files for folder in ancestors(folder_of(path))]
    endings = [f"*.{path.rpartition('.')[2]}" for path in parsed.files]
    return {
        "title": _with_pairs(title),
        "text": title + words(parsed.prose) + words(parsed.code),
        "path": [*folders, *parsed.files, *endings, *words(" ".join(parsed.files))],
    }


def features(parsed: ParsedRequest) -> dict[str, list[str]]:
    request = parsed.request
    # Stop words and their pairs are kept here: they tell a fix from a proposal.
    wording = _WORD.findall(f"{parsed.title} {parsed.prose} {parsed.code}"[:MAX_WORDING_CHARACTERS].lower())
    return content_features(parsed) | {
        "wording": _with_pairs(wording),
        "origin": [f"in {request.repo}", f"by {request.author}"],
        "ticks": ticked_lines(request.body),
        "component": ["/".join(path.split("/")[:COMPONENT_DEPTH]) for path in parsed.files],
        "shape": _shape(parsed) if parsed.files else [],
    }


def _shape(parsed: ParsedRequest) -> list[str]:
    """Return a change's sizes, and how often its files had changed before, in logarithmic buckets."""
    request, files = parsed.request, len(parsed.files)
    return [
        f"files {int(math.log2(files + 1))}",
        f"prose {int(math.log1p(len(parsed.prose)))}",
        f"lines {int(size_of(request.additions, files))}",
        f"earlier changes {math.ceil(request.history.file_changes)}",
    ]


def _with_pairs(found: list[str]) -> list[str]:
    return found + [" ".join(pair) for pair in pairwise(found)]


class Lexicon(msgspec.Struct, frozen=True, dict=True):
    """A TF-IDF vectoriser. Each name is "group:feature"."""

    names: list[str]
    idf: list[float] = msgspec.field(name="rarity")  # Its key in bundles.

    @cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.names)}

    def knows(self, parsed: ParsedRequest) -> bool:
        """Return whether any of the request's words or paths was seen in training."""
        groups = content_features(parsed).items()
        return any(f"{group}:{feature}" in self._columns for group, found in groups for feature in found)

    def matrix(self, requests: Sequence[ParsedRequest]) -> csr_array:
        rows = [self._row(parsed) for parsed in requests]
        starts = np.cumsum([0, *map(len, rows)], dtype=np.int32)
        columns = np.array([column for row in rows for column in row], np.int32)
        values = np.array([value for row in rows for value in row.values()], np.float32)
        return csr_array((values, columns, starts), shape=(len(rows), len(self.names)))

    def _row(self, parsed: ParsedRequest) -> dict[int, float]:
        row: dict[int, float] = {}
        for group, found in features(parsed).items():
            counts = Counter(self._columns.get(f"{group}:{feature}", -1) for feature in found)
            weights = {at: (1 + math.log(n)) * self.idf[at] for at, n in counts.items() if at >= 0}
            length = math.hypot(*weights.values())
            row |= {at: weight / length for at, weight in weights.items()}
        return row


def mentions(requests: Sequence[ParsedRequest], tags: Sequence[str]) -> Floats:
    """Return, for each request and tag, whether the title, the prose and the code hold the tag's name."""
    names = [_folded(" ".join(name_words(tag))) for tag in tags]
    texts = [[_folded(text) for text in (each.title, each.prose, each.code)] for each in requests]
    found = [[[name in text for text in parts] for name in names] for parts in texts]
    return np.array(found, np.float32).reshape(len(requests), len(tags), 3)


def _folded(text: str) -> str:
    return " " + " ".join(part.removesuffix("s") for part in _NAME_PART.findall(text.lower())) + " "
