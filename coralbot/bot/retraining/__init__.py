"""Training by the clock, beside the worker."""

from coralbot.bot.retraining.scheduler import TrainingScheduler
from coralbot.bot.retraining.status import overview, overview_lines

__all__ = ["TrainingScheduler", "overview", "overview_lines"]
