"""Training by the clock, beside the worker."""

from coralbot.bot.retraining.scheduler import Retraining
from coralbot.bot.retraining.status import overview, overview_lines

__all__ = ["Retraining", "overview", "overview_lines"]
