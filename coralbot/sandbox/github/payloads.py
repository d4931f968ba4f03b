"""GitHub's webhook payloads."""

from dataclasses import dataclass

from coralbot.domain.sync import TenantStatus
from coralbot.sandbox.github.issue_shapes import Shapes
from coralbot.sandbox.github.shapes import NO_SHA, Json, blob_sha, email_of, head_sha, iso
from coralbot.sandbox.state import (
    DEFAULT_BRANCH,
    Action,
    Comment,
    Happening,
    Issue,
    Label,
    Owner,
    Pull,
    Repo,
    Review,
    User,
)

Payload = tuple[str, Json]

_ACTIONS = {
    Action.INSTALLED: "created",
    Action.SUSPENDED: "suspend",
    Action.UNSUSPENDED: "unsuspend",
    Action.UNINSTALLED: "deleted",
    Action.REPO_RENAMED: "renamed",
    Action.REPO_TRANSFERRED: "transferred",
    Action.REPO_ARCHIVED: "archived",
    Action.REPO_UNARCHIVED: "unarchived",
    Action.REPO_MADE_PRIVATE: "privatized",
    Action.REPO_MADE_PUBLIC: "publicized",
    Action.MEMBER_REMOVED: "removed",
    Action.OPENED: "opened",
    Action.EDITED: "edited",
    Action.PUSHED: "synchronize",
    Action.RETARGETED: "edited",
    Action.MADE_DRAFT: "converted_to_draft",
    Action.MADE_READY: "ready_for_review",
    Action.CLOSED: "closed",
    Action.REOPENED: "reopened",
    Action.DELETED: "deleted",
    Action.PARENT_SET: "parent_issue_added",
    Action.LABELLED: "labeled",
    Action.UNLABELLED: "unlabeled",
    Action.REVIEW_REQUESTED: "review_requested",
    Action.REVIEW_REQUEST_REMOVED: "review_request_removed",
    Action.REVIEWED: "submitted",
    Action.COMMENTED_INLINE: "created",
    Action.COMMENTED: "created",
    Action.COMMENT_EDITED: "edited",
    Action.COMMENT_DELETED: "deleted",
}


