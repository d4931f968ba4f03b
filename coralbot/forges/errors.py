"""The ways in which a forge, or a webhook from it, fails the bot."""


class MalformedWebhook(Exception):
    """An authentic delivery that cannot be read."""


class ForgeError(Exception):
    """A request failed, and may work later. A write may have taken effect all the same."""


class Refused(ForgeError):
    """The forge understood and said no, so waiting is unlikely to help."""

    def __init__(self, message: str, status: int) -> None:
        super().__init__(message)
        self.status = status


class Intercepted(ForgeError):
    """A refusal or a redirect from something in front of the forge, which says nothing of what is there."""


class RateLimited(ForgeError):
    """The forge accepts no more requests for `seconds`."""

    def __init__(self, message: str, seconds: float) -> None:
        super().__init__(message)
        self.seconds = seconds


class QuotaReserved(RateLimited):
    """The rest of the quota is kept for live events, so only backfill and sweeps must wait."""


class TeamHidden(Exception):
    """A team whose members the bot cannot read, or must not show. The message says why, for the operator."""
