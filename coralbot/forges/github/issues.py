"""Issues and their ancestors as work items, many to a request."""

import time
from collections.abc import Iterable
from typing import Any

import msgspec

from coralbot.domain import WorkItem
from coralbot.forges.content import MAX_ISSUE_DEPTH
from coralbot.forges.github import queries, schemas
from coralbot.forges.github.changes import to_work_items
from coralbot.forges.github.pulls import key_of
from coralbot.forges.github.rest import Rest, data_of
from coralbot.forges.protocol import Intercepted, Refused

BATCH_SIZE = 100
MAX_GRAPHQL_INT = 2**31 - 1


class GitHubIssues:
    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self._has_parents = True

    def work_items(self, keys: Iterable[str]) -> list[WorkItem]:
        """Each item once. GraphQL cannot tell a deleted issue from one that never was, so both are blank."""
        possible = [key for key in dict.fromkeys(keys) if int(key.partition("#")[2]) <= MAX_GRAPHQL_INT]
        batches = (possible[start : start + BATCH_SIZE] for start in range(0, len(possible), BATCH_SIZE))
        try:
            items = [item for batch in batches for item in self._by_graphql(batch)]
        except (Refused, Intercepted):
            items = [item for key in possible for item in self._by_rest(key)]
        return list({item.key: item for item in items}.values())

    def _by_graphql(self, keys: list[str]) -> list[WorkItem]:
        variables: dict[str, object] = {}
        for n, key in enumerate(keys):
            owner, name, number = key.replace("#", "/").split("/")
            variables |= {f"owner{n}": owner, f"name{n}": name, f"number{n}": int(number)}
        answer = self._rest.graphql(queries.issues(len(keys), self._has_parents), variables)
        if self._has_parents and answer.data is None and any("'parent'" in f.message for f in answer.errors):
            # An Enterprise Server from before sub-issues.
            self._has_parents = False
            return self._by_graphql(keys)
        aliases = {f"item{n}": key for n, key in enumerate(keys)}
        data = data_of(answer, may_be_unseen=aliases)
        missing = [fault.path for fault in answer.errors if fault.type == "NOT_FOUND"]
        items = []
        for alias, key in aliases.items():
            lineage = _lineage(key, (data[alias] or {}).get("issue"))
            items += [_blank(key)] if [alias, "issue"] in missing else to_work_items(lineage)
        return items

    def _by_rest(self, key: str) -> list[WorkItem]:
        try:
            issue = self._rest.get(_issue_path(key), schemas.Issue)
        except Refused as refusal:
            return [_blank(key)] if refusal.status == 410 else []
        if issue.pull_request is not None:
            return []
        lineage = {key: issue}
        for _ in range(MAX_ISSUE_DEPTH - 1):
            if issue.parent_issue_url is None:
                break
            try:
                issue = self._rest.get(f"{_issue_path(issue.key)}/parent", schemas.Issue)
            except Refused:
                break
            lineage[issue.key] = issue
        return to_work_items(lineage)


def _blank(key: str) -> WorkItem:
    return WorkItem(key, updated_at=int(time.time()))


def _issue_path(key: str) -> str:
    repo, _, number = key.partition("#")
    return f"/repos/{repo}/issues/{number}"


def _lineage(key: str, issue: dict[str, Any] | None) -> dict[str, schemas.Issue]:
    """The first keeps the key under which it was linked, though its repository may have a new name."""
    lineage: dict[str, schemas.Issue] = {}
    while issue:
        fields = {**issue, "repository_url": issue["repository"]["nameWithOwner"]}
        lineage[key_of(issue) if lineage else key] = msgspec.convert(fields, schemas.Issue)
        issue = issue.get("parent")
    return lineage
