"""Reading one merge request, its lists and its commits, in one round trip where each fits a page."""

import re
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace
from datetime import timedelta

from msgspec import Struct

from coralbot.domain import Change, Note, Repo
from coralbot.forges.cache import SharedCache
from coralbot.forges.content import has_same_files
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api, Connection, ServerError
from coralbot.forges.gitlab.changes import MergeRequestData, to_notes, with_verified_edits
from coralbot.forges.gitlab.names import closed_issues
from coralbot.forges.gitlab.people import GitLabUsers
from coralbot.forges.http import later_pages, seconds, together

MAX_CACHED = 1_000
# Looking up a co-author usually costs a request.
MAX_CO_AUTHORS = 5

_QUERY = """
query Commits($path: ID!, $iid: String!) {
  project(fullPath: $path) { mergeRequest(iid: $iid) {
    author { id username name bot }
    commitsWithoutMergeCommits { nodes { message author { id username name bot } } }
    diffStatsSummary { additions deletions fileCount }
    committers { nodes { id username name bot } }
  } }
}"""
_QUERY_FOR_OLD_SERVERS = re.sub("committers .*", "", _QUERY)
_CO_AUTHOR = re.compile(r"^co-authored-by:[^<\n]*<([^<>\s]+)>", re.IGNORECASE | re.MULTILINE)


# Before 18.0, GitLab answers a larger page of diffs with status 500.
DIFFS_PAGE_SIZE = 30
MAX_FILES = 3_000
MAX_DIFF_WAIT_SECONDS = 600
JUST_OPENED = timedelta(minutes=1)


class _Merge(Struct, rename="camel"):
    author: schemas.UserNode | None = None
    commits_without_merge_commits: Connection[schemas.Commit] | None = None
    diff_stats_summary: schemas.Sizes | None = None
    committers: Connection[schemas.UserNode] | None = None


class _Project(Struct, rename="camel"):
    merge_request: _Merge | None = None


class _Answer(Struct):
    project: _Project | None = None


@dataclass(frozen=True)
class CommitSummary:
    """The authors and committers, the addresses in trailers, the issues that messages close, and the size."""

    users: tuple[schemas.User, ...] = ()
    co_author_emails: tuple[str, ...] = ()
    closed_issues: tuple[str, ...] = ()
    sizes: schemas.Sizes | None = None


class Commits:
    """A cache of merge requests' commits, which are fetched once after each push."""

    def __init__(self, api: Api, people: GitLabUsers) -> None:
        self._api = api
        self._people = people
        self._known = SharedCache[tuple[int, int], tuple[object, CommitSummary]](MAX_CACHED)

    def of(self, project: schemas.Project, merge: schemas.MergeRequest) -> CommitSummary:
        known = self._known.get((project.id, merge.iid))
        if (known is None or known[0] != _state(project, merge)) and (found := self.read(project, merge.iid)):
            self.remember(project, merge, found)
        return self.last_read(project.id, merge.iid)

    def last_read(self, project_id: int, number: int) -> CommitSummary:
        known = self._known.get((project_id, number))
        return known[1] if known else CommitSummary()

    def remember(self, project: schemas.Project, merge: schemas.MergeRequest, summary: CommitSummary) -> None:
        self._known.update({(project.id, merge.iid): (_state(project, merge), summary)})

    def read(self, project: schemas.Project, number: int) -> CommitSummary | None:
        """Fetch the commits, or return None: a damaged or huge branch must not hold up its merge request."""
        variables = {"path": project.path_with_namespace, "iid": str(number)}
        try:
            answer = self._api.graphql(_QUERY, _Answer, **variables)
            answer = answer or self._api.graphql(_QUERY_FOR_OLD_SERVERS, _Answer, **variables)
        except ServerError:
            return None
        merge = (answer and answer.project and answer.project.merge_request) or _Merge()
        summary = _summary(project, merge)
        self._people.remember_bots([*summary.users, *([merge.author.user] if merge.author else [])])
        return summary


def _state(project: schemas.Project, merge: schemas.MergeRequest) -> object:
    return project.repo.name, merge.target_branch, merge.sha


def _summary(project: schemas.Project, merge: _Merge) -> CommitSummary:
    commits = merge.commits_without_merge_commits.present if merge.commits_without_merge_commits else []
    users = [commit.author for commit in commits if commit.author]
    users += merge.committers.present if merge.committers else []
    messages = [commit.message or "" for commit in commits]
    co_author_emails = dict.fromkeys(
        address.lower() for text in messages for address in _CO_AUTHOR.findall(text)
    )
    return CommitSummary(
        tuple({node.id: node.user for node in users}.values()),
        tuple(co_author_emails)[:MAX_CO_AUTHORS],
        tuple(closed_issues(messages, project.repo.name, project.site_url)),
        sizes if (sizes := merge.diff_stats_summary) and sizes.file_count else None,
    )


