"""Opening the data folder that a command names, and applying the settings' rules to its history."""

from collections.abc import Iterable
from pathlib import Path

from coralbot.config import SETTINGS_FILE, load_local_settings
from coralbot.domain import Change, UserError
from coralbot.operations.status import tenant_names
from coralbot.storage.data_folder import DataFolder, Tenant
from coralbot.storage.graph.nodes import UNKNOWN
from coralbot.storage.graph.rules import GraphRules, read_rules
from coralbot.storage.maintenance import database_files
from coralbot.storage.queue import Queue


def existing_folder(data: Path) -> DataFolder:
    if not database_files(folder := DataFolder(data)):
        raise UserError(f"There is no bot's data in {data}. Name its data folder with --data.")
    return folder


def open_queue(data: Path, tenant: str | None) -> Queue:
    """Open an existing queue. A mistyped folder or tenant fails, or it would pass for an empty queue."""
    folder = existing_folder(data)
    queue = Queue.open(folder)
    if tenant is not None and tenant not in (names := tenant_names(folder, queue)):
        listed = ", ".join(map(queue.repos.tenant_names().full, names)) or "none yet"
        raise UserError(f"There is no tenant {tenant!r}. The tenants are: {listed}.")
    return queue


def with_current_rules(tenant: Tenant) -> Tenant:
    """Apply the settings' account and branch rules to the tenant's graph, and return the tenant.

    Patterns from a repository's own file stay. Where no settings are found, the graph keeps its rules,
    which a running bot may have set.
    """
    is_configured = (
        SETTINGS_FILE.exists() or {"accounts", "ignore", "reviewers"} & load_local_settings().model_fields_set
    )
    if not is_configured and read_rules(tenant.graph.db) != GraphRules():
        return tenant
    rules = _current_rules()
    tenant.graph.use_account_rules(rules.accounts)
    tenant.graph.use_repo_rules(None, rules.default)
    return tenant


def apply_rules(changes: Iterable[Change]) -> list[Change]:
    """Apply the settings' rules to changes from a file or a clone, as a graph does to those it stores."""
    rules = _current_rules()
    return [rules.applied(change, UNKNOWN) for change in changes]


def _current_rules() -> GraphRules:
    settings = load_local_settings()
    return GraphRules(settings.accounts.rules, settings.rules)
