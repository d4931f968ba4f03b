"""Which projects the token serves, and the tenant of each."""

import logging
import math
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime

from msgspec import Struct

from coralbot.domain import ForgeKind, Repo, Timestamp
from coralbot.domain.sync import RepoListing, TenantOverview
from coralbot.forges.cache import SharedCache
from coralbot.forges.errors import Refused
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api, Connection, MissingPermission, ServerError
from coralbot.forges.gitlab.names import escaped
from coralbot.forges.gitlab.people import GitLabUsers
from coralbot.forges.http import PAGE_SIZE, batches, seconds

log = logging.getLogger(__name__)

# No project hook reports archiving or a change of visibility, so cached projects must expire.
CACHE_SECONDS = 600
MAX_LOOKUPS = 3
MAX_CACHED_NAMES = 10_000

# A project's own `last_activity_at` moves at most once an hour.
_LAST_UPDATES_QUERY = """
query LastUpdates($ids: [ID!]) {
  projects(ids: $ids, first: 100) { nodes {
    id
    mergeRequests(first: 1, sort: UPDATED_DESC) { nodes { updatedAt } }
    issues(first: 1, sort: UPDATED_DESC) { nodes { updatedAt } }
  } }
}"""


class _Updated(Struct, rename="camel"):
    updated_at: datetime


class _Activity(Struct, rename="camel"):
    id: str
    merge_requests: Connection[_Updated] | None = None
    issues: Connection[_Updated] | None = None

    def last_update(self, project: schemas.Project) -> Timestamp | None:
        """Return None if a list is missing although the project has not switched it off."""
        lists = (
            (self.merge_requests, project.merge_requests_access_level),
            (self.issues, project.issues_access_level),
        )
        if any(found is None and level != "disabled" for found, level in lists):
            return None
        return max((seconds(x.updated_at) for found, _ in lists if found for x in found.present), default=0)


@dataclass(frozen=True)
class TenantProject:
    """A project, its tenant, and when it was fetched."""

    project: schemas.Project
    tenant: str
    seen_at: float

    @property
    def name(self) -> str:
        return self.project.path_with_namespace.lower()

    @property
    def is_recent(self) -> bool:
        return time.monotonic() - self.seen_at < CACHE_SECONDS

    @property
    def listing(self) -> RepoListing:
        last = self.project.last_activity_at
        active_at = seconds(last) if last else None
        return RepoListing(self.project.repo, self.tenant, self.project.archived, active_at)


