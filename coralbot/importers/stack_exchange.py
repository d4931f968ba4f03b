"""A Stack Exchange data dump: its questions and its tag wikis. See docs/file-formats.md."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote
from xml.parsers import expat

from coralbot.domain import UserError
from coralbot.domain.labels import LabelRequest, Term
from coralbot.importers.glossary import TermRecord
from coralbot.importers.post_html import clean_prose, first_paragraph, to_markdown
from coralbot.importers.questions import clean_tags
from coralbot.importers.times import parse_time_field

# Both are from the KP-PCR paper: section 5.2.2 and table 2.
RARE_TAG_THRESHOLD = 50
NECESSARY_SHARE = 0.43

QUESTION, TAG_EXCERPT, TAG_WIKI = "1", "4", "5"

Row = dict[str, str]
Value = TypeVar("Value")


def read_posts(path: Path) -> list[LabelRequest]:
    """Read the questions of a Posts.xml, or of the folder that holds it, oldest first.

    A question is necessary if it is open and has a good score. The paper names no score, so the threshold is
    the one that comes nearest to the paper's share of necessary questions.
    """
    path = _posts_file(path)
    scored = _read_rows(path, _question)
    if not scored:
        raise UserError(f"{path} holds no questions. Name a dump's Posts.xml.")
    min_score = _score_threshold([score for _, score in scored])
    requests = [
        replace(request, necessary=score is not None and score >= min_score) for request, score in scored
    ]
    return sorted(requests, key=lambda request: request.created_at)


def drop_rare_tags(
    requests: Sequence[LabelRequest], threshold: int = RARE_TAG_THRESHOLD
) -> list[LabelRequest]:
    """Drop the tags used fewer than `threshold` times, and the requests left with no tag."""
    uses = Counter(tag for request in requests for tag in request.tags)
    return [
        replace(request, tags=tags)
        for request in requests
        if (tags := tuple(tag for tag in request.tags if uses[tag] >= threshold))
    ]


def read_tag_wikis(path: Path) -> list[Term]:
    """Each tag's excerpt, else the first paragraph of its wiki. `path` is the dump's folder or Posts.xml."""
    posts = _posts_file(path)
    tags = posts.with_name("Tags.xml")
    if not tags.exists():
        raise UserError(f"{tags} is missing. It comes with Posts.xml, and says which tag each wiki is for.")
    texts = dict(_read_rows(posts, _wiki))
    synonyms: dict[str, list[str]] = {}
    if (file := posts.with_name("TagSynonyms.xml")).exists():
        for tag, synonym in _read_rows(file, lambda row: (row["TargetTagName"], row["SourceTagName"])):
            synonyms.setdefault(tag, []).append(synonym)

    def term(row: Row) -> Term | None:
        name = row["TagName"]
        definition = texts.get(row.get("ExcerptPostId", "")) or texts.get(row.get("WikiPostId", ""))
        return Term(name, definition, tuple(synonyms.get(name, ()))) if definition else None

    return _read_rows(tags, term)


def credit(term: Term, site: str) -> TermRecord:
    """Convert a tag wiki to a glossary row. The licence's version is left out, as it varies by edit."""
    host = site.removeprefix("https://").strip("/")
    source = (
        f"https://{host}/tags/{quote(term.name, safe='')}/info" if "." in host else f"Stack Exchange, {host}"
    )
    return TermRecord(term.name, term.definition, term.aliases, source, "CC-BY-SA")


def _posts_file(path: Path) -> Path:
    if path.suffix.lower() == ".7z":
        raise UserError(f"{path} is an archive. Unpack it with `7z x`, and name its Posts.xml.")
    return path / "Posts.xml" if path.is_dir() else path


def _question(row: Row) -> tuple[LabelRequest, int | None] | None:
    """Return a question and its score, which is None for a closed question."""
    if row.get("PostTypeId") != QUESTION:
        return None
    created_at = parse_time_field(row["CreationDate"], "`CreationDate`")
    try:
        score = int(row["Score"])
    except ValueError as error:
        raise ValueError(f"`Score`, {row['Score'][:50]!r}, is not a whole number") from error
    request = LabelRequest(
        key=row["Id"],
        title=clean_prose(row["Title"]),
        body=to_markdown(row.get("Body", "")),
        author=row.get("OwnerUserId", ""),
        created_at=created_at,
        tags=clean_tags(re.split("[<>|]", row.get("Tags", ""))),
    )
    return request, None if row.get("ClosedDate") else score


def _wiki(row: Row) -> tuple[str, str] | None:
    # An excerpt is plain text, in which `List<T>` is not markup.
    read = {TAG_EXCERPT: clean_prose, TAG_WIKI: first_paragraph}.get(row.get("PostTypeId", ""))
    return (row["Id"], read(row.get("Body", ""))) if read else None


def _score_threshold(scores: list[int | None]) -> int:
    """Return the score that gives the paper's share of necessary questions, and at least 1."""
    counts = Counter(score for score in scores if score is not None and score >= 1)

    def distance(min_score: int) -> float:
        good = sum(count for score, count in counts.items() if score >= min_score)
        return abs(good / len(scores) - NECESSARY_SHARE)

    return min(sorted(counts), key=distance, default=1)


def _read_rows(path: Path, convert: Callable[[Row], Value | None]) -> list[Value]:
    """Convert the rows of an XML file, streaming it so that skipped rows take no memory."""
    parser = expat.ParserCreate()
    values: list[Value] = []

    def start(name: str, row: Row) -> None:
        if name != "row":
            return
        try:
            value = convert(row)
        except (KeyError, ValueError) as error:
            cause = f"the row has no `{error.args[0]}`" if isinstance(error, KeyError) else error
            raise UserError(f"{path}, line {parser.CurrentLineNumber}: {cause}.") from error
        if value is not None:
            values.append(value)

    parser.StartElementHandler = start
    try:
        with path.open("rb") as file:
            parser.ParseFile(file)
    except expat.ExpatError as error:
        cause = expat.ErrorString(error.code)
        raise UserError(f"{path}, line {error.lineno}: not whole, well-formed XML ({cause}).") from error
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    return values
