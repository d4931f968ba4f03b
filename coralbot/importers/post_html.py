"""The HTML of a Stack Exchange post as Markdown, so that a question reads like a pull request."""

import re
from html.parser import HTMLParser

# Unclosed tags take time by the square of their number. The longest real post seen has 35,000 characters.
MAX_CHARACTERS = 100_000

_BLOCKS = {"blockquote", "br", "div", "hr", "li", "p", "tr", "h1", "h2", "h3", "h4", "h5", "h6"}
_URL = re.compile(r"\b(?:https?|ftp)://\S+")
_CONTROL_CHARACTERS = re.compile(r"\x1b\[[\d;]*m|[\x00-\x08\x0e-\x1f\x7f-\x9f\u200b\ufeff\ufffd]")
_MARKUP = re.compile(r"[\\`<]|~(?=~~)")
_PARAGRAPH = re.compile(r"<p>(.*?)</p>", re.DOTALL)
_LANGUAGE = re.compile(r"\blang(?:uage)?-([\w+#-]+)")


def to_markdown(html: str) -> str:
    """Convert to fenced code, and paragraphs without markup, URLs or control characters."""
    return "\n\n".join(_Post(html).blocks)


def first_paragraph(html: str) -> str:
    """Return the first paragraph as plain text. Headings and blocks of code do not count."""
    found = _PARAGRAPH.search(html[:MAX_CHARACTERS])
    return " ".join(_Post(found[1] if found else html).prose)


def clean_prose(text: str) -> str:
    return clean_line(_URL.sub(" ", text))


def clean_line(text: str) -> str:
    """One line, without control characters and a terminal's colour codes."""
    return " ".join(_CONTROL_CHARACTERS.sub("", text).split())


class _Post(HTMLParser):
    def __init__(self, html: str) -> None:
        super().__init__()
        self.blocks: list[str] = []
        self.prose: list[str] = []
        self._text: list[str] = []
        self._fence_language: str | None = None
        self.feed(html[:MAX_CHARACTERS])
        self.close()
        self._end_block()

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "pre":
            self._end_block()
            self._fence_language = ""
        if self._fence_language is None:
            self._separate(tag)
        elif tag == "br":
            self._text.append("\n")
        elif named := _LANGUAGE.search(dict(attrs).get("class") or ""):
            self._fence_language = named[1]

    def handle_endtag(self, tag: str) -> None:
        if tag == "pre":
            self._end_block()
        elif self._fence_language is None:
            self._separate(tag)

    def handle_data(self, data: str) -> None:
        self._text.append(data)

    def _separate(self, tag: str) -> None:
        if tag in _BLOCKS:
            self._end_block()
        elif tag in ("td", "th"):
            self._text.append(" ")

    def _end_block(self) -> None:
        text, language = "".join(self._text), self._fence_language
        self._text, self._fence_language = [], None
        if language is None:
            if prose := clean_prose(text):
                self.prose.append(prose)
                self.blocks.append(_MARKUP.sub(r"\\\g<0>", prose))
        elif code := _CONTROL_CHARACTERS.sub("", text).strip("\r\n").rstrip():
            fence = max(re.findall("`{2,}", code), key=len, default="``") + "`"
            self.blocks.append(f"{fence}{language}\n{code}\n{fence}")
