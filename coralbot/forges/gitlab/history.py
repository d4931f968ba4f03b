"""A project's past, a page at a time: a list by REST, and the files and notes of many at once by GraphQL."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta

import msgspec
from msgspec import Struct

from coralbot.domain import Change
from coralbot.domain.sync import Gap, HistoryPage
from coralbot.forges.gitlab import changes, schemas
from coralbot.forges.gitlab.api import Api, Connection, ServerError
from coralbot.forges.gitlab.changes import MergeRequestData
from coralbot.forges.gitlab.names import closed_issues
from coralbot.forges.gitlab.people import GitLabUsers
from coralbot.forges.gitlab.reader import DIFFS_PAGE_SIZE, MAX_FILES, MergeRequestReader, may_get_a_diff
from coralbot.forges.http import OUT_OF_REACH, batches, ignore_refusal, map_together

log = logging.getLogger(__name__)

HISTORY_PAGE_SIZE = 100
# The merge requests in one query. The second size is for those of a query that timed out.
QUERY_SIZES = (25, 5)
# A page ends early rather than read more merge requests than this by REST.
MAX_BY_REST = 10
REQUESTS_PER_CHANGE = 5
# The API shows times to the millisecond, and compares them to the microsecond.
_REST_OF_A_MILLISECOND = timedelta(microseconds=999)

_QUERY = """
query History($path: ID!, $iids: [String!], $size: Int) {
  project(fullPath: $path) { mergeRequests(iids: $iids, first: $size) { nodes {
    iid
    author { id username name bot }
    approvedBy { nodes { id username name bot } }
    commitsWithoutMergeCommits { nodes { message } }
    diffStats { path additions deletions }
    notes(first: 100) {
      pageInfo { hasNextPage }
      nodes {
        id body system internal createdAt updatedAt position { filePath } author { id username name bot }
      }
    }
  } } }
}"""


class _File(Struct):
    path: str
    additions: int
    deletions: int


class _Note(Struct, rename="camel"):
    id: str
    body: str
    system: bool
    created_at: datetime
    updated_at: datetime
    internal: bool | None = None
    position: dict[str, str] | None = None
    author: schemas.UserNode | None = None

    @property
    def as_in_rest(self) -> schemas.Note:
        kind, author = "DiffNote" if self.position else None, self.author.user if self.author else None
        times = self.created_at, self.updated_at
        return schemas.Note(
            schemas.number_in(self.id), *times, self.body, kind, author, self.system, self.internal
        )


class _PageInfo(Struct, rename="camel"):
    has_next_page: bool


class _Notes(Connection[_Note], rename="camel"):
    page_info: _PageInfo | None = None


class _Merge(Struct, rename="camel"):
    iid: str
    notes: _Notes
    author: schemas.UserNode | None = None
    approved_by: Connection[schemas.UserNode] | None = None
    commits_without_merge_commits: Connection[schemas.Commit] | None = None
    diff_stats: list[_File] | None = None


class _Cursor(Struct):
    """The creation time reached, and how many merge requests of that very time have been read."""

    reached: datetime | None = None
    ties: int = 0
    total: int | None = None

    def after(self, merges: Sequence[schemas.MergeRequest]) -> "_Cursor":
        reached = merges[-1].created_at
        ties = len([merge for merge in merges if merge.created_at == reached])
        return _Cursor(reached, ties + (self.ties if reached == self.reached else 0), self.total)


class History:
    """The reader of projects' past merge requests, newest first."""

    def __init__(self, api: Api, people: GitLabUsers, reader: MergeRequestReader) -> None:
        self._api = api
        self._people = people
        self._reader = reader

    def page(self, project: schemas.Project, cursor: str | None) -> HistoryPage:
        """Read one page, without its linked issues."""
        merges, at, has_more = self._list(project, msgspec.json.decode(cursor or "{}", type=_Cursor))
        self._api.quota.before_import(HISTORY_PAGE_SIZE // QUERY_SIZES[0])
        nodes = self._by_graphql(project, merges)
        missing = [merge for merge in merges if merge.iid not in nodes]
        if len(missing) > MAX_BY_REST:
            merges, has_more = merges[: merges.index(missing[MAX_BY_REST])], True
        if missing:
            self._api.quota.before_import(len(missing[:MAX_BY_REST]) * REQUESTS_PER_CHANGE)
        found = {record.merge.iid: record for record in self._by_rest(project, missing[:MAX_BY_REST])}
        found |= {x.iid: self._to_record(project, x, nodes[x.iid]) for x in merges if x.iid in nodes}
        records = [found[merge.iid] for merge in merges if merge.iid in found]
        # One whose diff is still being made is left to its webhook, or to the next sweep.
        records = [each for each in records if each.diffs or not may_get_a_diff(each.merge)]
        records = self._reader.with_people(project, records)
        gaps = (_gap_in(merge, nodes[merge.iid]) for merge in merges if merge.iid in nodes)
        return HistoryPage(
            changes=tuple(map(changes.to_change, records)),
            cursor=msgspec.json.encode(at.after(merges)).decode() if has_more and merges else None,
            total=at.total,
            notes={record.merge.iid: self._reader.verified_notes(record) for record in records},
            has_placeholders=any(user.is_placeholder for record in records for user in record.users),
            gaps=tuple(gap for gap in gaps if gap.requests),
        )

    def filled(self, project: schemas.Project, wanted: Sequence[tuple[Change, Gap]]) -> list[Change]:
        """Return the changes with what GraphQL lacks. One that GitLab cannot give stays as it is."""
        self._api.quota.before_import(sum(gap.requests for _, gap in wanted))

        def fetch(gap: Gap) -> tuple[list[schemas.LabelEvent], list[schemas.Diff]]:
            with ignore_refusal(*OUT_OF_REACH):
                try:
                    events = self._reader.label_events(project, gap.number) if gap.has_labels else []
                    return events, self._reader.diffs(project, gap.number) if gap.pages_of_files else []
                except ServerError as error:
                    # In an outage this fails too, and nothing is skipped.
                    self._api.get(f"/projects/{project.id}", schemas.Created)
                    log.warning(
                        "%s!%s is imported without some details: %s", project.repo.name, gap.number, error
                    )
            return [], []

        found = map_together(fetch, [gap for _, gap in wanted])
        people = self._people.identify((x.user for events, _ in found for x in events), project.repo.host)
        filled = []
        for (change, _), (events, diffs) in zip(wanted, found, strict=True):
            if events:
                names = [label.name for label in change.labels]
                change = replace(
                    change, labels=changes.to_labels(names, changes.to_label_edits(events, people))
                )
            filled.append(changes.with_diffs(change, diffs) if diffs else change)
        return filled

    def _list(
        self, project: schemas.Project, at: _Cursor
    ) -> tuple[list[schemas.MergeRequest], _Cursor, bool]:
        """Fetch a page by creation time, since there is no keyset paging and offsets are capped."""
        pages_read, already_read = divmod(at.ties, HISTORY_PAGE_SIZE)
        query = {"order_by": "created_at", "sort": "desc", "per_page": HISTORY_PAGE_SIZE}
        if at.reached:
            query |= {"created_before": (at.reached + _REST_OF_A_MILLISECOND).isoformat()}
        path = f"/projects/{project.id}/merge_requests"
        page = self._api.get_page(path, list[schemas.MergeRequest], state="all", page=pages_read + 1, **query)
        return (
            page.items[already_read:],
            at if at.reached else _Cursor(total=page.total),
            bool(page.next_query),
        )

    def _by_graphql(self, project: schemas.Project, merges: list[schemas.MergeRequest]) -> dict[int, _Merge]:
        """Return those that GraphQL gives. It has no files for one whose commits are gone, and REST has."""
        nodes: list[_Merge] = []
        numbers = [merge.iid for merge in merges]
        for size in QUERY_SIZES:
            asked = list(batches(numbers, size))
            answers = map_together(lambda batch: self._query(project, batch), asked)
            nodes += [node for answer in answers for node in answer or ()]
            numbers = [
                n for batch, answer in zip(asked, answers, strict=True) if answer is None for n in batch
            ]
        return {int(node.iid): node for node in nodes if node.diff_stats}

    def _query(self, project: schemas.Project, numbers: list[int]) -> list[_Merge] | None:
        """Return None if the query timed out, and no merge request if the server has no such query."""
        iids = list(map(str, numbers))
        variables = {"path": project.path_with_namespace, "iids": iids, "size": len(iids)}
        try:
            merges = self._api.graphql(_QUERY, Connection[_Merge], "project", "mergeRequests", **variables)
        except ServerError:
            return None
        return merges.present if merges else []

    def _to_record(
        self, project: schemas.Project, merge: schemas.MergeRequest, node: _Merge
    ) -> MergeRequestData:
        approvers = [each.user for each in (node.approved_by or Connection()).present]
        authors = [node.author, *(note.author for note in node.notes.present)]
        self._people.remember_bots([*approvers, *(author.user for author in authors if author)])
        if node.notes.page_info and node.notes.page_info.has_next_page:
            notes = self._reader.notes(project, merge.iid)
        else:
            notes = sorted(
                (note.as_in_rest for note in node.notes.present), key=lambda x: (x.created_at, x.id)
            )
        files = node.diff_stats or []
        diffs = [schemas.Diff(file.path, file.path) for file in files[:MAX_FILES]]
        sizes = schemas.Sizes(sum(x.additions for x in files), sum(x.deletions for x in files), len(files))
        messages = [
            each.message or "" for each in (node.commits_without_merge_commits or Connection()).present
        ]
        closed = tuple(closed_issues(messages, project.repo.name, project.site_url))
        approvals = [schemas.Approval(user) for user in approvers]
        return MergeRequestData(
            project, merge, diffs, notes, [], approvals, closed_by_commits=closed, sizes=sizes
        )

    def _by_rest(
        self, project: schemas.Project, merges: list[schemas.MergeRequest]
    ) -> list[MergeRequestData]:
        """Fetch each one's data. One that fails twice while GitLab works is skipped, to unblock the rest."""
        records, failed = [], []
        for merge in merges:
            try:
                records.append(self._reader.listed(project, merge))
            except ServerError:
                failed.append(merge)
        for merge in failed:
            try:
                records.append(self._reader.listed(project, merge))
            except ServerError as error:
                # In an outage this fails too, and the whole page is tried again later.
                if records:
                    self._reader.listed(project, records[0].merge)
                elif len(failed) > 1:
                    raise
                else:
                    self._api.get(f"/projects/{project.id}", schemas.Created)
                log.warning("%s!%s is left out of the import: %s", project.repo.name, merge.iid, error)
        return list(map(self._reader.with_commits, records))


def _gap_in(merge: schemas.MergeRequest, node: _Merge) -> Gap:
    """Say what is worth asking REST for. A file with no changed line may have been moved."""
    files = (node.diff_stats or [])[:MAX_FILES]
    may_have_moves = any(not (file.additions or file.deletions) for file in files)
    pages = len(list(batches(files, DIFFS_PAGE_SIZE))) if may_have_moves else 0
    return Gap(merge.iid, bool(merge.labels), pages)
