"""An issue and its ancestors. Only GraphQL tells of parents, and only on recent servers."""

from datetime import datetime

from msgspec import Struct

from coralbot.domain import WorkItem
from coralbot.forges.gitlab import replies
from coralbot.forges.gitlab.api import Api

MAX_DEPTH = 8

PARENT_QUERY = """
query Parent($id: WorkItemID!) {
  workItem(id: $id) {
    widgets {
      ... on WorkItemWidgetHierarchy {
        parent { id reference(full: true) title description confidential createdAt updatedAt }
      }
    }
  }
}"""


class _Item(Struct, rename="camel"):
    id: str
    reference: str
    title: str
    description: str | None
    confidential: bool
    created_at: datetime
    updated_at: datetime


class _Widget(Struct):
    parent: _Item | None = None


class _Child(Struct):
    widgets: list[_Widget] | None = None


class _Answer(Struct, rename="camel"):
    work_item: _Child | None = None


def with_ancestors(api: Api, project_id: int, key: str) -> list[WorkItem]:
    """A confidential issue comes back blank, which erases what was known of it, and is nobody's parent."""
    issue = api.find(f"/projects/{project_id}/issues/{key.rpartition('#')[2]}", replies.Issue)
    if issue is None:
        return []
    if issue.confidential:
        return [WorkItem(key, updated_at=replies.seconds(issue.updated_at))]
    item: replies.Issue | _Item = issue
    global_id, items = f"gid://gitlab/WorkItem/{issue.id}", []
    for _ in range(MAX_DEPTH):
        parent = _parent(api, global_id)
        times = replies.seconds(item.created_at), replies.seconds(item.updated_at)
        parent_key = parent.reference.lower() if parent else None
        items.append(WorkItem(key, item.title, item.description or "", parent_key, *times))
        if parent is None:
            break
        key, global_id, item = parent.reference.lower(), parent.id, parent
    return items


def _parent(api: Api, global_id: str) -> _Item | None:
    answer = api.ask(PARENT_QUERY, _Answer, id=global_id)
    widgets = (answer and answer.work_item and answer.work_item.widgets) or []
    return next((each.parent for each in widgets if each.parent and not each.parent.confidential), None)
