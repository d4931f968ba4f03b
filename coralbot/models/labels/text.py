"""A description's Markdown, taken apart into prose, code and the lines of a template."""

import html
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache

from markdown_it import MarkdownIt
from markdown_it.token import Token

# Anyone can write a description, and the model reads only a few hundred words of it.
MAX_CHARACTERS = 30_000
MAX_LINES = 500
MAX_PROSE_CHARACTERS = 6_000

MIN_TEMPLATE_USES = 5
MIN_TEMPLATE_SHARE = 0.01
# A box that is ticked in more of the template's uses than this says nothing about the change.
MAX_TICKED_SHARE = 0.9
TICK = "[x] "

_CODE = ("fence", "code_block")
_NEWLINE = re.compile(r"\r\n?|\n")
_HTML_MARKUP = re.compile(r"<!--.*?(?:-->|\Z)|<(pre|script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.S | re.I)
_URL = re.compile(r"\bhttps?://\S+")
_CHECKBOX = re.compile(r"^\[[ xX]?\]\s*")
_LINE_MARKERS = re.compile(r"^(?:[\s>#*+-]|\d+[.)]\s)*(?:\[\s*[x✓✔]?\s*\])?")
_TICKED = re.compile(r"^(?:[\s>*+-]|\d+[.)]\s)*\[\s*[x✓✔]\s*\]", re.I)
_LETTER = re.compile(r"[^\W\d_]")


def split_prose(body: str) -> str:
    """Return the text, one block a line, without code blocks, HTML, images or link targets."""
    references: dict[str, object] = {}
    paragraphs = []
    room = MAX_PROSE_CHARACTERS
    for block in _blocks(body, references):
        if block.type == "inline":
            source = block.content[:room]
            spans = _parser(inline=True).parseInline(source, references)[0].children or []
            text = _CHECKBOX.sub("", "".join(map(_words, spans)))
        elif block.type == "html_block":
            text = source = html.unescape(_HTML_MARKUP.sub(" ", block.content)).strip()[:room]
        else:
            continue
        paragraphs.append(" ".join(_URL.sub(" ", text).split()))
        if (room := room - len(source)) <= 0:
            break
    return "\n".join(filter(None, paragraphs))


def code_blocks(body: str) -> list[tuple[str, str]]:
    """Return each fenced or indented block, as its info string and its code."""
    if not any(sign in body[:MAX_CHARACTERS] for sign in ("```", "~~~", "    ", "\t")):
        return []
    return [(block.info.strip(), block.content) for block in _blocks(body) if block.type in _CODE]


def boilerplate_lines(bodies: Iterable[str]) -> frozenset[str]:
    """Return the lines that recur across descriptions, in the form that `strip_boilerplate` takes.

    A box that only some authors tick is listed a second time, after `TICK`.
    """
    uses: Counter[str] = Counter()
    ticks: Counter[str] = Counter()
    described = 0
    for body in bodies:
        described += bool(body.strip())
        uses.update({key for _, key in _keyed_lines(body) if key})
        ticks.update(set(ticked_lines(body)))
    min_uses = max(MIN_TEMPLATE_USES, MIN_TEMPLATE_SHARE * described)
    template = {key for key, count in uses.items() if count >= min_uses}
    max_ticks = MAX_TICKED_SHARE * max(uses.values(), default=0)
    return frozenset(template | {TICK + key for key in template if 0 < ticks[key] <= max_ticks})


def ticked_lines(body: str) -> list[str]:
    """Return the normal form of each line that starts with a ticked box."""
    return [_normal_form(line) for line in _first_lines(body) if _TICKED.match(line)]


def strip_boilerplate(body: str, lines: frozenset[str]) -> str:
    """Remove these lines from the Markdown, leaving its code blocks and the author's ticks."""
    if not lines:
        return body
    kept = (
        line
        for line, key in _keyed_lines(body)
        if key not in lines or (f"{TICK}{key}" in lines and _TICKED.match(line))
    )
    return "\n".join(kept).strip("\n")


def _keyed_lines(body: str) -> Iterator[tuple[str, str | None]]:
    """Yield each line with its normal form, or None if removing it would affect its neighbours."""
    spans = [block.map for block in _blocks(body) if block.type in _CODE and block.map]
    code = {number for span in spans for number in range(*span)}
    for number, line in enumerate(_first_lines(body)):
        if number in code or line.count("<!--") != line.count("-->") or not _LETTER.search(line):
            yield line, None
        else:
            yield line, _normal_form(line) or None


def _normal_form(line: str) -> str:
    return " ".join(_LINE_MARKERS.sub("", line.casefold()).split())


def _words(span: Token) -> str:
    if span.type in ("text", "code_inline"):
        return span.content
    return " " if span.type in ("softbreak", "hardbreak", "html_inline", "image") else ""


def _first_lines(body: str) -> list[str]:
    return _NEWLINE.split(body[:MAX_CHARACTERS], MAX_LINES)[:MAX_LINES]


def _blocks(body: str, references: dict[str, object] | None = None) -> list[Token]:
    return _parser(inline=False).parse("\n".join(_first_lines(body)), references)


@cache
def _parser(inline: bool) -> MarkdownIt:
    """Return a Markdown parser. One without `inline` is several times as fast, and usually enough."""
    parser = MarkdownIt("commonmark", {"maxNesting": 10})
    return parser if inline else parser.disable("inline")
