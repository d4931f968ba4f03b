"""What a sandbox holds and what has happened in it, whichever forge it plays."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from itertools import count
from typing import Any

import requests

from coralbot.domain import Timestamp
from coralbot.domain.sync import TenantStatus

DEFAULT_BRANCH = "main"
TO_DRAFT, TO_READY = "convert_to_draft", "ready_for_review"


TIMEOUT_SECONDS = 10


@dataclass(eq=False)
class User:
    id: int
    login: str
    is_bot: bool = False
    is_blocked: bool = False
    is_busy: bool = False
    is_mannequin: bool = False


@dataclass(eq=False)
class Owner:
    """An organisation with the App installed, or a top-level group that the bot's account has joined.

    Until `limited_until`, every request about it meets a rate limit. `secret_teams` are GitHub's secret
    teams and GitLab's private subgroups.
    """

    id: int
    account: User
    standing: TenantStatus = TenantStatus.ACTIVE
    teams: dict[str, set[User]] = field(default_factory=dict)
    secret_teams: set[str] = field(default_factory=set)
    limited_until: float = 0


@dataclass(eq=False)
class Comment:
    """A comment. A user of None, here and below, is a deleted account."""

    id: int
    user: User | None
    body: str
    created_at: Timestamp
    edited_at: Timestamp | None = None
    reactions: list[tuple[User, str]] = field(default_factory=list)


@dataclass(eq=False)
class Review:
    id: int
    user: User | None
    state: str
    submitted_at: Timestamp | None
    body: str = ""
    edited_at: Timestamp | None = None
    reactions: list[tuple[User, str]] = field(default_factory=list)


@dataclass(eq=False)
class Commit:
    """A commit on a pull request's branch, pushed by its author. `co_authors` are in its trailers."""

    author: User
    co_authors: list[User] = field(default_factory=list)
    is_merge: bool = False
    message: str = "Update"


@dataclass(eq=False)
class Label:
    id: int
    name: str
    description: str | None = None
    archived_at: Timestamp | None = None


@dataclass(eq=False)
class IssueEvent:
    """An event in an issue's timeline. It keeps the name that its label had at the time."""

    id: int
    user: User | None
    event: str
    label_name: str
    created_at: Timestamp


@dataclass(eq=False)
class ReviewRequest:
    id: int
    user: User
    reviewer: User
    is_removal: bool
    created_at: Timestamp


@dataclass(eq=False)
class Repo:
    """A repository.

    `collaborators` may write, and `readers` only read. `files` are by branch and then by path. On
    `code_owner_branches` the forge requires the approval of code owners.
    """

    id: int
    full_name: str
    owner: Owner
    collaborators: set[User] = field(default_factory=set)
    readers: set[User] = field(default_factory=set)
    is_private: bool = True
    is_archived: bool = False
    former_names: list[str] = field(default_factory=list)
    files: dict[str, dict[str, bytes]] = field(default_factory=dict)
    issues: dict[int, "Issue"] = field(default_factory=dict)
    labels: list[Label] = field(default_factory=list)
    code_owner_branches: set[str] = field(default_factory=set)

    def find_label(self, name: str) -> Label | None:
        return next((label for label in self.labels if label.name.lower() == name.lower()), None)


@dataclass(eq=False)
class Issue:
    id: int
    repo: Repo
    number: int
    user: User | None
    title: str
    body: str
    created_at: Timestamp
    updated_at: Timestamp
    closed_at: Timestamp | None = None
    comments: list[Comment] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    events: list[IssueEvent] = field(default_factory=list)
    assignees: list[User] = field(default_factory=list)
    assigned_at: dict[User, Timestamp] = field(default_factory=dict)
    parent: "Issue | None" = None
    is_deleted: bool = False
    is_locked: bool = False


@dataclass(eq=False)
class Pull(Issue):
    """A pull request, which is also an issue, as on GitHub.

    A file with no patch is binary or huge. `renamed_from` gives the old path of each moved file.
    """

    files: list[str] = field(default_factory=list)
    patches: dict[str, str] = field(default_factory=dict)
    renamed_from: dict[str, str] = field(default_factory=dict)
    base_branch: str = DEFAULT_BRANCH
    head_branch: str = "feature"
    is_from_fork: bool = False
    commits: list[Commit] = field(default_factory=list)
    pushes: int = 0
    is_diff_ready: bool = True
    is_draft: bool = False
    is_merged: bool = False
    reviews: list[Review] = field(default_factory=list)
    review_comments: list[Comment] = field(default_factory=list)
    requested: list[User] = field(default_factory=list)
    requested_teams: list[str] = field(default_factory=list)
    review_requests: list[ReviewRequest] = field(default_factory=list)
    linked_by_hand: list[Issue] = field(default_factory=list)

    def lines_changed(self, *paths: str) -> tuple[int, int]:
        """Count the lines added and removed. With no patch, a file adds one, unless it was only moved."""
        signs = [
            line[:1]
            for path in paths
            for line in self.patches.get(path, "" if path in self.renamed_from else "+").split("\n")
        ]
        return (signs.count("+"), signs.count("-")) if self.is_diff_ready else (0, 0)


class State:
    """All users, owners and repositories, each by its name in lower case.

    Hold `lock` to add or remove an entry while requests are being served.
    """

    def __init__(self, bot_login: str) -> None:
        self.lock = threading.RLock()
        self._ids = count(1001)
        self.users: dict[str, User] = {}
        self.owners: dict[str, Owner] = {}
        self.repos: dict[str, Repo] = {}
        self.bot = self.user(bot_login)

    def new_id(self) -> int:
        return next(self._ids)

    def find_user(self, login: str) -> User | None:
        return self.users.get(login.lower())

    def find_repo(self, full_name: str) -> Repo | None:
        """Find a repository by its name, or by a former one that no other has taken."""
        name = full_name.lower()
        renamed = (repo for repo in self.repos.values() if name in map(str.lower, repo.former_names))
        return self.repos.get(name) or next(renamed, None)

    def user(self, login: str) -> User:
        """The account with this login, created on first use."""
        with self.lock:
            if login.lower() not in self.users:
                self.users[login.lower()] = User(self.new_id(), login, is_bot=login.endswith("[bot]"))
        return self.users[login.lower()]

    def owner(self, repo_name: str) -> Owner:
        """The owner at the top of this path, created on first use. The first has id 1."""
        login = repo_name.partition("/")[0]
        with self.lock:
            if login.lower() not in self.owners:
                self.owners[login.lower()] = Owner(len(self.owners) + 1, User(self.new_id(), login))
        return self.owners[login.lower()]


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
