"""A local GitLab server and its routes. The bot's account has joined every top-level group."""

import ssl
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from flask.typing import ResponseReturnValue
from werkzeug.exceptions import MethodNotAllowed, NotFound

from coralbot.sandbox.gitlab import hooks
from coralbot.sandbox.gitlab.access import Gate, GitLabBase
from coralbot.sandbox.gitlab.graphql import GraphQL
from coralbot.sandbox.gitlab.hooks_api import HooksApi
from coralbot.sandbox.gitlab.reads import Reads
from coralbot.sandbox.gitlab.shapes import Shapes
from coralbot.sandbox.gitlab.writes import Writes
from coralbot.sandbox.state import Action, Comment, Happening, Issue, Pull, Repo, Webhook

# A note this soon after the last update does not count as another.
TOUCH_SECONDS = 60
_PROJECT = "/projects/<id>"
_MERGE = f"{_PROJECT}/merge_requests/<int:iid>"
_HOOKS = "/<any(projects, groups):kind>/<id>/hooks"


class GitLabSandbox(GitLabBase):
    """A local GitLab, with its API, its webhooks and the actions that only GitLab has."""

    def __init__(
        self, bot_login: str = "service_account_c07a1b07", tls: ssl.SSLContext | None = None
    ) -> None:
        super().__init__(bot_login, tls)
        self.shapes = Shapes(self)
        self.hooks = HooksApi(self)
        _add_routes(self)

    def environment(self, folder: Path) -> dict[str, str]:
        return {
            "CORALBOT_GITLAB__URL": self.site_url,
            "CORALBOT_GITLAB__TOKEN": self.bot_token,
            "CORALBOT_GITLAB__WEBHOOK_SECRET": self.webhook_secret,
            "CORALBOT_GITLAB__SIGNING_TOKEN": self.signing_token,
        }

    def webhooks_for(self, happening: Happening) -> list[Webhook]:
        return hooks.webhooks_for(self, happening)

    def open_epic(self, group: str, number: int, title: str) -> Issue:
        now, home = self.now(), Repo(self.state.new_id(), group, self.state.owner(group))
        epic = Issue(self.state.new_id(), home, number, None, title, "", now, now)
        self.epics[f"{group}#{number}".lower()] = epic
        return epic

    def make_confidential(self, issue: Issue) -> None:
        self.confidential.add(issue)
        self._announce(issue, Action.EDITED)

    def push(self, pull: Pull, files: Iterable[str], login: str | None = None) -> None:
        self.wiped_approvals.update(pull.reviews)
        super().push(pull, files, login)

    def comment(self, issue: Issue, login: str, body: str) -> Comment:
        before, comment = issue.updated_at, super().comment(issue, login, body)
        if issue.updated_at - before <= TOUCH_SECONDS:
            issue.updated_at = before
        return comment

    def comment_internally(self, issue: Issue, login: str, body: str) -> Comment:
        comment = Comment(self.state.new_id(), self.state.user(login), body, self.now())
        issue.comments.append(comment)
        self.confidential.add(comment)
        self._announce(issue, Action.COMMENTED, login, comment)
        return comment

    def _store(self, issue: Issue) -> None:
        """Store it. An issue and a merge request may share a number, so the issue moves to its negative."""
        repo, number, is_pull = issue.repo, issue.number, isinstance(issue, Pull)
        with self.state.lock:
            other, repo.issues[number] = self.find(repo, number, not is_pull), issue
            if other:
                repo.issues[number], repo.issues[-number] = (issue, other) if is_pull else (other, issue)


def _add_routes(gitlab: GitLabSandbox) -> None:
    app, gate = gitlab.app, Gate(gitlab)
    for method, path, view in _routes(Reads(gitlab, gate), Writes(gitlab, gate), gitlab.hooks):
        app.add_url_rule(gitlab.api_path + path, view_func=view, methods=[method])
    graphql_path = gitlab.api_path.replace("/v4", "/graphql")
    app.add_url_rule(graphql_path, "graphql", GraphQL(gitlab).answer, methods=["POST"])
    app.before_request(gate.authenticate)
    app.before_request(gate.count_request)
    app.after_request(gate.add_quota)
    for error in (NotFound, MethodNotAllowed):
        app.register_error_handler(error, lambda error: ({"error": f"{error.code} {error.name}"}, error.code))
    dispatch = app.wsgi_app

    def keeping_escapes(environ: dict[str, Any], start_response: Any) -> Iterable[bytes]:
        """Route on the raw URL, in which the slashes of a project's or a file's path are escaped."""
        return dispatch({**environ, "PATH_INFO": urlsplit(environ["RAW_URI"]).path}, start_response)

    app.wsgi_app = keeping_escapes  # type: ignore[method-assign]


def _routes(
    reads: Reads, writes: Writes, hooks: HooksApi
) -> list[tuple[str, str, Callable[..., ResponseReturnValue]]]:
    return [
        ("GET", "/user", reads.get_own_user),
        ("GET", "/version", reads.get_version),
        ("GET", "/users", reads.list_users),
        ("GET", "/users/<int:user_id>", reads.get_user),
        ("GET", "/groups/<id>", reads.get_group),
        ("GET", "/groups/<id>/members", reads.list_group_members),
        ("GET", "/groups/<id>/members/all/<int:user_id>", reads.get_group_member),
        ("GET", "/projects", reads.list_projects),
        ("GET", _PROJECT, reads.get_project),
        ("GET", f"{_PROJECT}/members", reads.list_members),
        ("GET", f"{_PROJECT}/members/all", reads.list_all_members),
        ("GET", f"{_PROJECT}/users", reads.list_project_users),
        ("GET", f"{_PROJECT}/protected_branches", reads.list_protected_branches),
        ("GET", f"{_PROJECT}/members/all/<int:user_id>", reads.get_member),
        ("GET", f"{_PROJECT}/repository/files/<file_path>/raw", reads.get_file),
        ("GET", f"{_PROJECT}/labels", reads.list_labels),
        ("GET", f"{_PROJECT}/issues", reads.list_issues),
        ("GET", f"{_PROJECT}/merge_requests", reads.list_pulls),
        ("GET", _MERGE, reads.get_pull),
        ("GET", f"{_MERGE}/diffs", reads.list_diffs),
        ("GET", f"{_MERGE}/notes", reads.list_notes),
        ("GET", f"{_MERGE}/approvals", reads.get_approvals),
        ("GET", f"{_MERGE}/resource_label_events", reads.list_label_events),
        ("POST", f"{_PROJECT}/labels", writes.create_label),
        ("PUT", _MERGE, writes.update_pull),
        ("POST", f"{_MERGE}/notes", writes.create_note),
        ("PUT", f"{_MERGE}/notes/<int:note_id>", writes.edit_note),
        ("GET", f"{_MERGE}/notes/<int:note_id>/award_emoji", writes.list_awards),
        ("POST", f"{_MERGE}/notes/<int:note_id>/award_emoji", writes.award_emoji),
        ("GET", "/personal_access_tokens/self", hooks.get_token),
        ("GET", "/groups/<id>/projects", reads.list_group_projects),
        ("GET", "/groups/<id>/epics", hooks.list_epics),
        ("GET", _HOOKS, hooks.list_hooks),
        ("POST", _HOOKS, hooks.create_hook),
        ("PUT", f"{_HOOKS}/<int:hook_id>", hooks.edit_hook),
        ("GET", f"{_HOOKS}/<int:hook_id>/events", hooks.list_hook_events),
    ]
