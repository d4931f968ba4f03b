"""Which labels the bot shows and applies."""

import re
from typing import Annotated, Self

from pydantic import (
    AfterValidator,
    BaseModel,
    Field,
    field_validator,
    model_validator,
)

# Authors write the text that the model reads, and other labels may start a merge or a build.
TOPICAL_LABELS = (
    *(f"{group}{mark}*" for group in ("area", "component", "kind", "topic", "type") for mark in "/:"),
    *("t-*", "bug", "docs", "documentation", "enhancement", "feature", "performance", "refactoring"),
)
_SOUNDS_LIKE_AN_ORDER = re.compile(
    r"(?<![a-z])(?:(?:auto)?merge|deploy|release|publish|(?:re)?run|trigger|ci"
    r"|skip|force|bypass|override|not?)(?![a-z])",
    re.IGNORECASE,
)

# A name copied from a web page may hold no-break spaces.
_PLAIN_SPACES = AfterValidator(lambda text: " ".join(text.split()))
_Name = Annotated[str, Field(min_length=1), _PLAIN_SPACES]
_Probability = Annotated[float, Field(ge=0, le=1, allow_inf_nan=False)]


class LabelSettings(BaseModel, extra="forbid", frozen=True):
    """Names ignore letter case. An empty label name switches that label off."""

    enabled: bool = True
    show_threshold: _Probability = 0.5
    tag_threshold: _Probability = 0.8
    allow: tuple[_Name, ...] = TOPICAL_LABELS
    also_allow: tuple[_Name, ...] = ()
    in_depth_label: Annotated[str, Field(max_length=50), _PLAIN_SPACES] = "review/in-depth"
    in_depth_threshold: _Probability = 0.7
    light_labels: dict[_Name, _Name] = {}
    light_threshold: _Probability = 0.3
    workflow_labels: tuple[_Name, ...] = ()
    topic_labels: tuple[_Name, ...] = ()

    @field_validator("in_depth_label")
    @classmethod
    def _is_a_name_or_off(cls, name: str) -> str:
        # The file is read as text, and nobody means to create a label called "null".
        return "" if name.lower() in ("~", "null", "none", "false", "no", "off") else name

    @field_validator("light_labels")
    @classmethod
    def _is_keyed_by_repository(cls, labels: dict[str, str]) -> dict[str, str]:
        if not all("/" in repo for repo in labels):
            raise ValueError("each line must be `owner/repository: label`")
        return {repo.casefold(): name for repo, name in labels.items()}

    @model_validator(mode="after")
    def _keeps_the_opposites_apart(self) -> Self:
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
        """A wildcard in `allow` passes over a name that sounds like an order, such as `type: run-ci`."""
        broad = [each for each in self.allow if "*" not in each or not _SOUNDS_LIKE_AN_ORDER.search(name)]
        # Only * is special, since names such as "[Type] Bug" are common.
        patterns = (".*".join(map(re.escape, each.split("*"))) for each in (*broad, *self.also_allow))
        return any(re.fullmatch(pattern, name, re.IGNORECASE) for pattern in patterns)

    def light_label(self, repo: str) -> str:
        return self.light_labels.get(repo.casefold(), "")
