"""The sandbox's objects as GitHub's JSON, with every field that GitHub's schemas require."""

import hashlib
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any
from urllib.parse import quote

from coralbot.domain import Timestamp
from coralbot.sandbox.state import (
    APP_ID,
    APP_SLUG,
    Comment,
    Issue,
    IssueEvent,
    Label,
    Pull,
    Repo,
    Review,
    User,
)

Json = dict[str, Any]

API_PATH = "/api/v3"

_USER_LINKS = (
    "avatar events followers following gists organizations received_events repos starred subscriptions"
)
_REPO_LINKS = """
    archive assignees blobs branches clone collaborators comments commits compare contents contributors
    deployments downloads events forks git git_commits git_refs git_tags hooks issue_comment issue_events
    issues keys labels languages merges milestones notifications pulls releases ssh stargazers statuses
    subscribers subscription svn tags teams trees"""
_REPO_COUNTS = "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count"
_REPO_FLAGS = "archived disabled fork has_discussions has_downloads has_pages has_projects has_wiki"
_PULL_LINKS = "comments commits diff issue patch review_comment review_comments statuses"
_LABEL_COLOUR = "ededed"
_REACTIONS = "total_count +1 -1 laugh confused heart hooray eyes rocket"


def iso(moment: Timestamp | None) -> str | None:
    return None if moment is None else datetime.fromtimestamp(moment, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def head_sha(pull: Pull) -> str:
    return hashlib.sha1("\n".join([str(pull.id), *pull.files]).encode()).hexdigest()


@dataclass(frozen=True)
class Shapes:
    """Laid out as Enterprise Server is: pages at the root and the API under /api/v3."""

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
            **_links(identity, _USER_LINKS),
            "login": user.login,
            "type": "Bot" if user.is_bot else "User",
            "gravatar_id": "",
            "site_admin": False,
        }

    def repo(self, repo: Repo) -> Json:
        identity = self._identity(repo.id, f"repos/{repo.full_name}", repo.full_name)
        return {
            **identity,
            **_links(identity, _REPO_LINKS),
            **dict.fromkeys(_REPO_COUNTS.split(), 0),
            **dict.fromkeys(_REPO_FLAGS.split(), False),
            **dict.fromkeys(["description", "homepage", "language", "license", "mirror_url"]),
            **dict.fromkeys(["created_at", "updated_at", "pushed_at"], iso(0)),
            "name": repo.full_name.partition("/")[2],
            "full_name": repo.full_name,
            "owner": self.user(repo.owner),
            "private": True,
            "visibility": "private",
            "has_issues": True,
            "default_branch": "main",
            "topics": [],
        }

    def issue(self, issue: Issue) -> Json:
        identity = self._numbered(issue, "issues", "pull" if isinstance(issue, Pull) else "issues")
        shape = {
            **identity,
            **_links(identity, "comments events labels"),
            **self._issue_fields(issue),
            "repository_url": self.repo(issue.repo)["url"],
            "reactions": _reactions(identity),
        }
        if isinstance(issue, Pull):
            pull = self.pull(issue)
            shape["pull_request"] = {key: pull[key] for key in ("url", "html_url", "diff_url", "patch_url")}
        return shape

    def pull(self, pull: Pull) -> Json:
        identity = self._numbered(pull, "pulls", "pull")
        links = _links(identity, _PULL_LINKS)
        hrefs = {"self": identity["url"], "html": identity["html_url"], **links}
        return {
            **identity,
            **links,
            **self._issue_fields(pull),
            **dict.fromkeys(["auto_merge", "merge_commit_sha", "mergeable", "merged_by"]),
            **dict.fromkeys(["additions", "changed_files"], len(pull.files)),
            "_links": {name.removesuffix("_url"): {"href": url} for name, url in hrefs.items()},
            "base": self._branch(pull.repo, "main", "0" * 40),
            "head": self._branch(pull.repo, f"change-{pull.number}", head_sha(pull)),
            "draft": pull.is_draft,
            "merged": pull.is_merged,
            "merged_at": iso(pull.closed_at) if pull.is_merged else None,
            "mergeable_state": "unknown",
            "maintainer_can_modify": False,
            "commits": 1,
            "deletions": 0,
            "review_comments": len(pull.review_comments),
            "requested_reviewers": [],
            "requested_teams": [],
        }

    def file(self, pull: Pull, path: str) -> Json:
        url = f"{self.origin}/{pull.repo.full_name}/blob/{head_sha(pull)}/{quote(path)}"
        return {
            **dict.fromkeys(["blob_url", "contents_url", "raw_url"], url),
            **dict.fromkeys(["additions", "changes"], 1),
            **({"patch": pull.patches[path]} if path in pull.patches else {}),
            "deletions": 0,
            "filename": path,
            "sha": head_sha(pull),
            "status": "modified",
        }

    def label(self, repo: Repo, label: Label) -> Json:
        path = f"{repo.full_name}/labels/{quote(label.name)}"
        return {
            **self._identity(label.id, f"repos/{path}", path),
            "name": label.name,
            "description": label.description,
            "color": _LABEL_COLOUR,
            "default": False,
            "archived_at": iso(label.archived_at),
            "archived_by": None,
        }

    def issue_event(self, issue: Issue, event: IssueEvent) -> Json:
        name = issue.repo.full_name
        page = f"{name}/issues/{issue.number}#event-{event.id}"
        return {
            **self._identity(event.id, f"repos/{name}/issues/events/{event.id}", page),
            **dict.fromkeys(["commit_id", "commit_url", "performed_via_github_app"]),
            "actor": self.user(event.user),
            "event": event.event,
            "created_at": iso(event.created_at),
            "label": {"name": event.label_name, "color": _LABEL_COLOUR},
        }

    def review(self, pull: Pull, review: Review) -> Json:
        return {
            **self._on_pull(pull, review.id, f"{pull.number}/reviews"),
            **({"submitted_at": iso(review.submitted_at)} if review.submitted_at else {}),
            "user": self.user(review.user),
            "state": review.state,
            "body": "",
        }

    def review_comment(self, pull: Pull, comment: Comment) -> Json:
        identity = self._on_pull(pull, comment.id, "comments")
        return {
            **identity,
            **self._comment_fields(identity, comment),
            **dict.fromkeys(["line", "original_line", "position", "original_position"], 1),
            **dict.fromkeys(["pull_request_review_id", "start_line", "original_start_line", "start_side"]),
            "original_commit_id": head_sha(pull),
            "diff_hunk": "@@ -0,0 +1 @@",
            "path": pull.files[0],
            "side": "RIGHT",
        }

    def comment(self, issue: Issue, comment: Comment) -> Json:
        name = issue.repo.full_name
        page = f"{name}/issues/{issue.number}#issuecomment-{comment.id}"
        identity = self._identity(comment.id, f"repos/{name}/issues/comments/{comment.id}", page)
        return {
            **identity,
            **self._comment_fields(identity, comment),
            "issue_url": self._numbered(issue, "issues", "issues")["url"],
            "performed_via_github_app": None,
        }

    def _identity(self, number: int, api_path: str, page_path: str) -> Json:
        return {
            "id": number,
            "node_id": f"node-{number}",
            "url": f"{self.origin}{API_PATH}/{api_path}",
            "html_url": f"{self.origin}/{page_path}",
        }

    def _numbered(self, issue: Issue, api_folder: str, page_folder: str) -> Json:
        name, number = issue.repo.full_name, issue.number
        return self._identity(
            issue.id, f"repos/{name}/{api_folder}/{number}", f"{name}/{page_folder}/{number}"
        )

    def _on_pull(self, pull: Pull, number: int, api_folder: str) -> Json:
        name = pull.repo.full_name
        page = f"{name}/pull/{pull.number}#{number}"
        identity = self._identity(number, f"repos/{name}/pulls/{api_folder}/{number}", page)
        pull_url = self._numbered(pull, "pulls", "pull")["url"]
        hrefs = {"self": identity["url"], "html": identity["html_url"], "pull_request": pull_url}
        return {
            **identity,
            "_links": {name: {"href": url} for name, url in hrefs.items()},
            "pull_request_url": pull_url,
            "commit_id": head_sha(pull),
            "author_association": "MEMBER",
        }

    def _issue_fields(self, issue: Issue) -> Json:
        return {
            **dict.fromkeys(["active_lock_reason", "assignee", "milestone"]),
            "number": issue.number,
            "title": issue.title,
            "body": issue.body or None,
            "user": self.user(issue.user),
            "state": "open" if issue.closed_at is None else "closed",
            "created_at": iso(issue.created_at),
            "updated_at": iso(issue.updated_at),
            "closed_at": iso(issue.closed_at),
            "comments": len(issue.comments),
            "author_association": "MEMBER",
            "assignees": [],
            "labels": [self.label(issue.repo, label) for label in issue.labels],
            "locked": False,
        }

    def _comment_fields(self, identity: Json, comment: Comment) -> Json:
        return {
            **dict.fromkeys(["created_at", "updated_at"], iso(comment.created_at)),
            "user": self.user(comment.user),
            "body": comment.body,
            "author_association": "MEMBER",
            "reactions": _reactions(identity),
        }

    def _branch(self, repo: Repo, name: str, sha: str) -> Json:
        label = f"{repo.owner.login}:{name}"
        return {
            "label": label,
            "ref": name,
            "sha": sha,
            "repo": self.repo(repo),
            "user": self.user(repo.owner),
        }


def _links(identity: Json, names: str) -> Json:
    """Links that the schemas require and nobody follows."""
    return {f"{name}_url": f"{identity['url']}/{name}" for name in names.split()}


def _reactions(identity: Json) -> Json:
    return {"url": f"{identity['url']}/reactions", **dict.fromkeys(_REACTIONS.split(), 0)}
