"""Splitting text into the words that are nodes of the graph."""

import re
from functools import lru_cache
from itertools import chain, pairwise

MAX_TEXT_CHARACTERS = 4_000

STOP_WORDS = frozenset(
    """
    about above after again all also although always am an and another any are aren as at be because been
    before being below between both but by can cannot could couldn did didn do does doesn doing don done
    down during each either else etc even ever every few for from further had has hasn have haven having he
    her here him his how however if in instead into is isn it its itself just let ll many may me might more
    most much must my neither no nor not now of off on once one only or other otherwise our out over own per
    please rather re same shall she should shouldn since so some still such than that the their them then
    there therefore these they this those though through thus to too under until up upon us ve very via was
    wasn we well were weren what when where whether which while who whom whose why will with within without
    won would wouldn yet you your
    """.split()  # noqa: SIM905
)

_HAN = r"\u3005-\u3007\u3400-\u4dbf\u4e00-\u9fff\uf900-\ufaff\U00020000-\U000323af"
_HIRAGANA = r"\u3041-\u3096\u309d-\u309f"
_KATAKANA = r"\u30a1-\u30fa\u30fc-\u30ff\u31f0-\u31ff\uff66-\uff9f"
_HANGUL = r"\uac00-\ud7a3"
CJK_LETTERS = _HAN + _HIRAGANA + _KATAKANA + _HANGUL
"""For a character class. These scripts put no space before or after a word in another script."""
_CJK_STOPS = r"\u3002\uff01\uff1f"
_CJK_COMMAS = r"\u3001\uff0c"

_NOT_PROSE = re.compile(rf"<!--.*?(?:-->|\Z)|https?://[^\s{_CJK_STOPS}{_CJK_COMMAS}]+", re.DOTALL)
_SENTENCE_END = re.compile(rf"[.!?]\s|\n\s*\n|[{_CJK_STOPS}]")
_TOKEN = re.compile(rf"[^\W_{CJK_LETTERS}]+|[{_HAN}]+|[{_HIRAGANA}]+|[{_KATAKANA}]+|[{_HANGUL}]+")
_WITHOUT_SPACES = re.compile(f"[{_HAN}{_HIRAGANA}{_KATAKANA}]")
_HAN_CHARACTER = re.compile(f"[{_HAN}]")
_CAMEL_HUMP = re.compile(r"(?<=[a-z0-9])(?=[A-Z][a-z])|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_NUMBER_OR_HASH = re.compile(r"\d+|0x[0-9a-f]+|(?=.*\d)[0-9a-f]{7,}")


def words(text: str) -> list[str]:
    """Lower-case words in order, with identifiers split and stop words, numbers and hashes left out.

    A word ends where the script changes. Chinese and Japanese give each pair of adjacent characters.
    """
    split = _split if text.isascii() else _split_any_script
    return list(chain.from_iterable(map(split, _TOKEN.findall(text[:MAX_TEXT_CHARACTERS]))))


# Storing a change and ranking it ask for the same text in turn.
@lru_cache(maxsize=1)
def sentences(text: str) -> tuple[tuple[str, ...], ...]:
    """The words of each sentence, without links and HTML comments."""
    prose = _NOT_PROSE.sub(" ", text[:MAX_TEXT_CHARACTERS])
    return tuple(tuple(found) for sentence in _SENTENCE_END.split(prose) if (found := words(sentence)))


def _split_any_script(token: str) -> tuple[str, ...]:
    # One Han character can be a word, but one kana is a particle or an ending.
    if _HAN_CHARACTER.fullmatch(token):
        return (token,)
    if _WITHOUT_SPACES.match(token):
        return tuple(first + second for first, second in pairwise(token))
    return _split(token)


@lru_cache(maxsize=200_000)
def _split(token: str) -> tuple[str, ...]:
    if _NUMBER_OR_HASH.fullmatch(token.lower()):
        return ()
    parts = (part.lower() for part in _CAMEL_HUMP.split(token))
    return tuple(
        part for part in parts if 2 <= len(part) <= 40 and part not in STOP_WORDS and not part.isdigit()
    )
