"""Writing a graph in the history format, from which it can be imported again. See docs/file-formats.md."""

from collections.abc import Callable
from functools import cache
from io import TextIOBase

import msgspec

from coralbot.domain import Change, Person, WorkItem
from coralbot.domain.text import format_time
from coralbot.importers.records import (
    ChangeRecord,
    CommentRecord,
    LabelRecord,
    ParticipantRecord,
    PersonRecord,
    RenameRecord,
    RepoRecord,
    RequestRecord,
    ReviewRecord,
    WorkItemRecord,
)
from coralbot.storage.graph import Graph
from coralbot.storage.graph.bulk_reads import stored_work_item
from coralbot.storage.graph.nodes import Identity


def write_history(graph: Graph, file: TextIOBase, progress: Callable[[int], object]) -> dict[str, int]:
    """Write one line for each change, oldest first, and return their number."""
    records, count = _Records(graph), 0
    with graph.snapshot():
        for change in graph.stored_changes():
            file.write(msgspec.json.encode(records.of(change)).decode() + "\n")
            count += 1
            progress(1)
    return {"changes": count}


class _Records:
    """A converter of changes to records, with people, repositories and work items as they are now.

    A stored change has them as they were, perhaps before a rename or before the forge gave their ids.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        self._person = cache(self._person_record)

    def of(self, change: Change) -> ChangeRecord:
        repo, person = self._current(change.repo), self._person
        items = [stored_work_item(self._graph, item.key) for item in change.work_items]
        # An item's people are as they were when this change opened, so only the change holds them.
        people = {item.key.lower(): item.people for item in (*change.parent_items, *change.work_items)}

        def item_record(item: WorkItem) -> str | WorkItemRecord:
            return self._item_record(item, people.get(item.key.lower(), ()))

        return ChangeRecord(
            repo=RepoRecord(repo.name, repo.host, repo.id, repo.is_private),
            number=change.number,
            created_at=format_time(change.created_at),
            host="",
            title=change.title,
            body=change.body,
            author=person(change.author),
            closed_at=format_time(change.closed_at),
            updated_at=format_time(change.updated_at),
            merged=change.is_merged,
            draft=change.is_draft,
            files=change.files,
            renames=tuple(RenameRecord(old, new) for old, new in change.renames),
            reviews=tuple(
                ReviewRecord(
                    person(one.user), format_time(one.at), one.state, one.is_by_outsider, one.is_prompted
                )
                for one in change.reviews
            ),
            comments=tuple(
                CommentRecord(person(one.user), format_time(one.at), one.inline, one.is_by_outsider)
                for one in change.comments
            ),
            labels=tuple(
                LabelRecord(one.name, format_time(one.at), person(one.user), one.is_ours)
                for one in change.labels
            ),
            work_items=tuple(map(item_record, items)),
            parent_items=tuple(map(item_record, self._ancestors(items))),
            diff=change.diff,
            base=change.base_branch,
            head=change.head_branch,
            from_default_branch=change.is_from_default_branch,
            outsider=change.is_by_outsider,
            assignees=tuple(map(person, change.assignees)),
            requests=tuple(
                RequestRecord(
                    person(one.user),
                    format_time(one.at),
                    person(one.by),
                    format_time(one.removed_at),
                    person(one.removed_by),
                )
                for one in change.requests
            ),
            additions=change.additions,
            deletions=change.deletions,
            ready_at=format_time(change.ready_at),
        )

    def _current(self, identity: Identity) -> Identity:
        node = self._graph.nodes.find_identity(identity)
        return self._graph.nodes.identity(node, type(identity)) if node else identity

    def _person_record(self, mention: Person | None) -> str | PersonRecord:
        if mention is None:
            return ""
        person = self._current(mention)
        if person == Person(person.login):
            return person.login
        return PersonRecord(person.login, person.host, person.id, person.name, person.is_bot)

    def _item_record(self, item: WorkItem, people: tuple[Person, ...]) -> str | WorkItemRecord:
        if item.updated_at is None and not people:
            return item.key
        return WorkItemRecord(
            key=item.key,
            title=item.title,
            body=item.body,
            parent=item.parent or "",
            created_at=format_time(item.created_at),
            updated_at=format_time(item.updated_at),
            people=tuple(map(self._person, people)),
            participants=tuple(
                ParticipantRecord(self._person(each.user), format_time(each.at)) for each in item.participants
            ),
        )

    def _ancestors(self, items: list[WorkItem]) -> list[WorkItem]:
        """Return the items' ancestors, each once, since parents can form a cycle."""
        seen, ancestors = {item.key.lower() for item in items}, []
        for item in items:
            while item.parent and item.parent.lower() not in seen:
                seen.add(item.parent.lower())
                item = stored_work_item(self._graph, item.parent)
                ancestors.append(item)
        return ancestors
