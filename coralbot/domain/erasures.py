"""Recognising erased people, in records and in text, by salted markers alone."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from hashlib import blake2b
from itertools import chain

from coralbot.domain.values import GIT_HOST, Person, Timestamp, identity_key
from coralbot.domain.words import CJK_LETTERS

BLANK = "___"
"""Stands where a name stood. It is no word, so it does not tie together the changes that had one."""

MAX_CACHED_WORDS = 200_000
MAX_HUMPS = 4

_WORD = re.compile(r"[A-Za-z0-9]+|[^\W_A-Za-z0-9]+")
_ASCII_GAPS = {code: " " for code in range(128) if not chr(code).isalnum()}
# Where a name may begin or end within a word: at a capital, or where the script changes.
_HUMP = re.compile(
    r"(?<=[a-z0-9])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z])"
    rf"|(?<=[{CJK_LETTERS}])(?=[^{CJK_LETTERS}])|(?<=[^{CJK_LETTERS}])(?=[{CJK_LETTERS}])"
)


class MarkerKind(StrEnum):
    """What a marker is a salted hash of."""

    KEY = "key"
    HOLDER = "holder"  # Whichever account turns out to have a login that was known without an id.
    NAME = "name"  # A login, address or full name, wherever it stands in a text.
    MENTION = "mention"  # An ordinary word, only after an "@".
    FIRST_WORD = "first word"  # Of a name or mention, so that most texts are cleared by one look-up a word.


MarkerInput = tuple[MarkerKind, str]


@dataclass(frozen=True)
class Erasure:
    """The markers of one erased person. `lengths` are the lengths of their names."""

    at: Timestamp
    markers: frozenset[str] = frozenset()
    lengths: frozenset[int] = frozenset()

    def with_marks(self, salt: str, marks: Iterable[MarkerInput]) -> "Erasure":
        marks = list(marks)
        lengths = {len(text) for kind, text in marks if kind in (MarkerKind.NAME, MarkerKind.MENTION)}
        markers = {marker_of(salt, *mark) for mark in marks}
        return Erasure(self.at, self.markers | markers, self.lengths | lengths)


def marker_of(salt: str, kind: MarkerKind, text: str) -> str:
    message = f"{kind} {text.casefold()}".encode(errors="replace")
    return blake2b(message, key=salt.encode(), digest_size=16).hexdigest()


def text_marker_inputs(name: str, is_ordinary: bool) -> list[MarkerInput]:
    """Return the inputs of the markers that find a name in text."""
    if not (found := list(_WORD.finditer(name))):
        return []
    core = name[found[0].start() : found[-1].end()]
    return [
        (MarkerKind.MENTION if is_ordinary else MarkerKind.NAME, core),
        (MarkerKind.FIRST_WORD, found[0][0]),
    ]


def in_tenant(tenant: str, key: str) -> str:
    """Qualify a key with its tenant, since a login with no id may be someone else in another tenant."""
    return f"{tenant} {key}"


def marker_inputs_of(person: Person, tenant: str = "") -> list[MarkerInput]:
    """Return the inputs of the markers by which this person would be recognised as erased."""
    marks = [(MarkerKind.KEY, person.key), (MarkerKind.KEY, in_tenant(tenant, person.key))]
    if person.host != GIT_HOST:
        marks += [(MarkerKind.HOLDER, identity_key(host, None, person.login)) for host in (person.host, "")]
    return marks


class Erasures:
    """A matcher for erased people in records and text. It is false while nobody is erased."""

    def __init__(self, salt: str = "", erasures: Iterable[Erasure] = ()) -> None:
        self._salt = salt
        self._by_marker = {marker: each for each in erasures for marker in each.markers}
        lengths = chain.from_iterable(each.lengths for each in set(self._by_marker.values()))
        self._lengths = sorted(set(lengths), reverse=True)
        self._cleared_words: set[str] = set()
        self._covered: dict[tuple[Person, str], bool] = {}

    def __bool__(self) -> bool:
        return bool(self._by_marker)

    def find(self, marks: Iterable[MarkerInput]) -> Erasure | None:
        found = (self._by_marker.get(marker_of(self._salt, *mark)) for mark in marks)
        return next(filter(None, found), None) if self else None

    def covers(self, person: Person | None, tenant: str = "") -> bool:
        if person is None or not self:
            return False
        if (is_covered := self._covered.get((person, tenant))) is None:
            is_covered = self._covered[person, tenant] = bool(self.find(marker_inputs_of(person, tenant)))
        return is_covered

    def covers_key(self, key: str) -> bool:
        return self._has(MarkerKind.KEY, key)

    def are_named_in(self, text: str) -> bool:
        return any(self._spans(text))

    def blanked(self, text: str) -> str:
        """Replace erased names with `BLANK`, in any letter case, as words or parts of camelCase words."""
        kept, position = [], 0
        for start, end in self._spans(text):
            if start >= position:
                kept.append(text[position:start])
            position = max(position, end)
        return BLANK.join([*kept, text[position:]])

    def _has(self, kind: MarkerKind, text: str) -> bool:
        return bool(self) and marker_of(self._salt, kind, text) in self._by_marker

    def _spans(self, text: str) -> Iterator[tuple[int, int]]:
        if not self or not (starts := self._possible_starts(text)):
            return
        for word in _WORD.finditer(text):
            for offset in starts.get(word[0], ()):
                start = word.start() + offset
                ends = (start + length for length in self._lengths)
                if end := next((end for end in ends if self._is_name(text, start, end)), None):
                    yield start, end

    def _possible_starts(self, text: str) -> dict[str, list[int]]:
        """Return the words in which a name may start, with the offsets."""
        if len(self._cleared_words) > MAX_CACHED_WORDS:
            self._cleared_words = set()
        words = text.translate(_ASCII_GAPS).split() if text.isascii() else _WORD.findall(text)
        starts = {word: self._starts_in(word) for word in set(words) - self._cleared_words}
        self._cleared_words.update(word for word, found in starts.items() if not found)
        return {word: found for word, found in starts.items() if found}

    def _starts_in(self, word: str) -> list[int]:
        edges = [0, *(hump.start() for hump in _HUMP.finditer(word)), len(word)]
        starts = []
        for place, start in enumerate(edges[:-1]):
            ends = set(edges[place + 1 : place + 1 + MAX_HUMPS])
            if start == 0:
                ends.add(len(word))
            if any(self._has(MarkerKind.FIRST_WORD, word[start:end]) for end in ends):
                starts.append(start)
        return starts

    def _is_name(self, text: str, start: int, end: int) -> bool:
        if end > len(text):
            return False
        if end < len(text) and _WORD.fullmatch(text, end - 1, end + 1) and not _HUMP.match(text, end):
            return False
        name = text[start:end]
        return self._has(MarkerKind.NAME, name) or (
            text[start - 1 : start] == "@" and self._has(MarkerKind.MENTION, name)
        )


def matcher_of(marks: Iterable[MarkerInput]) -> Erasures:
    """Return a matcher for someone who is not erased, or not yet."""
    return Erasures("", [Erasure(0).with_marks("", marks)])
