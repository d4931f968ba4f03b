"""A repository's past, a page at a time, through GraphQL."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import Any

import msgspec

from coralbot.domain import Change, Repo, WorkItem
from coralbot.domain.watching import HistoryPage
from coralbot.forges.github import queries, replies
from coralbot.forges.github.changes import Parts, to_change, to_repo, to_work_items
from coralbot.forges.github.pulls import check_identity, get_files, get_parts, get_pull, key_of, linked_keys
from coralbot.forges.github.rest import Rest, TimedOut
from coralbot.forges.protocol import ForgeError, Refused
from coralbot.forges.replies import host_of

Node = dict[str, Any]

LARGEST_PAGE = 50
BATCH_SIZE = 100
LARGEST_GRAPHQL_INT = 2**31 - 1
# A link may lead to an issue that is gone, or that the token may not see.
_MAY_BE_UNSEEN = {"closingIssuesReferences", "issue", "parent"}


class _Incomplete(ForgeError):
    """GraphQL answered with errors, and with part of the data at best."""


class History:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._sizes: dict[str, int] = {}
        self._has_parents = True

    def page(self, repo: Repo, cursor: str | None) -> HistoryPage:
        """Asks for half as many while GitHub fails, and for one more after each success."""
        size = self._sizes.get(repo.key, LARGEST_PAGE)
        while size:
            with suppress(TimedOut, _Incomplete):
                page = self._by_graphql(repo, cursor, size)
                self._sizes[repo.key] = min(size + 1, LARGEST_PAGE)
                return page
            size //= 2
        page = self._one_by_rest(repo, cursor)
        # The fault lay with that pull request, and not with the size.
        self._sizes.pop(repo.key, None)
        return page

    def _by_graphql(self, repo: Repo, cursor: str | None, size: int) -> HistoryPage:
        repo, pulls = self._pulls(queries.PULLS, repo, cursor, size)
        threads = [[thread["id"] for thread in self._all(pull, "threads")] for pull in pulls["nodes"]]
        comments = self._inline_comments([thread for each in threads for thread in each])
        changes = [
            self._change(repo, pull, [comment for thread in ids for comment in comments.get(thread, [])])
            for pull, ids in zip(pulls["nodes"], threads, strict=True)
        ]
        return self._to_page(changes, pulls)

    def _one_by_rest(self, repo: Repo, cursor: str | None) -> HistoryPage:
        """So that a pull request too heavy for GraphQL does not hold up all the older ones."""
        repo, pulls = self._pulls(queries.NUMBERS, repo, cursor, 1)
        found = (get_pull(self._rest, repo, pull["number"]) for pull in pulls["nodes"])
        return self._to_page([to_change(repo, pull, get_parts(self._rest, pull)) for pull in found], pulls)

    def _pulls(self, query: str, repo: Repo, cursor: str | None, size: int) -> tuple[Repo, Node]:
        owner, _, name = repo.name.partition("/")
        answer = self._rest.graphql(query, {"owner": owner, "name": name, "size": size, "after": cursor})
        for fault in answer.errors:
            if fault.path == ["repository"] and fault.type in ("NOT_FOUND", "FORBIDDEN"):
                status = 404 if fault.type == "NOT_FOUND" else 403
                raise Refused(f"GitHub will not show {repo.name}: {fault.message}", status)
        node = _whole(answer)["repository"]
        found = msgspec.convert(node, replies.Repository)
        check_identity(repo, found)
        return to_repo(found, host_of(found.html_url)), node["pullRequests"]

    def _change(self, repo: Repo, pull: Node, inline: list[Node]) -> Change:
        files = msgspec.convert(self._all(pull, "files"), list[replies.File])
        if any(file.status == "RENAMED" for file in files):
            # Only REST gives the old path.
            files = get_files(self._rest, repo.name, pull["number"]) or files
        parts = Parts(
            files=files,
            reviews=msgspec.convert(self._all(pull, "reviews"), list[replies.Review]),
            inline=msgspec.convert(inline, list[replies.Comment]),
            conversation=msgspec.convert(self._all(pull, "conversation"), list[replies.Comment]),
            labels=msgspec.convert(self._all(pull, "labels"), list[replies.Label]),
            events=msgspec.convert(self._all(pull, "events"), list[replies.IssueEvent]),
            linked=linked_keys(pull),
        )
        return to_change(repo, msgspec.convert(pull, replies.Summary), parts)

    def _all(self, node: Node, name: str) -> list[Node]:
        """One of a node's lists, followed past its first page."""
        items, page = [], node[name]
        while page:
            items += [item for item in page["nodes"] or [] if item]
            after = _next_cursor(page)
            variables = {"id": node["id"], "after": after}
            page = after and self._ask(queries.NEXT_PAGE[name], variables)["node"][name]
        return items

    def _inline_comments(self, thread_ids: list[str]) -> dict[str, list[Node]]:
        answers = (self._ask(queries.THREADS, {"ids": ids}) for ids in _batches(thread_ids))
        return {thread["id"]: self._all(thread, "inline") for each in answers for thread in each["nodes"]}

    def _to_page(self, changes: Sequence[Change], pulls: Node) -> HistoryPage:
        keys = dict.fromkeys(item.key for change in changes for item in change.work_items)
        possible = [key for key in keys if int(key.partition("#")[2]) <= LARGEST_GRAPHQL_INT]
        items = {item.key: item for batch in _batches(possible) for item in self._work_items(batch)}
        return HistoryPage(
            changes=tuple(replace(change, diff="") for change in changes),
            work_items=tuple(items.values()),
            cursor=_next_cursor(pulls),
            total=pulls["totalCount"],
        )

    def _work_items(self, keys: list[str]) -> list[WorkItem]:
        variables: dict[str, object] = {}
        for n, key in enumerate(keys):
            owner, name, number = key.replace("#", "/").split("/")
            variables |= {f"owner{n}": owner, f"name{n}": name, f"number{n}": int(number)}
        answer = self._rest.graphql(queries.issues(len(keys), self._has_parents), variables)
        if self._has_parents and answer.data is None and any("'parent'" in f.message for f in answer.errors):
            # An Enterprise Server from before sub-issues.
            self._has_parents = False
            return self._work_items(keys)
        data = _whole(answer)
        issues = ((key, (data[f"item{n}"] or {}).get("issue")) for n, key in enumerate(keys))
        return [item for key, issue in issues for item in to_work_items(_lineage(key, issue))]

    def _ask(self, query: str, variables: Mapping[str, object]) -> Node:
        return _whole(self._rest.graphql(query, variables))


