"""A pull request's comments and review summaries as notes, and whether each was edited."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import datetime

from coralbot.domain import Note, Repo
from coralbot.domain.pulls import NoteKind
from coralbot.forges.content import may_hold_a_command
from coralbot.forges.errors import Intercepted, Refused
from coralbot.forges.github import queries, schemas
from coralbot.forges.github.changes import PullParts, is_by_outsider, to_person
from coralbot.forges.github.rest import Rest
from coralbot.forges.http import seconds

MAX_NODES = 100
# GitHub sometimes stamps a new comment with two different times.
MAX_STAMP_GAP_SECONDS = 2


def to_notes(repo: Repo, parts: PullParts, our_login: str) -> tuple[Note, ...]:
    """The published notes, oldest first."""
    return tuple(note for note, _ in _with_sources(repo, parts, our_login))


def with_verified_edits(rest: Rest, repo: Repo, parts: PullParts, our_login: str) -> tuple[Note, ...]:
    """Return the notes from REST's replies, asking GraphQL whether any command among them was edited.

    REST shows no edit of a review summary, and a comment's time also moves when its review is submitted.
    """
    notes = _with_sources(repo, parts, our_login)
    in_doubt = {
        note: source
        for note, source in notes
        if (note.is_edited or note.kind is NoteKind.REVIEW_SUMMARY) and may_hold_a_command(note)
    }
    # Members' notes go last, so that outsiders' notes cannot crowd them out.
    asked = sorted(in_doubt, key=lambda note: not note.is_by_outsider)[-MAX_NODES:]
    edits = _get_edits(rest, [in_doubt[note].node_id for note in asked]) if asked else {}
    return tuple(
        replace(note, is_edited=edits.get(source.node_id, _may_be_edited(source)))
        if note in in_doubt
        else note
        for note, source in notes
    )


def _with_sources(repo: Repo, parts: PullParts, our_login: str) -> list[tuple[Note, schemas.Note]]:
    notes = []
    for kind, source, created_at, updated_at in _published(parts):
        author = to_person(source.user, repo.host)
        note = Note(
            id=int(source.id),
            body=source.body or "",
            is_ours=author is not None and author.is_bot and author.login.lower() == our_login.lower(),
            author=author,
            at=seconds(created_at),
            is_edited=source.edited_at is not None or updated_at not in (None, created_at),
            kind=kind,
            is_by_outsider=is_by_outsider(repo, source),
        )
        notes.append((note, source))
    return sorted(notes, key=lambda pair: (pair[0].at, pair[0].id))


def _published(parts: PullParts) -> Iterator[tuple[NoteKind, schemas.Note, datetime, datetime | None]]:
    for kind, comments in ((NoteKind.CONVERSATION, parts.conversation), (NoteKind.DIFF, parts.inline)):
        for comment in comments:
            if comment.state != "PENDING":
                yield kind, comment, comment.created_at, comment.updated_at
    for review in parts.reviews:
        if review.body and review.submitted_at and review.state != "PENDING":
            yield NoteKind.REVIEW_SUMMARY, review, review.submitted_at, None


def _get_edits(rest: Rest, node_ids: list[str]) -> dict[str, bool]:
    """Whether each was edited, as far as GraphQL will tell."""
    try:
        nodes = rest.query(queries.EDITS, {"ids": node_ids}, may_be_hidden=("nodes",))["nodes"]
    except (Refused, Intercepted):
        return {}
    return {node["id"]: node["lastEditedAt"] is not None for node in nodes if node}


def _may_be_edited(source: schemas.Note) -> bool:
    if isinstance(source, schemas.Comment) and source.updated_at:
        return (source.updated_at - source.created_at).total_seconds() > MAX_STAMP_GAP_SECONDS
    return True
