"""Every request to GitLab: python-gitlab for authentication and transport, the quota, and named errors."""

import re
import threading
import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Generic
from urllib.parse import urljoin, urlsplit

import gitlab
import msgspec
import requests
from requests.adapters import HTTPAdapter

from coralbot.config.forges import GitLabAccess
from coralbot.domain import HOUR
from coralbot.forges.errors import ForgeError, Intercepted, QuotaReserved, RateLimited, Refused
from coralbot.forges.http import (
    DEFAULT_WAIT_SECONDS,
    OUT_OF_REACH,
    PAGE_SIZE,
    RESERVED_SHARE,
    Shape,
    Throttle,
    header_number,
    ignore_refusal,
    next_query,
    seconds_until,
)

# GitLab.com's plans: Free, Premium and Ultimate. Replies show the hourly limit only once it is nearly spent.
HOURLY_BY_MINUTE_LIMIT = {100: 5_000, 1_250: 15_000, 2_000: 25_000}
BURST_SECONDS = 60
# Under a very low limit, an import still gets a page through at the start of each period.
MAX_RESERVED_SHARE = 0.75
TIMEOUT_SECONDS = 30
MAX_IDLE_CONNECTIONS = 100
MAX_WAIT_SECONDS = HOUR
MAX_DETAIL_CHARACTERS = 200
# With these, GitLab refuses the token or its account, whatever was asked.
_ABOUT_THE_TOKEN = re.compile("insufficient_|Your (account|password|primary email)|Terms of Service")
_PERMISSION = re.compile(r"permissions: \[([\w :,]+)\]")


class Quota:
    """The remaining request quota, tracked by the RateLimit headers and a leaky bucket."""

    def __init__(self) -> None:
        self._limit = self._left = self._hourly_limit = 0
        self._resets_at = 0.0
        # When the requests so far would have ended, had they been sent at an import's pace.
        self._paced_until = 0.0
        self._lock = threading.Lock()

    def count_request(self, limit: int | None, left: int | None, resets_at: int | None) -> None:
        now = time.time()
        if limit and left is not None:
            self._limit, self._left = limit, left
            self._resets_at = min(resets_at or now + DEFAULT_WAIT_SECONDS, now + HOUR)
            self._hourly_limit = HOURLY_BY_MINUTE_LIMIT.get(limit, self._hourly_limit)
        if self._hourly_limit:
            seconds_each = HOUR / (self._hourly_limit * (1 - RESERVED_SHARE))
            with self._lock:
                self._paced_until = min(max(self._paced_until, now) + seconds_each, now + HOUR)

    def keep_reserve(self, share: float) -> None:
        wait = self._resets_at - time.time()
        if wait > 0 and self._left < self._limit * share:
            raise QuotaReserved("The rest of GitLab's quota is kept for live events", max(wait, 1))

    def before_import(self, cost: int) -> None:
        """Raise `QuotaReserved` unless this many requests would leave enough for live events."""
        if self._limit:
            self.keep_reserve(min(RESERVED_SHARE + cost / self._limit, MAX_RESERVED_SHARE))
        ahead = self._paced_until - time.time()
        if ahead > BURST_SECONDS:
            raise QuotaReserved("The import is paced to stay within GitLab's hourly limit", ahead)


class ServerError(ForgeError):
    """Status 500 or a query's timeout, which come in an outage and for one damaged record alike."""


class MissingPermission(ForgeError):
    """A fine-grained token lacks a permission, or a group accepts only such tokens."""


@dataclass(frozen=True)
class Page(Generic[Shape]):
    """One page of a REST list."""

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


class _GraphQLError(msgspec.Struct):
    message: str = ""


class _Answer(msgspec.Struct):
    data: dict[str, Any] | None = None
    errors: tuple[_GraphQLError, ...] = ()


