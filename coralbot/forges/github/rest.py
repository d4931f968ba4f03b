"""Every request to GitHub: shared connections, tokens, PyGithub's transport, and named errors."""

import re
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlencode, urlsplit

import msgspec
import requests
from github import Auth, Github, GithubException, RateLimitExceededException
from github.Requester import Requester

from coralbot.forges.errors import ForgeError, Intercepted, QuotaReserved, RateLimited, Refused
from coralbot.forges.github import schemas
from coralbot.forges.http import (
    DEFAULT_WAIT_SECONDS,
    OUT_OF_REACH,
    PAGE_SIZE,
    Shape,
    header_number,
    ignore_refusal,
    next_query,
    seconds_until,
)

# A token is renewed this long before it expires.
RENEWAL_SECONDS = 60


Query = Mapping[str, str | int]
Body = Mapping[str, object]

# GitHub allows 100 at once.
MAX_CONCURRENT_REQUESTS = 80
MOVED = "Moved Permanently"
# GitHub ends a query that runs too long with one of these, or breaks off its reply.
_TIMEOUT_STATUSES = (500, 502, 503, 504)
_NO_DIFF = re.compile(r"diff is taking too long|\bnot_available\b")


class _Credential(Auth.Auth):
    """The token of the request that is using a connection. PyGithub keeps it out of its log."""

    token_type = "Bearer"
    token = ""

    def authentication(self, headers: dict[str, str]) -> None:
        if self.token:
            super().authentication(headers)


class Connections:
    """A pool of PyGithub's requesters, each of which can serve only one thread at a time.

    It grows to the number of requests in flight, however many tenants there are.
    """

    def __init__(self, api_url: str, ca_file: Path | None) -> None:
        self.api_url = api_url.rstrip("/")
        self._verify = str(ca_file) if ca_file else True
        self._idle = [self._connect()]
        self.graphql_url = self._idle[0][0].graphql_url

    def send(
        self, token: str, verb: str, url: str, headers: dict[str, str], body: Mapping[str, object] | None
    ) -> tuple[dict[str, Any], Any]:
        """Send one request, and return the reply's headers and data."""
        try:
            requester, credential = self._idle.pop()
        except IndexError:
            requester, credential = self._connect()
        credential.token = token
        try:
            return requester.requestJsonAndCheck(verb, url, headers=headers, input=body)
        finally:
            self._idle.append((requester, credential))

    def _connect(self) -> tuple[Requester, _Credential]:
        credential = _Credential()
        github = Github(
            auth=credential,
            base_url=self.api_url,
            user_agent="coralbot",
            verify=self._verify,
            # PyGithub's retries repeat a POST that may have worked. The queue looks before it retries.
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        )
        return github.requester, credential


class InstallationToken:
    """An installation's token. One thread renews it while the others wait."""

    def __init__(self, create: Callable[[], schemas.Token]) -> None:
        self._create = create
        self._lock = threading.Lock()
        self._token: schemas.Token | None = None

    def __call__(self) -> str:
        with self._lock:
            token = self._token
            if token is None or token.expires_at.timestamp() - RENEWAL_SECONDS < time.time():
                token = self._token = self._create()
            return token.token

    def discard(self) -> None:
        self._token = None


class TimedOut(ForgeError):
    """GitHub gave up on a request, which may have asked for too much."""


class DiffUnavailable(Refused):
    """GitHub will not make a diff. It says so with a 422, a 500 or a 503."""


class Incomplete(ForgeError):
    """GraphQL answered with errors, and with part of the data at best."""


