"""The settings of scheduled training, and the reading of their crontab lines."""

import re
from datetime import UTC, datetime
from importlib.util import find_spec
from typing import Annotated, Any, Literal
from zoneinfo import available_timezones

from pydantic import BaseModel, Field, field_validator

OFF = "off"
PLACEHOLDERS = ("snapshot", "bundle", "model", "tenant")
PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")

_WEEKDAYS = ("sun", "mon", "tue", "wed", "thu", "fri", "sat")
_DAYS = re.compile(r"(?:\*|(?P<first>[0-7])(?:-(?P<last>[0-7]))?)(?:/(?P<step>[1-7]))?")


class TrainingSettings(BaseModel, extra="forbid", frozen=True):
    enabled: bool = True
    """Whether the worker trains by itself."""
    reviewers_cron: str = "0 3 * * *"
    """When to train Coral: a crontab line, or `off`."""
    labels_cron: str = "0 4 * * 0"
    """When to train KP-PCR: a crontab line, or `off`."""
    timezone: str = "UTC"
    """The zone of those times, such as `Europe/Berlin`."""
    min_new_changes: int = Field(default=20, ge=0)
    """A scheduled run is skipped with fewer new changes to learn from."""
    max_minutes: int = Field(default=360, ge=1)
    """A run that takes longer is ended."""
    threads: int = Field(default=1, ge=1)
    """The CPU threads that a run may use."""
    keep_bundles: int = Field(default=3, ge=1)
    """How many earlier models of each kind stay, for rollback."""
    label_preset: Literal["default", "paper"] = "default"
    """As `train-labels --preset`."""
    label_encoder: str = ""
    """A hub name or a folder, in place of the preset's encoder."""
    command: tuple[Annotated[str, Field(pattern=r"^[^\x00]*$")], ...] = ()
    """A program and its arguments, to run in place of `coralbot train`. It reads {snapshot} and writes
    {bundle}; {model} and {tenant} are filled in too."""

    @field_validator("reviewers_cron", "labels_cron")
    @classmethod
    def _is_a_crontab_line_or_off(cls, line: str) -> str:
        line = " ".join(line.lower().split())
        if line in (OFF, "false", "no", "never"):
            return OFF
        try:
            first_time = next_time(line, "UTC", after=0)
        except ValueError:
            raise ValueError(
                'must be `off`, or minute, hour, day, month and weekday as in a crontab: "0 3 * * *"'
            ) from None
        if first_time is None:
            raise ValueError("names a date that never comes")
        return line

    @field_validator("timezone")
    @classmethod
    def _is_a_zone(cls, name: str) -> str:
        if zone := next((each for each in available_timezones() if each.lower() == name.lower()), None):
            return zone
        raise ValueError("must be the name of a time zone, such as UTC or Europe/Berlin")

    @field_validator("command")
    @classmethod
    def _reads_a_snapshot_and_writes_a_bundle(cls, command: tuple[str, ...]) -> tuple[str, ...]:
        used = {name for argument in command for name in PLACEHOLDER.findall(argument)}
        if not used <= set(PLACEHOLDERS):
            raise ValueError("may hold only the placeholders {snapshot}, {bundle}, {model} and {tenant}")
        if command and not {"snapshot", "bundle"} <= used:
            raise ValueError("must hold both {snapshot} and {bundle} among its arguments")
        return command


def has_train_extra() -> bool:
    """Whether the `train` extra is installed, found without importing it."""
    return bool(find_spec("torch") and find_spec("torch_geometric"))


def next_time(line: str, timezone: str, after: int) -> int | None:
    """Return when a crontab line next fires, later than `after`."""
    if line == OFF:
        return None
    start = datetime.fromtimestamp(after + 1, UTC)
    times = [trigger.get_next_fire_time(None, start) for trigger in _triggers(line, timezone)]
    return min((int(time.timestamp()) for time in times if time), default=None)


def _triggers(line: str, timezone: str) -> list[Any]:
    # Imported here, since every command reads the settings.
    from apscheduler.triggers.cron import CronTrigger

    minute, hour, day, month, weekday = line.split()
    by_date, by_weekday = {"day": day}, {"day_of_week": _weekday_names(weekday)}
    # Where a line names both, cron fires on either, and APScheduler only on both at once.
    is_either = not day.startswith("*") and not weekday.startswith("*")
    return [
        CronTrigger(minute=minute, hour=hour, month=month, timezone=timezone, **days)
        for days in ([by_date, by_weekday] if is_either else [by_date | by_weekday])
    ]


def _weekday_names(field: str) -> str:
    """Translate a crontab's weekdays to names, since 0 is Sunday there and Monday in APScheduler 3."""
    numbered = re.sub("|".join(_WEEKDAYS), lambda name: str(_WEEKDAYS.index(name[0])), field)
    names = []
    for part in re.sub(r"(?<=[1-6])-0", "-7", numbered).split(","):
        if not (days := _DAYS.fullmatch(part)):
            raise ValueError(part)
        first = int(days["first"] or 0)
        last = int(days["last"] or (7 if days["step"] or not days["first"] else first))
        if last < first:
            raise ValueError(part)
        names += [_WEEKDAYS[day % 7] for day in range(first, last + 1, int(days["step"] or 1))]
    return ",".join(names)
