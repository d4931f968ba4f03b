"""The clients for GitLab: one account on a server, and each top-level namespace as a Forge."""

from collections.abc import Sequence
from dataclasses import replace
from fnmatch import fnmatchcase
from pathlib import Path

from pydantic import ValidationError

from coralbot.config.forges import GitLabAccess, GitLabSettings
from coralbot.domain import Account, Change, ForgeKind, Note, Person, PullRequest, Repo, Timestamp, UserError
from coralbot.domain.labels import Term
from coralbot.domain.rate_limits import RateLimit
from coralbot.domain.sync import TenantOverview, TenantStatus
from coralbot.forges.content import with_files_of
from coralbot.forges.errors import ForgeError, Refused
from coralbot.forges.gitlab import changes, schemas
from coralbot.forges.gitlab.api import Api, MissingPermission
from coralbot.forges.gitlab.archive import GitLabArchive
from coralbot.forges.gitlab.names import escaped
from coralbot.forges.gitlab.people import GitLabUsers, members_of
from coralbot.forges.gitlab.projects import Projects, TenantProject
from coralbot.forges.gitlab.reader import MAX_FILES, has_no_commits, may_get_a_diff
from coralbot.forges.http import OUT_OF_REACH, PAGE_SIZE, Throttle, ignore_refusal, map_together, together
from coralbot.forges.protocol import LABEL_COLOUR, Archive, Forge

# GitLab.com's limit on notes, which is its tightest on anything that the bot writes.
WRITE_LIMITS = (RateLimit(60, 60),)
# Sweeps reuse the list of projects for this long for each of its full pages, to spare the quota.
LIST_SECONDS_PER_PAGE = 30


