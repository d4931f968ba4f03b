"""Times as people write them in history files."""

import re
from datetime import datetime

from coralbot.domain import LATEST_TIME, Timestamp

# fromisoformat alone takes any character for the T, and so reads "2024-08-13+02:00" as two o'clock.
_ISO_8601 = re.compile(
    r"""
    (?P<date> \d{4}[-/]\d\d[-/]\d\d | \d{8} )
    (?: (?:T|\ +) (?P<clock> \d?\d:\d\d(?::\d\d)? | \d{6} ) (?:(?<=\d\d:\d\d:\d\d)[.,]\d+)? )?
    \ * (?: Z | UTC | GMT | (?:UTC|GMT)? (?P<offset> [+-]\d\d(?::?[0-5]\d)? ) (?:\ UTC)? )?
    """,
    re.VERBOSE | re.IGNORECASE | re.ASCII,
)


def parse_time(text: str) -> Timestamp:
    """Parse an ISO 8601 time, in UTC if it has no offset.

    The ValueError's message is worded to follow the text in a sentence.
    """
    found = _ISO_8601.fullmatch(text.strip())
    if not found:
        raise ValueError("is not an ISO 8601 time; write the year first, as in 2024-08-13T20:07:57Z")
    date, clock, offset = found.groups()
    clock = clock or "00:00"
    padding = "0" if clock[1] == ":" else ""
    try:
        moment = datetime.fromisoformat(f"{date.replace('/', '-')}T{padding}{clock}{offset or 'Z'}")
    except ValueError as error:
        raise ValueError(f"is not a real time ({error})") from error
    seconds = int(moment.timestamp())
    if not 0 <= seconds <= LATEST_TIME:
        raise ValueError("is not between 1970 and 2106")
    return seconds


def parse_time_field(text: str, what: str) -> Timestamp:
    """Parse a record's time. The ValueError's message names the field and quotes the text."""
    try:
        return parse_time(text)
    except ValueError as error:
        raise ValueError(f"{what}, {text[:50]!r}, {error}") from error
