"""What the sandbox holds."""

from dataclasses import dataclass, field
from itertools import count

from coralbot.domain import Timestamp

APP_ID = 1
APP_SLUG = "coralbot"
INSTALLATION_ID = 1


@dataclass(eq=False)
class User:
    id: int
    login: str
    is_bot: bool = False


@dataclass(eq=False)
class Comment:
    """A user of None, here and below, is a deleted account."""

    id: int
    user: User | None
    body: str
    created_at: Timestamp


@dataclass(eq=False)
class Review:
    id: int
    user: User | None
    state: str
    submitted_at: Timestamp | None


@dataclass(eq=False)
class Label:
    id: int
    name: str
    description: str | None = None
    archived_at: Timestamp | None = None


@dataclass(eq=False)
class IssueEvent:
    """It keeps the name that its label had at the time."""

    id: int
    user: User | None
    event: str
    label_name: str
    created_at: Timestamp


@dataclass(eq=False)
class Repo:
    id: int
    full_name: str
    owner: User
    collaborators: set[User] = field(default_factory=set)
    issues: dict[int, "Issue"] = field(default_factory=dict)
    labels: list[Label] = field(default_factory=list)

    def find_label(self, name: str) -> Label | None:
        return next((label for label in self.labels if label.name.lower() == name.lower()), None)


@dataclass(eq=False)
class Issue:
    id: int
    repo: Repo
    number: int
    user: User
    title: str
    body: str
    created_at: Timestamp
    updated_at: Timestamp
    closed_at: Timestamp | None = None
    comments: list[Comment] = field(default_factory=list)
    labels: list[Label] = field(default_factory=list)
    events: list[IssueEvent] = field(default_factory=list)
    parent: "Issue | None" = None
    is_deleted: bool = False


@dataclass(eq=False)
class Pull(Issue):
    """As on GitHub, a pull request is also an issue. A file with no patch is binary or huge."""

    files: list[str] = field(default_factory=list)
    patches: dict[str, str] = field(default_factory=dict)
    is_draft: bool = False
    is_merged: bool = False
    reviews: list[Review] = field(default_factory=list)
    review_comments: list[Comment] = field(default_factory=list)


class State:
    def __init__(self) -> None:
        self._ids = count(1001)
        self.users: list[User] = []
        self.repos: dict[str, Repo] = {}
        self.token_expiries: dict[str, Timestamp] = {}
        self.bot = self.user(f"{APP_SLUG}[bot]")

    def new_id(self) -> int:
        return next(self._ids)

    def find_user(self, login: str) -> User | None:
        return next((user for user in self.users if user.login.lower() == login.lower()), None)

    def user(self, login: str) -> User:
        """The account with this login, created on first use."""
        user = self.find_user(login)
        if user is None:
            user = User(self.new_id(), login, is_bot=login.endswith("[bot]"))
            self.users.append(user)
        return user
