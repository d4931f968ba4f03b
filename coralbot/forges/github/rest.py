"""Every request to GitHub: PyGithub for authentication and transport, and named errors."""

import re
import time
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import urlencode, urlsplit

import msgspec
import requests
from github import Auth, Github, GithubException, RateLimitExceededException
from github.Requester import Requester

from coralbot.forges.github import schemas
from coralbot.forges.http import DEFAULT_WAIT_SECONDS, OUT_OF_REACH, PAGE_SIZE, next_query
from coralbot.forges.protocol import ForgeError, Intercepted, QuotaReserved, RateLimited, Refused

Shape = TypeVar("Shape")
Query = Mapping[str, str | int]

MOVED = "Moved Permanently"
# GitHub ends a query that runs too long with one of these, or breaks off its reply.
_TIMEOUT_STATUSES = (500, 502, 503, 504)
_NO_DIFF = re.compile(r"diff is taking too long|\bnot_available\b")


class TimedOut(ForgeError):
    """GitHub gave up on a request, which may have asked for too much."""


class DiffUnavailable(Refused):
    """GitHub will not make a diff. It says so with a 422, a 500 or a 503."""


class Incomplete(ForgeError):
    """GraphQL answered with errors, and with part of the data at best."""


class Rest:
    """Goes through PyGithub's requester, since its objects make hidden requests for absent fields."""

    def __init__(self, api_url: str, new_auth: Callable[[], Auth.Auth | None], ca_file: Path | None) -> None:
        self._api_url = api_url.rstrip("/")
        self._new_auth = new_auth
        self._verify = str(ca_file) if ca_file else True
        self._requester = self._connect()
        self._quotas: dict[str, schemas.Quota] = {}
        self.is_enterprise_server = False

    def get(self, path: str, shape: type[Shape], query: Query | None = None) -> Shape:
        return self._request("GET", f"{path}?{urlencode(query)}" if query else path, shape)[0]

    def find(self, path: str, shape: type[Shape], query: Query | None = None) -> Shape | None:
        """None where there is no such thing, or the token may not know of it."""
        try:
            return self.get(path, shape, query)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise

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
        """The items and their first page's ETag. None if that is still `etag`, which costs no quota."""
        url = f"{path}?{urlencode({**query, 'per_page': PAGE_SIZE})}"
        shape_or_none: Any = shape | None if etag else shape
        items, headers = self._request("GET", url, shape_or_none, etag=etag)
        if items is None:
            return None, etag
        if more := next_query(headers.get("link", "")):
            items += self.get_all(path, shape, more)
        return items, headers.get("etag", "")

    def write(self, verb: str, path: str, body: Mapping[str, object], shape: type[Shape]) -> Shape:
        return self._request(verb, path, shape, body)[0]

    def graphql(self, query: str, variables: Mapping[str, object]) -> schemas.Answer:
        """Its errors are left to the caller, but for a rate limit, which comes with status 200."""
        body = {"query": query, "variables": variables}
        answer, headers = self._request("POST", self._requester.graphql_url, schemas.Answer, body)
        for fault in answer.errors or ([] if answer.data else [schemas.Fault(answer.message)]):
            is_limit = fault.type.startswith("RATE_LIMIT") or _is_about_a_limit(fault.message)
            if is_limit or "retry-after" in headers:
                message = f"GitHub is limiting GraphQL requests: {fault.message}"
                raise RateLimited(message, _stated_wait(headers) or DEFAULT_WAIT_SECONDS)
        return answer

    def query(
        self, query: str, variables: Mapping[str, object], may_be_unseen: Collection[str] = ()
    ) -> dict[str, Any]:
        return data_of(self.graphql(query, variables), may_be_unseen)

    def keep_reserve(self, resource: str, share: float) -> None:
        """Raise if, by the last reply, less than this share of the "core" or "graphql" quota is left."""
        quota = self._quotas.get(resource)
        if quota and quota.remaining < share * quota.limit and quota.reset > time.time():
            message = f"The last {quota.remaining:,} of GitHub's hourly quota are kept for live events"
            raise QuotaReserved(message, _seconds_until(quota.reset))

    def refresh_quotas(self) -> None:
        """Ask what is left of each quota, which costs none of it."""
        quotas = self.find("/rate_limit", schemas.Quotas)
        self._quotas = quotas.resources if quotas else {}

    def _connect(self) -> Requester:
        return Github(
            auth=self._new_auth(),
            base_url=self._api_url,
            user_agent="coralbot",
            verify=self._verify,
            # PyGithub's retries repeat a POST that may have worked. The queue looks before it retries.
            retry=None,
            seconds_between_requests=None,
            seconds_between_writes=None,
        ).requester

    def _request(
        self,
        verb: str,
        url: str,
        shape: type[Shape],
        body: Mapping[str, object] | None = None,
        etag: str = "",
    ) -> tuple[Shape, dict[str, Any]]:
        request = f"{verb} {urlsplit(url).path}"
        try:
            self._renew_token()
            condition = {"If-None-Match": etag} if etag else None
            headers, data = self._requester.requestJsonAndCheck(verb, url, headers=condition, input=body)
            # PyGithub follows a renamed repository for a read, but not the 307 that a write gets.
            if headers.get("location", "").startswith(f"{self._api_url}/") and _message_in(data) == MOVED:
                headers, data = self._requester.requestJsonAndCheck(verb, headers["location"], input=body)
            self._take_note(headers)
            return msgspec.convert(data, shape), headers
        except GithubException as error:
            if error.status == 401:
                # PyGithub would reuse a revoked token until its hour is up.
                self._requester = self._connect()
            raise _named(request, error) from error
        except requests.RequestException as error:
            # Its text may quote the token's header.
            raise _unanswered(request, error) from None
        # The last two are how PyGithub refuses a redirect or a link to another host.
        except (msgspec.ValidationError, ValueError, RuntimeError, AssertionError) as error:
            raise ForgeError(f"{request} got a reply that is not GitHub's: {error}") from error

    def _renew_token(self) -> None:
        """Apart from the request, so that a missing installation never passes for a missing file."""
        auth = self._requester.auth
        try:
            _ = isinstance(auth, Auth.AppInstallationAuth) and auth.token
        except GithubException as error:
            if error.status == 404:
                raise Refused("GitHub gave no token: the App is not installed there", 403) from error
            raise

    def _take_note(self, headers: Mapping[str, str]) -> None:
        self.is_enterprise_server |= "x-github-enterprise-version" in headers
        # GitHub has sent these as "2499.0".
        figures = {name: headers.get(f"x-ratelimit-{name}") for name in ("limit", "remaining", "reset")}
        with suppress(msgspec.ValidationError):
            quota = msgspec.convert(figures, schemas.Quota, strict=False)
            self._quotas[headers.get("x-ratelimit-resource", "core")] = quota


