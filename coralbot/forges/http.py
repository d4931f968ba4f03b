"""What both forges' clients share: pages, times, the write throttle and a test of the connection."""

import time
from collections import deque
from collections.abc import Sequence
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import NamedTuple
from urllib.parse import parse_qsl, urlsplit

import requests
from requests.utils import parse_header_links

from coralbot.domain import Timestamp
from coralbot.forges.protocol import ForgeError, RateLimited

PAGE_SIZE = 100
DEFAULT_WAIT_SECONDS = 60
# Of a quota, for live events.
RESERVED_SHARE = 0.2
# The statuses that mean "gone" from a forge, and nothing of the kind from a proxy in front of it.
OUT_OF_REACH = (403, 404)


def seconds(moment: datetime) -> Timestamp:
    return int(moment.timestamp())


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def next_query(link_header: str) -> dict[str, str] | None:
    """Behind a proxy the link can name another host or scheme, so only its query is followed."""
    url = next((link["url"] for link in parse_header_links(link_header) if link.get("rel") == "next"), None)
    return dict(parse_qsl(urlsplit(url).query)) if url else None


# A longer wait goes back to the queue, so that the worker can serve other tenants meanwhile.
MAX_SLEEP_SECONDS = 1.0


class WriteLimit(NamedTuple):
    writes: int
    seconds: float


class Throttle:
    def __init__(self, limits: Sequence[WriteLimit]) -> None:
        self._limits = limits
        self._times: deque[float] = deque(maxlen=max((limit.writes for limit in limits), default=0))

    def before_write(self) -> None:
        now, full = time.monotonic(), [limit for limit in self._limits if len(self._times) >= limit.writes]
        wait = max([0, *(limit.seconds - (now - self._times[-limit.writes]) for limit in full)])
        if wait > MAX_SLEEP_SECONDS:
            raise RateLimited("The bot has made as many writes as the forge allows for now", wait)
        time.sleep(wait)
        self._times.append(time.monotonic())


TIMEOUT_SECONDS = 15


class Untrusted(ForgeError):
    """The forge's certificate could not be verified."""


def seconds_ahead_of(url: str, ca_file: Path | None) -> float | None:
    """How far this machine's clock leads the forge's. None where the reply has no date."""
    try:
        verify = str(ca_file) if ca_file else True
        reply = requests.get(url, verify=verify, timeout=TIMEOUT_SECONDS, allow_redirects=False)
    except requests.exceptions.SSLError as error:
        raise Untrusted(f"The certificate of {url} could not be verified ({_cause(error)})") from error
    except requests.RequestException as error:
        raise ForgeError(f"{url} gave no answer ({type(error).__name__})") from error
    try:
        # A proxy may add a second date.
        date = reply.headers.get("Date", "").partition("GMT")[0]
        return time.time() - parsedate_to_datetime(f"{date} GMT").timestamp()
    except ValueError:
        return None


def _cause(error: BaseException) -> str:
    while error.__context__ and not hasattr(error, "verify_message"):
        error = error.__context__
    return str(getattr(error, "verify_message", "the TLS handshake failed"))
