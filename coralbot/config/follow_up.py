"""The settings for reminders and further requests, and the durations that they take."""

import re
from typing import Annotated

from pydantic import BaseModel, BeforeValidator

from coralbot.domain import DAY, HOUR

OFF = "off"
MAX_DURATION_DAYS = 365
_UNIT_SECONDS = {"s": 1, "m": 60, "h": HOUR, "d": DAY}


def seconds_in(duration: str) -> int | None:
    """Return the length of a valid duration, or None if it is off."""
    return None if duration == OFF else int(duration[:-1]) * _UNIT_SECONDS[duration[-1]]


def _duration(value: object) -> str:
    text = str(value).strip().lower()
    if not re.fullmatch(rf"{OFF}|[1-9][0-9]{{0,8}}[smhd]", text):
        raise ValueError("it must be a duration such as 30s, 15m, 4h or 2d, or off")
    if (seconds_in(text) or 0) > MAX_DURATION_DAYS * DAY:
        raise ValueError(f"it must be at most {MAX_DURATION_DAYS}d")
    return text


Duration = Annotated[str, BeforeValidator(_duration)]


class FollowUpSettings(BaseModel, extra="forbid", frozen=True):
    remind_after: Duration | None = None
    """How long a review may wait before one reminder: `30s`, `15m`, `4h`, `2d` or `off`. If unset, it is
    `1d` in `request` mode, and otherwise off."""
    add_after: Duration | None = None
    """How long before one more person is requested. If unset, `3d` in `request` mode, and otherwise off."""
    skip_weekends: bool = True
    """Whether Saturdays and Sundays, in UTC, do not count towards those waits."""
