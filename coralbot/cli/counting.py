"""The settings that decide who and what counts, applied to the history that a command uses."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from coralbot.domain import Change

if TYPE_CHECKING:
    from coralbot.storage.graph_rules import GraphRules
    from coralbot.storage.tenants import Tenant


def with_current_rules(tenant: "Tenant") -> "Tenant":
    """The tenant, once its graph follows the settings. Patterns from a repository's own file stay.

    Away from the settings file the graph keeps the rules that it has, which a running bot may have set.
    """
    from coralbot.config import SETTINGS_FILE, load_local_settings
    from coralbot.storage.graph_rules import GraphRules, read_rules

    is_configured = SETTINGS_FILE.exists() or {"accounts", "ignore"} & load_local_settings().model_fields_set
    if not is_configured and read_rules(tenant.graph.db) != GraphRules():
        return tenant
    rules = _current_rules()
    tenant.graph.use_account_rules(rules.accounts)
    tenant.graph.ignore_branches(None, rules.default_branches.base, rules.default_branches.head)
    return tenant


def counted(changes: Iterable[Change]) -> list[Change]:
    """Changes from a file or a clone, as a graph would give them back. Not for a tenant's graph."""
    from coralbot.storage.nodes import UNKNOWN

    rules = _current_rules()
    return [rules.applied(change, UNKNOWN) for change in changes]


def _current_rules() -> "GraphRules":
    from coralbot.config import load_local_settings
    from coralbot.domain.patterns import IgnoredBranches
    from coralbot.storage.graph_rules import GraphRules

    settings = load_local_settings()
    branches = IgnoredBranches(settings.ignore.base_branches, settings.ignore.head_branches)
    return GraphRules(settings.accounts.rules, branches)
