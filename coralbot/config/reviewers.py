"""When the bot names reviewers, and whom."""

from enum import StrEnum

from pydantic import BaseModel, Field

from coralbot.domain.balance import DEFAULT_STRENGTH


class Mode(StrEnum):
    SHADOW = "shadow"
    COMMAND = "command"
    COMMENT = "comment"
    REQUEST = "request"


class Ignored(BaseModel, extra="forbid", frozen=True):
    paths: tuple[str, ...] = ()
    authors: tuple[str, ...] = ()
    titles: tuple[str, ...] = ()


class Pool(BaseModel, extra="forbid", frozen=True):
    """Only these people and teams are named for changes to these paths."""

    paths: tuple[str, ...] = ("*",)
    members: tuple[str, ...]


class ReviewerSettings(BaseModel, extra="forbid", frozen=True):
    enabled: bool = True
    count: int = Field(default=3, ge=1, le=10)
    pings: bool = False
    codeowners: bool = True
    respect_busy: bool = True
    least_probability: float = Field(default=0.1, ge=0, le=1)
    most_files: int = Field(default=1_000, ge=1)
    pools: tuple[Pool, ...] = ()
    load_balancing: float = Field(default=DEFAULT_STRENGTH, ge=0, allow_inf_nan=False)


class CommandSettings(BaseModel, extra="forbid", frozen=True):
    enabled: bool = True
    cooldown_seconds: int = Field(default=30, ge=0)
