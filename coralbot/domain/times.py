"""Times as exports, JSON results and the forges' APIs write them."""

from datetime import UTC, datetime


def format_time(at: float | None) -> str:
    return "" if at is None else f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"
