"""The clients for GitHub: an App, each of its installations, and a personal token."""

import base64
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any
from urllib.parse import quote

import jwt
from github import Auth

from coralbot.config.forges import GitHubSettings
from coralbot.domain import (
    HOUR,
    Account,
    Change,
    ForgeKind,
    Note,
    Person,
    PullRequest,
    Repo,
    Timestamp,
    WorkItem,
)
from coralbot.domain.labels import Term
from coralbot.domain.pulls import NoteKind
from coralbot.domain.rate_limits import RateLimit
from coralbot.domain.sync import HistoryPage, RepoListing, TenantOverview, TenantStatus
from coralbot.forges.errors import ForgeError, QuotaReserved, Refused
from coralbot.forges.github import queries, schemas
from coralbot.forges.github.archive import GitHubArchive
from coralbot.forges.github.changes import BOT_SUFFIX, to_repo
from coralbot.forges.github.issues import closed_by
from coralbot.forges.github.people import find_account, find_busy, find_members
from coralbot.forges.github.pulls import (
    co_authors_in,
    get_pull,
    query_pull,
    requires_code_owners,
    to_pull_request,
    with_verified_edits,
)
from coralbot.forges.github.rest import Connections, InstallationToken, Rest, data_of
from coralbot.forges.http import (
    RESERVED_SHARE,
    Shape,
    Throttle,
    host_of,
    ignore_refusal,
    map_together,
    together,
)
from coralbot.forges.protocol import LABEL_COLOUR, Archive

# GitHub asks for a second between writes, and publishes the other two as its limits on creating content.
WRITE_LIMITS = (RateLimit(1, 1), RateLimit(80, 60), RateLimit(500, HOUR))
_FILE_OR_FOLDER: Any = schemas.Content | list[object]


class GitHubApp:
    """The App's own client, which lists its installations and gives a `Forge` for each."""

    def __init__(self, settings: GitHubSettings) -> None:
        self._settings = settings
        # Loaded once: PyGithub would parse and check it again for every request.
        key = jwt.Key.load(settings.private_key_file.read_bytes(), "RS256")
        self._auth = Auth.AppAuth(settings.app_id, sign_func=lambda claims: jwt.encode(claims, key, "RS256"))
        self._connections = Connections(str(settings.api_url), settings.ca_file)
        self._rest = Rest(self._connections, lambda: self._auth.token)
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

    def tenant_statuses(self) -> dict[str, TenantStatus]:
        return {ForgeKind.GITHUB.tenant(each.id): _status(each) for each in self.installations()}

    def tenants(self) -> list[str]:
        return list(self.tenant_statuses())

    def overview(self, now: Timestamp) -> dict[str, TenantOverview]:
        return {tenant: TenantOverview(status) for tenant, status in self.tenant_statuses().items()}

    def status_of(self, tenant: str) -> TenantStatus:
        found = self._rest.find(f"/app/installations/{tenant.rpartition('-')[2]}", schemas.Installation)
        # The whole list confirms a removal, so that no stray 404 leads to a purge.
        return _status(found) if found else self.tenant_statuses().get(tenant, TenantStatus.REMOVED)

    def tenant_of(self, repo: Repo) -> str | None:
        listing = self.listing_of(repo)
        return listing.tenant if listing else None

    def listing_of(self, repo: Repo) -> RepoListing | None:
        """Find a repository through the installation that has it.

        The App is asked first, since any token reads a public repository, and none reads another's private
        one.
        """
        holder = self._rest.find(f"/repos/{repo.name}/installation", schemas.Installation)
        if holder is None or holder.suspended_at:
            return None
        return self.forge(ForgeKind.GITHUB.tenant(holder.id)).by_name(repo)

    def forge(self, tenant: str) -> "Installation":
        if tenant not in self._forges:
            rest = Rest(self._connections, InstallationToken(lambda: self._create_token(tenant)))
            throttle = Throttle(WRITE_LIMITS if self._settings.throttle_writes else (), tenant)
            # If two threads get here at once, both use the first one's client.
            self._forges.setdefault(tenant, Installation(self, rest, tenant, throttle))
        return self._forges[tenant]

    def _create_token(self, tenant: str) -> schemas.Token:
        path = f"/app/installations/{tenant.rpartition('-')[2]}/access_tokens"
        # A token that names no permissions gets all that were granted. Naming one that was not fails.
        with ignore_refusal(404):
            return self._rest.write("POST", path, {}, schemas.Token)
        # With a 404, a missing installation would look like a missing file.
        raise Refused("GitHub gave no token: the App is not installed there", 403)


