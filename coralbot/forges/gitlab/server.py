"""One account on one GitLab server, across the top-level namespaces in which it has joined projects."""

from pathlib import Path

from pydantic import ValidationError

from coralbot.config.forges import GitLabAccess, GitLabSettings
from coralbot.domain import Repo, Timestamp, UserError
from coralbot.domain.rate_limits import RateLimit
from coralbot.domain.sync import TenantOverview
from coralbot.forges.gitlab.api import Api
from coralbot.forges.gitlab.archive import GitLabArchive
from coralbot.forges.gitlab.namespace import Namespace
from coralbot.forges.gitlab.people import GitLabUsers
from coralbot.forges.gitlab.projects import Projects, TenantProject
from coralbot.forges.http import PAGE_SIZE, Throttle
from coralbot.forges.protocol import Archive, Forge

# GitLab.com's limit on notes, which is its tightest on anything that the bot writes.
WRITE_LIMITS = (RateLimit(60, 60),)
# Sweeps reuse the list of projects for this long for each of its full pages, to spare the quota.
LIST_SECONDS_PER_PAGE = 30


class GitLabServer:
    """The `Host` for GitLab. Limits are per account, so all tenants share one connection and throttle."""

    def __init__(self, settings: GitLabSettings) -> None:
        self._api = Api(settings, Throttle(WRITE_LIMITS if settings.throttle_writes else (), "gitlab"))
        self._people = GitLabUsers(self._api, is_the_bot=True)
        self._projects = Projects(self._api, self._people, is_members_only=True)
        self._polls = settings.polling
        self._listed: list[TenantProject] = []
        self._listed_at: Timestamp = 0

    def tenants(self) -> list[str]:
        return sorted({each.tenant for each in self._projects.joined()})

    def overview(self, now: Timestamp) -> dict[str, TenantOverview]:
        if not 0 <= now - self._listed_at < len(self._listed) // PAGE_SIZE * LIST_SECONDS_PER_PAGE:
            self._listed, self._listed_at = self._projects.joined(), now
        return self._projects.overview(self._listed)

    def tenant_of(self, repo: Repo) -> str | None:
        located = self._projects.get(repo)
        return located.tenant if located else None

    def forge(self, tenant: str) -> Forge:
        return Namespace(self._api, self._people, self._projects, tenant, self._polls)


def checked_access(url: str, token: str, ca_file: Path | str | None) -> GitLabAccess:
    """Validate the URL, token and CA file, or raise `UserError`."""
    try:
        return GitLabAccess.model_validate({"url": url, "token": token, "ca_file": ca_file})
    except ValidationError as error:
        problem = error.errors()[0]
        cause = problem["msg"].removeprefix("Value error, ")
        raise UserError(f"GitLab's {str(problem['loc'][0]).replace('_', ' ')}: {cause}.") from None


def archive_for(url: str, token: str, ca_file: Path | None = None) -> Archive:
    """Return a read-only client, which lists the account's joined projects and reads any that it can see."""
    api = Api(checked_access(url, token, ca_file), Throttle(()))
    people = GitLabUsers(api, is_the_bot=False)
    return GitLabArchive(api, people, Projects(api, people, is_members_only=False), tenant=None)
