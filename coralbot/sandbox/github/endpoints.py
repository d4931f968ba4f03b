"""What the REST endpoints share: their routes, finding a repository, and paging."""

import math
from collections.abc import Callable, Sequence
from typing import ClassVar, TypeVar
from urllib.parse import urlencode

from flask import Response, abort, jsonify, make_response, request

from coralbot.sandbox.github.access import GitHubBase
from coralbot.sandbox.github.shapes import API_PATH, Json
from coralbot.sandbox.state import Repo

Item = TypeVar("Item")

REPO = "/repos/<owner>/<name>"


class Endpoints:
    """A group of REST endpoints."""

    routes: ClassVar[dict[str, str]]
    """The verb and path that each method answers."""

    def __init__(self, github: GitHubBase) -> None:
        self._github = github
        self._state = github.state
        self._shapes = github.shapes
        self._access = github.access

    def add_routes(self) -> None:
        for name, route in self.routes.items():
            verb, path = route.split()
            self._github.app.add_url_rule(API_PATH + path, view_func=getattr(self, name), methods=[verb])

    def _repo(self, owner: str, name: str) -> Repo:
        repo = self._access.named(f"{owner}/{name}")
        if repo is None or not self._access.can_see(repo):
            abort(404, "Not Found")
        self._access.check_limit(repo.owner)
        if repo.full_name.lower() != f"{owner}/{name}".lower():
            location = request.url.replace(f"/repos/{owner}/{name}", f"/repos/{repo.full_name}", 1)
            status = 301 if request.method == "GET" else 307
            abort(make_response({"message": "Moved Permanently"}, status, {"Location": location}))
        if request.method != "GET" and repo.is_archived:
            abort(403, "Repository was archived so is read-only.")
        if request.method != "GET" and repo.owner is not self._access.caller:
            abort(403, "Resource not accessible by integration")
        return repo


def page(items: Sequence[Item], shape: Callable[[Item], Json | None], key: str | None = None) -> Response:
    """Return the requested page of a list. With a key, the list comes inside an object."""
    size = max(1, min(request.args.get("per_page", 30, type=int), 100))
    number = max(1, request.args.get("page", 1, type=int))
    last = math.ceil(len(items) / size)
    shapes = [shape(item) for item in items[(number - 1) * size : number * size]]
    response = jsonify({"total_count": len(items), key: shapes} if key else shapes)
    pages = {"prev": number - 1, "first": 1} if number > 1 else {}
    pages |= {"next": number + 1, "last": last} if number < last else {}
    if pages:
        response.headers["Link"] = ", ".join(
            f'<{request.base_url}?{urlencode({**request.args.to_dict(), "page": each})}>; rel="{relation}"'
            for relation, each in pages.items()
        )
    return response
