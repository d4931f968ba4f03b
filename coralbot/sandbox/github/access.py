"""What every endpoint shares: credentials, access checks, quotas, routes, finding a repository and paging."""

import hashlib
import math
import secrets
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache, partial
from typing import Any, ClassVar, TypeVar
from urllib.parse import urlencode

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat
from flask import Response, abort, g, jsonify, make_response, request
from flask.typing import ResponseReturnValue

from coralbot.domain import HOUR, ForgeKind
from coralbot.domain.sync import TenantStatus
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.github.issue_shapes import Shapes
from coralbot.sandbox.github.shapes import API_PATH, APP_ID, APP_SLUG, Json, iso
from coralbot.sandbox.state import Owner, Repo

MAX_JWT_SECONDS = 600
PERMISSIONS = {
    "contents": "read",
    "issues": "read",
    "members": "read",
    "metadata": "read",
    "pull_requests": "write",
}
_APP_ENDPOINTS = {
    *("get_app", "list_installations", "get_installation", "get_repo_installation", "create_token"),
    *("get_hook", "list_deliveries"),
}
PAGES = {"manifest_page", "create_page", "install_page", "pull_page"}


Item = TypeVar("Item")

REPO = "/repos/<owner>/<name>"


class GitHubBase(Sandbox):
    """The credentials and options of `GitHubSandbox`, which its endpoints read.

    An installation has its owner's id. `token` is a personal one, which can only read. Code owners are
    required by classic branch protection, or with `uses_rulesets` by a ruleset.
    """

    kind = ForgeKind.GITHUB
    api_path = API_PATH
    settings_path = ".github/coralbot.yml"

    def __init__(self) -> None:
        super().__init__(f"{APP_SLUG}[bot]")
        self.shapes = Shapes(self.url)
        self.private_key = _private_key()
        self.webhook_secret = secrets.token_hex(20)
        self.token = f"github_pat_{secrets.token_hex(18)}"
        self.uses_rulesets = False
        self.access = Access(self)

    @property
    def pem(self) -> bytes:
        return self.private_key.private_bytes(Encoding.PEM, PrivateFormat.TraditionalOpenSSL, NoEncryption())


@dataclass
class Quota:
    limit: int
    ends_at: float
    used: int = 0

    @property
    def remaining(self) -> int:
        return max(self.limit - self.used, 0)


