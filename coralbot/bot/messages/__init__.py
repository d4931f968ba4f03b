"""All that the bot says, and the rule that keeps users' text from acting as anything but text."""

from coralbot.bot.messages.comment import MARKER

__all__ = ["MARKER"]
