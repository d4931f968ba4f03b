"""What every endpoint shares: tokens, rate limits, finding a project, and paging."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NoReturn, TypeVar
from urllib.parse import unquote, urlencode

from flask import Response, abort, g, jsonify, make_response, redirect, request

from coralbot.sandbox.gitlab.shapes import REPORTER, Json
from coralbot.sandbox.state import Owner, Pull, Repo

if TYPE_CHECKING:
    from coralbot.sandbox.gitlab.sandbox import GitLabSandbox

Item = TypeVar("Item")

MAX_COUNTED = 10_000
MAX_OFFSET = 50_000
QUOTA_SECONDS = 60
# GitLab.com's limits on requests, by the seconds in their period.
FREE, PREMIUM = {60: 100, 3_600: 5_000}, {60: 1_250, 3_600: 15_000}


def refuse(status: int, message: str, headers: dict[str, str] | None = None) -> NoReturn:
    abort(make_response({"message": message}, status, headers or {}))


class Gate:
    """Every token reads as the bot's account. `token` has the scope read_api; `owner_token` manages hooks."""

    def __init__(self, gitlab: "GitLabSandbox") -> None:
        self._gitlab = gitlab
        self._state = gitlab.state
        self._used: Counter[tuple[int, int]] = Counter()

    def authenticate(self) -> None:
        token = request.headers.get("PRIVATE-TOKEN")
        if token not in (self._gitlab.token, self._gitlab.bot_token, self._gitlab.owner_token):
            refuse(401, "401 Unauthorized")
        if token == self._gitlab.token and request.method != "GET" and request.endpoint != "graphql":
            abort(make_response({"error": "insufficient_scope"}, 403))

    def count_request(self) -> None:
        """Each of the plan's limits has fixed periods, and a reply tells of the one with least left."""
        now, periods = self._gitlab.now(), []
        for seconds, limit in self._gitlab.plan.items():
            resets_at = (now // seconds + 1) * seconds
            self._used[seconds, resets_at] += 1
            periods.append((limit - self._used[seconds, resets_at], limit, resets_at))
        if quota := self._gitlab.quota:
            periods.append((quota[1], quota[0], now + QUOTA_SECONDS))
        g.quota = min(periods, default=None)
        if waits := [resets_at - now for left, _, resets_at in periods if left < 0]:
            refuse(429, "Retry later", {"Retry-After": str(max(waits))})

    def add_quota(self, response: Response) -> Response:
        if quota := g.get("quota"):
            for name, value in zip(("Remaining", "Limit", "Reset"), quota, strict=True):
                response.headers[f"RateLimit-{name}"] = str(max(value, 0))
        return response

    def admit(self, owner: Owner) -> None:
        self.admit_token(owner)
        if (wait := owner.limited_until - self._gitlab.clock()) > 0:
            refuse(429, "Retry later", {"Retry-After": str(math.ceil(wait))})

    def admit_token(self, owner: Owner) -> None:
        if owner in self._gitlab.barring_address:
            refuse(403, "403 Forbidden")
        if owner in self._gitlab.barring_legacy_tokens and not self._gitlab.is_token_fine_grained:
            needs = (
                "a fine-grained personal access token with the following project permissions: [Project: Read]"
            )
            description = f"Access denied: This operation requires {needs}."
            abort(
                make_response({"error": "insufficient_granular_scope", "error_description": description}, 403)
            )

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
