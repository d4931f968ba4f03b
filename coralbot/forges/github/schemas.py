"""The fields that the bot reads from GitHub's replies. Its GraphQL queries use the same names."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from coralbot.forges.github.names import issue_key, repo_of


class InstallationAccount(Struct):
    """A user or an organisation. An enterprise has no login."""

    login: str = ""
    type: str = ""


class App(Struct):
    slug: str
    html_url: str = ""
    permissions: dict[str, str] = {}
    events: tuple[str, ...] = ()

    @property
    def install_url(self) -> str:
        return f"{self.html_url}/installations/new"


class NewApp(App, kw_only=True):
    """A newly registered App, with the credentials that GitHub gives only once."""

    id: int
    pem: str
    webhook_secret: str | None = None


class Hook(Struct):
    url: str = ""
    insecure_ssl: str | int = 0


class HookAttempt(Struct):
    """An attempt to deliver a webhook. Where no reply came, `status` says why."""

    delivered_at: datetime
    event: str
    status: str
    status_code: int


class Installation(Struct):
    id: int
    suspended_at: str | None = None
    html_url: str = ""
    account: InstallationAccount | None = None
    permissions: dict[str, str] = {}


class Created(Struct):
    id: int


class Token(Struct):
    token: str
    expires_at: datetime


class Quota(Struct):
    limit: int
    remaining: int
    reset: int


class Quotas(Struct):
    resources: dict[str, Quota]


class GraphQLError(Struct):
    message: str = ""
    type: str = ""
    path: list[str | int] | None = None


class GraphQLReply(Struct):
    """The reply to a GraphQL query, which may hold both data and errors."""

    data: dict[str, Any] | None = None
    errors: tuple[GraphQLError, ...] = ()
    message: str = ""


class User(Struct):
    """An account. GraphQL gives no id for an author that is neither a user nor a bot."""

    login: str
    id: int | None = None
    type: str = "User"
    html_url: str = ""
    suspended_at: str | None = None


class Reaction(Struct):
    user: User | None = None


class Permission(Struct):
    permission: str
    role_name: str = ""
    user: User | None = None


class Team(Struct):
    slug: str = ""
    privacy: str = "secret"


class RuleParameters(Struct):
    require_code_owner_review: bool = False


class Rule(Struct):
    """One of a ruleset's rules."""

    parameters: RuleParameters | None = None


class Commit(Struct):
    author: dict[str, Any] | None = None


class Content(Struct):
    sha: str
    type: str = "file"
    encoding: str = "base64"
    content: str = ""


class Repository(Struct):
    id: int
    full_name: str
    html_url: str = ""
    private: bool = True
    archived: bool = False
    pushed_at: datetime | None = None
    default_branch: str = ""


class Repositories(Struct):
    repositories: list[Repository]


class Base(Struct):
    repo: Repository
    ref: str = ""


class Head(Struct):
    """A pull request's source branch. A deleted fork leaves no repository."""

    repo: Created | None = None
    ref: str = ""
    sha: str = ""


class Label(Struct):
    name: str
    id: int = 0
    description: str | None = None
    archived_at: str | None = None


class IssueEvent(Struct):
    created_at: datetime
    event: str
    actor: User | None = None
    label: Label | None = None
    requested_reviewer: User | None = None


class Authored(Struct, kw_only=True):
    """Anything that someone wrote."""

    body: str | None = None
    user: User | None = None
    author_association: str = "NONE"

    @property
    def is_by_member(self) -> bool:
        """Whether a member wrote it. An App acts only where it was installed, so it counts as one."""
        is_by_app = self.user is not None and self.user.type == "Bot"
        return is_by_app or self.author_association in ("OWNER", "MEMBER", "COLLABORATOR")


class PullSummary(Authored, kw_only=True):
    """What both APIs say of a pull request itself."""

    number: int
    state: str
    title: str
    created_at: datetime
    updated_at: datetime
    base: Base
    head: Head
    assignees: tuple[User | None, ...] | None = None
    draft: bool = False
    closed_at: datetime | None = None
    merged_at: datetime | None = None
    additions: int | None = None
    deletions: int | None = None


class Pull(PullSummary, kw_only=True):
    html_url: str
    locked: bool = False
    labels: tuple[Label, ...] = ()
    requested_reviewers: tuple[User | None, ...] | None = None
    requested_teams: tuple[Team, ...] | None = None
    changed_files: int = 0
    review_comments: int | None = None


class File(Struct):
    filename: str
    status: str = ""
    previous_filename: str | None = None
    patch: str | None = None


class Note(Authored, kw_only=True):
    """A comment or a review. GraphQL gives the id as text, and only GraphQL gives `edited_at`."""

    id: int | str = 0
    node_id: str = ""
    state: str = ""
    edited_at: datetime | None = None


class Review(Note, kw_only=True):
    submitted_at: datetime | None = None


class Comment(Note, kw_only=True):
    created_at: datetime
    updated_at: datetime | None = None


class Assignment(Struct):
    created_at: datetime
    assignee: User


class Issue(Struct):
    """An issue. Only GraphQL gives its `assignments`."""

    number: int
    repository_url: str
    html_url: str
    title: str
    created_at: datetime
    updated_at: datetime
    body: str | None = None
    pull_request: dict[str, object] | None = None
    parent_issue_url: str | None = None
    user: User | None = None
    assignments: tuple[Assignment, ...] = ()

    @property
    def key(self) -> str:
        return issue_key(repo_of(self.repository_url), self.number)
