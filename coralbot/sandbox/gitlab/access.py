"""What every endpoint shares: the sandbox's options, tokens, rate limits, finding a project, and paging."""

import base64
import math
import secrets
import ssl
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, TypeVar
from urllib.parse import unquote, urlencode

from flask import Response, abort, g, jsonify, make_response, redirect, request

from coralbot.domain import HOUR, ForgeKind
from coralbot.domain.sync import TenantStatus
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.state import Comment, Issue, Owner, Pull, Repo, Review, User

Item = TypeVar("Item")
Json = dict[str, Any]

GUEST, REPORTER, DEVELOPER, MAINTAINER, OWNER = 10, 20, 30, 40, 50
SUB_PATH = "/gitlab"
_LEVEL_OF_THE_BOT = {TenantStatus.ACTIVE: DEVELOPER, TenantStatus.SUSPENDED: GUEST, TenantStatus.REMOVED: 0}

MAX_COUNTED = 10_000
MAX_OFFSET = 50_000
QUOTA_SECONDS = 60
# GitLab.com's limits on requests, by the seconds in their period.
FREE, PREMIUM = {60: 100, HOUR: 5_000}, {60: 1_250, HOUR: 15_000}


class GitLabBase(Sandbox):
    """The credentials, options and extra state of `GitLabSandbox`, which its endpoints read.

    A suspended owner has made the bot a guest. With `tls`, it is served over HTTPS.
    `roles` overrides a member's access level. `quick_actions` are the lines that the bot's notes ran.
    `plan` holds limits that requests count against, and `quota` a fixed limit and what is left of it.
    `invited` are members through a private group that a project has invited. The owners in
    `barring_address` have an IP allow-list without the bot. `epics` are kept by their reference.
    """

    kind = ForgeKind.GITLAB
    api_path = f"{SUB_PATH}/api/v4"
    settings_path = ".gitlab/coralbot.yml"

    def __init__(self, bot_login: str, tls: ssl.SSLContext | None) -> None:
        super().__init__(bot_login)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
            self._server.ssl_context = tls
            self.url = self.url.replace("http:", "https:")
        self.site_url = self.url + SUB_PATH
        self.token = f"glpat-{secrets.token_hex(10)}"
        self.bot_token = f"glpat-{secrets.token_hex(10)}"
        self.owner_token = f"glpat-{secrets.token_hex(10)}"
        self.token_expires_at: str | None = None
        self.webhook_secret = secrets.token_hex(20)
        self.signing_token = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        self.is_free_tier = False
        self.version = (19, 2)
        self.has_hierarchy = True
        self.has_joined_groups = True
        self.is_token_fine_grained = False
        self.barring_address: set[Owner] = set()
        self.barring_legacy_tokens: set[Owner] = set()
        self.invited: set[tuple[Repo, User]] = set()
        self.epics: dict[str, Issue] = {}
        self.plan: dict[int, int] = {}
        self.quota: tuple[int, int] | None = None
        self.roles: dict[tuple[Repo, User], int] = {}
        self.quick_actions: list[str] = []
        self.confidential: set[Comment | Issue] = set()
        self.wiped_approvals: set[Review] = set()
        self.group_ids: dict[str, int] = defaultdict(self.state.new_id)

    def url_of(self, pull: Pull) -> str:
        return f"{self.site_url}/{pull.repo.full_name}/-/merge_requests/{pull.number}"

    def level_in_group(self, owner: Owner, user: User) -> int:
        return _LEVEL_OF_THE_BOT[owner.standing] if user is self.state.bot else 0

    def level(self, repo: Repo, user: User) -> int:
        can_write = user in repo.collaborators or (repo, user) in self.invited
        usual = DEVELOPER if can_write else REPORTER if user in repo.readers else 0
        return self.roles.get((repo, user), usual or self.level_in_group(repo.owner, user))

    def find(self, repo: Repo, number: int, is_pull: bool) -> Issue | None:
        """Find an issue or a merge request. If both have the number, the issue is kept under its negative."""
        found = (repo.issues.get(key) for key in (number, -number))
        return next((x for x in found if x and isinstance(x, Pull) == is_pull and not x.is_deleted), None)


def refuse(status: int, message: str, headers: dict[str, str] | None = None) -> NoReturn:
    abort(make_response({"message": message}, status, headers or {}))


class Gate:
    """The checks on each request.

    Every token reads as the bot's account. `token` has the scope read_api; `owner_token` manages hooks.
    """

    def __init__(self, gitlab: GitLabBase) -> None:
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
        """Count the request against each of the plan's limits, and report the one with least left."""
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
            description = (
                "Access denied: This operation requires a fine-grained personal access token "
                "with the following project permissions: [Project: Read]."
            )
            body = {"error": "insufficient_granular_scope", "error_description": description}
            abort(make_response(body, 403))

    def project(self, id: str, level: int = REPORTER) -> Repo:
        """Find a project by id or path. A former path is redirected for reading, and refused for writing."""
        name, repos = unquote(id).lower(), self._state.repos.values()
        repo = self._state.repos.get(name) or next((each for each in repos if str(each.id) == name), None)
        moved = repo or self._state.find_repo(name)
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
    """Return the requested page of a list, with GitLab's paging headers."""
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
