"""The similarity of a new change's paths to the paths that each person has reviewed.

One path is compared with all others at once: they are the columns of a matrix of component ids.
"""

from array import array
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.sparse import coo_array

from coralbot.domain import Timestamp
from coralbot.domain.relations import even_sample
from coralbot.evaluation.splits import Act

# Both bound the work, since some changes touch thousands of files.
MAX_FILES = 50
MAX_DEPTH = 32


class Match(NamedTuple):
    """Where a new path's components occur in all other paths.

    Bit i of `forward[j, other]` is set where the new path's component i is the other's component j.
    In `backward`, j counts from the other path's end.
    """

    length: int
    forward: NDArray[Any]
    backward: NDArray[Any]


Measure = Callable[[Match], NDArray[Any]]
"""A count of components for each other path."""


def common_prefix(match: Match) -> NDArray[Any]:
    return _unbroken(match.forward, range(match.length))


def common_suffix(match: Match) -> NDArray[Any]:
    return _unbroken(match.backward, range(match.length)[::-1])


def _unbroken(rows: NDArray[Any], bits: range) -> NDArray[Any]:
    count: NDArray[Any] = np.zeros_like(rows[0])
    is_unbroken = np.ones_like(count)
    for row, bit in zip(rows, bits, strict=False):
        is_unbroken &= row >> bit
        count += is_unbroken
    return count


def longest_run(match: Match) -> NDArray[Any]:
    longest: NDArray[Any] = np.zeros_like(match.forward[0])
    run_ends = match.forward
    while run_ends.any():
        longest += np.bitwise_or.reduce(run_ends) != 0
        run_ends = (run_ends[:-1] * 2) & run_ends[1:]
    return longest


def longest_subsequence(match: Match) -> NDArray[Any]:
    """Return the length of the longest common subsequence, by the bit-parallel algorithm."""
    unmatched = ~np.zeros_like(match.forward[0])
    for row in match.forward:
        unmatched = (unmatched + (unmatched & row)) | (unmatched & ~row)
    return np.asarray(np.bitwise_count(~unmatched))


def shared_components(match: Match) -> NDArray[Any]:
    return np.asarray(np.bitwise_count(np.bitwise_or.reduce(match.forward)))


class ReviewedPaths:
    """An index of the paths that each person has reviewed."""

    def __init__(self) -> None:
        self._components: dict[str, int] = {}
        self._paths: dict[str, int] = {}
        self._people: dict[str, int] = {}
        # Forward and backward, by depth, by path. Component ids start at 1, and 0 pads.
        self._table = np.zeros((2, MAX_DEPTH, 64), np.intp)
        self._lengths = array("B")
        # One entry for each file of each review, in time order.
        self._at, self._person, self._path, self._weight = array("q"), array("i"), array("i"), array("d")

    def add_review(self, act: Act) -> None:
        files = even_sample(act.change.files, MAX_FILES)
        for path in files:
            self._at.append(act.at)
            self._person.append(self._people.setdefault(act.person.key, len(self._people)))
            self._path.append(self._column(path))
            self._weight.append(1 / len(files))

    def similarity(
        self, files: Sequence[str], people: list[str], measures: Sequence[Measure], since: Timestamp = 0
    ) -> NDArray[np.float64]:
        """Return, by person and measure, the mean over pairs of files, summed over reviews."""
        first = bisect_left(self._at, since)
        if not files or first == len(self._at):
            return np.zeros((len(people), len(measures)))
        person, path, weight = (np.asarray(each)[first:] for each in (self._person, self._path, self._weight))
        columns: slice | NDArray[np.int32] = slice(len(self._paths))
        if first:
            columns, path = np.unique(path, return_inverse=True)
        by_path = self._compare(even_sample(files, MAX_FILES), columns, measures)
        nobody = len(self._people)
        reviews = coo_array((weight, (person, path)), shape=(nobody + 1, len(by_path)))
        by_person = (reviews @ by_path).reshape(nobody + 1, len(measures))
        return by_person[[self._people.get(key, nobody) for key in people]]

    def _compare(
        self, files: Sequence[str], columns: slice | NDArray[np.int32], measures: Sequence[Measure]
    ) -> NDArray[np.float64]:
        lengths = np.asarray(self._lengths)[columns]
        forward, backward = self._table[:, : lengths.max(), columns]
        total = np.zeros((len(measures), len(lengths)))
        for path in files:
            parts = _parts(path)
            bits = np.zeros(len(self._components) + 1, np.min_scalar_type(2 ** len(parts) - 1))
            for index, part in enumerate(parts):
                if part in self._components:
                    bits[self._components[part]] |= 1 << index
            match = Match(len(parts), bits.take(forward), bits.take(backward[: len(parts)]))
            total += np.array([measure(match) for measure in measures]) / np.maximum(lengths, len(parts))
        return total.T / len(files)

    def _column(self, path: str) -> int:
        if path not in self._paths:
            column = self._paths[path] = len(self._paths)
            if column == self._table.shape[2]:
                self._table = np.pad(self._table, [(0, 0), (0, 0), (0, column)])
            ids = [self._components.setdefault(part, len(self._components) + 1) for part in _parts(path)]
            self._table[:, : len(ids), column] = ids, ids[::-1]
            self._lengths.append(len(ids))
        return self._paths[path]


def _parts(path: str) -> list[str]:
    return path.split("/")[-MAX_DEPTH:]