class Rest:
    """The HTTP client of one token. It bypasses PyGithub's objects, which make hidden requests."""

    def __init__(self, connections: Connections, token: Callable[[], str]) -> None:
        self._connections = connections
        self._token = token
        self._in_flight = threading.Semaphore(MAX_CONCURRENT_REQUESTS)
        self._quotas: dict[str, schemas.Quota] = {}
        self.is_enterprise_server = False

    def get(self, path: str, shape: type[Shape], query: Query | None = None) -> Shape:
        return self._request("GET", f"{path}?{urlencode(query)}" if query else path, shape)[0]

    def find(self, path: str, shape: type[Shape], query: Query | None = None) -> Shape | None:
        """Like `get`, but return None if the thing does not exist or is hidden from the token."""
        with ignore_refusal(404):
            return self.get(path, shape, query)
        return None

    def pages(self, path: str, shape: type[Shape], query: Query | None = None) -> Iterator[Shape]:
        query = {**(query or {}), "per_page": PAGE_SIZE}
        while query:
            page, headers = self._request("GET", f"{path}?{urlencode(query)}", shape)
            yield page
            query = next_query(headers.get("link", ""))

    def get_all(self, path: str, shape: type[list[Shape]], query: Query | None = None) -> list[Shape]:
        return [item for page in self.pages(path, shape, query) for item in page]

    def get_all_if_changed(
        self, path: str, shape: type[list[Shape]], query: Query, etag: str
    ) -> tuple[list[Shape] | None, str]:
        """Return the items and their first page's ETag. If that is still `etag`, the items are None."""
        url = f"{path}?{urlencode({**query, 'per_page': PAGE_SIZE})}"
        shape_or_none: Any = shape | None if etag else shape
        items, headers = self._request("GET", url, shape_or_none, etag=etag)
        if items is None:
            return None, etag
        if more := next_query(headers.get("link", "")):
            items += self.get_all(path, shape, more)
        return items, headers.get("etag", "")

    def write(self, verb: str, path: str, body: Body, shape: type[Shape]) -> Shape:
        return self._request(verb, path, shape, body)[0]

    def graphql(self, query: str, variables: Mapping[str, object]) -> schemas.GraphQLReply:
        """Run a query, and leave its errors to the caller, except a rate limit (sent with status 200)."""
        body = {"query": query, "variables": variables}
        answer, headers = self._request("POST", self._connections.graphql_url, schemas.GraphQLReply, body)
        for error in answer.errors or ([] if answer.data else [schemas.GraphQLError(answer.message)]):
            is_limit = error.type.startswith("RATE_LIMIT") or _is_about_a_limit(error.message)
            if is_limit or "retry-after" in headers:
                message = f"GitHub is limiting GraphQL requests: {error.message}"
                raise RateLimited(message, _stated_wait(headers) or DEFAULT_WAIT_SECONDS)
        return answer

    def query(
        self, query: str, variables: Mapping[str, object], may_be_hidden: Collection[str] = ()
    ) -> dict[str, Any]:
        """Run a query and return its data, or raise `Incomplete`."""
        return data_of(self.graphql(query, variables), may_be_hidden)

    def keep_reserve(self, resource: str, share: float) -> None:
        """Raise if, by the last reply, less than this share of the "core" or "graphql" quota is left."""
        quota = self._quotas.get(resource)
        if quota and quota.remaining < share * quota.limit and quota.reset > time.time():
            message = f"The last {quota.remaining:,} of GitHub's hourly quota are kept for live events"
            raise QuotaReserved(message, seconds_until(quota.reset))

    def refresh_quotas(self) -> None:
        """Ask what is left of each quota, which costs none of it."""
        quotas = self.find("/rate_limit", schemas.Quotas)
        self._quotas = quotas.resources if quotas else {}

    def _request(
        self, verb: str, url: str, shape: type[Shape], body: Body | None = None, etag: str = ""
    ) -> tuple[Shape, dict[str, Any]]:
        request = f"{verb} {urlsplit(url).path}"
        send, api_url, token = self._connections.send, self._connections.api_url, self._token()
        try:
            with self._in_flight:
                headers, data = send(token, verb, url, {"If-None-Match": etag} if etag else {}, body)
            # PyGithub follows a renamed repository for a read, but not the 307 that a write gets.
            if headers.get("location", "").startswith(f"{api_url}/") and _message_in(data) == MOVED:
                headers, data = send(token, verb, headers["location"], {}, body)
            self._read_headers(headers)
            return msgspec.convert(data, shape), headers
        except GithubException as error:
            if error.status == 401 and isinstance(self._token, InstallationToken):
                self._token.discard()
            raise _to_forge_error(request, error) from error
        except requests.RequestException as error:
            # Its text may quote the token's header.
            raise _connection_error(request, error) from None
        # The last two are how PyGithub refuses a redirect or a link to another host.
        except (msgspec.ValidationError, ValueError, RuntimeError, AssertionError) as error:
            raise ForgeError(f"{request} got a reply that is not GitHub's: {error}") from error

    def _read_headers(self, headers: Mapping[str, str]) -> None:
        self.is_enterprise_server |= "x-github-enterprise-version" in headers
        # GitHub has sent these as "2499.0".
        figures = {name: headers.get(f"x-ratelimit-{name}") for name in ("limit", "remaining", "reset")}
        with suppress(msgspec.ValidationError):
            quota = msgspec.convert(figures, schemas.Quota, strict=False)
            self._quotas[headers.get("x-ratelimit-resource", "core")] = quota


