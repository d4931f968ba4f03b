"""The state as the JSON of GitLab's API."""

import hashlib
from datetime import UTC, datetime

from coralbot.domain import Timestamp
from coralbot.sandbox.gitlab.access import GitLabBase, Json
from coralbot.sandbox.state import (
    DEFAULT_BRANCH,
    TO_DRAFT,
    TO_READY,
    Comment,
    Issue,
    IssueEvent,
    Label,
    Pull,
    Repo,
    Review,
    User,
)

MAX_FILES = 1_000
FORK_ID = 3
GHOST = User(2, "ghost1")
_VERDICT_NOTES = {
    "APPROVED": ["approved this merge request"],
    "DISMISSED": ["approved this merge request", "unapproved this merge request"],
    "CHANGES_REQUESTED": ["requested changes"],
    "COMMENTED": ["left review comments"],
}
_DRAFT_NOTES = {
    TO_DRAFT: "marked this merge request as **draft**",
    TO_READY: "marked this merge request as **ready**",
}


def iso(moment: Timestamp | None) -> str | None:
    return None if moment is None else f"{datetime.fromtimestamp(moment, UTC):%Y-%m-%dT%H:%M:%S}.000Z"


def sha(*parts: object) -> str:
    return hashlib.sha1(repr(parts).encode(), usedforsecurity=False).hexdigest()


def _head_sha(pull: Pull) -> str:
    """Return a hash that changes with each push, or that of the base if the branch holds nothing."""
    return sha(pull.files, pull.commits, pull.pushes) if pull.files else sha([], pull.commits)


def state_of(issue: Issue) -> str:
    if isinstance(issue, Pull) and issue.is_merged:
        return "merged"
    return "opened" if issue.closed_at is None else "closed"


def title_of(title: str, is_draft: bool) -> str:
    """Return the title as GitLab shows it, where a prefix marks a draft."""
    return f"Draft: {title}" if is_draft else title


def summary_of(review: Review) -> Comment | None:
    """Return a review's summary as the ordinary note that GitLab publishes."""
    if not review.body or review.submitted_at is None:
        return None
    return Comment(
        review.id, review.user, review.body, review.submitted_at, review.edited_at, review.reactions
    )


def comments_on(pull: Pull) -> list[Comment]:
    """The notes that people wrote, of every kind."""
    return [*pull.comments, *pull.review_comments, *filter(None, map(summary_of, pull.reviews))]


