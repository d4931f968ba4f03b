"""Completing a new state of a change or work item with the facts that only the graph still holds."""

from collections.abc import Callable
from dataclasses import replace

from coralbot.domain import Change, Participant, Request, WorkItem


def with_stored_facts(change: Change, stored: Change) -> Change:
    """Keep what is stored wherever the new state says less. A backfill or a history file often does."""
    known_labels = {label.name: label for label in stored.labels}
    known_people = {item.key.lower(): item.people for item in stored.work_items}
    prompted = {review.user.key: 0 for review in stored.reviews if review.is_prompted}
    return replace(
        _with_stored_diff(change, stored).with_prompted(prompted),
        labels=tuple(
            label if label.at or label.user else known_labels.get(label.name, label)
            for label in change.labels
        ),
        work_items=tuple(
            replace(item, people=item.people or known_people.get(item.key.lower(), ()))
            for item in change.work_items
        ),
        requests=_requests(change.requests, stored.requests),
        additions=stored.additions if change.additions is None else change.additions,
        deletions=stored.deletions if change.deletions is None else change.deletions,
        ready_at=change.ready_at or stored.ready_at,
    )


def _with_stored_diff(change: Change, stored: Change) -> Change:
    """Keep the stored diff and renames of the same state, since a backfill reads neither."""
    if change.diff or change.renames or change.updated_at is None or change.updated_at != stored.updated_at:
        return change
    old_paths = {old for old, _ in stored.renames}
    if set(change.files) | old_paths != set(stored.files):
        return change
    files = stored.files if old_paths else change.files
    return replace(change, diff=stored.diff, renames=stored.renames, files=files)


def _requests(new: tuple[Request, ...], stored: tuple[Request, ...]) -> tuple[Request, ...]:
    # Where the bot has an ordinary account, a backfill with a person's token takes it for a person.
    bots = {request.by.key: request.by for request in stored if request.by and request.by.is_bot}
    new = tuple(replace(each, by=each.by and bots.get(each.by.key, each.by)) for each in new)
    return stored if set(new) <= set(stored) else new


def with_stored_participants(item: WorkItem, stored: WorkItem | None) -> WorkItem:
    """Keep everyone who ever took part, from the earliest time known. A blank item has nobody."""
    if stored is None or item.is_blank:
        return item
    earliest: dict[str, Participant] = {}
    for each in (*stored.participants, *item.participants):
        earliest[each.user.key] = Participant(each.user, min(each.at, earliest.get(each.user.key, each).at))
    return replace(item, participants=tuple(earliest.values()))


def with_item_people(change: Change, stored_item: Callable[[str], WorkItem | None]) -> Change:
    """Add to each linked item's `people` those who had taken part in it when the change opened."""

    def completed(link: WorkItem) -> WorkItem:
        # Another repository's issue may be private, and a public suggestion must not tell who is on it.
        is_visible = change.repo.is_private or link.key.lower().startswith(f"{change.repo.name.lower()}#")
        if (item := stored_item(link.key)) is None:
            return link
        if item.is_blank:
            return replace(link, people=())
        if not is_visible:
            # They may have been added while this repository was private.
            hidden = {each.user.key for each in item.participants}
            return replace(link, people=tuple(each for each in link.people if each.key not in hidden))
        early = [each.user for each in item.participants if each.at <= change.created_at]
        return replace(link, people=tuple({each.key: each for each in (*link.people, *early)}.values()))

    return (
        replace(change, work_items=tuple(map(completed, change.work_items))) if change.work_items else change
    )
