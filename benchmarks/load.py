"""Sending webhooks at a fixed rate, however slow the replies are."""

import gc
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from urllib.parse import urlsplit

SENDERS = 200


def send_at_rate(
    url: str, webhooks: Sequence[tuple[Mapping[str, str], bytes]], rate: int
) -> list[tuple[int, float]]:
    """Each status, with the milliseconds from when its webhook was due, so that a stall counts in full."""
    address = urlsplit(url)

    def send(due: float, headers: Mapping[str, str], body: bytes) -> tuple[int, float]:
        # A new connection each time, as from a forge. `requests` would take a third of a core.
        with closing(HTTPConnection(address.netloc, timeout=60)) as connection:
            connection.request("POST", address.path, body, {"Content-Type": "application/json", **headers})
            reply = connection.getresponse()
            reply.read()
        return reply.status, 1_000 * (time.perf_counter() - due)

    gc.freeze()
    with ThreadPoolExecutor(SENDERS) as pool:
        started, sent = time.perf_counter(), []
        for place, webhook in enumerate(webhooks):
            due = started + place / rate
            time.sleep(max(0, due - time.perf_counter()))
            sent.append(pool.submit(send, due, *webhook))
    return [each.result() for each in sent]
