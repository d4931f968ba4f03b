"""An issue and its ancestors. Only GraphQL tells of parents, and only on recent servers."""

from datetime import datetime

from msgspec import Struct

from coralbot.domain import WorkItem
from coralbot.forges.gitlab import replies
from coralbot.forges.gitlab.api import Api
from coralbot.forges.links import MAX_ISSUE_DEPTH
from coralbot.forges.replies import seconds

_FRAGMENTS = """
fragment Text on WorkItem { id reference(full: true) title description confidential createdAt updatedAt }
fragment Child on WorkItem { ...Text widgets { ... on WorkItemWidgetHierarchy { parent { ...Text } } } }"""
ISSUE_QUERY = f"""
query Issue($path: ID!, $iid: String!) {{
  project(fullPath: $path) {{ workItems(iid: $iid) {{ nodes {{ ...Child }} }} }}
}}{_FRAGMENTS}"""
ITEM_QUERY = f"query Item($id: WorkItemID!) {{ workItem(id: $id) {{ ...Child }} }}{_FRAGMENTS}"


class _Widget(Struct):
    parent: "_Item | None" = None


class _Item(Struct, rename="camel"):
    id: str
    reference: str
    title: str
    description: str | None
    confidential: bool
    created_at: datetime
    updated_at: datetime
    widgets: list[_Widget] | None = None


class _Items(Struct):
    nodes: tuple[_Item | None, ...] = ()


class _Project(Struct, rename="camel"):
    work_items: _Items | None = None


class _Answer(Struct, rename="camel"):
    project: _Project | None = None
    work_item: _Item | None = None


def with_ancestors(api: Api, project: replies.Project, key: str) -> list[WorkItem]:
    """A confidential issue comes back blank, which erases what was known of it, and is nobody's parent."""
    item = _issue(api, project, key.rpartition("#")[2])
    if item is None:
        return []
    if item.confidential:
        return [WorkItem(key, updated_at=seconds(item.updated_at))]
    items = []
    for _ in range(MAX_ISSUE_DEPTH):
        widgets = (item.widgets or []) if isinstance(item, _Item) else []
        parent = next((each.parent for each in widgets if each.parent and not each.parent.confidential), None)
        times = seconds(item.created_at), seconds(item.updated_at)
        parent_key = parent.reference.lower() if parent else None
        items.append(WorkItem(key, item.title, item.description or "", parent_key, *times))
        if parent is None:
            break
        answer = api.ask(ITEM_QUERY, _Answer, id=parent.id)
        key, item = parent.reference.lower(), (answer.work_item if answer else None) or parent
    return items


def _issue(api: Api, project: replies.Project, iid: str) -> _Item | replies.Issue | None:
    """One request gives it with its parent. REST is asked only where that gives nothing."""
    answer = api.ask(ISSUE_QUERY, _Answer, path=project.path_with_namespace, iid=iid)
    found = answer.project.work_items if answer and answer.project else None
    item = next(filter(None, found.nodes), None) if found else None
    return item or api.find(f"/projects/{project.id}/issues/{iid}", replies.Issue)