class Access:
    """Authentication, permissions and quotas.

    An installation's token has an owner. The personal token has none, reads all and writes nothing. REST's
    quota is huge until `hourly_limits` lowers it, so that a replay need not wait.
    """

    def __init__(self, github: GitHubBase) -> None:
        self._github = github
        self._owners: dict[str, Owner] = {}
        self._quotas: dict[tuple[Owner | None, str], Quota] = {}
        self.token_expiries: dict[str, float] = {}
        self.permissions = dict(PERMISSIONS)
        # Reports say so, and GitHub's table of permissions does not.
        self.new_labels_need_issues_write = False
        self.hourly_limits = {"core": 10**9, "graphql": 5_000}
        self.enterprise_version: str | None = "3.18.0"

    @property
    def caller(self) -> Owner | None:
        owner: Owner | None = g.get("owner")
        return owner

    def quota(self, owner: Owner | None, resource: str) -> Quota:
        quota, now = self._quotas.get((owner, resource)), self._github.clock()
        if quota is None or quota.ends_at <= now:
            quota = self._quotas[owner, resource] = Quota(0, now + HOUR)
        quota.limit = self.hourly_limits[resource]
        return quota

    def describe_quota(self, resource: str) -> Json:
        quota = self.quota(self.caller, resource)
        # The sandbox's clock may be set to any time, and the caller has the real one.
        reset = math.ceil(time.time() + quota.ends_at - self._github.clock())
        return {"limit": quota.limit, "remaining": quota.remaining, "used": quota.used, "reset": reset}

    def mint(self, owner: Owner) -> Json:
        """Issue an installation token."""
        self._check_not_suspended(owner)
        wanted = (request.get_json(silent=True) or {}).get("permissions", {})
        if not wanted.keys() <= self.permissions.keys():
            abort(422, "The permissions requested are not granted to this installation.")
        token, expiry = f"ghs_{secrets.token_hex(18)}", int(time.time()) + HOUR
        self._owners[token], self.token_expiries[token] = owner, expiry
        return {"token": token, "expires_at": iso(expiry)}

    def authenticate(self) -> None:
        if request.endpoint in (*PAGES, "convert_code"):
            return
        scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
        if request.endpoint in _APP_ENDPOINTS:
            if scheme != "Bearer" or not self._is_the_apps_jwt(credential):
                abort(401, "A JSON web token could not be decoded")
            return
        is_rest = request.path.startswith(API_PATH)
        if credential != self._github.token:
            g.owner = self._owner_of(credential)
        elif is_rest and request.method != "GET":
            abort(403, "Resource not accessible by personal access token")
        g.resource = "core" if is_rest else "graphql"
        if is_rest and request.endpoint != "get_rate_limit":
            quota = self.quota(self.caller, "core")
            if not quota.remaining:
                abort(403, "API rate limit exceeded")
            quota.used += 1

    def add_headers(self, response: Response) -> Response:
        if request.method == "GET" and response.status_code == 200 and g.get("resource"):
            # An ETag holds for one token, and a 304 is free.
            signed = request.headers["Authorization"].encode() + response.get_data()
            response.set_etag(hashlib.sha256(signed).hexdigest(), weak=True)
            if request.if_none_match and response.make_conditional(request).status_code == 304:
                self.quota(self.caller, "core").used -= 1
        if self.enterprise_version:
            response.headers["X-GitHub-Enterprise-Version"] = self.enterprise_version
        if resource := g.get("resource"):
            for name, value in {**self.describe_quota(resource), "resource": resource}.items():
                response.headers[f"X-RateLimit-{name}"] = str(value)
        return response

    def need(self, permission: str) -> None:
        """Refuse an installation's request if the App lacks this permission."""
        if self.caller and permission not in self.permissions:
            abort(403, "Resource not accessible by integration")

    def can_see(self, repo: Repo) -> bool:
        is_there = self._github.state.repos.get(repo.full_name.lower()) is repo
        return is_there and (self.caller in (None, repo.owner) or not repo.is_private)

    def check_limit(self, owner: Owner) -> None:
        wait = owner.limited_until - self._github.clock()
        if wait > 0:
            body = {"message": "You have exceeded a secondary rate limit."}
            abort(make_response(body, 403, {"Retry-After": str(math.ceil(wait))}))

    def _owner_of(self, token: str) -> Owner:
        owner = self._owners.get(token)
        if (
            owner is None
            or self.token_expiries.get(token, 0) <= time.time()
            or owner.standing is TenantStatus.REMOVED
        ):
            abort(401, "Bad credentials")
        self._check_not_suspended(owner)
        self.check_limit(owner)
        return owner

    def _check_not_suspended(self, owner: Owner) -> None:
        if owner.standing is TenantStatus.SUSPENDED:
            abort(403, "This installation has been suspended")

    def _is_the_apps_jwt(self, token: str) -> bool:
        key = jwt.Key.load(self._github.private_key.public_key(), "RS256")
        try:
            claims = jwt.decode(token, key, ["RS256"], {"require": ["iat", "exp"]}, issuer=str(APP_ID))
        except jwt.InvalidTokenError:
            return False
        return bool(claims["exp"] <= time.time() + MAX_JWT_SECONDS)


@cache
def _private_key() -> rsa.RSAPrivateKey:
    """Generate one key for the whole process, since that takes longer than most tests do."""
    return rsa.generate_private_key(public_exponent=65_537, key_size=2_048)


class Endpoints:
    """A group of REST endpoints. One under `REPO` is given its repository, if the caller may use it."""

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
            view = partial(self._run, getattr(self, name))
            self._github.app.add_url_rule(API_PATH + path, name, view, methods=[verb])

    def _run(self, view: Callable[..., ResponseReturnValue], **arguments: Any) -> ResponseReturnValue:
        if "owner" in arguments:
            arguments["repo"] = self._repo(arguments.pop("owner"), arguments.pop("name"))
        return view(**arguments)

    def _repo(self, owner: str, name: str) -> Repo:
        repo = self._state.find_repo(f"{owner}/{name}")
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
