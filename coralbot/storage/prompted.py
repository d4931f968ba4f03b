"""The bot's record of whom it named, as training and the gate need it."""

from coralbot.storage.instance import BotState
from coralbot.storage.snapshots import NamedAt
from coralbot.storage.tenants import DataFolder


def read_named(data: DataFolder, tenant: str) -> NamedAt:
    """What shadow mode would have said prompted nobody."""
    named: NamedAt = {}
    for naming in BotState.inspect(data).named.of_tenant(tenant):
        if not naming.is_shadow:
            named.setdefault(naming.repo, {}).setdefault(naming.number, {})[naming.person] = naming.at
    return named
