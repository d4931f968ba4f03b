"""What the worker keeps for each tenant between jobs."""

from collections.abc import Mapping

from coralbot.bot.pull_requests import PullRequestHandler
from coralbot.config import Settings
from coralbot.domain import ForgeKind, Repo, UserError
from coralbot.domain.text import digest
from coralbot.forges.protocol import Forge, Host
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.state import BotState


def kind_of(tenant: str) -> ForgeKind:
    return ForgeKind(tenant.partition("-")[0])


class TenantCache:
    """Each tenant's forge client, databases and handler, opened on first use."""

    def __init__(self, data: DataFolder, settings: Settings, hosts: Mapping[ForgeKind, Host]) -> None:
        self.data = data
        self.state = BotState.open(data)
        self.hosts = hosts
        self._settings = settings
        self._forges: dict[str, Forge] = {}
        self._tenants: dict[str, Tenant] = {}
        self._handlers: dict[str, PullRequestHandler] = {}

    def host(self, tenant: str) -> Host:
        if (kind := kind_of(tenant)) not in self.hosts:
            raise UserError(f"The settings no longer have a {kind} section")
        return self.hosts[kind]

    def credentials(self, tenant: str) -> str:
        """Return a hash of the bot's identity. To other credentials, all that it served looks removed."""
        github, gitlab = self._settings.github, self._settings.gitlab
        identities = {
            ForgeKind.GITHUB: github and f"{github.api_url} {github.app_id}",
            ForgeKind.GITLAB: gitlab and f"{gitlab.url} {gitlab.token.get_secret_value()}",
        }
        return digest(identities[kind_of(tenant)])

    def is_polling(self, tenant: str) -> bool:
        """Whether the sweep is this tenant's only source of events."""
        forges = {ForgeKind.GITHUB: self._settings.github, ForgeKind.GITLAB: self._settings.gitlab}
        settings = forges[kind_of(tenant)]
        return settings is not None and (settings.polling or not settings.takes_webhooks)

    def forge(self, tenant: str) -> Forge:
        if tenant not in self._forges:
            self._forges[tenant] = self.host(tenant).forge(tenant)
        return self._forges[tenant]

    def tenant(self, name: str) -> Tenant:
        if name not in self._tenants:
            tenant = self.data.tenant(name)
            tenant.graph.use_account_rules(self._settings.accounts.rules)
            tenant.graph.use_repo_rules(None, self._settings.rules)
            self._tenants[name] = tenant
        return self._tenants[name]

    def handler(self, tenant: str) -> PullRequestHandler:
        if tenant not in self._handlers:
            self.tenant(tenant).graph.prepare_for_serving()
            self._handlers[tenant] = PullRequestHandler(
                self.tenant(tenant), self.forge(tenant), self.state, self._settings
            )
        return self._handlers[tenant]

    def forget(self, tenant: str, repo: Repo | None) -> None:
        """Drop what is cached of a repository's settings, owners and people, or of them all."""
        if tenant in self._handlers:
            self._handlers[tenant].forget(repo)

    def close(self, tenant: str) -> None:
        for cache in (self._handlers, self._forges, self._tenants):
            cache.pop(tenant, None)
