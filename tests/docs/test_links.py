"""Every link in the docs, and every mention of a page elsewhere in the project, leads somewhere."""

import re
from itertools import chain, count, pairwise
from urllib.parse import unquote, urlsplit

import pytest

from tests.manual import DOCS, PAGES, ROOT, block_tokens, inline_tokens, page_name

MENTION = re.compile(r"\bdocs/[\w/.-]+\.(?:md|json|png)(?:#[\w-]+)?")
SOURCES = ("*", ".ci/*", "benchmarks/*", "coralbot/**/*", "deploy/*", "examples/*")


def anchors(page):
    """The anchors that GitHub gives to a page's headings."""
    tokens, found = block_tokens(page), set()
    for opening, heading in pairwise(tokens):
        if opening.type == "heading_open":
            text = "".join(child.content for child in heading.children)
            slug = re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")
            found.add(
                next(each for each in chain([slug], (f"{slug}-{n}" for n in count(1))) if each not in found)
            )
    return found


def is_broken(link, source):
    parts = urlsplit(link)
    if parts.scheme:
        return False
    target = source.parent / unquote(parts.path) if parts.path else source
    if not target.exists() or not target.resolve().is_relative_to(ROOT.resolve()):
        return True
    return bool(parts.fragment) and unquote(parts.fragment) not in anchors(target)


def links(page):
    return [
        token.attrs[name] for token in inline_tokens(page) for name in ("href", "src") if name in token.attrs
    ]


@pytest.mark.parametrize("page", [*PAGES, ROOT / "CHANGELOG.md"], ids=page_name)
def test_no_link_or_anchor_is_broken(page):
    assert [link for link in links(page) if is_broken(link, page)] == []


def test_broken_links_are_told_from_good_ones():
    good = ["#coralbot-jobs-list", "#maintainers-tools", "settings.md#follow_up", "../README.md"]
    bad = ["#absent", "absent.md", "settings.md#coralbot-jobs-list", "../.."]
    assert [link for link in good + bad if is_broken(link, DOCS / "cli.md")] == bad


def test_the_readme_links_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links(ROOT / "README.md")}
    assert [page.name for page in DOCS.glob("*.md") if page not in linked] == []


def test_every_page_that_another_file_mentions_exists():
    files = [path for pattern in SOURCES for path in ROOT.glob(pattern) if path.is_file()]
    mentions = [
        (str(path.relative_to(ROOT)), mention)
        for path in files
        if path.suffix not in (".md", ".pyc")
        for mention in MENTION.findall(path.read_text("utf-8", "replace"))
    ]
    assert mentions
    assert [(path, mention) for path, mention in mentions if is_broken(mention, ROOT / "README.md")] == []
