"""The settings that a repository may choose for itself."""

from pydantic import BaseModel

from coralbot.config.labels import LabelSettings
from coralbot.config.reviewers import CommandSettings, Ignored, Mode, ReviewerSettings


class Policy(BaseModel, extra="forbid", frozen=True):
    mode: Mode = Mode.COMMENT
    ignore: Ignored = Ignored()
    reviewers: ReviewerSettings = ReviewerSettings()
    commands: CommandSettings = CommandSettings()
    labels: LabelSettings = LabelSettings()
