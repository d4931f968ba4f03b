"""The settings that a repository may choose for itself."""

from pydantic import BaseModel

from coralbot.config.labels import LabelSettings
from coralbot.config.reviewers import CommandSettings, IgnoreSettings, Mode, ReviewerSettings


class RepoSettings(BaseModel, extra="forbid", frozen=True):
    mode: Mode = Mode.COMMENT
    """`shadow` decides and writes nothing, `command` speaks only when asked, `comment` posts suggestions,
    and `request` also requests the reviews."""
    ignore: IgnoreSettings = IgnoreSettings()
    """What the bot passes over."""
    reviewers: ReviewerSettings = ReviewerSettings()
    """Who is named."""
    commands: CommandSettings = CommandSettings()
    """Commands in comments."""
    labels: LabelSettings = LabelSettings()
    """Which labels are shown and [applied](labelling.md). Their names ignore letter case."""
