"""Showing and finding tenants by their organisations' names."""

from collections.abc import Mapping
from dataclasses import dataclass

from coralbot.domain.values import UserError


@dataclass(frozen=True)
class TenantNames:
    """The organisation of each tenant that is on a forge. An imported history has only its own name."""

    organisations: Mapping[str, str]

    def full(self, tenant: str) -> str:
        """Return both names, such as `acme (github-12)`."""
        organisation = self.organisations.get(tenant)
        return f"{organisation} ({tenant})" if organisation else tenant

    def short(self, tenant: str) -> str:
        """Return the organisation's name, or both names where two tenants share it."""
        organisation = self.organisations.get(tenant, "")
        return organisation if len(self._tenants_of(organisation)) == 1 else self.full(tenant)

    def resolve(self, name: str) -> str:
        """Return the tenant of the organisation with this name, in any letter case, or else the name."""
        tenants = [name] if name in self.organisations else self._tenants_of(name)
        if len(tenants) > 1:
            raise UserError(f"Several tenants belong to {name!r}. Choose one of: {', '.join(tenants)}.")
        return tenants[0] if tenants else name

    def _tenants_of(self, organisation: str) -> list[str]:
        return sorted(name for name, its in self.organisations.items() if its.lower() == organisation.lower())
