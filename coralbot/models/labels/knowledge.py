"""Finding a glossary's terms in a request, for KP-PCR's knowledge prefix."""

import re
from collections.abc import Iterable, Iterator
from importlib.resources import files

import msgspec

from coralbot.domain.labels import Term
from coralbot.domain.words import STOP_WORDS

MAX_CHARACTERS = 8_000
MAX_WORDS_IN_A_TERM = 8

# Glossaries define these, but in a sentence they are nearly always plain English.
EVERYDAY_WORDS = STOP_WORDS | frozenset(
    """
    action add alias anchor app apple application arch argument art article aspire awesome bit branch brew
    call case casual catch change check checked chef child clash class code coding command comment data date
    demo dev double dry edge element error example export express fail false feature field file filter first
    fish fix flight fluent folder forge function get go group growth handle help image import include index
    issue job key label lean less letter lift line link list load log main make matter mean medium method
    mint mode model motion move name need nest new next none note object open outlier paper parent pass path
    pop post primer problem process project put quality query question rail raise reason record red replace
    request reset resource rest result review root run salt scope script seed select service set sketch
    slack solution spring stale start state steam stem step support swift swing system table tag task text
    throw time ton tool tree true try type undo update use user value version view walk want way window work
    wow yield
    """.split()  # noqa: SIM905
)

# Chinese and Japanese put no spaces round a word, so each of their characters counts as one.
_UNSPACED = "\u3040-\u30ff\u3400-\u9fff"
_WORD = re.compile(rf"(?<![\w.])\.(?i:net)\b|[{_UNSPACED}]|[^\W_{_UNSPACED}]+(?:\+\+|#(?!\w))?")
_JOINERS = frozenset(["", "-", "_", ".", "/", "'", "\u2019", "\u2010", "\u2011"])
_VERSION = re.compile(r" v?\d+\.\d")


class Glossary:
    """An index of terms. A spelling that two terms share, as a name or an alias, means the earlier."""

    def __init__(self, terms: Iterable[Term]) -> None:
        self.terms = tuple(terms)
        self._spellings: dict[str, int] = {}
        self._beginnings: set[str] = set()
        for index, term in enumerate(self.terms):
            for name in (term.name, *term.aliases):
                words = _WORD.findall(name.casefold())
                self._spellings.setdefault(" ".join(words), index)
                self._spellings.setdefault("".join(words), index)
                self._beginnings.update(" ".join(words[:count]) for count in range(1, len(words)))
        # Second, so that "https" never takes the place of "http".
        for spelling, index in list(self._spellings.items()):
            for singular in _singulars(spelling):
                self._spellings.setdefault(singular, index)

    def find(self, text: str, limit: int) -> list[int]:
        """Return the indices of the terms in the text, in order of appearance. The longest match wins."""
        text = text[:MAX_CHARACTERS]
        words = list(_WORD.finditer(text))
        found: dict[int, None] = {}
        start = 0
        while start < len(words) and len(found) < limit:
            length = 1
            for count, phrase in reversed(list(self._phrases(text, words, start))):
                index = self._look_up(phrase)
                if index is not None and (not _is_everyday(phrase) or _is_a_name(text, words, start, count)):
                    found[index], length = None, count
                    break
            start += length
        return list(found)

    def _phrases(self, text: str, words: list[re.Match[str]], start: int) -> Iterator[tuple[int, str]]:
        """Yield the possible terms from this word on, shortest first, with their lengths in words."""
        spaced = joined = words[start][0].casefold()
        yield 1, spaced
        for end in range(start + 1, min(start + MAX_WORDS_IN_A_TERM, len(words))):
            gap, word = text[words[end - 1].end() : words[end].start()], words[end][0].casefold()
            # "node.js" may be "nodejs", but "to do" is not "todo".
            joined = joined + word if joined and gap in _JOINERS else ""
            goes_on = spaced in self._beginnings and (gap in _JOINERS or not gap.strip(" \t\xa0"))
            spaced = f"{spaced} {word}" if goes_on else ""
            if not joined and not spaced:
                return
            yield from ((end - start + 1, phrase) for phrase in (joined, spaced) if phrase)

    def _look_up(self, phrase: str) -> int | None:
        for spelling in (phrase, *_singulars(phrase)):
            if spelling in self._spellings:
                return self._spellings[spelling]
        return None


def builtin_terms() -> list[Term]:
    """Return the glossary that coralbot ships."""
    entries = msgspec.toml.decode(files(__package__).joinpath("glossary.toml").read_bytes())
    named = ((names.split(", "), definition) for names, definition in entries.items())
    return [Term(name, definition, tuple(aliases)) for (name, *aliases), definition in named]


def _singulars(phrase: str) -> tuple[str, ...]:
    """Return every possible singular, since "caches" drops an s and "patches" an es."""
    if len(phrase) < 4 or not phrase.endswith("s") or phrase.endswith("ss"):
        return ()
    if phrase.endswith("ies"):
        return phrase[:-1], phrase[:-3] + "y"
    if phrase.endswith(("ses", "xes", "ches", "shes")):
        return phrase[:-1], phrase[:-2]
    return (phrase[:-1],)


def _is_everyday(phrase: str) -> bool:
    if phrase in ("rails", "windows"):
        return False
    if " " in phrase:
        return STOP_WORDS.issuperset(phrase.split())
    is_a_letter_or_number = (len(phrase) == 1 and phrase.isascii()) or phrase.isdigit()
    return is_a_letter_or_number or not EVERYDAY_WORDS.isdisjoint((phrase, *_singulars(phrase)))


def _is_a_name(text: str, words: list[re.Match[str]], start: int, count: int) -> bool:
    """Return whether an everyday word is written as a name: "in Go", "Go 1.22", "REST" or "`make`"."""
    first, last = words[start], words[start + count - 1]
    word = text[first.start() : last.end()]
    if STOP_WORDS.issuperset(word.casefold().split()) or word == "I":
        return False
    if text[first.start() - 1 : first.start()] == text[last.end() : last.end() + 1] == "`":
        return True
    if not word[0].isupper():
        return False
    if (word.isupper() and len(word) > 1) or _VERSION.match(text, last.end()):
        return True
    # A capital says nothing at the start of a sentence, or in a title that gives every word one.
    before = words[start - 1] if start else None
    return before is not None and before[0].islower() and text[before.end() : first.start()] in (" ", ", ")
