"""What every endpoint shares: tokens, rate limits, finding a project, and paging."""

import math
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn, TypeVar
from urllib.parse import unquote, urlencode

from flask import Response, abort, jsonify, make_response, redirect, request

from coralbot.sandbox.gitlab.shapes import REPORTER, Json
from coralbot.sandbox.state import Owner, Pull, Repo

if TYPE_CHECKING:
    from coralbot.sandbox.gitlab.sandbox import GitLabSandbox

Item = TypeVar("Item")

MAX_COUNTED = 10_000
MAX_OFFSET = 50_000
QUOTA_SECONDS = 60


def refuse(status: int, message: str, headers: dict[str, str] | None = None) -> NoReturn:
    abort(make_response({"message": message}, status, headers or {}))


class Gate:
    """Every token reads as the bot's account. `token` has the scope read_api; `owner_token` manages hooks."""

    def __init__(self, gitlab: "GitLabSandbox") -> None:
        self._gitlab = gitlab
        self._state = gitlab.state

    def authenticate(self) -> None:
        token = request.headers.get("PRIVATE-TOKEN")
        if token not in (self._gitlab.token, self._gitlab.bot_token, self._gitlab.owner_token):
            refuse(401, "401 Unauthorized")
        if token == self._gitlab.token and request.method != "GET" and request.endpoint != "graphql":
            abort(make_response({"error": "insufficient_scope"}, 403))

    def add_quota(self, response: Response) -> Response:
        if quota := self._gitlab.quota:
            response.headers["RateLimit-Limit"], response.headers["RateLimit-Remaining"] = map(str, quota)
            response.headers["RateLimit-Reset"] = str(self._gitlab.now() + QUOTA_SECONDS)
        return response

    def admit(self, owner: Owner) -> None:
        if (wait := owner.limited_until - self._gitlab.clock()) > 0:
            refuse(429, "Retry later", {"Retry-After": str(math.ceil(wait))})

    def project(self, id: str, level: int = REPORTER) -> Repo:
        """By id or by path. A former path is redirected for reading, and refused for writing."""
        name, repos = unquote(id).lower(), self._state.repos.values()
        repo = self._state.repos.get(name) or next((each for each in repos if str(each.id) == name), None)
        moved = repo or next((each for each in repos if name in map(str.lower, each.former_names)), None)
        held = self._gitlab.level(moved, self._state.bot) if moved else 0
        if moved is None or (moved.is_private and not held):
            refuse(404, "404 Project Not Found")
        if repo is None:
            if request.method != "GET":
                refuse(405, "Non GET methods are not allowed for moved projects")
            abort(redirect(request.full_path.replace(id, str(moved.id), 1), 301))
        self.admit(repo.owner)
        is_write = request.method != "GET"
        if (held < level and (repo.is_private or is_write)) or (repo.is_archived and is_write):
            refuse(403, "403 Forbidden")
        return repo

    def pull(self, id: str, iid: int, level: int = REPORTER) -> Pull:
        pull = self._gitlab.find(self.project(id, level), iid, is_pull=True)
        return pull if isinstance(pull, Pull) else refuse(404, "404 Not found")


def page(items: Sequence[Item], shape: Callable[[Item], Json]) -> Response:
    size = max(1, min(request.args.get("per_page", 20, type=int), 100))
    number = max(1, request.args.get("page", 1, type=int))
    start = (number - 1) * size
    if start >= MAX_OFFSET:
        refuse(405, f"Offset pagination has a maximum allowed offset of {MAX_OFFSET}")
    response = jsonify([shape(item) for item in items[start : start + size]])
    response.headers.update({"X-Page": str(number), "X-Per-Page": str(size), "X-Next-Page": ""})
    if len(items) <= MAX_COUNTED:
        response.headers["X-Total"] = str(len(items))
    if start + size < len(items):
        query = urlencode({**request.args, "page": number + 1})
        response.headers.update({"X-Next-Page": str(number + 1)})
        response.headers["Link"] = f'<{request.host_url[:-1]}{request.path}?{query}>; rel="next"'
    return response