def data_of(answer: schemas.GraphQLReply, may_be_hidden: Collection[str] = ()) -> dict[str, Any]:
    """Return the data, or raise `Incomplete`. Fields in `may_be_hidden` may be gone or forbidden."""
    errors = [
        error.message
        for error in answer.errors
        if error.type not in ("NOT_FOUND", "FORBIDDEN")
        or not any(step in may_be_hidden for step in error.path or [])
    ]
    if errors or not answer.data:
        raise Incomplete(f"GitHub's GraphQL API failed: {errors[0] if errors else 'it gave no data'}")
    return answer.data


def _stated_wait(headers: Mapping[str, str]) -> float | None:
    if (wait := header_number(headers, "retry-after")) is not None:
        return max(wait, 1)
    if headers.get("x-ratelimit-remaining") in ("0", "0.0") and "x-ratelimit-reset" in headers:
        return seconds_until(float(headers["x-ratelimit-reset"]))
    return None


def _is_about_a_limit(message: str) -> bool:
    # An error may also quote a name from the query, but no name has a space.
    return "rate limit" in message.lower()


def _connection_error(request: str, error: requests.RequestException) -> ForgeError:
    message = f"{request} got no answer from GitHub ({type(error).__name__})"
    if isinstance(error, requests.exceptions.SSLError):
        return ForgeError(f"{message}. If a private CA signed its certificate, set ca_file")
    is_timeout = isinstance(error, requests.ReadTimeout | requests.exceptions.ChunkedEncodingError)
    return TimedOut(message) if is_timeout else ForgeError(message)


def _message_in(data: object) -> str:
    return str(data.get("message", "")) if isinstance(data, dict) else ""


def _to_forge_error(request: str, error: GithubException) -> ForgeError:
    detail = _message_in(error.data)
    message = f"{request} got {error.status} from GitHub: {detail}".removesuffix(": ")
    headers = error.headers or {}
    wait = _stated_wait(headers)
    is_limit = (
        error.status == 429 or isinstance(error, RateLimitExceededException) or _is_about_a_limit(detail)
    )
    if is_limit or "retry-after" in headers or (wait and error.status == 403):
        return RateLimited(message, wait or DEFAULT_WAIT_SECONDS)
    if error.status >= 500 and _NO_DIFF.search(str(error.data)):
        return DiffUnavailable(message, error.status)
    if error.status == 401:
        advice = "check the token, or the App's id and key, and this machine's clock"
        return ForgeError(f"{message}. If this lasts, {advice}")
    if error.status in OUT_OF_REACH and not detail:
        return Intercepted(f"{request} got a {error.status} that is not GitHub's")
    if error.status in _TIMEOUT_STATUSES:
        return TimedOut(message)
    return Refused(message, error.status) if error.status < 500 else ForgeError(message)
