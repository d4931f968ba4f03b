"""Every request to GitLab: python-gitlab for authentication and transport, the quota, and named errors."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic, TypeVar
from urllib.parse import urljoin, urlsplit

import gitlab
import msgspec
import requests

from coralbot.config.forges import GitLabAccess
from coralbot.forges.http import (
    DEFAULT_WAIT_SECONDS,
    OUT_OF_REACH,
    PAGE_SIZE,
    RESERVED_SHARE,
    Throttle,
    next_query,
)
from coralbot.forges.protocol import ForgeError, Intercepted, QuotaReserved, RateLimited, Refused

HOUR = 3_600
# GitLab.com's plans: Free, Premium and Ultimate. Replies show the hourly limit only once it is nearly spent.
HOURLY_BY_MINUTE_LIMIT = {100: 5_000, 1_250: 15_000, 2_000: 25_000}
BURST_SECONDS = 60
# Under a very low limit, an import still gets a page through at the start of each period.
MAX_KEPT_SHARE = 0.75


class Quota:
    """Follows the RateLimit headers, and the rate of all requests with a leaky bucket."""

    def __init__(self) -> None:
        self._limit = self._left = self._hourly_limit = 0
        self._resets_at = 0.0
        # When the requests so far would have ended, had they been sent at an import's pace.
        self._paced_until = 0.0

    def count_request(self, limit: int | None, left: int | None, resets_at: int | None) -> None:
        now = time.time()
        if limit and left is not None:
            self._limit, self._left = limit, left
            self._resets_at = min(resets_at or now + DEFAULT_WAIT_SECONDS, now + HOUR)
            self._hourly_limit = HOURLY_BY_MINUTE_LIMIT.get(limit, self._hourly_limit)
        if self._hourly_limit:
            seconds_each = HOUR / (self._hourly_limit * (1 - RESERVED_SHARE))
            self._paced_until = min(max(self._paced_until, now) + seconds_each, now + HOUR)

    def keep_reserve(self, share: float) -> None:
        wait = self._resets_at - time.time()
        if wait > 0 and self._left < self._limit * share:
            raise QuotaReserved("The rest of GitLab's quota is kept for live events", max(wait, 1))

    def before_import(self, cost: int) -> None:
        """Raise `QuotaReserved` unless this many requests would leave enough for live events."""
        if self._limit:
            self.keep_reserve(min(RESERVED_SHARE + cost / self._limit, MAX_KEPT_SHARE))
        ahead = self._paced_until - time.time()
        if ahead > BURST_SECONDS:
            raise QuotaReserved("The import is paced to stay within GitLab's hourly limit", ahead)


Shape = TypeVar("Shape")

TIMEOUT_SECONDS = 30
MAX_WAIT_SECONDS = 3_600
MAX_DETAIL_CHARACTERS = 200
# With these, GitLab refuses the token or its account, whatever was asked.
_ABOUT_THE_TOKEN = re.compile("insufficient_|Your (account|password|primary email)|Terms of Service")
_PERMISSION = re.compile(r"permissions: \[([\w :,]+)\]")


class ServerFault(ForgeError):
    """Status 500 or a query's timeout, which come in an outage and for one damaged record alike."""


class MissingPermission(ForgeError):
    """A fine-grained token lacks a permission, or a group accepts only such tokens."""


@dataclass(frozen=True)
class Page(Generic[Shape]):
    items: list[Shape]
    next_query: dict[str, str] | None
    total: int | None


class Connection(msgspec.Struct, Generic[Shape]):
    """A GraphQL list, which has a null for each item that failed."""

    nodes: tuple[Shape | None, ...] | None = None

    @property
    def present(self) -> list[Shape]:
        return [node for node in self.nodes or () if node is not None]


class _Version(msgspec.Struct):
    version: str


class _Problem(msgspec.Struct):
    message: str = ""


class _Answer(msgspec.Struct):
    data: dict[str, Any] | None = None
    errors: tuple[_Problem, ...] = ()


