"""A request with no credentials, which tests the way to a forge and this machine's clock."""

import time
from email.utils import parsedate_to_datetime
from pathlib import Path

import requests

from coralbot.forges.protocol import ForgeError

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
