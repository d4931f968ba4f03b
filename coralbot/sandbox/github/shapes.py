"""The sandbox's accounts and repositories as GitHub's JSON, with every field that its schemas require."""

import base64
import hashlib
from dataclasses import dataclass
from typing import Any
from urllib.parse import quote

from coralbot.domain import Timestamp
from coralbot.domain.sync import TenantStatus
from coralbot.domain.text import format_time
from coralbot.sandbox.state import DEFAULT_BRANCH, Issue, Owner, Pull, Repo, User

Json = dict[str, Any]

API_PATH = "/api/v3"
APP_ID = 1
APP_SLUG = "coralbot"
MAX_FILES = 3_000
MAX_CONTENT_BYTES = 2**20
NO_SHA = "0" * 40

_USER_LINKS = (
    "avatar events followers following gists organizations received_events repos starred subscriptions"
)
_REPO_LINKS = """
    archive assignees blobs branches clone collaborators comments commits compare contents contributors
    deployments downloads events forks git git_commits git_refs git_tags hooks issue_comment issue_events
    issues keys labels languages merges milestones notifications pulls releases ssh stargazers statuses
    subscribers subscription svn tags teams trees"""
_REPO_COUNTS = "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count"
_REPO_FLAGS = "disabled fork has_discussions has_downloads has_pages has_projects has_wiki"


def iso(moment: Timestamp | None) -> str | None:
    return format_time(moment) or None


def blob_sha(content: bytes) -> str:
    return hashlib.sha1(content).hexdigest()


def head_sha(pull: Issue, pushes_ago: int = 0) -> str:
    """Return a hash that changes with each push."""
    pushes = pull.pushes if isinstance(pull, Pull) else 0
    return blob_sha(f"{pull.id} {pushes - pushes_ago}".encode())


def email_of(user: User) -> str:
    return f"{user.login.lower()}@example.com"


def type_of(user: User) -> str:
    return "Bot" if user.is_bot else "Mannequin" if user.is_mannequin else "User"


def association_of(repo: Repo, user: User | None) -> str:
    return "MEMBER" if user in repo.collaborators else "COLLABORATOR" if user in repo.readers else "NONE"


def updated_at(issue: Issue) -> Timestamp:
    """Return the update time, at least a second after opening if something was undone, as by a person."""
    is_undone = any(event.event != "labeled" for event in issue.events) or (
        isinstance(issue, Pull) and any(request.is_removal for request in issue.review_requests)
    )
    return max(issue.updated_at, issue.created_at + 1) if is_undone else issue.updated_at