class Api:
    """Goes through python-gitlab's requests, since its objects lack some endpoints and keep every field."""

    def __init__(self, access: GitLabAccess, throttle: Throttle) -> None:
        self.quota = Quota()
        self._throttle = throttle
        self._headers: Mapping[str, str] = {}
        self._gitlab = gitlab.Gitlab(
            access.base_url,
            private_token=access.token.get_secret_value(),
            ssl_verify=str(access.ca_file) if access.ca_file else True,
            timeout=TIMEOUT_SECONDS,
            user_agent="coralbot",
        )
        # Its errors carry no headers, and those say how long a limit lasts.
        self._gitlab.session.hooks["response"] += [self._keep_headers, self._stay_on_site]

    def is_older_than(self, major: int, minor: int) -> bool:
        """False where the server will not tell its version."""
        return () < self._version < (major, minor)

    @cached_property
    def _version(self) -> tuple[int, ...]:
        try:
            reply = self.find("/version", _Version)
        except (MissingPermission, Intercepted):
            return ()
        return tuple(map(int, re.findall("[0-9]+", reply.version)[:2])) if reply else ()

    def get(self, path: str, shape: type[Shape], **query: object) -> Shape:
        return _decode(self._send("GET", path, query), shape)

    def find(self, path: str, shape: type[Shape], **query: object) -> Shape | None:
        """None where it does not exist or may not be seen."""
        try:
            return self.get(path, shape, **query)
        except Refused as refusal:
            if refusal.status in OUT_OF_REACH:
                return None
            raise

    def get_bytes(self, path: str, **query: object) -> bytes:
        return self._send("GET", path, query).content

    def get_page(self, path: str, shape: type[list[Shape]], **query: object) -> Page[Shape]:
        response = self._send("GET", path, query)
        return Page(
            _decode(response, shape), next_query(response.headers.get("Link", "")), self._number("X-Total")
        )

    def get_all(
        self, path: str, shape: type[list[Shape]], most: int | None = None, **query: object
    ) -> list[Shape]:
        query = {"per_page": PAGE_SIZE, **query}
        items: list[Shape] = []
        while True:
            page = self.get_page(path, shape, **query)
            items += page.items
            if not page.next_query or (most is not None and len(items) >= most):
                return items
            query |= page.next_query

    def find_all(self, path: str, shape: type[list[Shape]], **query: object) -> list[Shape]:
        """Empty where the list does not exist or may not be seen."""
        try:
            return self.get_all(path, shape, None, **query)
        except Refused as refusal:
            if refusal.status in OUT_OF_REACH:
                return []
            raise

    def write(self, verb: str, path: str, body: Mapping[str, object], shape: type[Shape]) -> Shape:
        self._throttle.before_write()
        return _decode(self._send(verb, path, {}, dict(body)), shape)

    def ask(self, query: str, shape: type[Shape], **variables: object) -> Shape | None:
        """A GraphQL query. None where this server does not have what it asks for."""
        body: dict[str, object] = {"query": query, "variables": variables}
        try:
            response = self._send("POST", f"{self._gitlab.url}/api/graphql", {}, body)
        except (Refused, Intercepted, MissingPermission):
            return None
        answer = _decode(response, _Answer)
        if any(re.search("timed? ?out", error.message, re.IGNORECASE) for error in answer.errors):
            raise ServerFault("A GraphQL query timed out on GitLab")
        # A query that does not fit the schema gets no data.
        if answer.data is None:
            return None
        try:
            return msgspec.convert(answer.data, shape)
        except msgspec.ValidationError as error:
            raise ForgeError(f"A GraphQL query got a reply that is not GitLab's: {error}") from error

    def _send(
        self, verb: str, path: str, query: dict[str, Any], body: dict[str, object] | None = None
    ) -> requests.Response:
        request = f"{verb} {urlsplit(path).path}"
        try:
            # Its waits would stall every tenant, and its retries repeat a POST that may have worked.
            return self._gitlab.http_request(verb, path, query, body, obey_rate_limit=False)
        except gitlab.exceptions.RedirectError as error:
            raise Intercepted(f"{request} was redirected. Set gitlab.url to GitLab's own address") from error
        except gitlab.GitlabError as error:
            raise self._named(request, error) from error
        except requests.exceptions.SSLError as error:
            raise ForgeError(
                f"{request} could not verify GitLab's certificate. For a private authority, name its CA file"
            ) from error
        except requests.RequestException as error:
            raise ForgeError(f"{request} got no answer from GitLab ({type(error).__name__})") from error

    def _named(self, request: str, error: gitlab.GitlabError) -> ForgeError:
        status, detail = error.response_code or 500, " ".join(str(error.error_message).split())
        message = f"{request} got {status} from GitLab: {detail[:MAX_DETAIL_CHARACTERS]}".removesuffix(": ")
        if status == 429:
            return RateLimited(message, self._wait())
        if status == 403 and b"insufficient_granular_scope" in (error.response_body or b""):
            needed = ", ".join(_PERMISSION.findall(str(error.response_body))) or "a permission"
            return MissingPermission(f"{request} needs a fine-grained GitLab token with {needed}")
        # Neither of these says whether a project is still there.
        if status == 401 or (status == 403 and _ABOUT_THE_TOKEN.search(detail)):
            return ForgeError(f"{message}. Check the token's expiry, its scope and its account")
        if status in OUT_OF_REACH and not (error.response_body or b"").startswith(b"{"):
            return Intercepted(f"{request} got a {status} that is not GitLab's")
        if status == 500:
            return ServerFault(message)
        return Refused(message, status) if status < 500 and status != 408 else ForgeError(message)

    def _wait(self) -> float:
        reset = self._number("RateLimit-Reset")
        seconds = self._number("Retry-After") or (reset - time.time() if reset else DEFAULT_WAIT_SECONDS)
        return min(max(seconds, 1), MAX_WAIT_SECONDS)

    def _number(self, header: str) -> int | None:
        value = self._headers.get(header, "")
        return int(value) if value.isdecimal() else None

    def _keep_headers(self, response: requests.Response, **options: object) -> None:
        self._headers = response.headers
        limit, left, reset = (self._number(f"RateLimit-{name}") for name in ("Limit", "Remaining", "Reset"))
        self.quota.count_request(limit, left, reset)

    def _stay_on_site(self, response: requests.Response, **options: object) -> None:
        """Another site would be asked without the token, and so say that every private project is gone."""
        target = urljoin(response.url, response.headers["Location"]) if response.is_redirect else response.url
        if self._gitlab.session.should_strip_auth(response.url, target):  # type: ignore[no-untyped-call]
            raise gitlab.exceptions.RedirectError


def _decode(response: requests.Response, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        request = f"{response.request.method} {urlsplit(response.url).path}"
        raise ForgeError(f"{request} got a reply that is not GitLab's: {error}") from error
