"""Which projects the token serves, and the tenant of each."""

import time
from dataclasses import dataclass

from coralbot.domain import ForgeKind, Repo
from coralbot.domain.watching import Listing
from coralbot.forges.gitlab import replies
from coralbot.forges.gitlab.api import Api
from coralbot.forges.gitlab.names import escaped
from coralbot.forges.gitlab.people import People
from coralbot.forges.replies import seconds

# No project hook reports archiving or a change of visibility, so what is known must lapse.
MEMORY_SECONDS = 600


@dataclass(frozen=True)
class Placed:
    project: replies.Project
    tenant: str
    seen_at: float

    @property
    def listing(self) -> Listing:
        last = self.project.last_activity_at
        active_at = seconds(last) if last else None
        return Listing(self.project.repo, self.tenant, self.project.archived, active_at)


class Projects:
    """With `is_members_only`, a project that the account can see but has not joined is out of reach.

    Otherwise a system hook would have the bot comment on every public project of the server.
    """

    def __init__(self, api: Api, people: People, is_members_only: bool) -> None:
        self._api = api
        self._people = people
        self._is_members_only = is_members_only
        self._placed: dict[int, Placed] = {}
        self._top_level_ids: dict[tuple[int, str], int] = {}

    def joined(self, level: int = replies.REPORTER) -> list[Placed]:
        query = {"membership": "true", "pagination": "keyset", "order_by": "id", "sort": "asc"}
        projects = self._api.get_all(
            "/projects", list[replies.Project], None, min_access_level=level, **query
        )
        placed = [self._place(project) for project in projects]
        if level >= replies.REPORTER:
            self._placed = {each.project.id: each for each in placed}
        return placed

    def recall(self, repo: Repo) -> Placed | None:
        """As seen lately under this name, or else as it is now."""
        for known in [self._placed.get(repo.id)] if repo.id else self._placed.values():
            is_recent = known and time.monotonic() - known.seen_at < MEMORY_SECONDS
            if known and is_recent and known.project.path_with_namespace.lower() == repo.name.lower():
                return known
        return self.fetch(repo)

    def fetch(self, repo: Repo) -> Placed | None:
        project = self._api.find(f"/projects/{repo.id or escaped(repo.name)}", replies.Project)
        if project is None or (self._is_members_only and not self._has_joined(project)):
            self._placed.pop(repo.id or 0, None)
            return None
        placed = self._placed[project.id] = self._place(project)
        return placed

    def _has_joined(self, project: replies.Project) -> bool:
        if project.stated_access >= replies.REPORTER:
            return True
        return self._people.access_level(f"/projects/{project.id}", self._people.me.id) >= replies.REPORTER

    def _place(self, project: replies.Project) -> Placed:
        top, _, below = project.namespace.full_path.partition("/")
        # Another group can take over a path, but then not with the same subgroup in it.
        key = (project.namespace.id, top)
        if below and key not in self._top_level_ids:
            group = self._api.get(f"/groups/{escaped(top)}", replies.Created, with_projects="false")
            self._top_level_ids[key] = group.id
        number = self._top_level_ids[key] if below else project.namespace.id
        return Placed(project, ForgeKind.GITLAB.tenant(number), time.monotonic())
