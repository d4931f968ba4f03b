"""Issues and their ancestors. Only GraphQL tells of parents and epics, and only on recent servers."""

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from coralbot.domain import Participant, WorkItem
from coralbot.forges.content import MAX_ISSUE_DEPTH, blank_work_item
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api, Connection
from coralbot.forges.gitlab.names import FULL_PATH
from coralbot.forges.gitlab.people import GitLabUsers
from coralbot.forges.gitlab.projects import Projects, TenantProject
from coralbot.forges.http import PAGE_SIZE, batches, seconds

MAX_COMPLEXITY = 250
# GitLab counts each field of a list, and adds this share for each item that is asked for.
_ITEM_COMPLEXITY, _COMPLEXITY_PER_ITEM = 22, 0.05
# The size of REST's default page.
MAX_ITEMS_BY_REST = 20
# Opening a merge request adds a note to the issue that it mentions, which can count as an update.
MENTION_LAG_SECONDS = 60

# An epic's key has a group's path, and on some servers "&".
_KEY = re.compile(rf"({FULL_PATH})[#&]([1-9][0-9]{{0,9}})")
_FRAGMENT = """fragment Item on WorkItem {
  iid title description confidential createdAt updatedAt author { id username name bot }
  widgets {
    ... on WorkItemWidgetHierarchy { parent { reference(full: true) } }
    ... on WorkItemWidgetAssignees { assignees { nodes { id username name bot } } }
  }
}"""


class _Parent(Struct):
    reference: str


class _Widget(Struct):
    parent: _Parent | None = None
    assignees: Connection[schemas.UserNode] | None = None


class _Item(Struct, rename="camel"):
    iid: str
    title: str
    description: str | None
    confidential: bool
    created_at: datetime
    updated_at: datetime
    author: schemas.UserNode | None = None
    widgets: list[_Widget] | None = None


class _Namespace(Struct, rename="camel"):
    work_items: Connection[_Item] | None = None


class _List(NamedTuple):
    """Some items of one project or group. `path` is as in their keys, and `current_path` is today's."""

    path: str
    current_path: str
    numbers: list[int]


# A project's or a group's path, and an item's number there.
_Address = tuple[str, int]
# None stands for a deleted item.
_Found = dict[_Address, _Item | schemas.Issue | None]