@dataclass(frozen=True)
class AccountShapes:
    """The JSON of accounts and repositories, with URLs laid out as on Enterprise Server."""

    origin: str

    def app(self, owner: User) -> Json:
        return {
            **self._identity(APP_ID, "app", f"apps/{APP_SLUG}"),
            **dict.fromkeys(["created_at", "updated_at"], iso(0)),
            "slug": APP_SLUG,
            "name": APP_SLUG,
            "owner": self.user(owner),
            "description": None,
            "external_url": self.origin,
            "permissions": {},
            "events": [],
        }

    def user(self, user: User | None) -> Json | None:
        if user is None:
            return None
        identity = self._identity(user.id, f"users/{quote(user.login)}", quote(user.login))
        return {
            **identity,
            **links(identity, _USER_LINKS),
            "login": user.login,
            "type": type_of(user),
            "gravatar_id": "",
            "site_admin": False,
        }

    def repo(self, repo: Repo) -> Json:
        identity = self._identity(repo.id, f"repos/{repo.full_name}", repo.full_name)
        return {
            **identity,
            **links(identity, _REPO_LINKS),
            **dict.fromkeys(_REPO_COUNTS.split(), 0),
            **dict.fromkeys(_REPO_FLAGS.split(), False),
            **dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"]),
            **dict.fromkeys(["created_at", "updated_at"], iso(0)),
            "pushed_at": iso(next(reversed(repo.issues.values())).created_at if repo.issues else 0),
            "name": repo.full_name.partition("/")[2],
            "full_name": repo.full_name,
            "owner": self.user(repo.owner.account),
            "archived": repo.is_archived,
            "private": repo.is_private,
            "visibility": "private" if repo.is_private else "public",
            "has_issues": True,
            "default_branch": DEFAULT_BRANCH,
            "topics": [],
        }

    def profile(self, user: User) -> Json:
        return {
            **(self.user(user) or {}),
            **dict.fromkeys(["bio", "blog", "company", "email", "hireable", "location", "name"]),
            **dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0),
            **dict.fromkeys(["created_at", "updated_at"], iso(0)),
            **({"suspended_at": iso(0)} if user.is_blocked else {}),
        }

    def installation(self, owner: Owner) -> Json:
        identity = self._identity(owner.id, f"app/installations/{owner.id}", f"installations/{owner.id}")
        # GitHub's schema wants an enterprise's fields of every account.
        enterprise = {
            "name": owner.account.login,
            "slug": owner.account.login,
            "created_at": None,
            "updated_at": None,
        }
        return {
            **identity,
            **links(identity, "access_tokens repositories"),
            **dict.fromkeys(["created_at", "updated_at"], iso(0)),
            **dict.fromkeys(["single_file_name", "suspended_by"]),
            "account": {**(self.user(owner.account) or {}), **enterprise},
            "app_id": APP_ID,
            "app_slug": APP_SLUG,
            "target_id": owner.account.id,
            "target_type": "Organization",
            "repository_selection": "selected",
            "permissions": {},
            "events": [],
            "suspended_at": iso(0) if owner.standing is TenantStatus.SUSPENDED else None,
        }

    def team_summary(self, owner: Owner, slug: str) -> Json:
        path = f"orgs/{owner.account.login}/teams/{slug}"
        identity = self._identity(owner.id, path, path)
        return {
            **identity,
            **links(identity, "members repositories"),
            **dict.fromkeys(["name", "slug"], slug),
            "description": None,
            "permission": "pull",
            "privacy": "secret" if slug in owner.secret_teams else "closed",
            "type": "organization",
        }

    def team(self, owner: Owner, slug: str) -> Json:
        login = owner.account.login
        account = self._identity(owner.account.id, f"orgs/{login}", login)
        organisation = {
            **account,
            **links(account, "avatar events hooks issues members public_members repos"),
            **dict.fromkeys(["followers", "following", "public_gists", "public_repos"], 0),
            **dict.fromkeys(["has_organization_projects", "has_repository_projects"], False),
            **dict.fromkeys(["created_at", "updated_at"], iso(0)),
            **dict.fromkeys(["archived_at", "description"]),
            "login": login,
            "type": "Organization",
        }
        return {
            **self.team_summary(owner, slug),
            **dict.fromkeys(["created_at", "updated_at"], iso(0)),
            "members_count": len(owner.teams[slug]),
            "repos_count": 0,
            "organization": organisation,
        }

    def content(self, repo: Repo, path: str, content: bytes) -> Json:
        url = f"{self.origin}{API_PATH}/repos/{repo.full_name}/contents/{quote(path)}"
        fits = len(content) <= MAX_CONTENT_BYTES
        return {
            **dict.fromkeys(["url", "git_url", "html_url", "download_url"], url),
            "_links": dict.fromkeys(["git", "html", "self"], url),
            "type": "file",
            "name": path.rpartition("/")[2],
            "path": path,
            "sha": blob_sha(content),
            "size": len(content),
            "encoding": "base64" if fits else "none",
            "content": base64.encodebytes(content).decode() if fits else "",
        }

    def commit(self, repo: Repo, author: User) -> Json:
        sha = blob_sha(author.login.encode())
        url = f"{self.origin}{API_PATH}/repos/{repo.full_name}/commits/{sha}"
        details = {"url": url, "message": "Start", "comment_count": 0, "tree": {"sha": sha, "url": url}}
        return {
            **dict.fromkeys(["sha", "node_id"], sha),
            **dict.fromkeys(["url", "html_url", "comments_url"], url),
            **dict.fromkeys(["author", "committer"], self.user(author)),
            "commit": {**details, "author": None, "committer": None},
            "parents": [],
        }

    def _identity(self, number: int, api_path: str, page_path: str) -> Json:
        return {
            "id": number,
            "node_id": f"node-{number}",
            "url": f"{self.origin}{API_PATH}/{api_path}",
            "html_url": f"{self.origin}/{page_path}",
        }


def links(identity: Json, names: str) -> Json:
    """Links that the schemas require and nobody follows."""
    return {f"{name}_url": f"{identity['url']}/{name}" for name in names.split()}
