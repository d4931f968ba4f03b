"""Reading projects, their merge requests and their past. A read-only token is enough."""

import logging
import time
from datetime import UTC, datetime, timedelta

import msgspec

from coralbot.domain import Note, Repo, Timestamp, WorkItem
from coralbot.domain.sync import HistoryPage, RecentUpdate, RepoListing
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api, ServerError
from coralbot.forges.gitlab.changes import MergeRequestData, to_change, to_notes, with_verified_edits
from coralbot.forges.gitlab.commits import Commits
from coralbot.forges.gitlab.issues import GitLabIssues
from coralbot.forges.gitlab.people import GitLabUsers
from coralbot.forges.gitlab.projects import Projects
from coralbot.forges.http import seconds
from coralbot.forges.protocol import Refused

log = logging.getLogger(__name__)

HISTORY_PAGE_SIZE = 10
# Before 18.0, GitLab answers a larger page of diffs with status 500.
DIFFS_PAGE_SIZE = 30
REQUESTS_PER_CHANGE = 4
MAX_FILES = 3_000
MAX_DIFF_WAIT_SECONDS = 600
# A note or an approval this soon after the last update leaves its time as it is.
BLIND_SECONDS = 60
JUST_OPENED = timedelta(minutes=1)
# The API shows times to the millisecond, and compares them to the microsecond.
_REST_OF_A_MILLISECOND = timedelta(microseconds=999)


class _Cursor(msgspec.Struct):
    """The creation time reached, and how many merge requests of that very time have been read."""

    reached: datetime | None = None
    ties: int = 0
    total: int | None = None


class GitLabArchive:
    """The `Archive` of one tenant or, with no tenant, of all that the token can read."""

    def __init__(
        self, api: Api, people: GitLabUsers, projects: Projects, tenant: str | None, polls: bool = False
    ) -> None:
        self._api = api
        self._people = people
        self._projects = projects
        self._tenant = tenant
        self._issues = GitLabIssues(api, projects, tenant)
        self._commits = Commits(api)
        # Webhooks bring what comes in that time, and save a second reading.
        self._blind_seconds = BLIND_SECONDS if polls else 0

    def repositories(self) -> list[RepoListing]:
        return [each.listing for each in self._projects.joined() if self._tenant in (None, each.tenant)]

    def repository(self, repo: Repo) -> RepoListing | None:
        # A webhook about a project's members leads here.
        self._people.forget_members(repo.id or 0)
        located = self._projects.fetch(repo)
        return located.listing if located else None

    def history(self, repo: Repo, cursor: str | None) -> HistoryPage:
        project = self._project(repo)
        if project.merge_requests_access_level == "disabled":
            return HistoryPage((), total=0)
        merges, after = self._next_page(project, msgspec.json.decode(cursor or "{}", type=_Cursor))
        self._api.quota.before_import(len(merges) * REQUESTS_PER_CHANGE)
        self._commits.fetch(project, [merge for merge in merges if not may_get_a_diff(merge)])
        # One whose diff is still being made is left to its webhook, or to the next sweep.
        records = [
            each for each in self._fetch_many(project, merges) if each.diffs or not may_get_a_diff(each.merge)
        ]
        changes = tuple(map(to_change, records))
        items = self.work_items(*(item.key for change in changes for item in change.work_items))
        next_cursor = msgspec.json.encode(after).decode() if after.reached else None
        notes = {record.merge.iid: self._notes(record) for record in records}
        return HistoryPage(
            changes, tuple(items), next_cursor, after.total, notes, any(map(_has_placeholders, records))
        )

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

    def _next_page(self, project: schemas.Project, at: _Cursor) -> tuple[list[schemas.MergeRequest], _Cursor]:
        """Fetch a page by creation time, since there is no keyset paging and offsets are capped."""
        pages_read, already_read = divmod(at.ties, HISTORY_PAGE_SIZE)
        query = {"order_by": "created_at", "sort": "desc", "per_page": HISTORY_PAGE_SIZE}
        if at.reached:
            query |= {"created_before": (at.reached + _REST_OF_A_MILLISECOND).isoformat()}
        path = f"/projects/{project.id}/merge_requests"
        page = self._api.get_page(path, list[schemas.MergeRequest], state="all", page=pages_read + 1, **query)
        merges, total = page.items[already_read:], at.total if at.reached else page.total
        if not page.next_query or not merges:
            return merges, _Cursor(total=total)
        reached = merges[-1].created_at
        ties = len([merge for merge in merges if merge.created_at == reached])
        if reached == at.reached:
            ties += at.ties
        return merges, _Cursor(reached, ties, total)

    def _fetch_many(
        self, project: schemas.Project, merges: list[schemas.MergeRequest]
    ) -> list[MergeRequestData]:
        """Fetch each one's data. One that fails twice while another works is skipped, to unblock the rest."""
        records, failed = [], []
        for merge in merges:
            try:
                records.append(self._fetch_one(project, merge))
            except ServerError:
                failed.append(merge)
        for merge in failed:
            try:
                records.append(self._fetch_one(project, merge))
            except ServerError as error:
                if not records:
                    raise
                # In an outage this fails too, and the whole page is tried again later.
                self._fetch_one(project, records[0].merge)
                log.warning("%s!%s is left out of the import: %s", project.repo.name, merge.iid, error)
        return records

    def _fetch_one(self, project: schemas.Project, merge: schemas.MergeRequest) -> MergeRequestData:
        root = f"/projects/{project.id}/merge_requests/{merge.iid}"
        diffs = self._api.get_all(f"{root}/diffs", list[schemas.Diff], MAX_FILES, per_page=DIFFS_PAGE_SIZE)
        notes = self._api.get_all(f"{root}/notes", list[schemas.Note], order_by="created_at", sort="asc")
        events = self._api.get_all(f"{root}/resource_label_events", list[schemas.LabelEvent])
        # The notes will tell of any approval that comes this early, which saves a request on every opening.
        is_just_opened = merge.is_open and merge.updated_at - merge.created_at < JUST_OPENED
        current = None if is_just_opened else self._api.find(f"{root}/approvals", schemas.Approvals)
        approvals = (current and current.approved_by) or []
        users = [merge.author, *(merge.reviewers or ()), *(note.author for note in notes)]
        users += [*(event.user for event in events), *(approval.user for approval in approvals)]
        people = self._people.identify([*users, *(merge.assignees or ())], project.repo.host)
        members = None if project.repo.is_private else self._people.members_among(project.id, people.keys())
        # Until the diff is made, the commits are not known either.
        closed = self._commits.of(project, merge).closed_issues if diffs else ()
        return MergeRequestData(project, merge, diffs, notes, events, approvals, people, members, closed)

    def _notes(self, record: MergeRequestData) -> tuple[Note, ...]:
        return with_verified_edits(self._api, to_notes(record, self._people.bot_id))


def _has_placeholders(record: MergeRequestData) -> bool:
    users = [record.merge.author, *(note.author for note in record.notes)]
    users += [approval.user for approval in record.approvals]
    return any(user and user.is_placeholder for user in users)


def may_get_a_diff(merge: schemas.MergeRequest) -> bool:
    """Whether the diff may still be on its way: GitLab makes it a while after an opening or a push."""
    is_recent = time.time() - seconds(merge.updated_at) < MAX_DIFF_WAIT_SECONDS
    return merge.is_open and is_recent and not has_no_commits(merge)


def has_no_commits(merge: schemas.MergeRequest) -> bool:
    refs = merge.diff_refs
    return refs is not None and refs.head_sha is not None and refs.head_sha == refs.base_sha
