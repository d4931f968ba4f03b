"""The settings for which labels the bot shows and applies."""

import re
from typing import Annotated, Self

from pydantic import BaseModel, Field, WithJsonSchema, field_validator, model_validator

from coralbot.config.field_types import PLAIN_SPACES, Name
from coralbot.domain.accounts import name_matches

# Authors write the text that the model reads, and other labels may start a merge or a build.
TOPICAL_LABELS = (
    *(f"{group}{mark}*" for group in ("area", "component", "kind", "topic", "type") for mark in "/:"),
    *("t-*", "bug", "docs", "documentation", "enhancement", "feature", "performance", "refactoring"),
)
_COMMAND_LIKE_LABEL = re.compile(
    r"(?<![a-z])(?:(?:auto)?merge|deploy|release|publish|(?:re)?run|trigger|ci"
    r"|skip|force|bypass|override|not?)(?![a-z])",
    re.IGNORECASE,
)

_NameOrOff = Annotated[
    str,
    Field(max_length=50),
    PLAIN_SPACES,
    WithJsonSchema({"anyOf": [{"type": "string", "maxLength": 50}, {"enum": [False, None]}]}),
]
_Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]


class LabelSettings(BaseModel, extra="forbid", frozen=True):
    enabled: bool = True
    """`false` stops forecasts and labels. People's labels are still recorded, for training."""
    show_effort: bool = True
    """`false` leaves [review effort](labels.md) out of the comment. Tags and labels stay."""
    show_threshold: _Probability = 0.5
    """The minimum probability of a tag in the comment. A lower `tag_threshold` lowers it too."""
    tag_threshold: _Probability = 0.8
    """The minimum probability of a tag that is applied."""
    allow: tuple[Name, ...] = TOPICAL_LABELS
    """The [tags that may be applied](labels.md). `*` stands for any text."""
    also_allow: tuple[Name, ...] = ()
    """Additions to `allow`."""
    in_depth_label: _NameOrOff = "review/in-depth"
    """The label for a change that is likely to draw discussion. `off` applies none."""
    in_depth_threshold: _Probability = 0.7
    """The probability of discussion from which that label is applied."""
    light_labels: dict[Name, Name] = {}
    """For each `owner/repository`, a label for changes that are unlikely to draw discussion."""
    light_threshold: _Probability = 0.3
    """The maximum effort for that label. It must be below `in_depth_threshold`."""
    workflow_labels: tuple[Name, ...] = ()
    """Labels never to learn, show or apply as tags. The two effort labels always count among them."""
    topic_labels: tuple[Name, ...] = ()
    """Labels to learn, though they look like workflow labels."""

    @field_validator("in_depth_label")
    @classmethod
    def _is_a_name_or_off(cls, name: str) -> str:
        # The file is read as text, and nobody means to create a label called "null".
        return "" if name.lower() in ("~", "null", "none", "false", "no", "off") else name

    @field_validator("light_labels")
    @classmethod
    def _is_keyed_by_repository(cls, labels: dict[str, str]) -> dict[str, str]:
        if not all("/" in repo for repo in labels):
            raise ValueError('each line must be "owner/repository: label"')
        return {repo.casefold(): name for repo, name in labels.items()}

    @model_validator(mode="after")
    def _thresholds_do_not_overlap(self) -> Self:
        if self.light_labels and self.light_threshold >= self.in_depth_threshold:
            raise ValueError("light_threshold must be below in_depth_threshold")
        return self

    @property
    def not_tags(self) -> tuple[str, ...]:
        """Labels that are never learned, shown or applied as tags."""
        return (*self.workflow_labels, *filter(None, [self.in_depth_label]), *self.light_labels.values())

    def is_tag(self, name: str) -> bool:
        return name.casefold() not in map(str.casefold, self.not_tags)

    def allows(self, name: str) -> bool:
        """Return whether the tag may be applied.

        A wildcard in `allow` skips a name that looks like a command, such as `type: run-ci`.
        """
        broad = [each for each in self.allow if "*" not in each or not _COMMAND_LIKE_LABEL.search(name)]
        return any(name_matches(name, pattern) for pattern in (*broad, *self.also_allow))

    def light_label(self, repo: str) -> str:
        return self.light_labels.get(repo.casefold(), "")
