"""GitLab's webhook payloads: project hooks, and system hooks for projects and members."""

import json
import uuid
from datetime import UTC, datetime

from standardwebhooks.webhooks import Webhook as Signer

from coralbot.domain.sync import TenantStatus
from coralbot.sandbox.gitlab.access import GitLabBase, Json
from coralbot.sandbox.gitlab.shapes import FORK_ID, sha, state_of, summary_of, title_of
from coralbot.sandbox.state import (
    DEFAULT_BRANCH,
    Action,
    Comment,
    Happening,
    Issue,
    Owner,
    Pull,
    Repo,
    Review,
    User,
    Webhook,
)

_SYSTEM_EVENTS = {
    Action.INSTALLED: "user_add_to_group",
    Action.SUSPENDED: "user_update_for_group",
    Action.UNSUSPENDED: "user_update_for_group",
    Action.UNINSTALLED: "user_remove_from_group",
    Action.REPO_ADDED: "project_create",
    Action.REPO_REMOVED: "project_destroy",
    Action.REPO_RENAMED: "project_rename",
    Action.REPO_TRANSFERRED: "project_transfer",
    Action.REPO_ARCHIVED: "project_update",
    Action.REPO_UNARCHIVED: "project_update",
    Action.REPO_MADE_PRIVATE: "project_update",
    Action.REPO_MADE_PUBLIC: "project_update",
    Action.MEMBER_REMOVED: "user_remove_from_team",
}
_UNREPORTED = (Action.DELETED, Action.COMMENT_DELETED)
_ACTIONS = {Action.OPENED: "open", Action.CLOSED: "close", Action.REOPENED: "reopen"}
_REVIEW_ACTIONS = {"APPROVED": "approved", "DISMISSED": "unapproved"}


def webhooks_for(gitlab: GitLabBase, happening: Happening) -> list[Webhook]:
    subject = happening.subject
    if happening.action in _UNREPORTED:
        return []
    if not isinstance(subject, Issue):
        if isinstance(subject, Repo) and happening.action is Action.COMMITTED:
            return [_signed(gitlab, "Push Hook", _push(gitlab, subject, str(happening.detail)))]
        return [_signed(gitlab, "System Hook", _system_event(gitlab, happening, subject))]
    if subject.repo.owner.standing is not TenantStatus.ACTIVE:
        return []
    common = {"user": _actor(happening.actor), "project": _project(gitlab, subject.repo)}
    if isinstance(happening.detail, Comment):
        return [_signed(gitlab, "Note Hook", common | _note(gitlab, happening, subject, happening.detail))]
    if subject in gitlab.confidential:
        payload = common | _update(happening, subject) | {"event_type": "confidential_issue"}
        return [_signed(gitlab, "Confidential Issue Hook", payload)]
    name = "Merge Request Hook" if isinstance(subject, Pull) else "Issue Hook"
    update = _signed(gitlab, name, common | _update(happening, subject))
    if isinstance(happening.detail, Review) and (summary := summary_of(happening.detail)):
        return [_signed(gitlab, "Note Hook", common | _note(gitlab, happening, subject, summary)), update]
    return [update]


def _signed(gitlab: GitLabBase, name: str, payload: Json) -> Webhook:
    key, now, body = str(uuid.uuid4()), datetime.now(UTC), json.dumps(payload).encode()
    headers = {
        "X-Gitlab-Event": name,
        "X-Gitlab-Instance": gitlab.url,
        "X-Gitlab-Token": gitlab.webhook_secret,
        "Idempotency-Key": key,
        "webhook-id": key,
        "webhook-timestamp": str(int(now.timestamp())),
        "webhook-signature": Signer(gitlab.signing_token).sign(key, now, body),
    }
    return Webhook(headers, body)


def _system_event(gitlab: GitLabBase, happening: Happening, subject: Owner | Repo) -> Json:
    event: Json = {"event_name": _SYSTEM_EVENTS[happening.action]}
    if isinstance(subject, Owner):
        return event | {
            "group_id": subject.id,
            "group_path": subject.account.login,
            **_member(gitlab.state.bot),
        }
    event["project_id"] = subject.id
    if isinstance(happening.detail, User):
        return event | {"project_path_with_namespace": subject.full_name, **_member(happening.detail)}
    if "full_name" in happening.before:
        event["old_path_with_namespace"] = happening.before["full_name"]
    visibility = "private" if subject.is_private else "public"
    return event | {"path_with_namespace": subject.full_name, "project_visibility": visibility}


