"""Things that happened in a sandbox, and the webhooks that report them."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from typing import Any

import requests

from coralbot.sandbox.state import Comment, Issue, Label, Owner, Repo, Review, User

TIMEOUT_SECONDS = 10


class Action(Enum):
    """The kinds of thing that can happen on a forge."""

    INSTALLED = auto()
    SUSPENDED = auto()
    UNSUSPENDED = auto()
    UNINSTALLED = auto()

    REPO_ADDED = auto()
    REPO_REMOVED = auto()
    REPO_RENAMED = auto()
    REPO_TRANSFERRED = auto()
    REPO_ARCHIVED = auto()
    REPO_UNARCHIVED = auto()
    REPO_MADE_PRIVATE = auto()
    REPO_MADE_PUBLIC = auto()
    COMMITTED = auto()
    MEMBER_REMOVED = auto()

    OPENED = auto()
    EDITED = auto()
    PUSHED = auto()
    RETARGETED = auto()
    MADE_DRAFT = auto()
    MADE_READY = auto()
    CLOSED = auto()
    REOPENED = auto()
    DELETED = auto()
    PARENT_SET = auto()
    LABELLED = auto()
    UNLABELLED = auto()
    REVIEW_REQUESTED = auto()
    REVIEW_REQUEST_REMOVED = auto()
    REVIEWED = auto()
    COMMENTED_INLINE = auto()
    COMMENTED = auto()
    COMMENT_EDITED = auto()
    COMMENT_DELETED = auto()


@dataclass(frozen=True)
class Happening:
    """One action by one user. `before` holds the former values of the subject's attributes that changed."""

    action: Action
    actor: User
    subject: Owner | Repo | Issue
    detail: Comment | Review | Label | User | str | None = None
    before: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Webhook:
    """A signed delivery. As on a forge, sending it again keeps its id."""

    headers: Mapping[str, str]
    body: bytes

    def status_at(self, url: str) -> int:
        """Send it, and return the reply's status, or 0 if no reply came."""
        try:
            return self.send(url).status_code
        except requests.RequestException:
            return 0

    def send(self, url: str) -> requests.Response:
        with requests.Session() as session:
            # A proxy named in the environment cannot reach this machine's loopback.
            session.trust_env = False
            headers = {"Content-Type": "application/json", **self.headers}
            return session.post(url, self.body, headers=headers, timeout=TIMEOUT_SECONDS)
