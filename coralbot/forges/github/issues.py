"""Issues and their ancestors as work items, many to a request."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec

from coralbot.domain import WorkItem
from coralbot.forges.content import MAX_ISSUE_DEPTH, blank_work_item
from coralbot.forges.errors import Intercepted, Refused
from coralbot.forges.github import queries, schemas
from coralbot.forges.github.changes import to_work_items
from coralbot.forges.github.names import REPO_NAME
from coralbot.forges.github.pulls import closing_issues, key_of
from coralbot.forges.github.rest import Rest, data_of
from coralbot.forges.http import PAGE_SIZE, batches

MAX_GRAPHQL_INT = 2**31 - 1


class GitHubIssues:
    """The reader of issues, by GraphQL or, where that is refused, by REST."""

    def __init__(self, rest: Rest) -> None:
        self._rest = rest
        self.has_parents = True

    def work_items(self, keys: Iterable[str]) -> list[WorkItem]:
        """Fetch each item once. GraphQL cannot tell a deleted issue from a made-up one, so both are blank."""
        possible = list(filter(_is_issue_key, dict.fromkeys(keys)))
        try:
            items = [item for batch in batches(possible, PAGE_SIZE) for item in self._by_graphql(batch)]
        except (Refused, Intercepted):
            items = [item for key in possible for item in self._by_rest(key)]
        # An item may also come as another's ancestor, which lacks its assignees.
        fullest: dict[str, WorkItem] = {}
        for item in items:
            if item.key not in fullest or len(item.participants) >= len(fullest[item.key].participants):
                fullest[item.key] = item
        return list(fullest.values())

    def _by_graphql(self, keys: list[str]) -> list[WorkItem]:
        variables: dict[str, object] = {}
        for n, key in enumerate(keys):
            owner, name, number = key.replace("#", "/").split("/")
            variables |= {f"owner{n}": owner, f"name{n}": name, f"number{n}": int(number)}
        answer = self._rest.graphql(queries.issues(len(keys), self.has_parents), variables)
        if self.has_parents and answer.data is None and any("'parent'" in f.message for f in answer.errors):
            # An Enterprise Server from before sub-issues.
            self.has_parents = False
            return self._by_graphql(keys)
        aliases = {f"item{n}": key for n, key in enumerate(keys)}
        data = data_of(answer, may_be_hidden=aliases)
        missing = [error.path for error in answer.errors if error.type == "NOT_FOUND"]
        items = []
        for alias, key in aliases.items():
            ancestry = _ancestry(key, (data[alias] or {}).get("issue"))
            items += [blank_work_item(key)] if [alias, "issue"] in missing else to_work_items(ancestry)
        return items

    def _by_rest(self, key: str) -> list[WorkItem]:
        try:
            issue = self._rest.get(_issue_path(key), schemas.Issue)
        except Refused as refusal:
            return [blank_work_item(key)] if refusal.status == 410 else []
        if issue.pull_request is not None:
            return []
        ancestry = {key: issue}
        for _ in range(MAX_ISSUE_DEPTH - 1):
            if issue.parent_issue_url is None:
                break
            try:
                issue = self._rest.get(f"{_issue_path(issue.key)}/parent", schemas.Issue)
            except Refused:
                break
            ancestry[issue.key] = issue
        return to_work_items(ancestry)


def closed_by(pull: dict[str, Any], wanted: Iterable[WorkItem]) -> tuple[WorkItem, ...]:
    """Return the wanted issues that a reply about a pull request holds, with their ancestors."""
    keys = {item.key for item in wanted}
    issues = [each for each in closing_issues(pull) if key_of(each) in keys]
    return tuple(item for each in issues for item in to_work_items(_ancestry(key_of(each), each)))


def _is_issue_key(key: str) -> bool:
    """Whether GitHub can be asked for it. An imported history may hold any key."""
    match = re.fullmatch(rf"{REPO_NAME}#([0-9]{{1,10}})", key)
    return match is not None and int(match[1]) <= MAX_GRAPHQL_INT


def _issue_path(key: str) -> str:
    repo, _, number = key.partition("#")
    return f"/repos/{repo}/issues/{number}"


def _ancestry(key: str, issue: dict[str, Any] | None) -> dict[str, schemas.Issue]:
    """Return an issue and its ancestors by key. The first keeps its linked key, even after a rename."""
    ancestry: dict[str, schemas.Issue] = {}
    while issue:
        events = (issue.get("assignments") or {}).get("nodes") or []
        fields = {
            **issue,
            "repository_url": issue["repository"]["nameWithOwner"],
            "assignments": [event for event in events if event and event["assignee"]],
        }
        ancestry[key_of(issue) if ancestry else key] = msgspec.convert(fields, schemas.Issue)
        issue = issue.get("parent")
    return ancestry
