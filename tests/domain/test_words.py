import math

import numpy as np
import pytest

from coralbot.config.reviewers import IgnoreSettings
from coralbot.domain.erasures import BLANK, matcher_of, text_marker_inputs
from coralbot.domain.words import sentences, words
from coralbot.training.reviewers.coral_graph import word_pairs


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Fix the crash in parseHTTPResponse", ["fix", "crash", "parse", "http", "response"]),
        ("src/qml/jit/qv4_assembler.cpp", ["src", "qml", "jit", "qv4", "assembler", "cpp"]),
        ("Revert 3f2a9c1d after 404 at 0xFF", ["revert"]),
        ("Größe ändern", ["größe", "ändern"]),
        ("", []),
        ("修复API缓存失效", ["修复", "api", "缓存", "存失", "失效"]),
        ("トークンの値をparseHTTPで検証", ["トー", "ーク", "クン", "値", "parse", "http", "検証"]),
        ("API를 캐시에 저장", ["api", "캐시에", "저장"]),
    ],
)
def test_identifiers_are_split_and_stop_words_dropped(text, expected):
    assert words(text) == expected


def test_links_and_template_comments_are_not_prose():
    text = "<!-- Describe your change -->Cache tokens. See https://example.com/secret/plan\n\nFaster login"
    assert sentences(text) == (("cache", "tokens"), ("see",), ("faster", "login"))


def test_chinese_punctuation_ends_a_sentence_and_a_link():
    assert sentences("见https://example.com/a、缓存。登录") == (("见", "缓存"), ("登录",))


@pytest.mark.parametrize(
    ("title", "is_covered"),
    [("WIP修正", True), ("修正wipです", True), ("[WIP] Cart", True), ("Swipe修正", False), ("WIPé", False)],
)
def test_an_ignored_title_word_ends_where_the_script_changes(title, is_covered):
    assert IgnoreSettings(titles=["WIP"]).covers_title(title) is is_covered


def test_an_erased_name_is_found_next_to_japanese_text():
    erased = matcher_of(text_marker_inputs("dev-1", is_ordinary=False))
    assert erased.blanked("担当はdev-1さんとdev-12さん") == f"担当は{BLANK}さんとdev-12さん"


def pmi_of(text):
    pairs = word_pairs(np.array(text, np.int64), min_occurrences=1)
    return {(int(a), int(b)): float(pmi) for a, b, pmi in zip(*pairs, strict=True)}


def test_pmi_follows_the_papers_equations():
    found = pmi_of([1, 2, 0, 2, 1, 0, 3, 4, 0])
    assert found == pytest.approx({(1, 2): math.log((2 / 6) / (2 / 6) ** 2), (3, 4): math.log(6)})


def test_words_pair_within_a_window_of_five_and_one_sentence():
    assert {b for a, b in pmi_of([1, 2, 3, 4, 5, 6, 0]) if a == 1} == {2, 3, 4, 5}
    assert pmi_of([1, 0, 2, 0]) == {}
    assert pmi_of([]) == {}
