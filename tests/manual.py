"""The README and the pages under docs/, parsed as Markdown for the tests that check them."""

from pathlib import Path

from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.glob("*.md"))]


def page_name(page):
    return page.name


def block_tokens(page):
    return MarkdownIt("commonmark").enable("table").parse(page.read_text("utf-8"))


def inline_tokens(page):
    return [child for token in block_tokens(page) for child in token.children or ()]


def code_blocks(page, *languages):
    """The fenced blocks in these languages, or in any if none is given."""
    fences = [token for token in block_tokens(page) if token.type == "fence"]
    return [fence.content for fence in fences if not languages or fence.info in languages]


def code_spans(page):
    return [token.content for token in inline_tokens(page) if token.type == "code_inline"]
