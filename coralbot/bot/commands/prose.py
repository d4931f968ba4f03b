"""Which lines of a comment are its writer's own words: not quoted, not code and not hidden."""

import re
from collections import Counter
from html.parser import HTMLParser

from markdown_it import MarkdownIt

_MARK = "\ue000"
_QUOTE_FENCE = "gitlab-quote-fence"
_NOT_PROSE = ("blockquote", "q", "pre", "code", "kbd", "samp", "tt", "script", "style", "textarea")


def in_prose(lines: list[str], numbers: set[int]) -> list[int]:
    """Marks the slash on each numbered line, renders the comment, and sees where the marks came out."""
    marked = []
    for number, line in enumerate(lines):
        line = line.replace(_MARK, "")
        if re.fullmatch(r" {0,3}>{3,}\s*", line):
            line = f"\n<{_QUOTE_FENCE}>\n"
        marked.append(line.replace("/", f"{_MARK}{number}{_MARK}/", 1) if number in numbers else line)
    reader = _Reader()
    # A browser takes these for comments, and HTMLParser raises an error on some.
    reader.feed(MarkdownIt("commonmark").render("\n".join(marked)).replace("<![", "<!x"))
    return sorted(number for number in numbers if f"{_MARK}{number}{_MARK}" in reader.prose)


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.prose = ""
        self._open: Counter[str] = Counter()

    def handle_starttag(self, tag: str, attrs: object) -> None:
        if tag == _QUOTE_FENCE:
            self._open[tag] ^= 1
        elif tag in _NOT_PROSE:
            self._open[tag] += 1

    def handle_endtag(self, tag: str) -> None:
        if self._open[tag]:
            self._open[tag] -= 1

    def handle_data(self, data: str) -> None:
        if not self._open.total():
            self.prose += data
