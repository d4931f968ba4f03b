"""The things that people do on GitHub. Each changes the state and leaves its webhook in the outbox."""

import secrets
import time
from collections.abc import Iterable, Mapping
from pathlib import Path

from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from flask import Flask

from coralbot.sandbox.github.api import add_routes
from coralbot.sandbox.github.deliveries import Delivery
from coralbot.sandbox.github.shapes import API_PATH, Json, Shapes, head_sha
from coralbot.sandbox.state import (
    APP_ID,
    INSTALLATION_ID,
    Comment,
    Issue,
    IssueEvent,
    Label,
    Pull,
    Repo,
    Review,
    State,
)
from coralbot.sandbox.loopback import LoopbackServer


class GitHubSandbox(LoopbackServer):
    """One App with one installation, which covers every repository. Use it in a `with` block."""

    def __init__(self) -> None:
        super().__init__(Flask(__name__))
        self.state = State()
        self.shapes = Shapes(self.url)
        self.private_key = rsa.generate_private_key(public_exponent=65_537, key_size=2_048)
        self.webhook_secret = secrets.token_hex(20)
        self.outbox: list[Delivery] = []
        add_routes(self.app, self)

    def environment(self, folder: Path) -> dict[str, str]:
        """The variables that point coralbot here. The App's key is written into the folder."""
        key_file = folder / "sandbox-app.pem"
        pem = self.private_key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())
        key_file.write_bytes(pem)
        return {
            "CORALBOT_GITHUB__APP_ID": str(APP_ID),
            "CORALBOT_GITHUB__PRIVATE_KEY_FILE": str(key_file),
            "CORALBOT_GITHUB__WEBHOOK_SECRET": self.webhook_secret,
            "CORALBOT_GITHUB__API_URL": self.url + API_PATH,
        }

    def deliver(self, url: str) -> list[int]:
        """Send the outbox in order, and return the status of each reply."""
        statuses = []
        while self.outbox:
            statuses.append(self.outbox.pop(0).send(url, self.webhook_secret).status_code)
        return statuses

    def add_repo(self, full_name: str, collaborators: Iterable[str]) -> Repo:
        owner = self.state.user(full_name.partition("/")[0])
        repo = Repo(
            self.state.new_id(), full_name, owner, {self.state.user(login) for login in collaborators}
        )
        self.state.repos[full_name.lower()] = repo
        return repo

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
        pull = Pull(self.state.new_id(), repo, number, self.state.user(author), title, body, _now(), _now())
        pull.files, pull.is_draft, pull.patches = list(files), is_draft, dict(patches or {})
        repo.issues[number] = pull
        self._announce(pull, "opened")
        return pull

    def open_issue(self, repo: Repo, number: int, author: str, title: str, body: str) -> Issue:
        issue = Issue(self.state.new_id(), repo, number, self.state.user(author), title, body, _now(), _now())
        repo.issues[number] = issue
        self._announce(issue, "opened")
        return issue

    def edit(self, issue: Issue, title: str, body: str) -> None:
        changes = {"title": {"from": issue.title}, "body": {"from": issue.body}}
        issue.title, issue.body = title, body
        self._announce(issue, "edited", changes=changes)

    def push(self, pull: Pull, files: Iterable[str]) -> None:
        before = head_sha(pull)
        pull.files = list(files)
        self._announce(pull, "synchronize", before=before, after=head_sha(pull))

    def set_draft(self, pull: Pull, is_draft: bool) -> None:
        pull.is_draft = is_draft
        self._announce(pull, "converted_to_draft" if is_draft else "ready_for_review")

    def close(self, pull: Pull, is_merged: bool) -> None:
        pull.closed_at, pull.is_merged = _now(), is_merged
        self._announce(pull, "closed")

    def delete_issue(self, issue: Issue) -> None:
        issue.is_deleted = True
        self._announce(issue, "deleted")

    def set_parent(self, issue: Issue, parent: Issue) -> None:
        issue.parent = parent
        fields = {
            "parent_issue_id": parent.id,
            "parent_issue": self.shapes.issue(parent),
            "parent_issue_repo": self.shapes.repo(parent.repo),
            "sub_issue_id": issue.id,
            "sub_issue": self.shapes.issue(issue),
        }
        self._emit("sub_issues", "parent_issue_added", issue.repo, issue.user.login, fields)

    def review(self, pull: Pull, login: str, state: str = "APPROVED") -> Review:
        """A PENDING review is one still being written, and sends no webhook."""
        submitted_at = None if state == "PENDING" else _now()
        review = Review(self.state.new_id(), self.state.user(login), state, submitted_at)
        pull.reviews.append(review)
        if submitted_at:
            pull.updated_at = submitted_at
            shape = {**self.shapes.review(pull, review), "state": state.lower()}
            fields = {"review": shape, "pull_request": self.shapes.pull(pull)}
            self._emit("pull_request_review", "submitted", pull.repo, login, fields)
        return review

    def comment_inline(self, pull: Pull, login: str, body: str) -> Comment:
        comment = Comment(self.state.new_id(), self.state.user(login), body, _now())
        pull.review_comments.append(comment)
        pull.updated_at = _now()
        fields = {
            "comment": self.shapes.review_comment(pull, comment),
            "pull_request": self.shapes.pull(pull),
        }
        self._emit("pull_request_review_comment", "created", pull.repo, login, fields)
        return comment

    def comment(self, issue: Issue, login: str, body: str) -> Comment:
        comment = Comment(self.state.new_id(), self.state.user(login), body, _now())
        issue.comments.append(comment)
        self._announce_comment(issue, comment, "created", login)
        return comment

    def edit_comment(self, issue: Issue, comment: Comment, login: str, body: str) -> None:
        changes = {"body": {"from": comment.body}}
        comment.body = body
        self._announce_comment(issue, comment, "edited", login, changes=changes)

    def delete_comment(self, issue: Issue, comment: Comment, login: str) -> None:
        issue.comments.remove(comment)
        self._announce_comment(issue, comment, "deleted", login)

    def create_label(self, repo: Repo, name: str, description: str | None = None) -> Label:
        """The App does not subscribe to the webhooks of a repository's labels."""
        label = Label(self.state.new_id(), name, description)
        repo.labels.append(label)
        return label

    def delete_label(self, repo: Repo, name: str) -> None:
        label = repo.find_label(name)
        for labels in [repo.labels, *(issue.labels for issue in repo.issues.values())]:
            labels[:] = [each for each in labels if each is not label]

    def label(self, issue: Issue, login: str, name: str) -> None:
        """An unknown name becomes a new label, so that a test can see the bot make that mistake."""
        label = issue.repo.find_label(name) or self.create_label(issue.repo, name)
        if label not in issue.labels:
            issue.labels.append(label)
            self._announce_label(issue, label, "labeled", login)

    def unlabel(self, issue: Issue, login: str, name: str) -> None:
        label = next(label for label in issue.labels if label.name == name)
        issue.labels.remove(label)
        self._announce_label(issue, label, "unlabeled", login)

    def _announce_label(self, issue: Issue, label: Label, action: str, login: str) -> None:
        issue.events.append(
            IssueEvent(self.state.new_id(), self.state.user(login), action, label.name, _now())
        )
        self._announce(issue, action, login, label=self.shapes.label(issue.repo, label))

    def _announce(self, issue: Issue, action: str, login: str | None = None, **fields: object) -> None:
        issue.updated_at = _now()
        if isinstance(issue, Pull):
            event, subject = "pull_request", {"number": issue.number, "pull_request": self.shapes.pull(issue)}
        else:
            event, subject = "issues", {"issue": self.shapes.issue(issue)}
        self._emit(event, action, issue.repo, login or issue.user.login, {**subject, **fields})

    def _announce_comment(
        self, issue: Issue, comment: Comment, action: str, login: str, **fields: object
    ) -> None:
        issue.updated_at = _now()
        subject = {"issue": self.shapes.issue(issue), "comment": self.shapes.comment(issue, comment)}
        self._emit("issue_comment", action, issue.repo, login, {**subject, **fields})

    def _emit(self, event: str, action: str, repo: Repo, sender: str, fields: Json) -> None:
        payload = {
            "action": action,
            **fields,
            "repository": self.shapes.repo(repo),
            "sender": self.shapes.user(self.state.user(sender)),
            "installation": {"id": INSTALLATION_ID, "node_id": "installation"},
        }
        self.outbox.append(Delivery(event, payload))


def _now() -> int:
    return int(time.time())
