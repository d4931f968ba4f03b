"""Reading projects, their merge requests and their past. A read-only token is enough."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from coralbot.domain import Change, Repo, Timestamp, WorkItem
from coralbot.domain.labels import Term
from coralbot.domain.sync import Gap, HistoryPage, RecentUpdate, RepoListing
from coralbot.forges.errors import Refused
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api
from coralbot.forges.gitlab.history import History
from coralbot.forges.gitlab.issues import GitLabIssues
from coralbot.forges.gitlab.people import GitLabUsers
from coralbot.forges.gitlab.projects import Projects
from coralbot.forges.gitlab.reader import MergeRequestReader
from coralbot.forges.http import seconds

# A note or an approval this soon after the last update leaves its time as it is.
BLIND_SECONDS = 60


class GitLabArchive:
    """The `Archive` of one tenant or, with no tenant, of all that the token can read."""

    def __init__(
        self, api: Api, people: GitLabUsers, projects: Projects, tenant: str | None, polls: bool = False
    ) -> None:
        self._api = api
        self._people = people
        self._projects = projects
        self._tenant = tenant
        self._issues = GitLabIssues(api, people, projects, tenant)
        self._reader = MergeRequestReader(api, people)
        self._history = History(api, people, self._reader)
        # Webhooks bring what comes in that time, and save a second reading.
        self._blind_seconds = BLIND_SECONDS if polls else 0

    @property
    def own_login(self) -> str:
        return "" if self._people.bot_id is None else self._people.me.username

    def repositories(self) -> list[RepoListing]:
        return [each.listing for each in self._projects.joined() if self._tenant in (None, each.tenant)]

    def repository(self, repo: Repo) -> RepoListing | None:
        # A webhook about a project's members leads here.
        self._people.forget_members(repo.id or 0)
        located = self._projects.fetch(repo)
        return located.listing if located else None

    def repo_labels(self, repo: Repo) -> dict[int, Term]:
        labels = self._api.get_all(f"/projects/{self._project(repo).id}/labels", list[schemas.Label])
        return {each.id: Term(each.name, each.description or "") for each in labels if not each.archived}

    def history(self, repo: Repo, cursor: str | None) -> HistoryPage:
        project = self._project(repo)
        if project.merge_requests_access_level == "disabled":
            return HistoryPage((), total=0)
        page = self._history.page(project, cursor)
        items = self.work_items(*(item.key for change in page.changes for item in change.work_items))
        return replace(page, work_items=tuple(items))

    def filled(self, repo: Repo, wanted: Sequence[tuple[Change, Gap]]) -> list[Change]:
        return self._history.filled(self._project(repo), wanted)

    def updated_since(self, repo: Repo, since: Timestamp) -> list[RecentUpdate]:
        root, after = f"/projects/{self._project(repo).id}", datetime.fromtimestamp(since, UTC).isoformat()
        # In order of creation, an update cannot push one onto a page that has been read.
        query = {"updated_after": after, "order_by": "created_at", "sort": "asc"}
        # A project can have either switched off, and then refuses the list.
        merges = self._api.find_all(f"{root}/merge_requests", list[schemas.Dated], **query)
        tickets = self._api.find_all(f"{root}/issues", list[schemas.Dated], **query)
        return [
            RecentUpdate(each.iid, is_change, seconds(each.created_at), seconds(each.updated_at), blind)
            for is_change, blind, found in ((True, self._blind_seconds, merges), (False, 0, tickets))
            for each in found
        ]

    def keep_reserve(self, share: float) -> None:
        self._api.quota.keep_reserve(share)

    def work_items(self, *keys: str) -> list[WorkItem]:
        return self._issues.with_ancestors(keys)

    def _project(self, repo: Repo) -> schemas.Project:
        located = self._projects.get(repo)
        if located is None or self._tenant not in (None, located.tenant):
            raise Refused(f"{repo.name} is gone, or out of the bot's reach on GitLab", 404)
        return located.project
