import math

import numpy as np
import pytest

from coralbot.domain.word_pairs import word_pairs
from coralbot.domain.words import sentences, words


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fix the crash in parseHTTPResponse", ["fix", "crash", "parse", "http", "response"]),
        ("src/qml/jit/qv4_assembler.cpp", ["src", "qml", "jit", "qv4", "assembler", "cpp"]),
        ("Revert 3f2a9c1d after 404 at 0xFF", ["revert"]),
        ("Größe ändern", ["größe", "ändern"]),
        ("", []),
    ],
)
def test_identifiers_are_split_and_stop_words_dropped(text, expected):
    assert words(text) == expected


def test_links_and_template_comments_are_not_prose():
    text = "<!-- Describe your change -->Cache tokens. See https://example.com/secret/plan\n\nFaster login"
    assert sentences(text) == (("cache", "tokens"), ("see",), ("faster", "login"))


def pmi_of(text):
    pairs = word_pairs(np.array(text, np.int64), fewest_sightings=1)
    return {(int(a), int(b)): float(pmi) for a, b, pmi in zip(*pairs, strict=True)}


def test_pmi_follows_the_papers_equations():
    found = pmi_of([1, 2, 0, 2, 1, 0, 3, 4, 0])
    assert found == pytest.approx({(1, 2): math.log((2 / 6) / (2 / 6) ** 2), (3, 4): math.log(6)})


def test_words_pair_within_a_window_of_five_and_one_sentence():
    assert {b for a, b in pmi_of([1, 2, 3, 4, 5, 6, 0]) if a == 1} == {2, 3, 4, 5}
    assert pmi_of([1, 0, 2, 0]) == {}
    assert pmi_of([]) == {}
