"""The fields that the bot reads from GitLab's replies."""

import re
from datetime import date, datetime

from msgspec import Struct

from coralbot.domain import Repo
from coralbot.forges.http import host_of

# Access levels. A guest cannot read a private project's merge requests.
GUEST, REPORTER, DEVELOPER, MAINTAINER, OWNER = 10, 20, 30, 40, 50
# A login and a name. Both must match, since a person may hold "ghost".
_STAND_INS = (
    (r"ghost(?:_.+|\d*)", r"Ghost(?: User)?(?: \(.+\))?"),
    (r".*_placeholder_\w+", r"Placeholder\b.*"),
    (r"import_user_.+", r"Import User"),
)


class Created(Struct):
    id: int


class User(Struct):
    """An account. Only the reply about one user has `bot`, and only a list of members has `access_level`."""

    id: int
    username: str
    name: str | None = None
    state: str = "active"
    web_url: str = ""
    bot: bool = False
    access_level: int = 0
    membership_state: str = "active"

    @property
    def active_level(self) -> int:
        return self.access_level if self.membership_state == "active" else 0

    @property
    def is_placeholder(self) -> bool:
        """Whether it holds imported work that an owner can still reassign to a real person."""
        return self.is_stand_in and "_placeholder_" in self.username

    @property
    def is_stand_in(self) -> bool:
        """Whether GitLab made it to hold the work of deleted or imported accounts."""
        return any(
            re.fullmatch(login, self.username) and re.fullmatch(name, self.name or "")
            for login, name in _STAND_INS
        )


def number_in(global_id: str) -> int:
    """Return REST's id for one of GraphQL's, such as "gid://gitlab/User/7"."""
    return int(global_id.rpartition("/")[2])


class UserNode(Struct):
    """An account as GraphQL gives it, which always says whether it is a bot."""

    id: str
    username: str
    name: str | None = None
    bot: bool = False

    @property
    def user(self) -> User:
        return User(number_in(self.id), self.username, self.name, bot=self.bot)


class Commit(Struct):
    """A commit as GraphQL gives it."""

    message: str | None = None
    author: UserNode | None = None


class Namespace(Struct):
    """A group or a user's namespace. Only the reply about one group has `visibility`."""

    id: int
    full_path: str
    parent_id: int | None = None
    visibility: str = "private"


class Membership(Struct):
    access_level: int


class Permissions(Struct):
    project_access: Membership | None = None
    group_access: Membership | None = None


class Project(Struct):
    id: int
    path_with_namespace: str
    web_url: str
    namespace: Namespace
    visibility: str = "private"
    archived: bool = False
    merge_requests_access_level: str = "enabled"
    issues_access_level: str = "enabled"
    default_branch: str | None = None
    last_activity_at: datetime | None = None
    permissions: Permissions | None = None

    @property
    def repo(self) -> Repo:
        return Repo(self.path_with_namespace, host_of(self.web_url), self.id, self.visibility != "public")

    @property
    def site_url(self) -> str:
        return self.web_url.removesuffix(f"/{self.path_with_namespace}")

    @property
    def stated_access(self) -> int:
        """The token's access level, but for any that comes through an invited group."""
        held = (self.permissions.project_access, self.permissions.group_access) if self.permissions else ()
        return max((each.access_level for each in held if each), default=0)


class References(Struct):
    full: str


class DiffRefs(Struct):
    base_sha: str | None = None
    head_sha: str | None = None


class Dated(Struct):
    iid: int
    created_at: datetime
    updated_at: datetime


class MergeRequest(Dated):
    """A merge request. In a list it has neither `diff_refs` nor `changes_count`."""

    title: str
    state: str
    target_branch: str
    source_branch: str = ""
    source_project_id: int | None = None
    sha: str | None = None
    web_url: str = ""
    references: References | None = None
    description: str | None = None
    author: User | None = None
    assignees: list[User] | None = None
    reviewers: list[User] | None = None
    labels: tuple[str, ...] = ()
    draft: bool = False
    work_in_progress: bool = False
    merged_at: datetime | None = None
    closed_at: datetime | None = None
    changes_count: str | None = None
    diff_refs: DiffRefs | None = None

    @property
    def is_open(self) -> bool:
        """Whether it is open, which includes being "locked" during a merge."""
        return self.state in ("opened", "locked")


class Diff(Struct):
    old_path: str
    new_path: str
    diff: str | None = None


class Sizes(Struct, rename="camel"):
    """The lines that a merge request adds and removes. With no files, GitLab has not counted them."""

    additions: int
    deletions: int
    file_count: int


class Note(Struct):
    id: int
    created_at: datetime
    updated_at: datetime
    body: str | None = None
    type: str | None = None
    author: User | None = None
    system: bool = False
    internal: bool | None = None
    confidential: bool | None = None

    @property
    def is_visible_comment(self) -> bool:
        """Whether a user wrote it for all who can see the merge request."""
        return not (self.system or self.internal or self.confidential)

    @property
    def is_inline(self) -> bool:
        return self.type in ("DiffNote", "LegacyDiffNote")


class Award(Struct):
    user: User | None = None


class Approval(Struct):
    user: User | None = None
    approved_at: datetime | None = None


class Approvals(Struct):
    approved_by: list[Approval] | None = None


class Label(Struct):
    name: str
    id: int = 0
    description: str | None = None
    archived: bool = False


class LabelEvent(Struct):
    """The adding or removal of a label. `label` is None once the label is deleted."""

    action: str
    created_at: datetime
    user: User | None = None
    label: Label | None = None


class Issue(Dated):
    id: int
    title: str
    description: str | None = None
    confidential: bool = False
    author: User | None = None
    assignees: list[User] | None = None


class ProtectedBranch(Struct):
    """A protection rule.

    In `name`, "*" stands for any text. Only the paid tiers can require code owners' approval.
    """

    name: str
    code_owner_approval_required: bool | None = None


class Token(Struct):
    scopes: tuple[str, ...]
    expires_at: date | None = None

    @property
    def is_fine_grained(self) -> bool:
        return "granular" in self.scopes

    @property
    def may_write(self) -> bool:
        """Whether it may write. A fine-grained token is assumed to, since its permissions are hidden."""
        return "api" in self.scopes or self.is_fine_grained


class Hook(Struct):
    """A webhook's settings. GitLab never gives its secret back."""

    id: int
    url: str
    name: str | None = None
    alert_status: str = "executable"
    enable_ssl_verification: bool = True
    merge_requests_events: bool = False
    note_events: bool = False
    issues_events: bool = False
    confidential_issues_events: bool | None = None
    push_events: bool = False


class HookAttempt(Struct):
    """An attempt to deliver a webhook. Where no reply came, the status is "internal error"."""

    id: int
    response_status: str | int
