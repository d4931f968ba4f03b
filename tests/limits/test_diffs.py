from hypothesis import given, settings
from hypothesis import strategies as st

from coralbot.forges.content import MAX_DIFF_CHARACTERS, bounded_diff
from coralbot.models.labels.dataflow.snippets import MAX_CODE_CHARACTERS, find_snippets

PATHS = st.sampled_from(["a.py", "b c.go", "a.py\ndiff --git a/x b/x", "é" * 3_000, ""])
LINES = st.builds(
    lambda sign, text, n: sign + text * n,
    st.sampled_from("+- "),
    st.text("a= ", max_size=4),
    st.sampled_from([1, 200]),
)
PATCHES = st.none() | st.lists(LINES, max_size=6).map(lambda lines: "\n".join(["@@ -1 +1 @@", *lines]))
PIECES = [
    "\n",
    "\n--- a/a.py\n+++ b/a.py",
    "\n--- a/a.c\n+++ /dev/null",
    "\n@@ ",
    "\n+",
    "\n-",
    "\n ",
    "\n```py\n",
    "\n```diff\n",
    "*/",
    "\r",
    "\0",
    "a",
    "b" * 900,
]


@given(st.lists(st.tuples(PATHS, PATCHES), max_size=12))
def test_a_bounded_diff_holds_only_whole_lines_from_the_start_of_each_patch(patches):
    diff = bounded_diff(patches)
    assert len(diff) <= MAX_DIFF_CHARACTERS
    whole = [f"a/{path} b/{path}\n--- a/{path}\n+++ b/{path}\n{patch}\n" for path, patch in patches]
    for part in f"\n{diff}".removesuffix("\n").split("\ndiff --git ")[1:]:
        assert any(each.startswith(f"{part}\n") for each in whole) and part.count("\n") >= 4


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=25).map("".join))
def test_any_text_as_a_diff_and_a_description_gives_a_bounded_amount_of_code(text):
    codes = [code for _, code in find_snippets(text, text)]
    assert sum(map(len, codes)) <= MAX_CODE_CHARACTERS
    assert all(code.strip() and "\0" not in code for code in codes)
