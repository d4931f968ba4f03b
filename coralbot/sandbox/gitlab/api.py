"""The endpoints that the bot uses."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from flask.typing import ResponseReturnValue
from werkzeug.exceptions import MethodNotAllowed, NotFound

from coralbot.sandbox.gitlab.access import Gate
from coralbot.sandbox.gitlab.graphql import GraphQL
from coralbot.sandbox.gitlab.hooks_api import HooksApi
from coralbot.sandbox.gitlab.reads import Reads
from coralbot.sandbox.gitlab.writes import Writes

if TYPE_CHECKING:
    from coralbot.sandbox.gitlab.sandbox import GitLabSandbox

_PROJECT = "/projects/<id>"
_MERGE = f"{_PROJECT}/merge_requests/<int:iid>"
_HOOKS = "/<any(projects, groups):kind>/<id>/hooks"


def add_routes(gitlab: "GitLabSandbox") -> None:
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
        """A project's or a file's path is one part of the URL, with its slashes escaped."""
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
        ("POST", f"{_MERGE}/notes/<int:note_id>/award_emoji", writes.award_emoji),
        ("GET", "/personal_access_tokens/self", hooks.get_token),
        ("GET", "/groups/<id>/projects", reads.list_group_projects),
        ("GET", "/groups/<id>/epics", hooks.list_epics),
        ("GET", _HOOKS, hooks.list_hooks),
        ("POST", _HOOKS, hooks.create_hook),
        ("PUT", f"{_HOOKS}/<int:hook_id>", hooks.edit_hook),
        ("GET", f"{_HOOKS}/<int:hook_id>/events", hooks.list_hook_events),
    ]
