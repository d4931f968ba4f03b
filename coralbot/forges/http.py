"""What both forges' clients share: paging, waiting, refusals, the write throttle and a connection test."""

import math
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime
from email.utils import parsedate_to_datetime
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import parse_qsl, urlsplit

import requests
from requests.utils import parse_header_links

from coralbot.domain import Timestamp
from coralbot.domain.rate_limits import RateLimit, RateLimiter
from coralbot.forges.errors import ForgeError, RateLimited, Refused

PAGE_SIZE = 100
DEFAULT_WAIT_SECONDS = 60
# The share of a request quota that is kept for live events.
RESERVED_SHARE = 0.2
# The statuses that mean "gone" from a forge, and nothing of the kind from a proxy in front of it.
OUT_OF_REACH = (403, 404)
Item = TypeVar("Item")
Shape = TypeVar("Shape")
# A longer wait goes back to the queue. The second between two writes to GitHub does not, as each write would
# then cost another read of the pull request. Other jobs run meanwhile.
MAX_SLEEP_SECONDS = 1.0
TIMEOUT_SECONDS = 15
MAX_TOGETHER = 12


class Throttle:
    """A rate limiter for the writes of one account: an installation, or a GitLab user."""

    def __init__(self, limits: Sequence[RateLimit], account: str = "") -> None:
        self.account = account
        self._record: Callable[[float], None] | None = None
        self._writes = RateLimiter(limits)
        self._lock = threading.Lock()

    def resume(self, ages: Sequence[float], record: Callable[[float], None]) -> None:
        """Count earlier writes, oldest first, and call `record` with the wait for each new one."""
        if self._record is None and self._writes.limits:
            self._record = record
            for age in ages:
                self._writes.count(time.monotonic() - max(age, 0))

    def before_write(self) -> None:
        """Wait until a write is allowed, or raise `RateLimited` if the wait is long."""
        with self._lock:
            now = time.monotonic()
            wait = self._writes.seconds_to_wait(now)
            if wait > MAX_SLEEP_SECONDS:
                raise RateLimited("The bot has made as many writes as the forge allows for now", wait)
            self._writes.count(now + wait)
        if self._record:
            self._record(wait)
        time.sleep(wait)


class Untrusted(ForgeError):
    """The forge's certificate could not be verified."""


def seconds(moment: datetime) -> Timestamp:
    return int(moment.timestamp())


def seconds_until(moment: float) -> float:
    """Return the time to wait for a moment, which is at least a second."""
    return max(moment - time.time(), 1)


def header_number(headers: Mapping[str, str], name: str) -> int | None:
    value = headers.get(name, "")
    return int(value) if value.isdecimal() else None


def batches(items: Sequence[Item], size: int) -> Iterator[list[Item]]:
    return (list(items[start : start + size]) for start in range(0, len(items), size))


@contextmanager
def ignore_refusal(*statuses: int) -> Iterator[None]:
    """Suppress a `Refused` that has one of these statuses."""
    try:
        yield
    except Refused as refusal:
        if refusal.status not in statuses:
            raise


def map_together(fetch: Callable[[Item], Shape], items: Iterable[Item]) -> list[Shape]:
    """Call `fetch` for all the items at once, so that their requests take one round trip.

    It runs on other threads, so it may use a forge's client and nothing else. When all calls have ended,
    the error of the first that failed is raised.
    """
    wanted = list(items)
    if len(wanted) < 2:
        return list(map(fetch, wanted))
    with ThreadPoolExecutor(min(len(wanted), MAX_TOGETHER), "request") as pool:
        return list(pool.map(fetch, wanted))


def together(*calls: Callable[[], Any]) -> list[Any]:
    """Like `map_together`, for calls of different kinds."""
    return map_together(lambda call: call(), calls)


def later_pages(get_page: Callable[[int], list[Item]], size: int, expected: int, limit: int) -> list[Item]:
    """Fetch what follows a full first page: the expected items at once, and any more a page at a time."""
    pages = map_together(get_page, range(2, math.ceil(min(expected, limit) / size) + 1))
    while (count := size * (len(pages) + 1)) < limit and count != expected:
        if pages and len(pages[-1]) < size:
            break
        pages.append(get_page(len(pages) + 2))
    return [item for page in pages for item in page]


def host_of(url: str) -> str:
    return urlsplit(url).hostname or ""


def next_query(link_header: str) -> dict[str, str] | None:
    """Return the query of the next page. Behind a proxy, the rest of the link can name the wrong host."""
    url = next((link["url"] for link in parse_header_links(link_header) if link.get("rel") == "next"), None)
    return dict(parse_qsl(urlsplit(url).query)) if url else None


def seconds_ahead_of(url: str, ca_file: Path | None) -> float | None:
    """Return how far this machine's clock leads the forge's, or None if the reply has no date."""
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
