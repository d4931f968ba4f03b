"""Waiting out a forge's troubles in the foreground, where there is no queue to do it."""

import time
from collections.abc import Callable
from time import sleep
from typing import TypeVar

from coralbot.forges.protocol import ForgeError, RateLimited, Refused

RETRY_SECONDS = (2, 8, 30)

_Result = TypeVar("_Result")


def with_retries(call: Callable[[], _Result], say: Callable[[str], object]) -> _Result:
    waits = iter(RETRY_SECONDS)
    while True:
        try:
            return call()
        except Refused:
            raise
        except RateLimited as limit:
            wait = max(limit.seconds, 1)
            until = time.strftime("%H:%M:%S", time.localtime(time.time() + wait))
            say(f"Waiting for the rate limit until {until}. It is safe to stop, and to run this again later.")
        except ForgeError as error:
            if not (wait := next(waits, 0)):
                raise
            say(f"{error}. Trying again in {wait} s.")
        sleep(wait)
