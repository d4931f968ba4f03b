"""The repositories that one token can read, and their past."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import NamedTuple, TypeVar

from coralbot.domain import Change, Repo, Timestamp
from coralbot.domain.labels import Term
from coralbot.domain.sync import Gap, HistoryPage, RecentUpdate, RepoListing
from coralbot.domain.text import format_time
from coralbot.forges.errors import ForgeError, Refused
from coralbot.forges.github import queries, schemas
from coralbot.forges.github.changes import to_repo
from coralbot.forges.github.history import History
from coralbot.forges.github.issues import GitHubIssues
from coralbot.forges.github.rest import Rest
from coralbot.forges.http import PAGE_SIZE, batches, host_of, seconds

Result = TypeVar("Result")

# An ETag stands for one page, so only a list that fits well within one is kept.
MAX_CACHED_UPDATES = PAGE_SIZE // 2


class _Sweep(NamedTuple):
    """The last list of what was touched in a repository."""

    since: Timestamp
    etag: str = ""
    found: tuple[RecentUpdate, ...] = ()


class GitHubArchive:
    """The `Archive` of one token. A personal token has no live events, so it may spend all its quota."""

    def __init__(self, rest: Rest, tenant: str, our_login: Callable[[], str] = lambda: "") -> None:
        self._rest = rest
        self._tenant = tenant
        self._sweeps: dict[str, _Sweep] = {}
        self._issues = GitHubIssues(rest)
        self._history = History(rest, self._issues, our_login)
        self._our_login = our_login

    @property
    def own_login(self) -> str:
        return self._our_login()

    def repositories(self) -> list[RepoListing]:
        found = self._rest.get_all("/user/repos", list[schemas.Repository])
        return [self._to_listing(each) for each in found]

    def repository(self, repo: Repo) -> RepoListing | None:
        return self.by_name(repo) or self._by_id(repo)

    def by_name(self, repo: Repo) -> RepoListing | None:
        """Find a repository by name, following a rename unless another repository has taken the old name."""
        found = self._rest.find(f"/repos/{repo.name}", schemas.Repository)
        return self._to_listing(found) if found and repo.id in (None, found.id) else None

    def repo_labels(self, repo: Repo) -> dict[int, Term]:
        labels = self._rest.get_all(f"/repos/{repo.name}/labels", list[schemas.Label])
        return {each.id: Term(each.name, each.description or "") for each in labels if not each.archived_at}

    def history(self, repo: Repo, cursor: str | None) -> HistoryPage:
        return self._following_renames(repo, lambda repo: self._history.page(repo, cursor))

    def filled(self, repo: Repo, wanted: Sequence[tuple[Change, Gap]]) -> list[Change]:
        """GitHub's pages have no gaps."""
        return [change for change, _ in wanted]

    def updated_since(self, repo: Repo, since: Timestamp) -> list[RecentUpdate]:
        """List the updated issues and pull requests, in one request if the repository is quiet.

        Its URL stays the same while the list is short, since GitHub charges nothing to say "not modified".
        """
        last = self._sweeps.pop(repo.key, None)
        start = last if last and last.since <= since else _Sweep(since)
        sweep = self._following_renames(repo, lambda repo: self._sweep(repo, start))
        if len(sweep.found) <= MAX_CACHED_UPDATES:
            self._sweeps[repo.key] = sweep
        return [each for each in sweep.found if each.updated_at >= since]

    def last_updates(self, repos: Sequence[Repo]) -> dict[str, Timestamp]:
        """Ask GraphQL when each repository's pull requests or issues last changed, a hundred at a time."""
        found: dict[str, Timestamp] = {}
        for batch in batches(repos, PAGE_SIZE):
            variables: dict[str, str] = {}
            for n, repo in enumerate(batch):
                variables[f"owner{n}"], _, variables[f"name{n}"] = repo.name.partition("/")
            try:
                data = self._rest.graphql(queries.last_updates(len(batch)), variables).data or {}
            except ForgeError:
                # The rest are then asked one by one, by conditional requests.
                break
            for n, repo in enumerate(batch):
                if (node := data.get(f"repo{n}")) and node["databaseId"] == repo.id:
                    items = [*(node["pullRequests"]["nodes"] or []), *(node["issues"]["nodes"] or [])]
                    times = (datetime.fromisoformat(item["updatedAt"]) for item in items if item)
                    found[repo.key] = max(map(seconds, times), default=0)
        return found

    def _sweep(self, repo: Repo, last: _Sweep) -> _Sweep:
        query = {"since": format_time(last.since), "state": "all", "sort": "updated"}
        path = f"/repos/{repo.name}/issues"
        issues, etag = self._rest.get_all_if_changed(path, list[schemas.Issue], query, last.etag)
        if issues is None:
            return last
        found = (
            RecentUpdate(
                number, each.pull_request is not None, seconds(each.created_at), seconds(each.updated_at)
            )
            for number, each in {each.number: each for each in issues}.items()
        )
        return _Sweep(last.since, etag, tuple(found))

    def _by_id(self, repo: Repo) -> RepoListing | None:
        listings = self.repositories() if repo.id is not None else []
        return next((listing for listing in listings if listing.repo.id == repo.id), None)

    def _following_renames(self, repo: Repo, read: Callable[[Repo], Result]) -> Result:
        """Call `read`, and after a 404 call it again with the repository's current name.

        GitHub redirects from a former name only until another repository takes it.
        """
        try:
            return read(repo)
        except Refused as refusal:
            moved = self._by_id(repo) if refusal.status == 404 else None
            if moved is None or moved.repo.name == repo.name:
                raise
            return read(moved.repo)

    def _to_listing(self, found: schemas.Repository) -> RepoListing:
        pushed_at = seconds(found.pushed_at) if found.pushed_at else None
        return RepoListing(to_repo(found, host_of(found.html_url)), self._tenant, found.archived, pushed_at)
