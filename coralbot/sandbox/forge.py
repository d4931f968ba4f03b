"""The things that people do on a forge. Each changes the state and leaves its webhooks in the outbox."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import Any, ClassVar

from flask import Flask
from flask.typing import ResponseReturnValue

from coralbot.domain import ForgeKind, Timestamp
from coralbot.domain.sync import TenantStatus
from coralbot.sandbox.state import (
    DEFAULT_BRANCH,
    TO_DRAFT,
    TO_READY,
    Action,
    Comment,
    Happening,
    Issue,
    IssueEvent,
    Label,
    Owner,
    Pull,
    Repo,
    Review,
    ReviewRequest,
    State,
    User,
    Webhook,
)
from coralbot.webhooks.threaded import ThreadedServer


class Sandbox(ThreadedServer, ABC):
    """A local forge, used in a `with` block. Each forge's subclass adds its API and its webhooks.

    Each request takes `latency` seconds. Requests wait side by side, and use the state one at a time.
    """

    kind: ClassVar[ForgeKind]
    api_path: ClassVar[str]
    settings_path: ClassVar[str]

    def __init__(self, bot_login: str) -> None:
        super().__init__(Flask(__name__))
        self.state = State(bot_login)
        self.outbox: list[Webhook] = []
        self.clock: Callable[[], float] = time.time
        self.sends_webhooks = True
        self.latency = 0.0
        self.app.before_request(lambda: time.sleep(self.latency))
        run_view = self.app.dispatch_request

        def run_view_alone() -> ResponseReturnValue:
            with self.state.lock:
                return run_view()

        self.app.dispatch_request = run_view_alone  # type: ignore[method-assign]

    @abstractmethod
    def environment(self, folder: Path) -> dict[str, str]:
        """Return the variables that point coralbot here. Any key is written into the folder."""

    @abstractmethod
    def webhooks_for(self, happening: Happening) -> list[Webhook]:
        """Return the webhooks that the real forge would send, which may be none."""

    @abstractmethod
    def url_of(self, pull: Pull) -> str: ...

    def now(self) -> Timestamp:
        return int(self.clock())

    def tenant_of(self, repo: Repo) -> str:
        return self.kind.tenant(repo.owner.id)

    def deliver(self, url: str) -> list[int]:
        """Send the outbox in order, and return the status of each reply."""
        statuses = []
        while self.outbox:
            statuses.append(self.outbox.pop(0).send(url).status_code)
        return statuses

    # Owners and repositories

    def add_repo(self, full_name: str, collaborators: Iterable[str]) -> Repo:
        """Add a repository with no webhook, so that it can get a past before `install` or `announce_repo`."""
        people = {self.state.user(login) for login in collaborators}
        repo = Repo(self.state.new_id(), full_name, self.state.owner(full_name), people)
        with self.state.lock:
            self.state.repos[full_name.lower()] = repo
        return repo

    def install(self, owner: Owner) -> None:
        action = Action.UNSUSPENDED if owner.standing is TenantStatus.SUSPENDED else Action.INSTALLED
        self._change(owner, action, standing=TenantStatus.ACTIVE)

    def suspend(self, owner: Owner) -> None:
        self._change(owner, Action.SUSPENDED, standing=TenantStatus.SUSPENDED)

    def uninstall(self, owner: Owner) -> None:
        self._change(owner, Action.UNINSTALLED, standing=TenantStatus.REMOVED)

    def announce_repo(self, repo: Repo) -> None:
        self._announce(repo, Action.REPO_ADDED)

    def remove_repo(self, repo: Repo) -> None:
        with self.state.lock:
            del self.state.repos[repo.full_name.lower()]
        self._announce(repo, Action.REPO_REMOVED)

    def move_repo(self, repo: Repo, full_name: str) -> None:
        """Rename a repository, or transfer it if the owner differs."""
        with self.state.lock:
            self.state.repos[full_name.lower()] = self.state.repos.pop(repo.full_name.lower())
        repo.former_names.append(repo.full_name)
        owner = self.state.owner(full_name)
        action = Action.REPO_RENAMED if owner is repo.owner else Action.REPO_TRANSFERRED
        self._change(repo, action, full_name=full_name, owner=owner)

    def set_archived(self, repo: Repo, is_archived: bool) -> None:
        action = Action.REPO_ARCHIVED if is_archived else Action.REPO_UNARCHIVED
        self._change(repo, action, is_archived=is_archived)

    def set_private(self, repo: Repo, is_private: bool) -> None:
        action = Action.REPO_MADE_PRIVATE if is_private else Action.REPO_MADE_PUBLIC
        self._change(repo, action, is_private=is_private)

    def commit(self, repo: Repo, path: str, content: str | bytes) -> None:
        """Commit one file to the default branch."""
        branch = repo.files.setdefault(DEFAULT_BRANCH, {})
        branch[path] = content.encode() if isinstance(content, str) else content
        self._announce(repo, Action.COMMITTED, detail=path)

    def create_label(self, repo: Repo, name: str, description: str | None = None) -> Label:
        label = Label(self.state.new_id(), name, description)
        repo.labels.append(label)
        return label

    def delete_label(self, repo: Repo, name: str) -> None:
        label = repo.find_label(name)
        for labels in [repo.labels, *(issue.labels for issue in repo.issues.values())]:
            labels[:] = [each for each in labels if each is not label]

    # People

    def add_team(self, owner: Owner, slug: str, logins: Iterable[str], is_secret: bool = False) -> None:
        """Add the team "@owner/slug". On GitLab it is a subgroup."""
        owner.teams[slug.lower()] = {self.state.user(login) for login in logins}
        if is_secret:
            owner.secret_teams.add(slug.lower())

    def remove_member(self, repo: Repo, login: str) -> None:
        user = self.state.user(login)
        repo.collaborators.discard(user)
        repo.readers.discard(user)
        self._announce(repo, Action.MEMBER_REMOVED, detail=user)

    def rename_user(self, login: str, new_login: str) -> None:
        user = self.state.users[new_login.lower()] = self.state.users.pop(login.lower())
        user.login = new_login

    # Issues and pull requests

    def open_pull(
        self,
        repo: Repo,
        number: int,
        author: str,
        title: str,
        body: str,
        files: Iterable[str],
        is_draft: bool = False,
        patches: Mapping[str, str] | None = None,
    ) -> Pull:
        now = self.now()
        pull = Pull(self.state.new_id(), repo, number, self.state.user(author), title, body, now, now)
        pull.files, pull.is_draft, pull.patches = list(files), is_draft, dict(patches or {})
        self._store(pull)
        self._announce(pull, Action.OPENED)
        return pull

    def open_issue(self, repo: Repo, number: int, author: str, title: str, body: str) -> Issue:
        now = self.now()
        issue = Issue(self.state.new_id(), repo, number, self.state.user(author), title, body, now, now)
        self._store(issue)
        self._announce(issue, Action.OPENED)
        return issue

    def _store(self, issue: Issue) -> None:
        with self.state.lock:
            issue.repo.issues[issue.number] = issue

    def edit(self, issue: Issue, title: str, body: str) -> None:
        self._change(issue, Action.EDITED, title=title, body=body)

    def push(self, pull: Pull, files: Iterable[str], login: str | None = None) -> None:
        self._change(pull, Action.PUSHED, login, files=list(files), pushes=pull.pushes + 1)

    def retarget(self, pull: Pull, base_branch: str, files: Iterable[str]) -> None:
        self._change(pull, Action.RETARGETED, base_branch=base_branch, files=list(files))

    def set_draft(self, pull: Pull, is_draft: bool, login: str | None = None) -> None:
        user, event = self.state.user(login) if login else pull.user, TO_DRAFT if is_draft else TO_READY
        pull.events.append(IssueEvent(self.state.new_id(), user, event, "", self.now()))
        self._change(pull, Action.MADE_DRAFT if is_draft else Action.MADE_READY, login, is_draft=is_draft)

    def close(self, pull: Pull, is_merged: bool) -> None:
        self._change(pull, Action.CLOSED, closed_at=self.now(), is_merged=is_merged)

    def reopen(self, pull: Pull) -> None:
        self._change(pull, Action.REOPENED, closed_at=None)

    def delete_issue(self, issue: Issue) -> None:
        self._change(issue, Action.DELETED, is_deleted=True)

    def set_parent(self, issue: Issue, parent: Issue) -> None:
        self._change(issue, Action.PARENT_SET, parent=parent)

    def assign(self, issue: Issue, login: str) -> None:
        """Assign someone, with no webhook."""
        user = self.state.user(login)
        issue.assignees.append(user)
        issue.assigned_at[user] = issue.updated_at = self.now()

    def label(self, issue: Issue, login: str, name: str) -> None:
        """Add a label. An unknown name creates one, so that a test can see the bot make that mistake."""
        label = issue.repo.find_label(name) or self.create_label(issue.repo, name)
        if label not in issue.labels:
            self._record_label(issue, label, "labeled", login)
            self._change(issue, Action.LABELLED, login, label, labels=[*issue.labels, label])

    def unlabel(self, issue: Issue, login: str, name: str) -> None:
        label = next(label for label in issue.labels if label.name == name)
        self._record_label(issue, label, "unlabeled", login)
        kept = [each for each in issue.labels if each is not label]
        self._change(issue, Action.UNLABELLED, login, label, labels=kept)

    def _record_label(self, issue: Issue, label: Label, event: str, login: str) -> None:
        user = self.state.user(login)
        issue.events.append(IssueEvent(self.state.new_id(), user, event, label.name, self.now()))

    # Reviews and comments

    def request_review(self, pull: Pull, login: str, reviewer: str, is_removal: bool = False) -> None:
        actor, asked = self.state.user(login), self.state.user(reviewer)
        pull.review_requests.append(ReviewRequest(self.state.new_id(), actor, asked, is_removal, self.now()))
        others = [user for user in pull.requested if user is not asked]
        action = Action.REVIEW_REQUEST_REMOVED if is_removal else Action.REVIEW_REQUESTED
        self._change(pull, action, login, asked, requested=others if is_removal else [*others, asked])

    def review(self, pull: Pull, login: str, state: str = "APPROVED", body: str = "") -> Review:
        """Add a review, with GitHub's name for its state. A PENDING review sends no webhook."""
        submitted_at = None if state == "PENDING" else self.now()
        review = Review(self.state.new_id(), self.state.user(login), state, submitted_at, body)
        pull.reviews.append(review)
        if submitted_at:
            self._announce(pull, Action.REVIEWED, login, review)
        return review

    def comment_inline(self, pull: Pull, login: str, body: str) -> Comment:
        comment = Comment(self.state.new_id(), self.state.user(login), body, self.now())
        pull.review_comments.append(comment)
        self._announce(pull, Action.COMMENTED_INLINE, login, comment)
        return comment

    def comment(self, issue: Issue, login: str, body: str) -> Comment:
        comment = Comment(self.state.new_id(), self.state.user(login), body, self.now())
        issue.comments.append(comment)
        self._announce(issue, Action.COMMENTED, login, comment)
        return comment

    def edit_comment(self, issue: Issue, comment: Comment, login: str, body: str) -> None:
        before = {"body": comment.body}
        # Forges give times in seconds, and only a later time shows that a comment was edited.
        comment.body, comment.edited_at = body, max(self.now(), comment.created_at + 1)
        self._announce(issue, Action.COMMENT_EDITED, login, comment, before)

    def delete_comment(self, issue: Issue, comment: Comment, login: str) -> None:
        issue.comments.remove(comment)
        self._announce(issue, Action.COMMENT_DELETED, login, comment)

    def _change(
        self,
        subject: Owner | Repo | Issue,
        action: Action,
        login: str | None = None,
        detail: Label | User | str | None = None,
        **values: object,
    ) -> None:
        before = {name: getattr(subject, name) for name in values}
        vars(subject).update(values)
        self._announce(subject, action, login, detail, before)

    def _announce(
        self,
        subject: Owner | Repo | Issue,
        action: Action,
        login: str | None = None,
        detail: Comment | Review | Label | User | str | None = None,
        before: Mapping[str, Any] | None = None,
    ) -> None:
        author = None
        if isinstance(subject, Issue):
            subject.updated_at, author = self.now(), subject.user
        actor = self.state.user(login) if login else author or self.state.user("admin")
        if self.sends_webhooks:
            self.outbox += self.webhooks_for(Happening(action, actor, subject, detail, before or {}))
