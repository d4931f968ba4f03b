"""A pull request as the label model sees it on the day it is opened."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from coralbot.domain import DAY, LATEST_TIME, Change, Comment, Label, Review, Timestamp
from coralbot.domain.labels import AuthorHistory, LabelRequest

MAX_AUTHOR_CHANGES = 30
SETTLED_AFTER_SECONDS = 14 * DAY

# Git's prefix is b/, or another letter, or none, as the user has set it.
_DIFF_PATH = re.compile(
    r'^(?:diff --git a/.{1,999}? b/|\+\+\+ (?!/dev/null)"?(?:[bciow]/)?)([^"\t\r\n]+)', re.MULTILINE
)


def paths_in(diff: str) -> list[str]:
    return list(dict.fromkeys(_DIFF_PATH.findall(diff)))


def drew_feedback(change: Change, before: Timestamp = LATEST_TIME) -> bool:
    """Return whether a member other than the author had left an inline comment, or asked for changes."""
    acts = _members_acts(change, before)
    return any(isinstance(act, Comment) or act.state == "changes_requested" for act in acts)


def is_dealt_with(change: Change, before: Timestamp = LATEST_TIME) -> bool:
    """Return whether a member had written, merged, reviewed or labelled the change."""
    if not change.is_by_outsider or (change.is_merged and is_closed(change, before)):
        return True
    return bool(_members_acts(change, before)) or any(
        label.user and change.is_peer(label.user) and (label.at or 0) < before
        for label in labels_that_count(change)
    )


def labels_that_count(change: Change) -> list[Label]:
    """Return the change's labels, except those that an outsider applied."""
    acts: list[Review | Comment] = [*change.reviews, *change.comments]
    outsiders = {act.user.key for act in acts if act.is_by_outsider}
    if change.is_by_outsider and change.author:
        outsiders.add(change.author.key)
    return [
        label
        for label in change.labels
        if label.user is None or label.user.is_bot or label.user.key not in outsiders
    ]


def _members_acts(change: Change, before: Timestamp) -> list[Review | Comment]:
    """Return the reviews and inline comments of members other than the author."""
    acts: list[Review | Comment] = [*change.reviews, *(said for said in change.comments if said.inline)]
    return [act for act in acts if act.at < before and not act.is_by_outsider and change.is_peer(act.user)]


def is_closed(change: Change, before: Timestamp = LATEST_TIME) -> bool:
    return change.closed_at is not None and change.closed_at < before


def request_for(change: Change, earlier: Sequence[Change]) -> LabelRequest:
    """Return the model's input, without targets. `earlier` is the author's changes, oldest first."""
    now = change.created_at
    latest = [past for past in earlier[-MAX_AUTHOR_CHANGES:] if is_dealt_with(past, now)]
    settled = [
        past for past in latest if is_closed(past, now) or past.created_at < now - SETTLED_AFTER_SECONDS
    ]
    return LabelRequest(
        key=f"{change.repo.name}#{change.number}",
        title=change.title,
        body=change.body,
        diff=change.diff,
        files=change.files,
        author=change.author.login if change.author else "",
        created_at=now,
        repo=change.repo.name,
        record=AuthorHistory(len(latest), len(settled), sum(drew_feedback(past, now) for past in settled)),
    )


def requests_for(source: Sequence[Change | LabelRequest]) -> Iterator[LabelRequest]:
    """Yield the model's input for each of these, which are oldest first. A question is its own input."""
    by_author: dict[str, list[Change]] = defaultdict(list)
    for change in source:
        if isinstance(change, LabelRequest):
            yield change
            continue
        own = by_author[change.author.key] if change.author and not change.is_by_bot else []
        yield request_for(change, [past for past in own if past.created_at < change.created_at])
        own.append(change)
