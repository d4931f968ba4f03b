import pytest

from coralbot.models.labels.text import (
    MAX_PROSE_CHARACTERS,
    boilerplate_lines,
    split_prose,
    strip_boilerplate,
)

TEMPLATE = """\
<!-- Thank you!
Say why. -->
## What changed
{}

```c
int main() {{
}}
```
- [{}] I added tests
"""
BODIES = [TEMPLATE.format(f"Change {number}", " xX"[number % 3]) for number in range(6)]


@pytest.mark.parametrize(
    ("body", "prose"),
    [
        (
            "# Title\r\nSome **bold**\r\ntext, `List<T>` &amp; snake_case",
            "Title\nSome bold text, List<T> & snake_case",
        ),
        ("Before\n```py\ncode\n```\nAfter\n\n    code", "Before\nAfter"),
        ("Before\n~~~\nnever closed", "Before"),
        ("- item\n\n    goes on\n- [x] done", "item\ngoes on\ndone"),
        ("<!-- one\n\ntwo -->\nSeen <!-- not --> here\n\n<!-- open", "Seen here"),
        ('![shot](a.png) <img src="b.png"> [docs](https://example.com/(a))', "docs"),
        ("See [docs][1], <https://example.com> https://example.com/b\n\n[1]: /docs", "See docs,"),
        ("<details><summary>Log &amp; more</summary><pre>code</pre></details>", "Log & more"),
        ("修复了缓存", "修复了缓存"),
        ("", ""),
    ],
)
def test_prose_is_what_a_reader_sees(body, prose):
    assert split_prose(body) == prose


@pytest.mark.parametrize("piece", ["word ", "[", "> - ", "a\n\n", "<p>a"])
def test_long_prose_is_cut(piece):
    assert len(split_prose(piece * 100_000)) <= MAX_PROSE_CHARACTERS


def test_a_template_is_stripped():
    lines = boilerplate_lines(iter(BODIES))
    assert lines == {"what changed", "i added tests", "[x] i added tests"}
    stripped = strip_boilerplate(TEMPLATE.format("Cache tokens", " ").replace("\n", "\r\n"), lines)
    assert split_prose(stripped) == "Cache tokens"
    assert "```c\nint main() {\n}\n```" in stripped


def test_a_line_must_be_in_many_descriptions():
    assert not boilerplate_lines(BODIES[:4])
    assert not boilerplate_lines(["Again\n" * 20])
    assert not boilerplate_lines([*BODIES, *(f"Other {number}" for number in range(1_000))])
    assert boilerplate_lines([*BODIES, *[""] * 1_000])


def test_a_box_that_only_some_tick_stays_where_it_is_ticked():
    def form(ticked):
        boxes = (f"- [{'x' if kind == ticked else ' '}] {kind}" for kind in ("Bug fix", "New feature"))
        return "\n".join(["## Kind of change", *boxes, "- [X] I have read the guide"])

    lines = boilerplate_lines([form("Bug fix")] * 8 + [form("New feature")] * 2)
    assert split_prose(strip_boilerplate(form("New feature"), lines)) == "New feature"
    assert strip_boilerplate(form(None), lines) == ""
    # A bundle from before ticks were read gets the input that it was trained on.
    older = frozenset({"kind of change", "bug fix", "new feature", "i have read the guide"})
    assert strip_boilerplate(form("Bug fix"), older) == ""
