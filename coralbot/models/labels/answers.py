"""Answer engineering: from the words at the masks to the labels that a repository really has."""

import re
from collections.abc import Sequence

from rapidfuzz.distance import Levenshtein

from coralbot.config import LabelSettings

TAG_MASKS = 3

MIN_SIMILARITY = 0.9
"""One edit in a word of ten letters: a plural or a corrected typo, but not `app` for `api`."""

_SEPARATORS = re.compile(r"[\s/:_-]+")
_NUMBERS = re.compile(r"\d+")
_GROUP = re.compile(r".*::|[^/:]*[/:]|[a-z]-")


def name_words(tag: str) -> list[str]:
    return [word for word in _SEPARATORS.split(tag.lower()) if word] or [tag]


def group_of(label: str) -> str:
    """Return a label's prefix, such as `area/`, `type:` or `t-`. Labels with none are one group."""
    prefix = _GROUP.match(label.casefold())
    return prefix[0] if prefix else ""


def spell(tags: Sequence[str]) -> tuple[list[str], list[list[int]]]:
    """Return the answer vocabulary, and for each tag the entry that it puts at each mask.

    The first masks take the tag's first words, which related tags share. Those left over take an entry for
    the whole tag, so that no two tags are spelt alike. These entries come first, in the order of `tags`.
    """
    shared: dict[str, int] = {}
    spellings = []
    for whole, tag in enumerate(tags):
        words = name_words(tag)[: TAG_MASKS - 1]
        entries = [len(tags) + shared.setdefault(word, len(shared)) for word in words]
        spellings.append(entries + [whole] * (TAG_MASKS - len(entries)))
    return [*tags, *shared], spellings


def nearest_label(tag: str, labels: Sequence[str]) -> str:
    """Return the repository's spelling of a tag, such as `Area: Billing` for `area/billing`, or the tag."""
    if tag in labels:
        return tag
    return next((label for label in labels if is_same_label(tag, label)), tag)


def is_same_label(one: str, other: str) -> bool:
    """Compare two labels word by word, so that `component/ui` does not match `component/ci`."""
    words, others = name_words(one), name_words(other)
    # Labels that differ in a number, such as two releases, are never the same label.
    return (
        len(words) == len(others)
        and _NUMBERS.findall(one) == _NUMBERS.findall(other)
        and min(map(Levenshtein.normalized_similarity, words, others)) >= MIN_SIMILARITY
    )


def as_labels(tags: Sequence[tuple[str, float]], labels: Sequence[str]) -> tuple[tuple[str, float], ...]:
    """Rename ranked tags to the repository's labels. Where two become one, the likelier stays."""
    named: dict[str, float] = {}
    for tag, probability in tags:
        named.setdefault(nearest_label(tag, labels), probability)
    return tuple(named.items())


def is_allowed(names: Sequence[str], settings: LabelSettings) -> bool:
    """Return whether a label may be applied, given its name and then its former names.

    One that was allowed stays so after a rename, unless it now looks like a command.
    """
    name, *former = names
    was_allowed = any(map(settings.allows, former)) and is_topical(name)
    return all(map(settings.is_tag, names)) and (settings.allows(name) or was_allowed)


def is_topical(name: str) -> bool:
    """Return whether a name is free of words such as "merge" and "deploy"."""
    return LabelSettings(allow=("*",)).allows(name)