class Namespace(GitLabArchive):
    """One top-level group or user namespace, as a `Forge`."""

    kind = ForgeKind.GITLAB
    together = staticmethod(together)

    @property
    def throttle(self) -> Throttle:
        return self._api.throttle

    def standing(self) -> TenantStatus:
        """Return the tenant's status. An account left as a Guest cannot read code, so counts as suspended."""
        if self._projects.has_known_project(str(self._tenant)) or self.repositories():
            return TenantStatus.ACTIVE
        level = self._level_in_group()
        if level >= schemas.REPORTER:
            return TenantStatus.ACTIVE
        is_guest = level or any(each.tenant == self._tenant for each in self._projects.joined(schemas.GUEST))
        return TenantStatus.SUSPENDED if is_guest else TenantStatus.REMOVED

    def overview(self) -> TenantOverview:
        own = [each for each in self._projects.joined() if each.tenant == self._tenant]
        return self._projects.overview(own).get(str(self._tenant), TenantOverview(listings=()))

    def pull_request(
        self, repo: Repo, number: int, stored: Change | None = None, is_for_suggestions: bool = False
    ) -> PullRequest:
        project = self._project(repo)
        record = self._reader.current(project, number, stored, is_for_suggestions)
        merge = record.merge
        if merge.references and (name := merge.references.full.rpartition("!")[0]) != project.repo.name:
            project = self._project(Repo(name, repo.host, project.id))
        if not record.diffs and may_get_a_diff(merge):
            raise ForgeError(f"GitLab has not yet made the diff of {project.repo.name}!{number}")
        record = self._reader.with_commits(replace(record, project=project))
        [record] = self._reader.with_people(project, [record])
        record = self._with_removed_reviewers(record)
        count = len(record.files_from.files if record.files_from else record.diffs)
        is_cut = (merge.changes_count or "").endswith("+") or count >= MAX_FILES
        return PullRequest(
            change=with_files_of(record.files_from, changes.to_change(record)),
            url=merge.web_url,
            notes=self._reader.verified_notes(record),
            label_edits=changes.to_label_edits(record.label_events, record.people),
            requested=tuple(filter(None, map(record.person, merge.reviewers or ()))),
            is_partial=is_cut or not (record.diffs or has_no_commits(merge)),
            is_locked=project.archived,
        )

    def co_authors(self, pull: PullRequest) -> list[Person]:
        repo = pull.change.repo
        commits = self._reader.commits.last_read(self._project(repo).id, pull.change.number)
        users = [*commits.users, *self._people.by_emails(commits.co_author_emails)]
        return list(self._people.identify(users, repo.host).values())

    def requires_code_owners(self, pull: PullRequest) -> bool:
        """Whether any matching protection rule requires it. Older servers show rules only to a Maintainer."""
        path = f"/projects/{pull.change.repo.id}/protected_branches"
        try:
            rules = self._api.find_all(path, list[schemas.ProtectedBranch])
        except MissingPermission:
            return False
        names = (rule.name for rule in rules if rule.code_owner_approval_required)
        # A branch's name cannot hold "?" or "[", so only "*" is special.
        return any(fnmatchcase(pull.change.base_branch, name) for name in names)

    def read_file(
        self, repo: Repo, paths: Sequence[str], branch: str | None = None
    ) -> tuple[str, bytes] | None:
        root = f"/projects/{self._project(repo).id}/repository/files"

        def read(path: str) -> tuple[str, bytes] | None:
            with ignore_refusal(404):
                return path, self._api.get_bytes(f"{root}/{escaped(path)}/raw", ref=branch or "HEAD")
            return None

        return next(filter(None, map_together(read, paths)), None)

    def accounts(self, repo: Repo, people: Sequence[Person]) -> list[Account | None]:
        return self._people.accounts(self._project(repo), people)

    def busy(self, people: Sequence[Person]) -> set[str]:
        return self._people.busy(people)

    def members(self, repo: Repo, owner: str) -> list[Person]:
        return members_of(self._api, self._people, self._project(repo).repo, owner)

    def post_comment(self, pull: PullRequest, body: str) -> int:
        return self._api.write("POST", f"{_path(pull)}/notes", {"body": body}, schemas.Created).id

    def edit_comment(self, pull: PullRequest, comment_id: int, body: str) -> None:
        self._api.write("PUT", f"{_path(pull)}/notes/{comment_id}", {"body": body}, schemas.Created)

    def react(self, pull: PullRequest, note: Note, is_understood: bool) -> None:
        path = f"{_path(pull)}/notes/{note.id}/award_emoji"
        name = "thumbsup" if is_understood else "confused"
        # GitLab answers 404 to a repeat, and for a note that has since been deleted.
        with ignore_refusal(404):
            self._api.write("POST", path, {"name": name}, schemas.Created)

    def has_reacted(self, pull: PullRequest, note: Note) -> bool:
        awards = self._api.find_all(f"{_path(pull)}/notes/{note.id}/award_emoji", list[schemas.Award])
        return any(each.user and each.user.id == self._people.me.id for each in awards)

    def request_reviewers(self, pull: PullRequest, people: Sequence[Person]) -> list[Person]:
        """Add reviewers to the current set, which a write replaces. The free tier keeps only the first."""
        present = _reviewer_ids(self._api.get(_path(pull), schemas.MergeRequest))
        new = {person.id: person for person in people if person.id and person.id not in present}
        if not new:
            return []
        merge = self._api.write("PUT", _path(pull), {"reviewer_ids": [*present, *new]}, schemas.MergeRequest)
        return [person for id, person in new.items() if id in _reviewer_ids(merge)]

    def remove_reviewers(self, pull: PullRequest, people: Sequence[Person]) -> None:
        present = _reviewer_ids(self._api.get(_path(pull), schemas.MergeRequest))
        kept = [id for id in present if id not in {person.id for person in people}]
        if kept != present:
            self._api.write("PUT", _path(pull), {"reviewer_ids": kept}, schemas.MergeRequest)

    def create_label(self, repo: Repo, label: Term) -> bool:
        body = {"name": label.name, "description": label.definition, "color": f"#{LABEL_COLOUR}"}
        with ignore_refusal(409):
            self._api.write("POST", f"/projects/{self._project(repo).id}/labels", body, schemas.Label)
            return True
        return False

    def add_labels(self, pull: PullRequest, names: Sequence[str]) -> list[str]:
        """Add labels, except a scoped one, such as "priority::high", that would replace another."""
        scopes, kept = {_scope(label.name) for label in pull.change.labels}, []
        for name in names:
            if not _scope(name) or _scope(name) not in scopes:
                kept.append(name)
                scopes.add(_scope(name))
        if not kept:
            return []
        merge = self._api.write("PUT", _path(pull), {"add_labels": ",".join(kept)}, schemas.MergeRequest)
        return [name for name in kept if name in merge.labels]

    def remove_label(self, pull: PullRequest, name: str) -> None:
        self._api.write("PUT", _path(pull), {"remove_labels": name}, schemas.MergeRequest)

    def _level_in_group(self) -> int:
        """Return the bot's access level. A refusal, as by an IP allow-list, is not removal, so data stays."""
        path = f"/groups/{str(self._tenant).rpartition('-')[2]}/members/all/{self._people.me.id}"
        try:
            return self._api.get(path, schemas.User).active_level
        except Refused as refusal:
            if refusal.status not in OUT_OF_REACH:
                raise
            return schemas.GUEST if refusal.status == 403 else 0

    def _with_removed_reviewers(self, record: changes.MergeRequestData) -> changes.MergeRequestData:
        """Add the removed reviewers to a merge request's people. The notes give only their logins."""
        seen = {person.login.lower() for person in record.people.values()}
        logins = changes.removed_reviewers(record.notes)
        users = [self._people.by_login(login) for login in logins if login not in seen]
        looked_up = self._people.identify(users, record.project.repo.host)
        return replace(record, people={**record.people, **looked_up})


def _path(pull: PullRequest) -> str:
    """Return the API path, by project id, since a write to a project's former path is refused."""
    return f"/projects/{pull.change.repo.id}/merge_requests/{pull.change.number}"


def _reviewer_ids(merge: schemas.MergeRequest) -> list[int]:
    return [user.id for user in merge.reviewers or ()]


def _scope(label: str) -> str:
    return label.rpartition("::")[0].lower()


class GitLabServer:
    """The `Host` for GitLab. Limits are per account, so all tenants share one connection and throttle."""

    def __init__(self, settings: GitLabSettings) -> None:
        self._api = Api(settings, Throttle(WRITE_LIMITS if settings.throttle_writes else (), "gitlab"))
        self._people = GitLabUsers(self._api, is_the_bot=True)
        self._projects = Projects(self._api, self._people, is_members_only=True)
        self._polls = settings.polling
        self._listed: list[TenantProject] = []
        self._listed_at: Timestamp = 0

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
