"""Every request to GitHub: PyGithub for authentication and transport, and named errors."""

import time
from collections.abc import Callable, Mapping
from typing import Any, TypeVar
from urllib.parse import urlsplit

import msgspec
import requests
from github import GithubException, RateLimitExceededException
from github.Requester import Requester

from coralbot.forges.protocol import ForgeError, RateLimited, Refused

Shape = TypeVar("Shape")

PAGE_SIZE = 100
DEFAULT_WAIT_SECONDS = 60


class Rest:
    """Goes through PyGithub's requester, since its objects make hidden requests for absent fields."""

    def __init__(self, connect: Callable[[], Requester]) -> None:
        self._connect = connect
        self._requester = connect()

    def get(self, path: str, shape: type[Shape]) -> Shape:
        return self._request("GET", path, shape)[0]

    def get_all(self, path: str, shape: type[list[Shape]]) -> list[Shape]:
        items: list[Shape] = []
        url: str | None = f"{path}?per_page={PAGE_SIZE}"
        while url:
            page, headers = self._request("GET", url, shape)
            items += page
            links = requests.utils.parse_header_links(headers.get("link", ""))
            url = next((link["url"] for link in links if link.get("rel") == "next"), None)
        return items

    def write(self, verb: str, path: str, body: Mapping[str, object], shape: type[Shape]) -> Shape:
        return self._request(verb, path, shape, body)[0]

    def _request(
        self, verb: str, url: str, shape: type[Shape], body: Mapping[str, object] | None = None
    ) -> tuple[Shape, dict[str, Any]]:
        request = f"{verb} {urlsplit(url).path}"
        try:
            headers, data = self._requester.requestJsonAndCheck(verb, url, input=body)
            return msgspec.convert(data, shape), headers
        except GithubException as error:
            if error.status == 401:
                # PyGithub would reuse a revoked token until its hour is up.
                self._requester = self._connect()
            raise _named(request, error) from error
        except requests.RequestException as error:
            raise ForgeError(f"{request} got no answer from GitHub ({type(error).__name__})") from error
        except msgspec.ValidationError as error:
            raise ForgeError(f"{request} got a reply that is not GitHub's: {error}") from error


def _named(request: str, error: GithubException) -> ForgeError:
    detail = error.data.get("message", "") if isinstance(error.data, dict) else ""
    message = f"{request} got {error.status} from GitHub: {detail}".removesuffix(": ")
    if error.status in (403, 429):
        headers = error.headers or {}
        if "retry-after" in headers:
            return RateLimited(message, max(float(headers["retry-after"]), 1))
        if headers.get("x-ratelimit-remaining") == "0" and "x-ratelimit-reset" in headers:
            return RateLimited(message, max(float(headers["x-ratelimit-reset"]) - time.time(), 1))
        if error.status == 429 or isinstance(error, RateLimitExceededException):
            return RateLimited(message, DEFAULT_WAIT_SECONDS)
    if error.status == 401:
        return ForgeError(f"{message}. If this lasts, check the App's id and key, and this machine's clock")
    return Refused(message, error.status) if error.status < 500 else ForgeError(message)
