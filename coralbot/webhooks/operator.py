"""Authenticating the operator. Every check of the token is made, logged and rate-limited here."""

import hmac
import logging
import math
import threading
from time import monotonic
from typing import NoReturn

from cachetools import LRUCache
from flask import Response, abort, after_this_request, current_app, request
from pydantic import SecretStr

from coralbot.domain.rate_limits import RateLimit, RateLimiter

log = logging.getLogger(__name__)

WINDOW_SECONDS = 60
MAX_WRONG_PER_CLIENT = 10
MAX_WRONG_IN_ALL = 100
MAX_KNOWN_CLIENTS = 100
MAX_ADDRESS_LENGTH = 45


def is_operator(token: SecretStr) -> bool:
    """Return whether the Authorization header has the token. The URL never counts, since proxies log it."""
    given = request.authorization
    return given is not None and is_token(given.token or given.password or "", token)


def is_token(given: str, token: SecretStr) -> bool:
    """Return whether the given token is right. Abort with 429 after too many wrong ones."""
    checker: _TokenChecker = current_app.extensions.setdefault(__name__, _TokenChecker())
    return checker.check(_client(), given, token)


class _TokenChecker:
    """Checks tokens, with one limit on wrong ones for all routes. The server is one process.

    A client can change or forge its address, so there is a limit for all clients together too. Those that
    have given the right token are exempt from that one, so that guessing does not stop a metrics scraper.
    """

    def __init__(self) -> None:
        self._wrong_by_client = RateLimiter([RateLimit(MAX_WRONG_PER_CLIENT, WINDOW_SECONDS)])
        self._wrong_in_all = RateLimiter([RateLimit(MAX_WRONG_IN_ALL, WINDOW_SECONDS)])
        self._known: LRUCache[str, bool] = LRUCache(MAX_KNOWN_CLIENTS)
        self._lock = threading.Lock()

    def check(self, client: str, given: str, token: SecretStr) -> bool:
        with self._lock:
            now = monotonic()
            # Before comparing, or the answer would tell a limited client that its guess was right.
            if wait := self._seconds_to_wait(client, now):
                _refuse(wait)
            if hmac.compare_digest(given.encode(errors="replace"), token.get_secret_value().encode()):
                self._known[client] = True
                return True
            self._wrong_by_client.count(now, client)
            self._wrong_in_all.count(now)
            wait = self._seconds_to_wait(client, now)
        consequence = f" Its next attempts get 429 for {wait} s." if wait else ""
        log.warning("Refused a wrong operator token for %s from %s.%s", request.path, client, consequence)
        return False

    def _seconds_to_wait(self, client: str, now: float) -> int:
        shared = 0 if client in self._known else self._wrong_in_all.seconds_to_wait(now)
        return math.ceil(max(self._wrong_by_client.seconds_to_wait(now, client), shared))


def _refuse(seconds: int) -> NoReturn:
    # Each route's error handler makes its own response, so the header is added afterwards.
    @after_this_request
    def add_header(response: Response) -> Response:
        response.headers["Retry-After"] = str(seconds)
        return response

    abort(429, f"There have been too many wrong tokens. Try again in {seconds} s.")


def _client() -> str:
    """Return the sender's address, with the one that a reverse proxy appended to X-Forwarded-For."""
    forwarded = request.headers.get("X-Forwarded-For", "").rpartition(",")[2].strip()[:MAX_ADDRESS_LENGTH]
    return f"{forwarded} via {request.remote_addr}" if forwarded else str(request.remote_addr)