class Installation(GitHubArchive):
    """One installation of the App, as a `Forge`."""

    kind = ForgeKind.GITHUB
    together = staticmethod(together)

    def __init__(self, app: GitHubApp, rest: Rest, tenant: str, throttle: Throttle) -> None:
        super().__init__(rest, tenant, lambda: app.login)
        self._app = app
        self.throttle = throttle

    def standing(self) -> TenantStatus:
        return self._app.status_of(self._tenant)

    def overview(self) -> TenantOverview:
        listings = self.repositories()
        live = [each.repo for each in listings if not each.is_archived]
        return TenantOverview(listings=listings, last_updates=self.last_updates(live))

    def repositories(self) -> list[RepoListing]:
        pages = self._rest.pages("/installation/repositories", schemas.Repositories)
        return [self._to_listing(each) for page in pages for each in page.repositories]

    def repository(self, repo: Repo) -> RepoListing | None:
        return self._app.listing_of(repo) or self._by_id(repo)

    def history(self, repo: Repo, cursor: str | None) -> HistoryPage:
        for resource in ("graphql", "core"):
            try:
                self._rest.keep_reserve(resource, RESERVED_SHARE)
            except QuotaReserved:
                # The last reply may be old, and this machine's clock may differ from GitHub's.
                self._rest.refresh_quotas()
                self._rest.keep_reserve(resource, RESERVED_SHARE)
        return super().history(repo, cursor)

    def keep_reserve(self, share: float) -> None:
        self._rest.keep_reserve("core", share)

    def pull_request(
        self, repo: Repo, number: int, stored: Change | None = None, is_for_suggestions: bool = False
    ) -> PullRequest:
        def read(repo: Repo) -> list[Any]:
            return together(
                lambda: get_pull(self._rest, repo, number, stored, not is_for_suggestions),
                lambda: self._commits_and_issues(repo, number) if is_for_suggestions else None,
                lambda: self._app.login,
            )

        (pull, parts), extra, login = self._following_renames(repo, read)
        repo = to_repo(pull.base.repo, host_of(pull.html_url))
        found = to_pull_request(pull, parts, with_verified_edits(self._rest, repo, parts, login))
        if not extra:
            return found
        items = closed_by(extra, found.change.work_items)
        return replace(found, co_authors=co_authors_in(extra, repo.host), linked_items=items)

    def _commits_and_issues(self, repo: Repo, number: int) -> dict[str, Any] | None:
        """Ask GraphQL, whose failure must not stop the recording. What is missing is asked for if needed."""
        with suppress(ForgeError):
            return query_pull(
                self._rest, queries.commits_and_issues(self._issues.has_parents), repo.name, number
            )
        return None

    def work_items(self, *keys: str) -> list[WorkItem]:
        return self._issues.work_items(keys)

    def co_authors(self, pull: PullRequest) -> list[Person]:
        if pull.co_authors is not None:
            return list(pull.co_authors)
        repo, number = pull.change.repo, pull.change.number
        return list(co_authors_in(query_pull(self._rest, queries.COMMITS, repo.name, number), repo.host))

    def requires_code_owners(self, pull: PullRequest) -> bool:
        change = pull.change
        return requires_code_owners(self._rest, change.repo, change.number, change.base_branch)

    def read_file(
        self, repo: Repo, paths: Sequence[str], branch: str | None = None
    ) -> tuple[str, bytes] | None:
        query = {"ref": branch} if branch else None
        urls = [f"/repos/{repo.name}/contents/{quote(path)}" for path in paths]
        files = map_together(lambda url: self._rest.find(url, _FILE_OR_FOLDER, query), urls)
        for path, file in zip(paths, files, strict=True):
            if isinstance(file, schemas.Content) and file.type == "file":
                if file.encoding == "none":
                    # It is over 1 MB.
                    file = self._rest.get(f"/repos/{repo.name}/git/blobs/{file.sha}", schemas.Content)
                return path, base64.b64decode(file.content)
        return None

    def accounts(self, repo: Repo, people: Sequence[Person]) -> list[Account | None]:
        return map_together(lambda person: find_account(self._rest, repo, person), people)

    def busy(self, people: Sequence[Person]) -> set[str]:
        return find_busy(self._rest, people)

    def members(self, repo: Repo, owner: str) -> list[Person]:
        return find_members(self._rest, repo, owner)

    def post_comment(self, pull: PullRequest, body: str) -> int:
        path = f"issues/{pull.change.number}/comments"
        return self._write("POST", pull.change.repo, path, {"body": body}, schemas.Created).id

    def edit_comment(self, pull: PullRequest, comment_id: int, body: str) -> None:
        path = f"issues/comments/{comment_id}"
        self._write("PATCH", pull.change.repo, path, {"body": body}, schemas.Created)

    def react(self, pull: PullRequest, note: Note, is_understood: bool) -> None:
        if note.kind is NoteKind.REVIEW_SUMMARY:
            self._react_to_review(pull, note, "THUMBS_UP" if is_understood else "CONFUSED")
            return
        body = {"content": "+1" if is_understood else "confused"}
        self._write("POST", pull.change.repo, _reactions_path(note), body, schemas.Created)

    def has_reacted(self, pull: PullRequest, note: Note) -> bool:
        with ignore_refusal(404):
            if note.kind is NoteKind.REVIEW_SUMMARY:
                answer = self._rest.graphql(queries.REACTIONS, {"id": self._review_node(pull, note)})
                return any(
                    each["viewerHasReacted"] for each in data_of(answer)["node"]["reactionGroups"] or ()
                )
            path = f"/repos/{pull.change.repo.name}/{_reactions_path(note)}"
            reactions = self._rest.get_all(path, list[schemas.Reaction])
            return any(each.user and each.user.login == self._app.login for each in reactions)
        return False

    def request_reviewers(self, pull: PullRequest, people: Sequence[Person]) -> list[Person]:
        if not people:
            return []
        path = f"pulls/{pull.change.number}/requested_reviewers"
        body = {"reviewers": [person.login for person in people]}
        with ignore_refusal(422):
            pull_now = self._write("POST", pull.change.repo, path, body, schemas.Pull)
            logins = {user.login.lower() for user in pull_now.requested_reviewers or () if user}
            return [person for person in people if person.login.lower() in logins]
        if len(people) == 1:
            return []
        # One name that GitHub will not take fails them all, and the reply does not say which.
        return [person for person in people if self.request_reviewers(pull, [person])]

    def remove_reviewers(self, pull: PullRequest, people: Sequence[Person]) -> None:
        path = f"pulls/{pull.change.number}/requested_reviewers"
        body = {"reviewers": [person.login for person in people]}
        self._write("DELETE", pull.change.repo, path, body, schemas.Created)

    def create_label(self, repo: Repo, label: Term) -> bool:
        body = {"name": label.name, "description": label.definition, "color": LABEL_COLOUR}
        # Whatever its docs say, GitHub has answered 403 to Apps that may not write issues.
        with ignore_refusal(403, 422):
            self._write("POST", repo, "labels", body, schemas.Label)
            return True
        return False

    def add_labels(self, pull: PullRequest, names: Sequence[str]) -> list[str]:
        if not names:
            return []
        path = f"issues/{pull.change.number}/labels"
        labels = self._write("POST", pull.change.repo, path, {"labels": list(names)}, list[schemas.Label])
        present = {label.name.lower() for label in labels}
        return [name for name in names if name.lower() in present]

    def remove_label(self, pull: PullRequest, name: str) -> None:
        path = f"issues/{pull.change.number}/labels/{quote(name, safe='')}"
        with ignore_refusal(404):
            self._write("DELETE", pull.change.repo, path, {}, list[schemas.Label])

    def _review_node(self, pull: PullRequest, note: Note) -> str:
        path = f"/repos/{pull.change.repo.name}/pulls/{pull.change.number}/reviews/{note.id}"
        return self._rest.get(path, schemas.Review).node_id

    def _react_to_review(self, pull: PullRequest, note: Note, content: str) -> None:
        """React to a review's summary, which only GraphQL can do, and by another id."""
        node = self._review_node(pull, note)
        self.throttle.before_write()
        answer = self._rest.graphql(queries.REACT, {"id": node, "content": content})
        for error in answer.errors:
            if error.type in ("NOT_FOUND", "FORBIDDEN", "UNPROCESSABLE"):
                raise Refused(f"GitHub refused a reaction to a review: {error.message}", 403)
        data_of(answer)

    def _write(
        self, verb: str, repo: Repo, path: str, body: Mapping[str, object], shape: type[Shape]
    ) -> Shape:
        self.throttle.before_write()
        return self._rest.write(verb, f"/repos/{repo.name}/{path}", body, shape)


def _reactions_path(comment: Note) -> str:
    return f"{'pulls' if comment.kind is NoteKind.DIFF else 'issues'}/comments/{comment.id}/reactions"


def _status(installation: schemas.Installation) -> TenantStatus:
    return TenantStatus.SUSPENDED if installation.suspended_at else TenantStatus.ACTIVE


def archive_for(api_url: str, token: str, ca_file: Path | None = None) -> Archive:
    """Return a read-only client for a personal token."""
    return GitHubArchive(Rest(Connections(api_url, ca_file), token.strip), ForgeKind.GITHUB.unplaced)