class Api:
    """The HTTP client of one token. It bypasses python-gitlab's objects, which lack some endpoints."""

    def __init__(self, access: GitLabAccess, throttle: Throttle) -> None:
        self.quota = Quota()
        self.throttle = throttle
        self._last_reply = threading.local()
        self._gitlab = gitlab.Gitlab(
            access.base_url,
            private_token=access.token.get_secret_value(),
            ssl_verify=str(access.ca_file) if access.ca_file else True,
            timeout=TIMEOUT_SECONDS,
            user_agent="coralbot",
        )
        self._gitlab.session.mount(access.base_url, HTTPAdapter(pool_maxsize=MAX_IDLE_CONNECTIONS))
        # Its errors carry no headers, and those say how long a limit lasts.
        self._gitlab.session.hooks["response"] += [self._keep_headers, self._stay_on_site]

    def is_older_than(self, major: int, minor: int) -> bool:
        """Whether the server is older than this version. False if it does not give its version."""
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
        """Like `get`, but return None if the thing does not exist or is hidden from the token."""
        with ignore_refusal(*OUT_OF_REACH):
            return self.get(path, shape, **query)
        return None

    def get_bytes(self, path: str, **query: object) -> bytes:
        return self._send("GET", path, query).content

    def get_page(self, path: str, shape: type[list[Shape]], **query: object) -> Page[Shape]:
        response = self._send("GET", path, query)
        total = header_number(response.headers, "X-Total")
        return Page(_decode(response, shape), next_query(response.headers.get("Link", "")), total)

    def get_all(
        self, path: str, shape: type[list[Shape]], limit: int | None = None, **query: object
    ) -> list[Shape]:
        query = {"per_page": PAGE_SIZE, **query}
        items: list[Shape] = []
        while True:
            page = self.get_page(path, shape, **query)
            items += page.items
            if not page.next_query or (limit is not None and len(items) >= limit):
                return items
            query |= page.next_query

    def find_all(self, path: str, shape: type[list[Shape]], **query: object) -> list[Shape]:
        """Like `get_all`, but return an empty list if it does not exist or is hidden from the token."""
        with ignore_refusal(*OUT_OF_REACH):
            return self.get_all(path, shape, None, **query)
        return []

    def write(self, verb: str, path: str, body: Mapping[str, object], shape: type[Shape]) -> Shape:
        self.throttle.before_write()
        return _decode(self._send(verb, path, {}, dict(body)), shape)

    def graphql(self, query: str, shape: type[Shape], *path: str, **variables: object) -> Shape | None:
        """Run a GraphQL query, and return its data or the field at `path` within it.

        Return None if this server does not support the query, or if that field is null.
        """
        body: dict[str, object] = {"query": query, "variables": variables}
        try:
            response = self._send("POST", f"{self._gitlab.url}/api/graphql", {}, body)
        except (Refused, Intercepted, MissingPermission):
            return None
        answer = _decode(response, _Answer)
        if any(re.search("timed? ?out", error.message, re.IGNORECASE) for error in answer.errors):
            raise ServerError("A GraphQL query timed out on GitLab")
        # A query that does not fit the schema gets no data.
        data = answer.data
        for name in path:
            data = data.get(name) if isinstance(data, dict) else None
        try:
            return None if data is None else msgspec.convert(data, shape)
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
            raise self._to_forge_error(request, error) from error
        except requests.exceptions.SSLError as error:
            raise ForgeError(
                f"{request} could not verify GitLab's certificate. For a private CA, name its CA file"
            ) from error
        except requests.RequestException as error:
            raise ForgeError(f"{request} got no answer from GitLab ({type(error).__name__})") from error

    def _to_forge_error(self, request: str, error: gitlab.GitlabError) -> ForgeError:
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
            return ServerError(message)
        return Refused(message, status) if status < 500 and status != 408 else ForgeError(message)

    def _wait(self) -> float:
        retry_after = header_number(self._last_reply.headers, "Retry-After")
        reset = header_number(self._last_reply.headers, "RateLimit-Reset")
        return min(retry_after or (seconds_until(reset) if reset else DEFAULT_WAIT_SECONDS), MAX_WAIT_SECONDS)

    def _keep_headers(self, response: requests.Response, **options: object) -> None:
        self._last_reply.headers = response.headers
        names = ("RateLimit-Limit", "RateLimit-Remaining", "RateLimit-Reset")
        self.quota.count_request(*(header_number(response.headers, name) for name in names))

    def _stay_on_site(self, response: requests.Response, **options: object) -> None:
        """Refuse a redirect to another site, which without the token would report private projects gone."""
        target = urljoin(response.url, response.headers["Location"]) if response.is_redirect else response.url
        if self._gitlab.session.should_strip_auth(response.url, target):  # type: ignore[no-untyped-call]
            raise gitlab.exceptions.RedirectError


def _decode(response: requests.Response, shape: type[Shape]) -> Shape:
    try:
        return msgspec.json.decode(response.content, type=shape)
    except (msgspec.DecodeError, UnicodeDecodeError) as error:
        request = f"{response.request.method} {urlsplit(response.url).path}"
        raise ForgeError(f"{request} got a reply that is not GitLab's: {error}") from error