class MergeRequestReader:
    """The reader of single merge requests."""

    def __init__(self, api: Api, people: GitLabUsers) -> None:
        self._api = api
        self._people = people
        self.commits = Commits(api, people)

    def current(
        self, project: schemas.Project, number: int, stored: Change | None, is_for_suggestions: bool
    ) -> MergeRequestData:
        """Fetch a merge request's present state. The arguments are those of `Forge.pull_request`."""
        merge, diffs, notes, events, approvals, commits, _ = together(
            lambda: self._api.get(_path(project, number), schemas.MergeRequest),
            lambda: self._page_of_diffs(project, number, 1),
            lambda: self.notes(project, number),
            lambda: self.label_events(project, number),
            lambda: self._approvals(project, number) if stored else None,
            lambda: self.commits.read(project, number) if is_for_suggestions else None,
            lambda: self._people.bot_id,
        )
        record = MergeRequestData(project, merge, diffs, notes, events, approvals or [])
        if len(diffs) == DIFFS_PAGE_SIZE:
            paths = [diff.new_path for diff in diffs]
            if not is_for_suggestions and has_same_files(stored, merge.sha, merge.target_branch, paths):
                record = replace(record, files_from=stored)
            else:
                record = replace(record, diffs=diffs + self._later_diffs(project, merge))
        if approvals is None and not _is_just_opened(merge):
            record = replace(record, approvals=self._approvals(project, number))
        if commits and diffs:
            self.commits.remember(project, merge, commits)
        return record

    def listed(self, project: schemas.Project, merge: schemas.MergeRequest) -> MergeRequestData:
        """Fetch the lists of a merge request that a list of them gave."""
        diffs, notes, events, approvals = together(
            lambda: self.diffs(project, merge.iid),
            lambda: self.notes(project, merge.iid),
            lambda: self.label_events(project, merge.iid),
            lambda: [] if _is_just_opened(merge) else self._approvals(project, merge.iid),
        )
        return MergeRequestData(project, merge, diffs, notes, events, approvals)

    def with_commits(self, record: MergeRequestData) -> MergeRequestData:
        # Until the diff is made, the commits are not known either.
        commits = self.commits.of(record.project, record.merge) if record.diffs else CommitSummary()
        return replace(record, closed_by_commits=commits.closed_issues, sizes=commits.sizes)

    def with_people(
        self, project: schemas.Project, records: Sequence[MergeRequestData]
    ) -> list[MergeRequestData]:
        """Find out, for all the records at once, who is a bot and who is a member."""
        users, repo = [user for record in records for user in record.users], project.repo
        people, members = together(
            lambda: self._people.identify(users, repo.host), lambda: self._members(repo, users)
        )
        return [replace(record, people=people, members=members) for record in records]

    def verified_notes(self, record: MergeRequestData) -> tuple[Note, ...]:
        return with_verified_edits(self._api, to_notes(record, self._people.bot_id))

    def diffs(self, project: schemas.Project, number: int) -> list[schemas.Diff]:
        path = f"{_path(project, number)}/diffs"
        return self._api.get_all(path, list[schemas.Diff], MAX_FILES, per_page=DIFFS_PAGE_SIZE)

    def notes(self, project: schemas.Project, number: int) -> list[schemas.Note]:
        path = f"{_path(project, number)}/notes"
        return self._api.get_all(path, list[schemas.Note], order_by="created_at", sort="asc")

    def label_events(self, project: schemas.Project, number: int) -> list[schemas.LabelEvent]:
        return self._api.get_all(f"{_path(project, number)}/resource_label_events", list[schemas.LabelEvent])

    def _page_of_diffs(self, project: schemas.Project, number: int, page: int) -> list[schemas.Diff]:
        path = f"{_path(project, number)}/diffs"
        return self._api.get(path, list[schemas.Diff], per_page=DIFFS_PAGE_SIZE, page=page)

    def _later_diffs(self, project: schemas.Project, merge: schemas.MergeRequest) -> list[schemas.Diff]:
        count = (merge.changes_count or "").removesuffix("+")
        return later_pages(
            lambda page: self._page_of_diffs(project, merge.iid, page),
            DIFFS_PAGE_SIZE,
            int(count) if count.isdecimal() else 0,
            MAX_FILES,
        )

    def _approvals(self, project: schemas.Project, number: int) -> list[schemas.Approval]:
        current = self._api.find(f"{_path(project, number)}/approvals", schemas.Approvals)
        return (current and current.approved_by) or []

    def _members(self, repo: Repo, users: Sequence[schemas.User]) -> set[int] | None:
        ids = {user.id for user in users if not user.is_stand_in}
        return None if repo.is_private else self._people.members_among(repo.id or 0, ids)


def may_get_a_diff(merge: schemas.MergeRequest) -> bool:
    """Whether the diff may still be on its way: GitLab makes it a while after an opening or a push."""
    is_recent = time.time() - seconds(merge.updated_at) < MAX_DIFF_WAIT_SECONDS
    return merge.is_open and is_recent and not has_no_commits(merge)


def has_no_commits(merge: schemas.MergeRequest) -> bool:
    refs = merge.diff_refs
    return refs is not None and refs.head_sha is not None and refs.head_sha == refs.base_sha


def _is_just_opened(merge: schemas.MergeRequest) -> bool:
    """Whether it is so new that the notes tell of every approval, which saves a request on each opening."""
    return merge.is_open and merge.updated_at - merge.created_at < JUST_OPENED


def _path(project: schemas.Project, number: int) -> str:
    return f"/projects/{project.id}/merge_requests/{number}"
