"""The connections to GitHub, which all tenants and threads share, and the tokens that are sent over them."""

import threading
import time
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from github import Auth, Github
from github.Requester import Requester

from coralbot.forges.github import schemas

# A token is renewed this long before it expires.
RENEWAL_SECONDS = 60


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
