"""A pull request as the label model sees it on the day it is opened."""

import re
from collections.abc import Sequence

from coralbot.domain import DAY, LATEST_TIME, Change, Timestamp
from coralbot.domain.requests import Record, Request

RECORD_LENGTH = 30
SETTLED_AFTER = 14 * DAY

# Git's prefix is b/, or another letter, or none, as the user has set it.
_DIFF_PATH = re.compile(
    r'^(?:diff --git a/.{1,999}? b/|\+\+\+ (?!/dev/null)"?(?:[bciow]/)?)([^"\t\r\n]+)', re.MULTILINE
)


def paths_in(diff: str) -> list[str]:
    return list(dict.fromkeys(_DIFF_PATH.findall(diff)))


def drew_feedback(change: Change, before: Timestamp = LATEST_TIME) -> bool:
    """Whether a person other than the author had left an inline comment, or asked for changes."""
    acts = [(said.user, said.at) for said in change.comments if said.inline]
    acts += [(review.user, review.at) for review in change.reviews if review.state == "changes_requested"]
    return any(at < before and change.is_peer(person) for person, at in acts)


def is_closed(change: Change, before: Timestamp = LATEST_TIME) -> bool:
    return change.closed_at is not None and change.closed_at < before


def request_for(change: Change, earlier: Sequence[Change]) -> Request:
    """Without the answers. `earlier` is the author's changes from before this one, oldest first."""
    now, latest = change.created_at, earlier[-RECORD_LENGTH:]
    settled = [past for past in latest if is_closed(past, now) or past.created_at < now - SETTLED_AFTER]
    return Request(
        key=f"{change.repo.name}#{change.number}",
        title=change.title,
        body=change.body,
        diff=change.diff,
        files=change.files,
        author=change.author.login if change.author else "",
        created_at=now,
        repo=change.repo.name,
        record=Record(len(latest), len(settled), sum(drew_feedback(past, now) for past in settled)),
    )