class GitLabIssues:
    """The reader of one tenant's issues. Tenants share a token, so another's private ones are left out."""

    def __init__(self, api: Api, people: GitLabUsers, projects: Projects, tenant: str | None) -> None:
        self._api = api
        self._people = people
        self._projects = projects
        self._tenant = tenant

    def with_ancestors(self, keys: Iterable[str]) -> list[WorkItem]:
        """Read a generation at a time. A blank item is nobody's parent."""
        items: dict[str, WorkItem] = {}
        wanted = list(keys)
        for _ in range(MAX_ISSUE_DEPTH):
            generation = self._read(key for key in wanted if key not in items)
            items |= generation
            wanted = [item.parent for item in generation.values() if item.parent]
        readable = {key for key, item in items.items() if not item.is_blank}
        return [item if item.parent in readable else replace(item, parent=None) for item in items.values()]

    def _read(self, keys: Iterable[str]) -> dict[str, WorkItem]:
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
        return {
            key: self._to_work_item(key, found[address], projects.get(address[0]))
            for key, address in addresses.items()
            if address in found
        }

    def _to_work_item(
        self, key: str, item: _Item | schemas.Issue | None, project: schemas.Project | None
    ) -> WorkItem:
        if item is None:
            return blank_work_item(key)
        if item.confidential:
            return WorkItem(key, updated_at=seconds(item.updated_at))
        widgets = (item.widgets or []) if isinstance(item, _Item) else []
        return WorkItem(
            key=key,
            title=item.title,
            body=item.description or "",
            parent=next((each.parent.reference.lower() for each in widgets if each.parent), None),
            created_at=seconds(item.created_at),
            updated_at=seconds(item.updated_at),
            participants=self._participants(item, project.repo.host) if project else (),
        )

    def _participants(self, item: _Item | schemas.Issue, host: str) -> tuple[Participant, ...]:
        """Return the author and assignees. GitLab dates no assignment, but each counts as an update."""
        if isinstance(item, _Item):
            lists = (each.assignees.present for each in item.widgets or () if each.assignees)
            author = item.author.user if item.author else None
            assignees = [node.user for each in lists for node in each]
        else:
            author, assignees = item.author, item.assignees or []
        created_at = seconds(item.created_at)
        assigned_at = max(seconds(item.updated_at) - MENTION_LAG_SECONDS, created_at)
        return tuple(
            Participant(person, created_at if author and author.id == id else assigned_at)
            for id, person in self._people.as_known(filter(None, [author, *assignees]), host).items()
        )

    def _may_read(self, located: TenantProject) -> bool:
        is_public = not located.project.repo.is_private and located.project.issues_access_level == "enabled"
        return is_public or self._tenant in (None, located.tenant)

    def _is_own_group(self, path: str) -> bool:
        return self._tenant is None or path.partition("/")[0] == self._projects.top_level_path(self._tenant)

    def _query_items(self, kind: str, wanted: Mapping[str, tuple[str, list[int]]]) -> _Found:
        """Fetch items by GraphQL. `wanted` gives, for each path in a key, today's path and the numbers."""
        lists = [
            _List(path, current_path, batch)
            for path, (current_path, numbers) in wanted.items()
            for batch in batches(numbers, PAGE_SIZE)
        ]
        found: _Found = {}
        for batch in _packed(lists):
            variables: dict[str, object] = {}
            for n, (_, current_path, numbers) in enumerate(batch):
                variables |= {f"path{n}": current_path, f"iids{n}": list(map(str, numbers))}
            answer = self._api.graphql(_query(kind, batch), dict[str, _Namespace | None], **variables) or {}
            for n, (path, _, numbers) in enumerate(batch):
                if (namespace := answer.get(f"list{n}")) and namespace.work_items:
                    items = {int(item.iid): item for item in namespace.work_items.present}
                    found |= {(path, number): items.get(number) for number in numbers}
        return found

    def _by_rest(self, path: str, project: schemas.Project, numbers: list[int]) -> _Found:
        """Fetch what GraphQL left out. REST refuses if access is lost, so what it lacks is deleted."""
        found: _Found = {}
        url = f"/projects/{project.id}/issues"
        for batch in batches(numbers, MAX_ITEMS_BY_REST):
            listed = self._api.find(url, list[schemas.Issue], **{"iids[]": batch})
            if listed is not None and project.issues_access_level != "disabled":
                issues = {issue.iid: issue for issue in listed}
                found |= {(path, number): issues.get(number) for number in batch}
        return found


def _packed(lists: list[_List]) -> list[list[_List]]:
    """Group the lists into queries that are within GitLab's limit on complexity."""
    queries: list[list[_List]] = []
    room = 0.0
    for each in lists:
        complexity = 1 + _ITEM_COMPLEXITY * (1 + _COMPLEXITY_PER_ITEM * len(each.numbers))
        if complexity > room:
            queries.append([])
            room = MAX_COMPLEXITY
        queries[-1].append(each)
        room -= complexity
    return queries


def _query(kind: str, lists: list[_List]) -> str:
    declared = ", ".join(f"$path{n}: ID!, $iids{n}: [String!]" for n in range(len(lists)))
    fields = " ".join(
        f"list{n}: {kind}(fullPath: $path{n}) "
        f"{{ workItems(iids: $iids{n}, first: {len(each.numbers)}) {{ nodes {{ ...Item }} }} }}"
        for n, each in enumerate(lists)
    )
    return f"query Items({declared}) {{ {fields} }} {_FRAGMENT}"