class Projects:
    """A cache of the projects that the token can reach.

    With `is_members_only`, only joined projects count, or a system hook would have the bot comment on every
    public project. `refusals` says why the last list left out some projects, by their top-level group.
    """

    def __init__(self, api: Api, people: GitLabUsers, is_members_only: bool) -> None:
        self._api = api
        self._people = people
        self._is_members_only = is_members_only
        self._cache: dict[int, TenantProject] = {}
        self._listed_at = -math.inf
        self._looked_up = SharedCache[str, TenantProject | None](MAX_CACHED_NAMES, CACHE_SECONDS)
        self.refusals: dict[str, str] = {}
        self._top_level_ids: dict[tuple[int, str], int] = {}

    def joined(self, level: int = schemas.REPORTER) -> list[TenantProject]:
        """List the projects in which the account has at least this access level."""
        query = {"membership": "true", "pagination": "keyset", "order_by": "id", "sort": "asc"}
        projects = self._api.get_all(
            "/projects", list[schemas.Project], None, min_access_level=level, **query
        )
        self.refusals = {}
        located = [each for project in projects if (each := self._with_tenant_unless_refused(project))]
        if level == schemas.REPORTER:
            self._cache, self._listed_at = {each.project.id: each for each in located}, time.monotonic()
        return located

    def get(self, repo: Repo) -> TenantProject | None:
        """Return the cached project if it is recent and its name and visibility match, or else fetch it."""
        if repo.id is None:
            return self._recent().get(repo.name.lower()) or self.fetch(repo)
        known = self._cache.get(repo.id)
        if known and known.is_recent and known.name == repo.name.lower():
            return known if known.project.repo.is_private == repo.is_private else self.fetch(repo)
        return self.fetch(repo)

    def by_names(self, names: Sequence[str]) -> dict[str, TenantProject]:
        """Look up paths in lower case, in few requests, since anyone can link to made-up projects."""
        recent, looked_up = self._recent(), self._looked_up.get_many(names)
        unknown = [x for x in names if "/" in x and x not in recent and x not in looked_up]
        if len(unknown) > MAX_LOOKUPS and time.monotonic() - self._listed_at >= CACHE_SECONDS:
            recent |= {each.name: each for each in self.joined()}
        # These are former paths, groups and mistakes.
        for name in [name for name in unknown if name not in recent][:MAX_LOOKUPS]:
            try:
                looked_up[name] = self.fetch(Repo(name))
            except MissingPermission:
                looked_up[name] = None
            self._looked_up.update({name: looked_up[name]})
        return {name: located for name in names if (located := recent.get(name) or looked_up.get(name))}

    def overview(self, located: Sequence[TenantProject]) -> dict[str, TenantOverview]:
        """Group projects by tenant, with when their merge requests or issues last changed."""
        projects = {each.project.id: each.project for each in located if not each.project.archived}
        last_updates = {}
        for batch in batches(list(projects), PAGE_SIZE):
            # Those that GraphQL does not give are asked one by one.
            with suppress(ServerError):
                ids = [f"gid://gitlab/Project/{id}" for id in batch]
                answer = self._api.graphql(_LAST_UPDATES_QUERY, Connection[_Activity], "projects", ids=ids)
                for node in answer.present if answer else ():
                    project = projects[schemas.number_in(node.id)]
                    if (at := node.last_update(project)) is not None:
                        last_updates[project.repo.key] = at
        listings = defaultdict(list)
        for each in located:
            listings[each.tenant].append(each.listing)
        return {
            name: TenantOverview(listings=own, last_updates=last_updates) for name, own in listings.items()
        }

    def has_known_project(self, tenant: str) -> bool:
        """Whether a project that the tenant was seen to have is still there, which takes one request."""
        known = next((each for each in list(self._cache.values()) if each.tenant == tenant), None)
        with suppress(MissingPermission):
            located = self.fetch(known.project.repo) if known else None
            return located is not None and located.tenant == tenant
        return False

    def top_level_path(self, tenant: str) -> str | None:
        """Return the path of the tenant's namespace, in lower case."""
        own = [each for each in self._recent().values() if each.tenant == tenant]
        own = own or [each for each in self.joined() if each.tenant == tenant]
        return own[0].name.partition("/")[0] if own else None

    def fetch(self, repo: Repo) -> TenantProject | None:
        project = self._api.find(f"/projects/{repo.id or escaped(repo.name)}", schemas.Project)
        if project is None or (self._is_members_only and not self._has_joined(project)):
            self._cache.pop(repo.id or 0, None)
            return None
        located = self._cache[project.id] = self._with_tenant(project)
        return located

    def _has_joined(self, project: schemas.Project) -> bool:
        if project.stated_access >= schemas.REPORTER:
            return True
        return self._people.own_level(project.id) >= schemas.REPORTER

    def _recent(self) -> dict[str, TenantProject]:
        return {each.name: each for each in list(self._cache.values()) if each.is_recent}

    def _with_tenant_unless_refused(self, project: schemas.Project) -> TenantProject | None:
        """Find the tenant, or return None if its group refuses this address or kind of token."""
        top, *below = project.namespace.full_path.split("/")
        try:
            return None if top in self.refusals and len(below) > 1 else self._with_tenant(project)
        except (Refused, MissingPermission) as refusal:
            self.refusals[top] = str(refusal)
            log.warning("The projects in nested subgroups of %s are left out: %s", top, refusal)
            return None

    def _with_tenant(self, project: schemas.Project) -> TenantProject:
        tenant = ForgeKind.GITLAB.tenant(self._top_level_id(project.namespace))
        return TenantProject(project, tenant, time.monotonic())

    def _top_level_id(self, namespace: schemas.Namespace) -> int:
        top, *below = namespace.full_path.split("/")
        if not below:
            return namespace.id
        if len(below) == 1 and namespace.parent_id:
            return namespace.parent_id
        # Another group can take over a path, but then not with the same subgroup in it.
        key = (namespace.id, top)
        if key not in self._top_level_ids:
            group = self._api.get(f"/groups/{escaped(top)}", schemas.Created, with_projects="false")
            self._top_level_ids[key] = group.id
        return self._top_level_ids[key]
