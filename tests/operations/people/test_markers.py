import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralbot.domain.erasures import Erasure, Erasures, text_marker_inputs


def erased(*names, is_ordinary=False):
    marks = [mark for name in names for mark in text_marker_inputs(name, is_ordinary)]
    return Erasures("salt", [Erasure(0).with_marks("salt", marks)])


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("dev-1", "Thanks, @DEV-1! Not @dev-12 or xdev-1.", "Thanks, @___! Not @dev-12 or xdev-1."),
        ("wombat", "wombat's https://example.com/Wombat/x", "___'s https://example.com/___/x"),
        ("wombat", "+# TODO(wombat): fix_wombat wombats", "+# TODO(___): fix____ wombats"),
        ("wombat", "askWombatFirst WombatID", "ask___First ___ID"),
        ("wombat", "请wombat看", "请___看"),
        ("zqwombat", "ZqWombat, byZqWombat", "___, by___"),
        ("a.b+c@example.com", "Cc: <A.B+c@example.com>", "Cc: <___>"),
        ("Émile Placeholder", "by ÉMILE placeholder, not Émile", "by ___, not Émile"),
        ("_wombat_", "@_wombat_", "@_____"),
        ("--", "a -- b", "a -- b"),
    ],
)
def test_a_name_is_blanked_as_a_whole_word_in_any_case(name, text, expected):
    assert erased(name).blanked(text) == expected


def test_an_ordinary_word_is_blanked_only_as_a_mention():
    assert erased("test", is_ordinary=True).blanked("test it, @Test @tests") == "test it, @___ @tests"


def test_overlapping_names_leave_no_part_of_either():
    assert erased("aa-bb", "bb-cc").blanked("aa-bb-cc.") == "___."


@given(st.from_regex(r"[q-zQ-Z][q-z0-9]{2,6}([-._][q-z0-9]{1,4}){0,3}", fullmatch=True), st.data())
def test_no_login_survives_between_any_punctuation(login, data):
    gaps = st.text("ab \n/@(é", max_size=4).map(lambda text: f" {text}.")
    spellings = st.sampled_from([login, login.upper(), login.lower()])
    text = "".join(data.draw(part) for part in (gaps, spellings, gaps, spellings, gaps))
    blanked = erased(login).blanked(text)
    assert login.lower() not in blanked.lower() and blanked.count("___") == 2