def _whole(answer: replies.Answer) -> Node:
    faults = [fault.message for fault in answer.errors if not _is_unseen_issue(fault)]
    if faults or not answer.data:
        raise _Incomplete(f"GitHub's GraphQL API failed: {faults[0] if faults else 'it gave no data'}")
    return answer.data


def _is_unseen_issue(fault: replies.Fault) -> bool:
    is_about_issue = any(step in _MAY_BE_UNSEEN or str(step).startswith("item") for step in fault.path or [])
    return is_about_issue and fault.type in ("NOT_FOUND", "FORBIDDEN")


def _next_cursor(page: Node) -> str | None:
    return page["pageInfo"]["endCursor"] if page["pageInfo"]["hasNextPage"] else None


def _batches(items: list[str]) -> Iterator[list[str]]:
    return (items[start : start + BATCH_SIZE] for start in range(0, len(items), BATCH_SIZE))


def _lineage(key: str, issue: Node | None) -> dict[str, replies.Issue]:
    """The first keeps the key under which it was linked, though its repository may have a new name."""
    lineage: dict[str, replies.Issue] = {}
    while issue:
        fields = {**issue, "repository_url": issue["repository"]["nameWithOwner"]}
        lineage[key_of(issue) if lineage else key] = msgspec.convert(fields, replies.Issue)
        issue = issue.get("parent")
    return lineage
