"""Removing erased people from stored values. A value that does not mention them comes back equal."""

from dataclasses import replace
from itertools import chain
from typing import Any, TypeVar

from msgspec import structs

from coralbot.domain.accounts import RepoRules
from coralbot.domain.decisions import Exclusion
from coralbot.domain.erasures import Erasures
from coralbot.domain.state import (
    CandidateRecord,
    CommandRun,
    CommentState,
    Decision,
    PostedReviewer,
    PostedSuggestions,
)
from coralbot.domain.values import Change, Person, WorkItem

_Entry = TypeVar("_Entry", CandidateRecord, CommandRun)

# It differs from everyone who might be named, so the next look at the pull request rewrites the comment.
_VACANT = PostedReviewer("", "", None)


def redacted_change(change: Change, erased: Erasures, tenant: str) -> Change:
    """Remove erased people from a change. Their own stay, with no author, so others' reviews still count."""
    if any(erased.covers(person, tenant) for person in change.people):
        change = _without_acts(change, erased, tenant)
    return _without_names(change, erased) if erased.are_named_in(text_of(change)) else change


def text_of(change: Change) -> str:
    items = (*change.work_items, *change.parent_items)
    texts = [change.title, change.body, change.diff, *change.files, *chain.from_iterable(change.renames)]
    texts += [change.base_branch, change.head_branch, *(label.name for label in change.labels)]
    texts += [text for item in items for text in (item.key, item.title, item.body, item.parent or "")]
    return "\n".join(texts)


def _without_acts(change: Change, erased: Erasures, tenant: str) -> Change:
    def kept(person: Person | None) -> Person | None:
        return None if erased.covers(person, tenant) else person

    def items(given: tuple[WorkItem, ...]) -> tuple[WorkItem, ...]:
        return tuple(_item_without_people(item, erased, tenant) for item in given)

    return replace(
        change,
        author=kept(change.author),
        reviews=tuple(review for review in change.reviews if kept(review.user)),
        comments=tuple(comment for comment in change.comments if kept(comment.user)),
        labels=tuple(replace(label, user=kept(label.user)) for label in change.labels),
        assignees=tuple(filter(kept, change.assignees)),
        requests=tuple(
            replace(each, by=kept(each.by), removed_by=kept(each.removed_by))
            for each in change.requests
            if kept(each.user)
        ),
        work_items=items(change.work_items),
        parent_items=items(change.parent_items),
    )


def _without_names(change: Change, erased: Erasures) -> Change:
    blanked = erased.blanked

    def items(given: tuple[WorkItem, ...]) -> tuple[WorkItem, ...]:
        return tuple(
            _item_without_names(item, erased)
            for item in given
            if _may_lead(item.key, change.repo.name, erased)
        )

    return replace(
        change,
        title=blanked(change.title),
        body=blanked(change.body),
        diff=blanked(change.diff),
        base_branch=blanked(change.base_branch),
        head_branch=blanked(change.head_branch),
        files=tuple(dict.fromkeys(map(blanked, change.files))),
        renames=tuple(
            (blanked(old), blanked(new)) for old, new in change.renames if blanked(old) != blanked(new)
        ),
        labels=tuple(label for label in change.labels if not erased.are_named_in(label.name)),
        work_items=items(change.work_items),
        parent_items=items(change.parent_items),
    )


def redacted_repo_rules(rules: RepoRules, erased: Erasures) -> RepoRules:
    """Blank the branch patterns as stored branch names are, so that they still match."""
    return replace(
        rules, base=tuple(map(erased.blanked, rules.base)), head=tuple(map(erased.blanked, rules.head))
    )


def redacted_item(item: WorkItem, erased: Erasures, tenant: str) -> WorkItem:
    return _item_without_names(_item_without_people(item, erased, tenant), erased)


def _item_without_people(item: WorkItem, erased: Erasures, tenant: str) -> WorkItem:
    return replace(
        item,
        people=tuple(person for person in item.people if not erased.covers(person, tenant)),
        participants=tuple(each for each in item.participants if not erased.covers(each.user, tenant)),
    )


def _item_without_names(item: WorkItem, erased: Erasures) -> WorkItem:
    parent = item.parent if item.parent and _may_lead(item.parent, item.key, erased) else None
    return replace(item, title=erased.blanked(item.title), body=erased.blanked(item.body), parent=parent)


def _may_lead(key: str, home: str, erased: Erasures) -> bool:
    """Whether a link may stay. A repository that bears the name keeps it, and so do its issues."""
    return not erased.are_named_in(key) or erased.are_named_in(home)


def redacted_decision(decision: Decision, erased: Erasures) -> Decision:
    def others(entries: list[_Entry]) -> list[_Entry]:
        return [each for each in entries if not erased.covers_key(each.key)]

    def considered(entries: list[CandidateRecord]) -> list[CandidateRecord]:
        # One who was erased by their login alone may have a key that has no marker yet.
        kept = (each for each in others(entries) if each.why != Exclusion.ERASED)
        return [replace(each, why=erased.blanked(each.why)) for each in kept]

    commands = [
        replace(run, outcome=erased.blanked(run.outcome), reply=_blanked(run.reply, erased))
        for run in others(decision.commands)
    ]
    texts = ("settings", "value_sources", "settings_problem", "actions", "comment", "failure")
    return replace(
        decision,
        named=considered(decision.named),
        dropped=considered(decision.dropped),
        runners_up=considered(decision.runners_up),
        commands=commands,
        **{name: _blanked(getattr(decision, name), erased) for name in texts},
    )


def redacted_comment_state(state: CommentState, erased: Erasures) -> CommentState:
    def others(keys: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(key for key in keys if not erased.covers_key(key))

    def kept(reviewer: PostedReviewer) -> PostedReviewer:
        if erased.covers_key(reviewer.key):
            return _VACANT
        return (
            replace(reviewer, graph_key=reviewer.key) if erased.covers_key(reviewer.graph_key) else reviewer
        )

    def redacted(posted: PostedSuggestions) -> PostedSuggestions:
        overrides, forecast = posted.overrides, posted.forecast
        return structs.replace(
            posted,
            listed=tuple(map(kept, posted.listed)),
            requested=others(posted.requested),
            mentioned=others(posted.mentioned),
            overrides=replace(
                overrides,
                passed=others(overrides.passed),
                refused=others(overrides.refused),
                declined=others(overrides.declined),
            ),
            forecast=replace(
                forecast, tags=tuple(tag for tag in forecast.tags if not erased.are_named_in(tag[0]))
            ),
        )

    pending = state.pending
    if pending and (redacted(pending.posted) != pending.posted or erased.are_named_in(pending.text)):
        pending = None
    return structs.replace(
        state,
        posted=redacted(state.posted),
        pending=pending,
        requesting=others(state.requesting),
        follow_up=replace(state.follow_up, leaving=others(state.follow_up.leaving)),
    )


def is_named_in_file(content: bytes, erased: Erasures) -> bool:
    # The file may be in UTF-16.
    return erased.are_named_in(content.replace(b"\0", b"").decode(errors="replace"))


def _blanked(value: Any, erased: Erasures) -> Any:
    if isinstance(value, dict):
        return {name: _blanked(each, erased) for name, each in value.items()}
    if isinstance(value, list):
        return [_blanked(each, erased) for each in value]
    return erased.blanked(value) if isinstance(value, str) else value
