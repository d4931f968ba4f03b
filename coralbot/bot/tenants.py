"""What the worker keeps for each tenant between jobs."""

import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial

from coralbot.bot.forge_cache import ForgeCache
from coralbot.bot.outsiders import OutsiderWrites
from coralbot.bot.pool import WorkerLock
from coralbot.bot.pull_requests import PullRequestHandler
from coralbot.config import Settings
from coralbot.domain import ForgeKind, Repo, UserError
from coralbot.domain.text import digest
from coralbot.forges.protocol import Forge, Host
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.database import limit_wait_for_lock, transaction
from coralbot.storage.queue import Queue
from coralbot.storage.state import BotState

# Each has six files open, and a process may usually open 1,024.
MAX_OPEN_TENANTS = 50
# An import can hold a graph's lock for minutes, and every other job waits while one waits for it.
GRAPH_BUSY_SECONDS = 0.05


def kind_of(tenant: str) -> ForgeKind:
    return ForgeKind(tenant.partition("-")[0])


class TenantCache:
    """Each tenant's forge client, databases and handler, opened on first use.

    Only the databases of the tenants that were used last stay open.
    """

    def __init__(
        self, data: DataFolder, settings: Settings, hosts: Mapping[ForgeKind, Host], queue: Queue
    ) -> None:
        self._queue = queue
        self.data = data
        self.state = BotState.open(data)
        self.lock = WorkerLock()
        self.hosts = {kind: self.lock.released_during_calls(host) for kind, host in hosts.items()}
        self._settings = settings
        self._forges: dict[str, Forge] = {}
        self._tenants: dict[str, Tenant] = {}
        self._handlers: dict[str, PullRequestHandler] = {}
        # These two outlive the handler, so closing a tenant costs no requests and renews no allowance.
        self._caches: dict[str, ForgeCache] = {}
        self._outsiders: dict[str, OutsiderWrites] = {}
        self._running_jobs: Counter[str] = Counter()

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
            forge = self.host(tenant).forge(tenant)
            account = forge.throttle.account
            ages = [time.time() - at for at in self._queue.writes.times(account)]
            forge.throttle.resume(ages, partial(self._record_write, account))
            self._forges.setdefault(tenant, self.lock.released_during_calls(forge))
        return self._forges[tenant]

    def _record_write(self, account: str, wait: float) -> None:
        with self.lock.held():
            self._queue.writes.put(account, time.time() + wait)

    def tenant(self, name: str) -> Tenant:
        tenant = self._tenants.pop(name, None) or self._open(name)
        self._tenants[name] = tenant
        return tenant

    def _open(self, name: str) -> Tenant:
        idle = [each for each in self._tenants if not self._running_jobs[each]]
        for oldest in idle[: max(len(self._tenants) + 1 - MAX_OPEN_TENANTS, 0)]:
            self._handlers.pop(oldest, None)
            self._tenants.pop(oldest).close()
        tenant = self.data.tenant(name)
        limit_wait_for_lock(tenant.graph.db, GRAPH_BUSY_SECONDS)
        tenant.graph.prepare_for_serving()
        tenant.graph.use_account_rules(self._settings.accounts.rules)
        tenant.graph.use_repo_rules(None, self._settings.rules)
        return tenant

    def check_writable(self, tenant: str) -> None:
        """Raise if another process is writing to the graph, before a job spends requests in vain."""
        with transaction(self.tenant(tenant).graph.db):
            pass

    def handler(self, name: str) -> PullRequestHandler:
        forge, tenant = self.forge(name), self.tenant(name)
        if name not in self._handlers:
            self._handlers[name] = PullRequestHandler(
                tenant,
                forge,
                self.state,
                self._settings,
                self._caches.setdefault(name, ForgeCache(forge, self._settings.accounts.rules)),
                self._outsiders.setdefault(name, OutsiderWrites()),
                partial(self.lock.exclusive, "deciding", name),
            )
        return self._handlers[name]

    @contextmanager
    def in_use(self, tenant: str) -> Iterator[None]:
        """Keep a tenant's databases open during one job."""
        self._running_jobs[tenant] += 1
        try:
            yield
        finally:
            self._running_jobs[tenant] -= 1

    def has_other_jobs(self, tenant: str) -> bool:
        """Whether the tenant has a running job besides the caller's."""
        return self._running_jobs[tenant] > 1

    def forget(self, tenant: str, repo: Repo | None) -> None:
        """Drop what is cached of a repository's settings, owners and people, or of them all."""
        if tenant in self._handlers:
            self._handlers[tenant].forget(repo)
        elif tenant in self._caches:
            self._caches[tenant].forget(repo)

    def close_databases(self, tenant: str) -> None:
        """Make the next job open the tenant's files again. Running jobs keep their connections."""
        self._handlers.pop(tenant, None)
        self._tenants.pop(tenant, None)
        self.forget(tenant, None)

    def close(self, tenant: str) -> None:
        for cache in (self._handlers, self._forges, self._tenants, self._caches):
            cache.pop(tenant, None)
