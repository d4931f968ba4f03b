"""A repository's past, a page at a time, through GraphQL."""

import logging
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import msgspec

from coralbot.domain import Repo
from coralbot.domain.sync import HistoryPage
from coralbot.forges.errors import Refused
from coralbot.forges.github import queries, schemas
from coralbot.forges.github.changes import PullParts, to_change, to_repo
from coralbot.forges.github.issues import GitHubIssues
from coralbot.forges.github.pulls import check_identity, get_files, get_pull, linked_keys, to_notes
from coralbot.forges.github.rest import Incomplete, Rest, TimedOut, data_of
from coralbot.forges.http import PAGE_SIZE, batches, host_of

log = logging.getLogger(__name__)

Node = dict[str, Any]
Record = tuple[schemas.PullSummary, PullParts]

FIRST_PAGE_SIZE = 25
MAX_PAGE_SIZE = 50
# Each time-out costs extra points for an hour, so a size that failed is seldom tried again.
PAGES_BEFORE_GROWING = 50
# The token may not see a linked issue or a requested team. Branches need the Contents permission.
_MAY_BE_HIDDEN = ("closingIssuesReferences", "requested_reviewer", "defaultBranchRef")


@dataclass(frozen=True)
class _PageSize:
    """A page size that halves after a failure and doubles after successes."""

    size: int = FIRST_PAGE_SIZE
    pages_before_growing: int = 0

    def after_success(self) -> "_PageSize":
        if self.pages_before_growing:
            return _PageSize(self.size, self.pages_before_growing - 1)
        return _PageSize(min(self.size * 2, MAX_PAGE_SIZE))

    def after_failure(self) -> "_PageSize":
        return _PageSize(self.size // 2, PAGES_BEFORE_GROWING)


class History:
    """The reader of repositories' past pull requests, newest first."""

    def __init__(self, rest: Rest, issues: GitHubIssues, our_login: Callable[[], str]) -> None:
        self._rest = rest
        self._issues = issues
        self._our_login = our_login
        self._page_sizes: dict[str, _PageSize] = {}

    def page(self, repo: Repo, cursor: str | None) -> HistoryPage:
        """Read one page, halving its size while GitHub fails, and remember the size that worked."""
        paging = self._page_sizes.get(repo.key, _PageSize())
        while paging.size:
            with suppress(TimedOut, Incomplete):
                page = self._by_graphql(repo, cursor, paging.size)
                self._page_sizes[repo.key] = paging.after_success()
                return page
            paging = paging.after_failure()
        # The fault lies with one pull request or with GitHub, and not with the size.
        self._page_sizes.pop(repo.key, None)
        return self._one_by_rest(repo, cursor)

    def _by_graphql(self, repo: Repo, cursor: str | None, size: int) -> HistoryPage:
        home, pulls = self._pulls(queries.PULLS, repo, cursor, size)
        threads = [[thread["id"] for thread in self._all(pull, "threads")] for pull in pulls["nodes"]]
        comments = self._inline_comments([thread for each in threads for thread in each])
        records = [
            self._record(home, pull, [comment for thread in ids for comment in comments.get(thread, [])])
            for pull, ids in zip(pulls["nodes"], threads, strict=True)
        ]
        return self._to_page(home, records, pulls)

    def _one_by_rest(self, repo: Repo, cursor: str | None) -> HistoryPage:
        """Read one pull request by REST, so that one too large for GraphQL does not block the older ones."""
        home, pulls = self._pulls(queries.NUMBERS, repo, cursor, 1)
        repo = replace(repo, name=home.full_name)
        records: list[Record] = []
        for number in (node["number"] for node in pulls["nodes"]):
            try:
                records.append(get_pull(self._rest, repo, number))
            except (Refused, TimedOut) as error:
                if isinstance(error, Refused) and error.status == 403:
                    raise
                # In an outage this fails too, and nothing is skipped.
                self._rest.get(f"/repos/{repo.name}", schemas.Repository)
                log.warning("%s#%d is left out of the history: %s", repo.name, number, error)
        return self._to_page(home, records, pulls)

    def _pulls(
        self, query: str, repo: Repo, cursor: str | None, size: int
    ) -> tuple[schemas.Repository, Node]:
        owner, _, name = repo.name.partition("/")
        answer = self._rest.graphql(query, {"owner": owner, "name": name, "size": size, "after": cursor})
        for error in answer.errors:
            if error.path == ["repository"] and error.type in ("NOT_FOUND", "FORBIDDEN"):
                status = 404 if error.type == "NOT_FOUND" else 403
                raise Refused(f"GitHub will not show {repo.name}: {error.message}", status)
        node = data_of(answer, _MAY_BE_HIDDEN)["repository"]
        default_branch = (node["defaultBranchRef"] or {}).get("name", "")
        home = msgspec.convert({**node, "default_branch": default_branch}, schemas.Repository)
        check_identity(repo, home)
        return home, node["pullRequests"]

    def _record(self, home: schemas.Repository, pull: Node, inline: list[Node]) -> Record:
        files = msgspec.convert(self._all(pull, "files"), list[schemas.File])
        if any(file.status == "RENAMED" for file in files):
            # Only REST gives the old path.
            with suppress(TimedOut):
                files = get_files(self._rest, home.full_name, pull["number"]) or files
        parts = PullParts(
            files=files,
            reviews=msgspec.convert(self._all(pull, "reviews"), list[schemas.Review]),
            inline=msgspec.convert(inline, list[schemas.Comment]),
            conversation=msgspec.convert(self._all(pull, "conversation"), list[schemas.Comment]),
            labels=msgspec.convert(self._all(pull, "labels"), list[schemas.Label]),
            events=list(map(_to_event, self._all(pull, "events"))),
            linked=linked_keys(pull),
        )
        as_in_rest = {
            "base": {"repo": home, "ref": pull["baseRefName"]},
            "head": {
                "repo": None if pull["isCrossRepository"] else {"id": home.id},
                "ref": pull["headRefName"],
                "sha": pull["headRefOid"],
            },
            "assignees": pull["assignees"]["nodes"],
        }
        return msgspec.convert(pull | as_in_rest, schemas.PullSummary), parts

    def _all(self, node: Node, name: str) -> list[Node]:
        """One of a node's lists, followed past its first page."""
        items, page = [], node[name]
        while page:
            items += [item for item in page["nodes"] or [] if item]
            after = _next_cursor(page)
            variables = {"id": node["id"], "after": after}
            page = (
                after and self._rest.query(queries.NEXT_PAGE[name], variables, _MAY_BE_HIDDEN)["node"][name]
            )
        return items

    def _inline_comments(self, thread_ids: list[str]) -> dict[str, list[Node]]:
        answers = (self._rest.query(queries.THREADS, {"ids": ids}) for ids in batches(thread_ids, PAGE_SIZE))
        return {thread["id"]: self._all(thread, "inline") for each in answers for thread in each["nodes"]}

    def _to_page(self, home: schemas.Repository, records: Sequence[Record], pulls: Node) -> HistoryPage:
        repo = to_repo(home, host_of(home.html_url))
        changes = tuple(replace(to_change(repo, pull, parts), diff="") for pull, parts in records)
        items = self._issues.work_items(item.key for change in changes for item in change.work_items)
        return HistoryPage(
            changes=changes,
            # Most blank ones are links to pull requests, or mistakes.
            work_items=tuple(item for item in items if item.title),
            cursor=_next_cursor(pulls),
            total=pulls["totalCount"],
            notes={pull.number: to_notes(repo, parts, self._our_login()) for pull, parts in records},
        )


def _to_event(node: Node) -> schemas.IssueEvent:
    name, reviewer = queries.REST_EVENT_NAMES[node["event"]], node.get("requested_reviewer") or None
    return msgspec.convert(node | {"event": name, "requested_reviewer": reviewer}, schemas.IssueEvent)


def _next_cursor(page: Node) -> str | None:
    return page["pageInfo"]["endCursor"] if page["pageInfo"]["hasNextPage"] else None
