"""The forges that the settings name."""

from coralbot.config import Settings
from coralbot.domain import ForgeKind
from coralbot.forges.protocol import Host


def connect(settings: Settings) -> dict[ForgeKind, Host]:
    """Return a client for each configured forge. An SDK is imported only if its forge is in use."""
    hosts: dict[ForgeKind, Host] = {}
    if settings.github:
        from coralbot.forges.github.app import GitHubApp

        hosts[ForgeKind.GITHUB] = GitHubApp(settings.github)
    if settings.gitlab:
        from coralbot.forges.gitlab.server import GitLabServer

        hosts[ForgeKind.GITLAB] = GitLabServer(settings.gitlab)
    return hosts
