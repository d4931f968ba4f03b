"""The settings for the mode, ignored pull requests, reviewers, follow-ups and commands."""

import re
from enum import StrEnum
from typing import Annotated

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, field_validator

from coralbot.config.field_types import Login, Member, Name, PathPattern
from coralbot.config.globs import covers
from coralbot.domain import DAY, HOUR, Change
from coralbot.domain.accounts import RepoRules, name_matches
from coralbot.domain.choice import DEFAULT_MIN_PROBABILITY, DEFAULT_STRENGTH, Strategy
from coralbot.domain.text import digest
from coralbot.domain.words import CJK_LETTERS

MAX_REVIEWERS = 10
# Each wildcard adds to the cost of matching every path of every pull request.
MAX_WILDCARDS = 500
_WORD_CHARACTER = rf"[^\W{CJK_LETTERS}]"


OFF = "off"
MAX_DURATION_DAYS = 365
_UNIT_SECONDS = {"s": 1, "m": 60, "h": HOUR, "d": DAY}


class Mode(StrEnum):
    """How much the bot writes to the forge."""

    SHADOW = "shadow"
    COMMAND = "command"
    COMMENT = "comment"
    REQUEST = "request"

    @classmethod
    def _missing_(cls, value: object) -> "Mode | None":
        return cls.__members__.get(str(value).strip().upper())


def _is_quick_to_match(patterns: tuple[str, ...]) -> tuple[str, ...]:
    if sum(len(re.findall(r"\*+|[?\[]", pattern)) for pattern in patterns) > MAX_WILDCARDS:
        raise ValueError(
            f"its paths may hold at most {MAX_WILDCARDS} stars, question marks and ranges in all"
        )
    return patterns


class IgnoreSettings(BaseModel, extra="forbid", frozen=True):
    paths: Annotated[tuple[PathPattern, ...], AfterValidator(_is_quick_to_match)] = ()
    """Files that do not count when reviewers are chosen."""
    authors: tuple[Login, ...] = ()
    """Logins whose pull requests are skipped unless a command asks. `*` stands for any text."""
    titles: tuple[Name, ...] = ()
    """Titles that are skipped likewise: words found anywhere, or a pattern with `*` for the whole title."""
    base_branches: tuple[Name, ...] = ()
    """Target branches that are skipped likewise, and not learned from. `*` stands for any text."""
    head_branches: tuple[Name, ...] = ()
    """The same for source branches. Pull requests from the default branch are always ignored."""

    def covers_path(self, path: str) -> bool:
        return covers(self.paths, path)

    def covers_author(self, login: str) -> bool:
        return name_matches(login, *self.authors)

    def covers_branches(self, change: Change) -> bool:
        return RepoRules(self.base_branches, self.head_branches).covers(change)

    def covers_title(self, title: str) -> bool:
        title = " ".join(title.split())
        return any(
            name_matches(title, each) if "*" in each else _has_words(title, each) for each in self.titles
        )


def _has_words(text: str, words: str) -> bool:
    """Match whole words: "wip" is in "[WIP] Cart" and "WIP修正", and not in "Swipe to pay"."""
    before = f"(?<!{_WORD_CHARACTER})" if words[0].isascii() and words[0].isalnum() else ""
    after = f"(?!{_WORD_CHARACTER})" if words[-1].isascii() and words[-1].isalnum() else ""
    return bool(re.search(before + re.escape(words) + after, text, re.IGNORECASE))


class Pool(BaseModel, extra="forbid", frozen=True):
    """The people who may review changes to some paths."""

    paths: tuple[PathPattern, ...] = ("*",)
    """The files that this pool is for."""
    members: tuple[Member, ...] = Field(min_length=1, max_length=200)
    """Logins, teams (`org/team`) or GitLab groups."""
    strategy: Strategy = Strategy.BEST
    """Who comes first: the best match after load balancing, the member with the fewest open reviews,
    or the one whose last turn is longest ago."""

    def covers(self, path: str) -> bool:
        return covers(self.paths, path)


class ReviewerSettings(BaseModel, extra="forbid", frozen=True):
    enabled: bool = True
    """Whether reviewers are suggested."""
    count: int = Field(default=3, ge=1, le=MAX_REVIEWERS)
    """The maximum number of reviewers to suggest."""
    request_count: int | None = Field(default=None, ge=1, le=MAX_REVIEWERS)
    """How many of them `request` mode asks, up to `count`. If unset, it asks one, and one more for each
    further area or required owner."""
    pings: bool = False
    """Whether the comment mentions the people, which notifies them."""
    outsiders: bool = False
    """Whether to name people who are not members of a public repository, and to count their reviews."""
    codeowners: bool = True
    """Whether [CODEOWNERS](suggestions.md#code-owners) is read."""
    respect_busy: bool = True
    """Whether to skip people whose status on the forge says that they are busy."""
    least_probability: float = Field(default=DEFAULT_MIN_PROBABILITY, ge=0, le=1)
    """The minimum probability that the ranking must reach before the bot suggests anyone from it."""
    most_files: int = Field(default=1_000, ge=1)
    """A pull request with more files than this gets no suggestions, as its base branch may be wrong."""
    pools: tuple[Pool, ...] = Field(default=(), max_length=100)
    """For a pool's paths, only its members are named. A change's other files are open to anyone."""
    never: tuple[Login, ...] = ()
    """Logins that are never suggested or requested. `*` stands for any text."""
    max_open: int | None = Field(default=None, ge=1)
    """Pass over anyone with this many open reviews. A person's own lower `limit` wins."""
    load_balancing: float = Field(default=DEFAULT_STRENGTH, ge=0, le=100)
    """How strongly to [spread the review load](suggestions.md#load-balancing). 0 is off."""

    @field_validator("pools")
    @classmethod
    def _are_quick_to_match(cls, pools: tuple[Pool, ...]) -> tuple[Pool, ...]:
        _is_quick_to_match(tuple(pattern for pool in pools for pattern in pool.paths))
        return pools


class CommandSettings(BaseModel, extra="forbid", frozen=True):
    enabled: bool = True
    """Whether [commands](for-developers.md) about a pull request are answered. Those about oneself always
    are."""
    cooldown_seconds: int = Field(default=30, ge=0, le=86_400)
    """The minimum time between two runs of one command on a pull request."""


class ExperimentSettings(BaseModel, extra="forbid", frozen=True):
    holdout: float = Field(default=0, ge=0, le=1)
    """The share of pull requests on which the bot writes nothing unless a command asks."""

    def holds_out(self, change: Change) -> bool:
        """Whether a stable hash of the repository and number falls within the share."""
        hashed = digest("holdout", change.repo.key, change.number)
        return int(hashed, 16) < self.holdout * (1 << 4 * len(hashed))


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
