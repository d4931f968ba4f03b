"""Issues and their ancestors. Only GraphQL tells of parents and epics, and only on recent servers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime

from msgspec import Struct

from coralbot.domain import WorkItem
from coralbot.forges.content import MAX_ISSUE_DEPTH, blank_work_item
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api, Connection
from coralbot.forges.gitlab.names import FULL_PATH
from coralbot.forges.gitlab.projects import Projects, TenantProject
from coralbot.forges.http import batches, seconds

# GitLab limits a query's complexity, which grows with both.
MAX_ITEMS_PER_LIST = 20
MAX_LISTS_PER_QUERY = 10

# An epic's key has a group's path, and on some servers "&".
_KEY = re.compile(rf"({FULL_PATH})[#&]([1-9][0-9]{{0,9}})")
_FRAGMENT = """fragment Item on WorkItem {
  iid title description confidential createdAt updatedAt
  widgets { ... on WorkItemWidgetHierarchy { parent { reference(full: true) } } }
}"""


class _Parent(Struct):
    reference: str


class _Widget(Struct):
    parent: _Parent | None = None


class _Item(Struct, rename="camel"):
    iid: str
    title: str
    description: str | None
    confidential: bool
    created_at: datetime
    updated_at: datetime
    widgets: list[_Widget] | None = None


class _Namespace(Struct, rename="camel"):
    work_items: Connection[_Item] | None = None


# A project's or a group's path, and an item's number there.
_Address = tuple[str, int]
# None stands for a deleted item.
_Found = dict[_Address, _Item | schemas.Issue | None]


class GitLabIssues:
    """The reader of one tenant's issues. Tenants share a token, so another's private ones are left out."""

    def __init__(self, api: Api, projects: Projects, tenant: str | None) -> None:
        self._api = api
        self._projects = projects
        self._tenant = tenant

    def with_ancestors(self, keys: Iterable[str]) -> list[WorkItem]:
        """Read a generation at a time. A blank item is nobody's parent."""
        items: dict[str, WorkItem] = {}
        readable, wanted = set(), list(keys)
        for _ in range(MAX_ISSUE_DEPTH):
            generation, wanted = self._read(key for key in wanted if key not in items), []
            for key, item in generation.items():
                if item is None:
                    items[key] = blank_work_item(key)
                elif item.confidential:
                    items[key] = WorkItem(key, updated_at=seconds(item.updated_at))
                else:
                    items[key] = _to_work_item(key, item)
                    readable.add(key)
                    wanted += filter(None, [items[key].parent])
        return [item if item.parent in readable else replace(item, parent=None) for item in items.values()]

    def _read(self, keys: Iterable[str]) -> dict[str, _Item | schemas.Issue | None]:
        addresses = {key: (x[1].lower(), int(x[2])) for key in keys if (x := _KEY.fullmatch(key))}
        numbers: dict[str, list[int]] = defaultdict(list)
        for path, number in dict.fromkeys(addresses.values()):
            numbers[path].append(number)
        located = self._projects.by_names(list(numbers))
        projects = {path: each.project for path, each in located.items() if self._may_read(each)}
        groups = [path for path in numbers if path not in located and self._is_own_group(path)]

        found = self._query_items("group", {path: (path, numbers[path]) for path in groups})
        lists = {path: (project.path_with_namespace, numbers[path]) for path, project in projects.items()}
        found |= {address: item for address, item in self._query_items("project", lists).items() if item}
        for path, project in projects.items():
            if missing := [number for number in numbers[path] if (path, number) not in found]:
                found |= self._by_rest(path, project, missing)
        return {key: found[address] for key, address in addresses.items() if address in found}

    def _may_read(self, located: TenantProject) -> bool:
        is_public = not located.project.repo.is_private and located.project.issues_access_level == "enabled"
        return is_public or self._tenant in (None, located.tenant)

    def _is_own_group(self, path: str) -> bool:
        return self._tenant is None or path.partition("/")[0] == self._projects.top_level_path(self._tenant)

    def _query_items(self, kind: str, wanted: Mapping[str, tuple[str, list[int]]]) -> _Found:
        """Fetch items by GraphQL. `wanted` gives, for each path in a key, today's path and the numbers."""
        lists = [
            (path, current_path, batch)
            for path, (current_path, numbers) in wanted.items()
            for batch in batches(numbers, MAX_ITEMS_PER_LIST)
        ]
        found: _Found = {}
        for batch in batches(lists, MAX_LISTS_PER_QUERY):
            variables: dict[str, object] = {}
            for n, (_, current_path, numbers) in enumerate(batch):
                variables |= {f"path{n}": current_path, f"iids{n}": list(map(str, numbers))}
            answer = (
                self._api.graphql(_query(kind, len(batch)), dict[str, _Namespace | None], **variables) or {}
            )
            for n, (path, _, numbers) in enumerate(batch):
                if (namespace := answer.get(f"list{n}")) and namespace.work_items:
                    items = {int(item.iid): item for item in namespace.work_items.present}
                    found |= {(path, number): items.get(number) for number in numbers}
        return found

    def _by_rest(self, path: str, project: schemas.Project, numbers: list[int]) -> _Found:
        """Fetch what GraphQL left out. REST refuses if access is lost, so what it lacks is deleted."""
        found: _Found = {}
        url = f"/projects/{project.id}/issues"
        for batch in batches(numbers, MAX_ITEMS_PER_LIST):
            listed = self._api.find(url, list[schemas.Issue], **{"iids[]": batch})
            if listed is not None and project.issues_access_level != "disabled":
                issues = {issue.iid: issue for issue in listed}
                found |= {(path, number): issues.get(number) for number in batch}
        return found


def _query(kind: str, count: int) -> str:
    declared = ", ".join(f"$path{n}: ID!, $iids{n}: [String!]" for n in range(count))
    fields = " ".join(
        f"list{n}: {kind}(fullPath: $path{n}) "
        f"{{ workItems(iids: $iids{n}, first: {MAX_ITEMS_PER_LIST}) {{ nodes {{ ...Item }} }} }}"
        for n in range(count)
    )
    return f"query Items({declared}) {{ {fields} }} {_FRAGMENT}"


def _to_work_item(key: str, item: _Item | schemas.Issue) -> WorkItem:
    widgets = (item.widgets or []) if isinstance(item, _Item) else []
    parent = next((each.parent.reference.lower() for each in widgets if each.parent), None)
    times = seconds(item.created_at), seconds(item.updated_at)
    return WorkItem(key, item.title, item.description or "", parent, *times)
