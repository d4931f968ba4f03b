"""The two ways in to GitHub: an App, and a personal token."""

from functools import cached_property
from pathlib import Path

import jwt
from github import Auth

from coralbot.config.forges import GitHubSettings
from coralbot.domain import ForgeKind, Repo
from coralbot.domain.sync import RepoListing, TenantStatus
from coralbot.forges.github import schemas
from coralbot.forges.github.archive import GitHubArchive
from coralbot.forges.github.changes import BOT_SUFFIX
from coralbot.forges.github.installation import Installation
from coralbot.forges.github.rest import Rest
from coralbot.forges.http import Throttle, WriteLimit
from coralbot.forges.protocol import Archive

# GitHub asks for a second between writes, and publishes the other two as its limits on creating content.
WRITE_LIMITS = (WriteLimit(1, 1), WriteLimit(80, 60), WriteLimit(500, 3_600))


def archive_for(api_url: str, token: str, ca_file: Path | None = None) -> Archive:
    return GitHubArchive(Rest(api_url, lambda: Auth.Token(token.strip()), ca_file), ForgeKind.GITHUB.unplaced)


class GitHubApp:
    def __init__(self, settings: GitHubSettings) -> None:
        self._settings = settings
        # Loaded once: PyGithub would parse and check it again for every request.
        key = jwt.Key.load(settings.private_key_file.read_bytes(), "RS256")
        self._auth = Auth.AppAuth(settings.app_id, sign_func=lambda claims: jwt.encode(claims, key, "RS256"))
        self._rest = Rest(str(settings.api_url), lambda: self._auth, settings.ca_file)
        self._forges: dict[str, Installation] = {}

    @cached_property
    def login(self) -> str:
        """The account under which the App's comments appear."""
        return self.describe().slug + BOT_SUFFIX

    def describe(self) -> schemas.App:
        return self._rest.get("/app", schemas.App)

    def installations(self) -> list[schemas.Installation]:
        return self._rest.get_all("/app/installations", list[schemas.Installation])

    def hook(self) -> schemas.Hook | None:
        hook = self._rest.find("/app/hook/config", schemas.Hook)
        return hook if hook and hook.url else None

    def recent_attempts(self) -> list[schemas.HookAttempt]:
        return self._rest.get("/app/hook/deliveries", list[schemas.HookAttempt], {"per_page": 20})

    def standings(self) -> dict[str, TenantStatus]:
        """From the whole list, so that a stray 404 can never pass for the App's removal."""
        return {
            ForgeKind.GITHUB.tenant(each.id): TenantStatus.SUSPENDED
            if each.suspended_at
            else TenantStatus.ACTIVE
            for each in self.installations()
        }

    def tenants(self) -> list[str]:
        return list(self.standings())

    def tenant_of(self, repo: Repo) -> str | None:
        listing = self.listing_of(repo)
        return listing.tenant if listing else None

    def listing_of(self, repo: Repo) -> RepoListing | None:
        """The App is asked first: any token reads a public repository, and none another's private one."""
        holder = self._rest.find(f"/repos/{repo.name}/installation", schemas.Installation)
        if holder is None or holder.suspended_at:
            return None
        return self.forge(ForgeKind.GITHUB.tenant(holder.id)).by_name(repo)

    def forge(self, tenant: str) -> Installation:
        if tenant not in self._forges:
            settings, number = self._settings, int(tenant.rpartition("-")[2])
            # A token that names no permissions gets all that were granted. Naming one that was not fails.
            rest = Rest(
                str(settings.api_url), lambda: self._auth.get_installation_auth(number), settings.ca_file
            )
            throttle = Throttle(WRITE_LIMITS if settings.throttle_writes else ())
            self._forges[tenant] = Installation(self, rest, tenant, throttle)
        return self._forges[tenant]
