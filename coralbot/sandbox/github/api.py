"""The REST endpoints about pull requests and issues."""

from datetime import datetime
from typing import ClassVar

from flask import Response, abort, request
from flask.typing import ResponseReturnValue

from coralbot.sandbox.github.access import REPO, Endpoints, page
from coralbot.sandbox.github.shapes import MAX_FILES, Json, updated_at
from coralbot.sandbox.state import Comment, Issue, Pull, Repo

MAX_COMMENT_CHARACTERS = 65_536
MAX_LABEL_NAME = 50
MAX_LABEL_DESCRIPTION = 100
MAX_REVIEWERS = 15


class IssuesApi(Endpoints):
    routes: ClassVar[dict[str, str]] = {
        "get_pull": f"GET {REPO}/pulls/<int:number>",
        "list_files": f"GET {REPO}/pulls/<int:number>/files",
        "list_reviews": f"GET {REPO}/pulls/<int:number>/reviews",
        "get_review": f"GET {REPO}/pulls/<int:number>/reviews/<int:review_id>",
        "react_inline": f"POST {REPO}/pulls/comments/<int:comment_id>/reactions",
        "list_review_comments": f"GET {REPO}/pulls/<int:number>/comments",
        "request_reviewers": f"POST {REPO}/pulls/<int:number>/requested_reviewers",
        "remove_reviewers": f"DELETE {REPO}/pulls/<int:number>/requested_reviewers",
        "list_issues": f"GET {REPO}/issues",
        "get_issue": f"GET {REPO}/issues/<int:number>",
        "get_parent": f"GET {REPO}/issues/<int:number>/parent",
        "list_comments": f"GET {REPO}/issues/<int:number>/comments",
        "create_comment": f"POST {REPO}/issues/<int:number>/comments",
        "edit_comment": f"PATCH {REPO}/issues/comments/<int:comment_id>",
        "react": f"POST {REPO}/issues/comments/<int:comment_id>/reactions",
        "list_reactions": f"GET {REPO}/issues/comments/<int:comment_id>/reactions",
        "list_inline_reactions": f"GET {REPO}/pulls/comments/<int:comment_id>/reactions",
        "list_events": f"GET {REPO}/issues/<int:number>/events",
        "add_labels": f"POST {REPO}/issues/<int:number>/labels",
        "remove_label": f"DELETE {REPO}/issues/<int:number>/labels/<path:label>",
        "list_labels": f"GET {REPO}/labels",
        "create_label": f"POST {REPO}/labels",
    }

    def get_pull(self, repo: Repo, number: int) -> Json:
        return self._shapes.pull(self._pull(repo, number))

    def list_files(self, repo: Repo, number: int) -> Response:
        pull = self._pull(repo, number)
        paths = pull.files[:MAX_FILES] if pull.is_diff_ready else []
        return page(paths, lambda path: self._shapes.file(pull, path))

    def list_reviews(self, repo: Repo, number: int) -> Response:
        pull = self._pull(repo, number)
        return page(pull.reviews, lambda review: self._shapes.review(pull, review))

    def get_review(self, repo: Repo, number: int, review_id: int) -> Json:
        pull = self._pull(repo, number)
        review = next((each for each in pull.reviews if each.id == review_id), None)
        return self._shapes.review(pull, review or abort(404, "Not Found"))

    def list_review_comments(self, repo: Repo, number: int) -> Response:
        pull = self._pull(repo, number)
        return page(pull.review_comments, lambda comment: self._shapes.review_comment(pull, comment))

    def request_reviewers(self, repo: Repo, number: int) -> ResponseReturnValue:
        pull, logins = self._pull(repo, number), request.get_json().get("reviewers", [])
        users = [self._state.find_user(login) for login in logins]
        if not all(user in pull.repo.collaborators or user in pull.repo.readers for user in users):
            abort(422, "Reviews may only be requested from collaborators.")
        if pull.user in users or len({*users, *pull.requested}) > MAX_REVIEWERS:
            abort(422, "Validation Failed")
        for user in users:
            if user and user not in pull.requested:
                self._github.request_review(pull, self._state.bot.login, user.login)
        return self._shapes.pull(pull), 201

    def remove_reviewers(self, repo: Repo, number: int) -> Json:
        pull, logins = self._pull(repo, number), request.get_json()["reviewers"]
        for user in map(self._state.find_user, logins):
            if user is None:
                abort(422, "Validation Failed")
            if user in pull.requested:
                self._github.request_review(pull, self._state.bot.login, user.login, is_removal=True)
        return self._shapes.pull(pull)

    def list_issues(self, repo: Repo) -> Response:
        """List issues, including pull requests."""
        since = datetime.fromisoformat(request.args.get("since", "1970-01-01T00:00:00Z")).timestamp()
        state = request.args.get("state", "open")
        issues = [
            issue
            for issue in repo.issues.values()
            if not issue.is_deleted
            and updated_at(issue) >= since
            and state in ("all", "open" if issue.closed_at is None else "closed")
        ]
        order = updated_at if request.args.get("sort") == "updated" else lambda issue: issue.created_at
        return page(sorted(issues, key=order, reverse=True), self._shapes.issue)

    def get_issue(self, repo: Repo, number: int) -> Json:
        return self._shapes.issue(self._issue(repo, number))

    def get_parent(self, repo: Repo, number: int) -> Json:
        parent = self._issue(repo, number).parent
        if parent is None or parent.is_deleted or not self._access.can_see(parent.repo):
            abort(404, "No parent issue found")
        return self._shapes.issue(parent)

    def list_comments(self, repo: Repo, number: int) -> Response:
        issue = self._issue(repo, number)
        return page(issue.comments, lambda comment: self._shapes.comment(issue, comment))

    def create_comment(self, repo: Repo, number: int) -> ResponseReturnValue:
        issue = self._issue(repo, number)
        if issue.is_locked:
            abort(403, "Unable to create comment because issue is locked.")
        comment = self._github.comment(issue, self._state.bot.login, _comment_body())
        return self._shapes.comment(issue, comment), 201

    def edit_comment(self, repo: Repo, comment_id: int) -> Json:
        issue, comment = self._comment(repo, comment_id)
        self._github.edit_comment(issue, comment, self._state.bot.login, _comment_body())
        return self._shapes.comment(issue, comment)

    def react(self, repo: Repo, comment_id: int) -> ResponseReturnValue:
        return self._react(self._comment(repo, comment_id)[1])

    def react_inline(self, repo: Repo, comment_id: int) -> ResponseReturnValue:
        return self._react(self._inline_comment(repo, comment_id))

    def list_reactions(self, repo: Repo, comment_id: int) -> Response:
        return self._reactions(self._comment(repo, comment_id)[1])

    def list_inline_reactions(self, repo: Repo, comment_id: int) -> Response:
        return self._reactions(self._inline_comment(repo, comment_id))

    def _reactions(self, comment: Comment) -> Response:
        return page(comment.reactions, lambda reaction: self._shapes.reaction(comment, *reaction))

    def _inline_comment(self, repo: Repo, comment_id: int) -> Comment:
        pulls = (issue for issue in repo.issues.values() if isinstance(issue, Pull))
        found = (each for pull in pulls for each in pull.review_comments if each.id == comment_id)
        return next(found, None) or abort(404, "Not Found")

    def _react(self, comment: Comment) -> ResponseReturnValue:
        reaction = (self._state.bot, request.get_json()["content"])
        is_new = reaction not in comment.reactions
        if is_new:
            comment.reactions.append(reaction)
        return self._shapes.reaction(comment, *reaction), 201 if is_new else 200

    def list_events(self, repo: Repo, number: int) -> Response:
        return page(self._shapes.issue_events(self._issue(repo, number)), lambda shape: shape)

    def add_labels(self, repo: Repo, number: int) -> list[Json]:
        issue = self._issue(repo, number)
        for label in request.get_json().get("labels") or abort(422, "Validation Failed"):
            self._github.label(issue, self._state.bot.login, label)
        return [self._shapes.label(issue.repo, label) for label in issue.labels]

    def remove_label(self, repo: Repo, number: int, label: str) -> list[Json]:
        issue = self._issue(repo, number)
        if (found := issue.repo.find_label(label)) is None or found not in issue.labels:
            abort(404, "Label does not exist")
        self._github.unlabel(issue, self._state.bot.login, found.name)
        return [self._shapes.label(issue.repo, each) for each in issue.labels]

    def list_labels(self, repo: Repo) -> Response:
        return page(repo.labels, lambda label: self._shapes.label(repo, label))

    def create_label(self, repo: Repo) -> ResponseReturnValue:
        body = request.get_json()
        if self._access.new_labels_need_issues_write and self._access.permissions.get("issues") != "write":
            abort(403, "You do not have permission to create labels on this repository.")
        label, description = body.get("name", ""), body.get("description", "")
        fits = 0 < len(label) <= MAX_LABEL_NAME and len(description) <= MAX_LABEL_DESCRIPTION
        if not fits or repo.find_label(label):
            abort(422, "Validation Failed")
        return self._shapes.label(repo, self._github.create_label(repo, label, description)), 201

    def _issue(self, repo: Repo, number: int) -> Issue:
        issue = repo.issues.get(number) or abort(404, "Not Found")
        if issue.is_deleted and isinstance(issue, Pull):
            abort(404, "Not Found")
        if issue.is_deleted:
            abort(410, "This issue was deleted")
        return issue

    def _pull(self, repo: Repo, number: int) -> Pull:
        issue = self._issue(repo, number)
        return issue if isinstance(issue, Pull) else abort(404, "Not Found")

    def _comment(self, repo: Repo, comment_id: int) -> tuple[Issue, Comment]:
        newest_first = reversed(repo.issues.values())
        found = ((issue, each) for issue in newest_first for each in issue.comments if each.id == comment_id)
        return next(found, None) or abort(404, "Not Found")


def _comment_body() -> str:
    body = request.get_json().get("body")
    if not isinstance(body, str) or not 0 < len(body) <= MAX_COMMENT_CHARACTERS:
        abort(422, "Validation Failed")
    return body