def _push(gitlab: GitLabBase, repo: Repo, path: str) -> Json:
    return {
        "object_kind": "push",
        "event_name": "push",
        "ref": f"refs/heads/{DEFAULT_BRANCH}",
        "project_id": repo.id,
        "project": _project(gitlab, repo),
        "commits": [{"id": sha(repo.files), "added": [], "modified": [path], "removed": []}],
        "total_commits_count": 1,
    }


def _note(gitlab: GitLabBase, happening: Happening, issue: Issue, comment: Comment) -> Json:
    is_pull, is_internal = isinstance(issue, Pull), comment in gitlab.confidential
    return {
        "object_kind": "note",
        "event_type": "confidential_note" if is_internal else "note",
        "project_id": issue.repo.id,
        "object_attributes": {
            "id": comment.id,
            "action": "update" if happening.action is Action.COMMENT_EDITED else "create",
            "author_id": comment.user.id if comment.user else None,
            "note": comment.body,
            "noteable_type": "MergeRequest" if is_pull else "Issue",
            "type": "DiffNote" if isinstance(issue, Pull) and comment in issue.review_comments else None,
            "system": False,
            "internal": is_internal,
        },
        "merge_request" if is_pull else "issue": _attributes(issue),
    }


def _update(happening: Happening, issue: Issue) -> Json:
    kind, attributes = "merge_request" if isinstance(issue, Pull) else "issue", _attributes(issue)
    attributes["action"] = _ACTIONS.get(happening.action, "update")
    if happening.action is Action.CLOSED and state_of(issue) == "merged":
        attributes["action"] = "merge"
    if isinstance(happening.detail, Review):
        attributes["action"] = _REVIEW_ACTIONS.get(happening.detail.state, "update")
    if happening.action is Action.PUSHED:
        attributes["oldrev"] = sha(happening.before["files"])
    changes = {name: {"previous": old, "current": new} for name, old, new in _changes(happening, issue)}
    return {"object_kind": kind, "event_type": kind, "object_attributes": attributes, "changes": changes}


def _changes(happening: Happening, issue: Issue) -> list[tuple[str, object, object]]:
    before = happening.before
    if "title" in before:
        return [("title", before["title"], issue.title), ("description", before["body"], issue.body)]
    if "labels" in before:
        old, new = (
            [{"id": x.id, "title": x.name} for x in each] for each in (before["labels"], issue.labels)
        )
        return [("labels", old, new)]
    if not isinstance(issue, Pull):
        return []
    if "is_draft" in before:
        titles = title_of(issue.title, before["is_draft"]), title_of(issue.title, issue.is_draft)
        return [("draft", before["is_draft"], issue.is_draft), ("title", *titles)]
    if "base_branch" in before:
        return [("target_branch", before["base_branch"], issue.base_branch)]
    if "requested" in before or isinstance(happening.detail, Review):
        old, new = (list(map(_actor, each)) for each in (before.get("requested", []), issue.requested))
        return [("reviewers", old, new)]
    return []


def _attributes(issue: Issue) -> Json:
    attributes = {
        "id": issue.id,
        "iid": issue.number,
        "title": issue.title,
        "description": issue.body,
        "state": state_of(issue),
        "author_id": issue.user.id if issue.user else None,
        "updated_at": f"{datetime.fromtimestamp(issue.updated_at, UTC):%Y-%m-%d %H:%M:%S} UTC",
    }
    if not isinstance(issue, Pull):
        return attributes | {"project_id": issue.repo.id}
    return attributes | {
        "title": title_of(issue.title, issue.is_draft),
        "draft": issue.is_draft,
        "target_branch": issue.base_branch,
        "source_branch": issue.head_branch,
        "source_project_id": FORK_ID if issue.is_from_fork else issue.repo.id,
        "target_project_id": issue.repo.id,
    }


def _project(gitlab: GitLabBase, repo: Repo) -> Json:
    return {
        "id": repo.id,
        "path_with_namespace": repo.full_name,
        "web_url": f"{gitlab.site_url}/{repo.full_name}",
        "default_branch": DEFAULT_BRANCH,
        "visibility_level": 0 if repo.is_private else 20,
    }


def _actor(user: User) -> Json:
    return {"id": user.id, "username": user.login, "name": user.login, "email": "[REDACTED]"}


def _member(user: User) -> Json:
    return {"user_id": user.id, "user_username": user.login}
