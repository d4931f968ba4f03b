"""Choosing what to learn from."""

import gzip
import zlib
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from coralbot.domain import Change, Timestamp
from coralbot.domain.requests import LabelRequest, Term
from coralbot.importers.glossary import read_glossary
from coralbot.importers.questions import read_questions
from coralbot.importers.sources import read_changes
from coralbot.importers.stack_exchange import drop_rare_tags, read_posts, read_tag_wikis
from coralbot.models.labels.changes import (
    drew_feedback,
    is_closed,
    is_dealt_with,
    labels_that_count,
    request_for,
)
from coralbot.models.labels.inputs import Floats
from coralbot.models.labels.knowledge import builtin_terms

Source = Sequence[Change | LabelRequest]
"""Pull requests or questions, oldest first."""


def read_source(path: Path, rare_below: int) -> Source:
    """A dump, a question file or a history, whichever it is."""
    if _is_dump(path):
        return drop_rare_tags(read_posts(path), rare_below)
    if path.is_file() and b'"body_html"' in _first_line(path):
        return read_questions(path)
    return sorted(read_changes(path), key=lambda change: change.created_at)


def gather_terms(own: Sequence[Term], source: Path | None, glossaries: Sequence[Path]) -> list[Term]:
    """The most particular first, since the first definition of a name is the one that is used."""
    wikis = read_tag_wikis(source) if source and _has_tag_wikis(source) else []
    return [*own, *wikis, *(term for path in glossaries for term in read_glossary(path)), *builtin_terms()]


def _is_dump(path: Path) -> bool:
    return path.suffix.lower() in (".xml", ".7z") or (path / "Posts.xml").exists()


def _has_tag_wikis(path: Path) -> bool:
    return _is_dump(path) and ((path if path.is_dir() else path.parent) / "Tags.xml").exists()


def _first_line(path: Path) -> bytes:
    """Nothing, where the file is damaged: the history reader then says how."""
    try:
        with gzip.open(path) if path.suffix.lower() == ".gz" else path.open("rb") as file:
            return next(filter(bytes.strip, file), b"")
    except (OSError, EOFError, zlib.error):
        return b""


def training_examples(source: Source, now: Timestamp) -> Source:
    """All questions, and the changes that a member had dealt with before `now`."""
    return [each for each in source if isinstance(each, LabelRequest) or is_dealt_with(each, now)]


def requests_from(source: Source, now: Timestamp, workflow: frozenset[str]) -> list[LabelRequest]:
    """Each change with the answers that were known before `now`. A question's answers have no dates."""
    by_author: dict[str, list[Change]] = defaultdict(list)
    requests = []
    for change in source:
        if isinstance(change, LabelRequest):
            requests.append(change)
            continue
        own = by_author[change.author.key] if change.author and not change.is_by_bot else []
        request = request_for(change, [past for past in own if past.created_at < change.created_at])
        own.append(change)
        labels = [
            label
            for label in labels_that_count(change)
            if label.name not in workflow and (label.at or 0) < now
        ]
        by_people = dict.fromkeys(label.name for label in labels if not (label.user and label.user.is_bot))
        requests.append(
            replace(
                request,
                tags=tuple(by_people),
                bot_tags=tuple(label.name for label in labels if label.name not in by_people),
                necessary=drew_feedback(change, now) if is_closed(change, now) else None,
            )
        )
    return requests


def common_tags(requests: Sequence[LabelRequest], fewest: int) -> list[str]:
    """The most used first."""
    uses = Counter(tag for request in requests for tag in request.tags)
    return [tag for tag, count in uses.most_common() if count >= fewest]


def targets_of(requests: Sequence[LabelRequest], tags: Sequence[str]) -> Floats:
    """A column for each tag and a last for necessity: 1, 0, or NaN where the answer is unknown.

    Where a bot applied a tag, all tags are unknown. Hiding that one alone would hide only the cases in which
    a tag applies, and each training would be less sure of it than the last.
    """
    rows = [
        [np.nan if request.bot_tags else tag in request.tags for tag in tags]
        + [np.nan if request.necessary is None else request.necessary]
        for request in requests
    ]
    return np.array(rows, np.float32).reshape(len(requests), len(tags) + 1)


def base_rates(targets: Floats) -> Floats:
    rates: Floats = (np.nansum(targets, axis=0) + 0.5) / (np.isfinite(targets).sum(axis=0) + 1)
    return rates.astype(np.float32)