@dataclass(frozen=True)
class Payloads:
    """The payloads that report one `Happening`."""

    shapes: Shapes
    happening: Happening

    def all(self) -> list[Payload]:
        """Return each payload with its event's name."""
        subject = self.happening.subject
        if isinstance(subject, Owner):
            return [self._to_installation("installation", _ACTIONS[self.happening.action], subject, {})]
        if isinstance(subject, Repo):
            return self._about_repo(subject)
        if isinstance(subject, Pull) and subject.is_deleted:
            return []
        return self._from_repo(subject.repo, *self._about_issue(subject))

    def _about_repo(self, repo: Repo) -> list[Payload]:
        action, detail, before = self.happening.action, self.happening.detail, self.happening.before
        if action in (Action.REPO_ADDED, Action.REPO_REMOVED):
            return self._selection(repo.owner, repo, "added" if action is Action.REPO_ADDED else "removed")
        if isinstance(detail, str):
            return self._from_repo(repo, "push", self._push(repo, detail))
        if isinstance(detail, User):
            return self._from_repo(repo, "member", {"member": self.shapes.user(detail)})
        if action is Action.REPO_TRANSFERRED:
            changes: Json = {"owner": {"from": {"user": self.shapes.user(before["owner"].account)}}}
            arrival = self._from_repo(repo, "repository", {"changes": changes})
            return self._selection(before["owner"], repo, "removed") + arrival
        if action is Action.REPO_RENAMED:
            changes = {"repository": {"name": {"from": before["full_name"].partition("/")[2]}}}
            return self._from_repo(repo, "repository", {"changes": changes})
        return self._from_repo(repo, "repository", {})

    def _about_issue(self, issue: Issue) -> Payload:
        action, detail = self.happening.action, self.happening.detail
        if action is Action.PARENT_SET and issue.parent:
            return "sub_issues", {
                "parent_issue_id": issue.parent.id,
                "parent_issue": self.shapes.issue(issue.parent),
                "parent_issue_repo": self.shapes.repo(issue.parent.repo),
                "sub_issue_id": issue.id,
                "sub_issue": self.shapes.issue(issue),
            }
        is_inline = isinstance(issue, Pull) and detail in issue.review_comments
        if isinstance(detail, Comment) and not is_inline:
            subject = {"issue": self.shapes.issue(issue), "comment": self.shapes.comment(issue, detail)}
            return "issue_comment", {**subject, **self._details(issue)}
        if not isinstance(issue, Pull):
            return "issues", {"issue": self.shapes.issue(issue), **self._details(issue)}
        pull = {"pull_request": self.shapes.pull(issue)}
        if isinstance(detail, Comment):
            comment = self.shapes.review_comment(issue, detail)
            return "pull_request_review_comment", {**pull, "comment": comment, **self._details(issue)}
        if isinstance(detail, Review):
            review = {**self.shapes.review(issue, detail), "state": detail.state.lower()}
            return "pull_request_review", {**pull, "review": review, **self._details(issue)}
        return "pull_request", {"number": issue.number, **pull, **self._details(issue)}

    def _details(self, issue: Issue) -> Json:
        action, detail, before = self.happening.action, self.happening.detail, self.happening.before
        if isinstance(detail, Label):
            return {"label": self.shapes.label(issue.repo, detail)}
        if isinstance(detail, User):
            return {"requested_reviewer": self.shapes.user(detail)}
        if isinstance(detail, str):
            return {"requested_team": self.shapes.team_summary(issue.repo.owner, detail)}
        if action is Action.PUSHED:
            return {"before": head_sha(issue, pushes_ago=1), "after": head_sha(issue)}
        if action is Action.RETARGETED:
            return {"changes": {"base": {"ref": {"from": before["base_branch"]}, "sha": {"from": NO_SHA}}}}
        if action in (Action.EDITED, Action.COMMENT_EDITED):
            return {"changes": {name: {"from": text} for name, text in before.items()}}
        return {}

    def _push(self, repo: Repo, path: str) -> Json:
        actor, sha = self.happening.actor, blob_sha(repo.files[DEFAULT_BRANCH][path])
        person = {"name": actor.login, "email": email_of(actor)}
        url = f"{self.shapes.origin}/{repo.full_name}/commit/{sha}"
        commit = {
            **dict.fromkeys(["id", "tree_id"], sha),
            **dict.fromkeys(["author", "committer"], person),
            "distinct": True,
            "message": f"Update {path}",
            "timestamp": iso(0),
            "url": url,
            "added": [],
            "modified": [path],
            "removed": [],
        }
        return {
            **dict.fromkeys(["created", "deleted", "forced"], False),
            "ref": f"refs/heads/{DEFAULT_BRANCH}",
            "base_ref": None,
            "before": NO_SHA,
            "after": sha,
            "compare": url,
            "commits": [commit],
            "head_commit": commit,
            "pusher": person,
        }

    def _selection(self, owner: Owner, repo: Repo, action: str) -> list[Payload]:
        shape = self.shapes.repo(repo)
        brief = {key: shape[key] for key in ("id", "node_id", "name", "full_name", "private")}
        fields: Json = {"repositories_added": [], "repositories_removed": []}
        fields |= {f"repositories_{action}": [brief], "repository_selection": "selected", "requester": None}
        is_active = owner.standing is TenantStatus.ACTIVE
        return (
            [self._to_installation("installation_repositories", action, owner, fields)] if is_active else []
        )

    def _to_installation(self, event: str, action: str, owner: Owner, fields: Json) -> Payload:
        sender, installation = self.shapes.user(self.happening.actor), self.shapes.installation(owner)
        return event, {"action": action, **fields, "installation": installation, "sender": sender}

    def _from_repo(self, repo: Repo, event: str, fields: Json) -> list[Payload]:
        if repo.owner.standing is not TenantStatus.ACTIVE:
            return []
        payload = {
            **({} if event == "push" else {"action": _ACTIONS[self.happening.action]}),
            **fields,
            "repository": self.shapes.repo(repo),
            "sender": self.shapes.user(self.happening.actor),
            "installation": {"id": repo.owner.id, "node_id": "installation"},
        }
        return [(event, payload)]
