"""A history cut at its newest reviewed change, and moved in time so that this change opens now."""

import re
from dataclasses import dataclass, replace

from coralbot.domain import (
    Change,
    Comment,
    ForgeKind,
    Label,
    Person,
    Repo,
    Review,
    Timestamp,
    UserError,
    WorkItem,
)


@dataclass(frozen=True)
class DemoHistory:
    """A change that is held back, and all that was known before it opened."""

    past: list[Change]
    held_back: Change


def hold_back_newest(history: list[Change], now: Timestamp, kind: ForgeKind) -> DemoHistory:
    candidates = [change for change in history if change.reviewers and not change.is_by_bot]
    if not candidates:
        raise UserError("No change in this history has a reviewer, so there is nothing to learn from.")
    newest = max(candidates, key=lambda change: (change.created_at, change.number))
    return DemoHistory(cut_at(history, newest.created_at, now, kind), _moved_to(kind, newest))


def cut_at(history: list[Change], cut: Timestamp, now: Timestamp, kind: ForgeKind) -> list[Change]:
    """Return what was known of a history at `cut`, moved in time so that this is `now`."""
    earlier = (_moved_to(kind, change) for change in history if change.created_at < cut)
    return [_as_known_at(change, cut, shift=now - cut) for change in earlier]


def _as_known_at(change: Change, cut: Timestamp, shift: int) -> Change:
    """Return the change as it was at `cut`. Hosts and ids are dropped, so that accounts match by name."""
    closed_at = change.closed_at + shift if change.closed_at is not None and change.closed_at < cut else None
    return Change(
        repo=change.repo,
        number=change.number,
        created_at=change.created_at + shift,
        title=change.title,
        body=change.body,
        author=_by_login(change.author) if change.author else None,
        closed_at=closed_at,
        is_merged=change.is_merged and closed_at is not None,
        files=change.files,
        reviews=tuple(
            Review(_by_login(review.user), review.at + shift, review.state)
            for review in change.reviews
            if review.at < cut
        ),
        comments=tuple(
            Comment(_by_login(comment.user), comment.at + shift, comment.inline)
            for comment in change.comments
            if comment.at < cut
        ),
        labels=tuple(
            Label(label.name, label.at and label.at + shift, label.user and _by_login(label.user))
            for label in change.labels
            if (label.at or 0) < cut
        ),
        work_items=tuple(_item_as_known_at(item, cut, shift) for item in change.work_items),
        diff=change.diff,
        additions=change.additions,
        deletions=change.deletions,
        renames=change.renames,
    )


def _item_as_known_at(item: WorkItem, cut: Timestamp, shift: int) -> WorkItem:
    if item.updated_at is None or item.updated_at >= cut:
        return WorkItem(item.key)
    created_at = None if item.created_at is None else item.created_at + shift
    return replace(item, created_at=created_at, updated_at=item.updated_at + shift)


def _by_login(person: Person) -> Person:
    return Person(person.login, is_bot=person.is_bot)


def _moved_to(kind: ForgeKind, change: Change) -> Change:
    """Give the change's repository a name that the forge allows.

    GitHub's names have exactly one slash, so platform/frameworks/base becomes platform/frameworks-base.
    """
    owner, _, name = change.repo.name.partition("/")
    below = name or owner
    parts = [owner, below] if kind is ForgeKind.GITHUB else [owner, *below.split("/")]
    safe = (re.sub(r"^(?!\w)", "_", re.sub(r"[^A-Za-z0-9_.-]", "-", part)) for part in parts)
    return replace(change, repo=Repo("/".join(safe)))
