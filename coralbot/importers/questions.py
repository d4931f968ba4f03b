"""Question files: JSON Lines, one Stack Exchange question a line. See docs/file-formats.md."""

import html
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

from msgspec import Struct

from coralbot.domain import UserError
from coralbot.domain.labels import LabelRequest
from coralbot.importers.json_lines import read_json_lines
from coralbot.importers.post_html import clean_prose, to_markdown
from coralbot.importers.times import parse_time_field

GOOD_SCORE = 2
# So few of its questions get a vote that one vote marks a good question.
GOOD_SCORE_ON_STACK_OVERFLOW = 1
MIN_QUESTIONS_TO_DROP_SHARED_TAGS = 20


class QuestionRecord(Struct):
    """One line of a question file."""

    id: int | str
    title: str
    created: str
    body_html: str = ""
    url: str = ""
    tags: tuple[str | None, ...] = ()
    score: int | None = None
    closed: bool = False


def read_questions(path: Path) -> list[LabelRequest]:
    """The questions, oldest first. Any error is a UserError that names the line."""
    seen: set[str] = set()

    def convert(record: QuestionRecord) -> LabelRequest:
        request = _to_request(record)
        if request.key in seen:
            raise ValueError(f"an earlier line has the same `id`, {request.key[:50]!r}")
        seen.add(request.key)
        return request

    requests = read_json_lines(path, QuestionRecord, convert)
    if not requests:
        raise UserError(f"{path} holds no questions.")
    return sorted(_without_shared_tags(requests), key=lambda request: request.created_at)


def clean_tags(tags: Iterable[str | None]) -> tuple[str, ...]:
    """Return the distinct tags in lower case, as the sites write them."""
    return tuple(dict.fromkeys(name for tag in tags if tag and (name := tag.strip().lower())))


def _to_request(record: QuestionRecord) -> LabelRequest:
    if not (key := str(record.id).strip()):
        raise ValueError("`id` is empty")
    return LabelRequest(
        key=key,
        # The sites' API escapes titles, and their dumps do not.
        title=clean_prose(html.unescape(record.title)),
        body=to_markdown(record.body_html),
        created_at=parse_time_field(record.created, "`created`"),
        tags=clean_tags(record.tags),
        necessary=_is_necessary(record),
    )


def _is_necessary(record: QuestionRecord) -> bool | None:
    if record.closed:
        return False
    if record.score is None:
        return None
    site = urlsplit(record.url.strip()).hostname or ""
    min_score = GOOD_SCORE_ON_STACK_OVERFLOW if site.endswith("stackoverflow.com") else GOOD_SCORE
    return record.score >= min_score


def _without_shared_tags(requests: list[LabelRequest]) -> list[LabelRequest]:
    """Drop any tag that is on every question, since the file was selected by it."""
    if len(requests) < MIN_QUESTIONS_TO_DROP_SHARED_TAGS:
        return requests
    shared = set(requests[0].tags).intersection(*(request.tags for request in requests))
    return [
        replace(request, tags=tuple(tag for tag in request.tags if tag not in shared)) for request in requests
    ]
