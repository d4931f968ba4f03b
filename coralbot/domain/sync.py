"""What a forge says of a tenant and its repositories: their names, their state and their past."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import NamedTuple

from coralbot.domain.pulls import Note
from coralbot.domain.values import Change, Repo, Timestamp, UserError, WorkItem


class TenantStatus(StrEnum):
    """Whether the bot has access to a tenant."""

    ACTIVE = "active"
    SUSPENDED = "suspended"
    REMOVED = "removed"


@dataclass(frozen=True, slots=True)
class RepoListing:
    """A repository as it is now, and the tenant that it now belongs to."""

    repo: Repo
    tenant: str
    is_archived: bool = False
    last_activity: Timestamp | None = None


@dataclass(frozen=True, slots=True)
class TenantOverview:
    """What a sweep starts from. `listings` is None where each tenant must be asked for its own.

    `last_updates` has the time of the latest change to any pull request or issue, or 0 if there is none, by
    the repository's key. It lacks those for which the forge did not say.
    """

    status: TenantStatus = TenantStatus.ACTIVE
    listings: Sequence[RepoListing] | None = None
    last_updates: Mapping[str, Timestamp] = field(default_factory=dict)


class Gap(NamedTuple):
    """What a page lacks of one pull request: who applied its labels, or the old paths of its moved files."""

    number: int
    has_labels: bool
    pages_of_files: int

    @property
    def requests(self) -> int:
        """The number of requests that fill it."""
        return self.pages_of_files + (1 if self.has_labels else 0)


@dataclass(frozen=True, slots=True)
class HistoryPage:
    """Some pull requests, newest first, each label with who applied it.

    `work_items` are their linked issues and those issues' ancestors. `cursor` leads to the next page,
    also after a restart, and is None on the last. `total` counts the repository's pull requests, if known.
    `notes` are each pull request's, by its number. `has_placeholders` says that some of this work belongs to
    imported accounts, and may later be given to real people without any event.
    """

    changes: tuple[Change, ...]
    work_items: tuple[WorkItem, ...] = ()
    cursor: str | None = None
    total: int | None = None
    notes: Mapping[int, tuple[Note, ...]] = field(default_factory=dict)
    has_placeholders: bool = False
    gaps: tuple[Gap, ...] = ()


@dataclass(frozen=True, slots=True)
class RecentUpdate:
    """A pull request or an issue that changed lately.

    For `blind_seconds` after `updated_at`, a comment leaves that time as it is.
    """

    number: int
    is_change: bool
    created_at: Timestamp
    updated_at: Timestamp
    blind_seconds: int = 0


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