def data_of(answer: schemas.Answer, may_be_unseen: Collection[str] = ()) -> dict[str, Any]:
    """The data of a whole answer. Under the fields in `may_be_unseen`, what is gone or forbidden is null."""
    faults = [
        fault.message
        for fault in answer.errors
        if fault.type not in ("NOT_FOUND", "FORBIDDEN")
        or not any(step in may_be_unseen for step in fault.path or [])
    ]
    if faults or not answer.data:
        raise Incomplete(f"GitHub's GraphQL API failed: {faults[0] if faults else 'it gave no data'}")
    return answer.data


def _seconds_until(moment: float) -> float:
    return max(moment - time.time(), 1)


def _stated_wait(headers: Mapping[str, str]) -> float | None:
    if headers.get("retry-after", "").isdecimal():
        return max(float(headers["retry-after"]), 1)
    if headers.get("x-ratelimit-remaining") in ("0", "0.0") and "x-ratelimit-reset" in headers:
        return _seconds_until(float(headers["x-ratelimit-reset"]))
    return None


def _is_about_a_limit(message: str) -> bool:
    # An error may also quote a name from the query, but no name has a space.
    return "rate limit" in message.lower()


def _unanswered(request: str, error: requests.RequestException) -> ForgeError:
    message = f"{request} got no answer from GitHub ({type(error).__name__})"
    if isinstance(error, requests.exceptions.SSLError):
        return ForgeError(f"{message}. If a private CA signed its certificate, set ca_file")
    is_timeout = isinstance(error, requests.ReadTimeout | requests.exceptions.ChunkedEncodingError)
    return TimedOut(message) if is_timeout else ForgeError(message)


def _message_in(data: object) -> str:
    return str(data.get("message", "")) if isinstance(data, dict) else ""


def _named(request: str, error: GithubException) -> ForgeError:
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