class Shapes:
    """The JSON of each kind of object."""

    def __init__(self, gitlab: GitLabBase) -> None:
        self._gitlab = gitlab

    def user(self, user: User | None) -> Json:
        shown = user or GHOST
        return {
            "id": shown.id,
            "username": shown.login,
            "name": self._name(user),
            "state": "blocked" if shown.is_blocked else "active",
            "locked": False,
            "web_url": f"{self._gitlab.site_url}/{shown.login}",
        }

    def _name(self, user: User | None) -> str:
        if user is None:
            return "Ghost" if self._gitlab.version >= (19, 0) else "Ghost User"
        if user.is_mannequin:
            return "Import User" if user.login.startswith("import_user_") else f"Placeholder {user.login}"
        return user.login

    def member(self, user: User, level: int) -> Json:
        return {**self.user(user), "access_level": level, "membership_state": "active"}

    def group(self, path: str) -> Json:
        parent, _, name = path.rpartition("/")
        return {
            "id": self._gitlab.group_ids[path.lower()] if parent else self._gitlab.state.owner(path).id,
            "name": name,
            "path": name,
            "full_path": path,
            "parent_id": self.group(parent)["id"] if parent else None,
        }

    def project(self, repo: Repo, level: int) -> Json:
        group, _, name = repo.full_name.rpartition("/")
        last = max((issue.updated_at for issue in repo.issues.values()), default=self._gitlab.now())
        membership = {"access_level": level, "notification_level": 3} if level else None
        return {
            "id": repo.id,
            "name": name,
            "path": name,
            "path_with_namespace": repo.full_name,
            "web_url": f"{self._gitlab.site_url}/{repo.full_name}",
            "default_branch": DEFAULT_BRANCH,
            "visibility": "private" if repo.is_private else "public",
            "archived": repo.is_archived,
            "merge_requests_access_level": "enabled",
            "issues_access_level": "enabled",
            "last_activity_at": iso(last),
            "namespace": {**self.group(group), "kind": "group"},
            "permissions": {"project_access": None, "group_access": membership},
        }

    def issue(self, issue: Issue) -> Json:
        is_pull = isinstance(issue, Pull)
        short = f"{'!' if is_pull else '#'}{issue.number}"
        return {
            "id": issue.id,
            "iid": issue.number,
            "project_id": issue.repo.id,
            "title": issue.title,
            "description": issue.body or None,
            "state": state_of(issue),
            "author": self.user(issue.user),
            "assignees": [self.user(user) for user in issue.assignees],
            "labels": [label.name for label in issue.labels],
            "created_at": iso(issue.created_at),
            "updated_at": iso(issue.updated_at),
            "closed_at": iso(issue.closed_at),
            "references": {"short": short, "relative": short, "full": issue.repo.full_name + short},
            **({} if is_pull else {"confidential": issue in self._gitlab.confidential}),
        }

    def listed_pull(self, pull: Pull) -> Json:
        return {
            **self.issue(pull),
            "title": title_of(pull.title, pull.is_draft),
            "draft": pull.is_draft,
            "work_in_progress": pull.is_draft,
            "closed_at": None if pull.is_merged else iso(pull.closed_at),
            "merged_at": iso(pull.closed_at) if pull.is_merged else None,
            "target_branch": pull.base_branch,
            "source_branch": pull.head_branch,
            "source_project_id": FORK_ID if pull.is_from_fork else pull.repo.id,
            "target_project_id": pull.repo.id,
            "sha": _head_sha(pull),
            "reviewers": [self.user(user) for user in pull.requested],
            "web_url": self._gitlab.url_of(pull),
        }

    def pull(self, pull: Pull) -> Json:
        base, count = sha([], []), len(pull.files)
        refs = {"base_sha": base, "start_sha": base, "head_sha": _head_sha(pull)}
        counted = f"{MAX_FILES}+" if count > MAX_FILES else str(count)
        return {
            **self.listed_pull(pull),
            "diff_refs": refs if pull.is_diff_ready else None,
            "changes_count": counted if pull.is_diff_ready and count else None,
        }

    def diff(self, pull: Pull, path: str) -> Json:
        return {
            "old_path": pull.renamed_from.get(path, path),
            "new_path": path,
            "diff": f"{pull.patches[path]}\n" if path in pull.patches else "",
            "new_file": False,
            "renamed_file": path in pull.renamed_from,
            "deleted_file": False,
        }

    def approvals(self, pull: Pull) -> Json:
        kept = (review for review in pull.reviews if review not in self._gitlab.wiped_approvals)
        latest = {review.user: review for review in kept if review.state not in ("COMMENTED", "PENDING")}
        approvers = [user for user, review in latest.items() if review.state == "APPROVED"]
        return {"approved": bool(approvers), "approved_by": [{"user": self.user(user)} for user in approvers]}

    def note(self, pull: Issue, comment: Comment, is_system: bool = False) -> Json:
        # A reaction moves this time, as an edit does.
        reacted_at = comment.created_at + 1 if comment.reactions else None
        return {
            "id": comment.id,
            "type": "DiffNote" if isinstance(pull, Pull) and comment in pull.review_comments else None,
            "body": comment.body,
            "author": self.user(comment.user),
            "created_at": iso(comment.created_at),
            "updated_at": iso(comment.edited_at or reacted_at or comment.created_at),
            "system": is_system,
            "internal": comment in self._gitlab.confidential,
            "noteable_id": pull.id,
            "noteable_iid": pull.number,
            "noteable_type": "MergeRequest" if isinstance(pull, Pull) else "Issue",
        }

    def notes(self, pull: Pull) -> list[Json]:
        """List the notes, oldest first, with the system notes that record reviews, requests and drafts."""
        activity = [
            Comment(review.id, review.user, text, review.submitted_at)
            for review in pull.reviews
            if review.submitted_at is not None
            for text in _VERDICT_NOTES.get(review.state, ())
        ]
        for each in pull.review_requests:
            text = "removed review request for" if each.is_removal else "requested review from"
            activity.append(Comment(each.id, each.user, f"{text} @{each.reviewer.login}", each.created_at))
        activity += [
            Comment(event.id, event.user, _DRAFT_NOTES[event.event], event.created_at)
            for event in pull.events
            if event.event in _DRAFT_NOTES
        ]
        notes = [self.note(pull, comment, is_system=True) for comment in activity]
        notes += [self.note(pull, comment) for comment in comments_on(pull)]
        return sorted(notes, key=lambda note: (note["created_at"], note["id"]))

    def label(self, label: Label) -> Json:
        is_archived = label.archived_at is not None
        return {"id": label.id, "name": label.name, "description": label.description, "archived": is_archived}

    def label_event(self, pull: Pull, event: IssueEvent) -> Json:
        label = pull.repo.find_label(event.label_name)
        return {
            "id": event.id,
            "user": self.user(event.user),
            "created_at": iso(event.created_at),
            "label": self.label(label) if label else None,
            "action": "add" if event.event == "labeled" else "remove",
        }
