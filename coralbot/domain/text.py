"""Times, counts, untrusted strings and fingerprints as text."""

from collections.abc import Sequence
from datetime import UTC, datetime
from hashlib import sha256


def format_time(at: float | None) -> str:
    """Return the time in ISO 8601, for programs to read, or an empty string if there is none."""
    return "" if at is None else f"{datetime.fromtimestamp(at, UTC):%Y-%m-%dT%H:%M:%SZ}"


def display_time(at: float, with_seconds: bool = False) -> str:
    """Return the time for people to read, such as `2026-03-01 14:05 UTC`."""
    pattern = "%Y-%m-%d %H:%M:%S UTC" if with_seconds else "%Y-%m-%d %H:%M UTC"
    return datetime.fromtimestamp(at, UTC).strftime(pattern)


def plural(count: int, singular: str, irregular: str = "") -> str:
    """Return the count with its noun, such as `1 job`, `1,200 jobs` or, given the plural, `2 people`."""
    noun = singular if count == 1 else irregular or f"{singular}s"
    return f"{count:,} {noun}"


def short_list(names: Sequence[str], limit: int = 5) -> str:
    """Return the first few names, and how many more there are."""
    more = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(names[:limit]) + more


def printable(text: str, replacement: str | None = None) -> str:
    """Return the text as one line, with each control character escaped or else replaced."""
    return "".join(
        character if character.isprintable() else replacement or ascii(character)[1:-1] for character in text
    )


def digest(*values: object) -> str:
    """Return a short fingerprint of the values, which is the same in every process."""
    return sha256(repr(values).encode()).hexdigest()[:16]
