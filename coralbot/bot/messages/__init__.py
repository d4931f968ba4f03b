"""The wording of comments and replies. The help and hints of commands are in `bot.commands`."""

from coralbot.bot.messages.comment import MARKER

__all__ = ["MARKER"]
