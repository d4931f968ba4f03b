"""Times, counts and fingerprints as text."""

from datetime import UTC, datetime
from hashlib import sha256


def format_time(at: float | None) -> str:
    return "" if at is None else f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"


def digest(*values: object) -> str:
    return sha256(repr(values).encode()).hexdigest()[:16]
