"""The shape of one line of a history file, and its meaning as a Change. See docs/file-formats.md."""

import re
from functools import lru_cache
from itertools import chain
from typing import Annotated

from msgspec import Meta, Struct

from coralbot.domain import (
    Change,
    Comment,
    Label,
    Participant,
    Person,
    Repo,
    Request,
    Review,
    Timestamp,
    WorkItem,
)
from coralbot.importers.times import parse_time_field

Number = Annotated[int, Meta(ge=0, le=2**63 - 1)]
# Linux allows no longer path.
MAX_NAME_CHARACTERS = 4_096
# Both forges show every deleted account under this one login.
DELETED_ACCOUNT = "ghost"
_RESERVED_FOR_BOTS = re.compile(r".+\[bot\]|(?:project|group)_\d+_bot(?:\d*|_\w+)", re.IGNORECASE)


class RepoRecord(Struct, frozen=True):
    name: str
    host: str = ""
    id: Number | None = None
    private: bool = True


class PersonRecord(Struct, frozen=True):
    login: str = ""
    host: str = ""
    id: Number | None = None
    name: str = ""
    bot: bool = False


class ReviewRecord(Struct):
    user: str | PersonRecord = ""
    at: str = ""
    state: str = ""
    outsider: bool = False
    prompted: bool = False


class CommentRecord(Struct):
    user: str | PersonRecord = ""
    at: str = ""
    inline: bool = False
    outsider: bool = False


class LabelRecord(Struct):
    name: str
    at: str = ""
    user: str | PersonRecord = ""
    ours: bool = False


class RequestRecord(Struct):
    user: str | PersonRecord = ""
    at: str = ""
    by: str | PersonRecord = ""
    removed_at: str = ""
    removed_by: str | PersonRecord = ""


class ParticipantRecord(Struct):
    user: str | PersonRecord = ""
    at: str = ""


class WorkItemRecord(Struct):
    key: str
    title: str = ""
    body: str = ""
    parent: str = ""
    created_at: str = ""
    updated_at: str = ""
    people: tuple[str | PersonRecord | None, ...] = ()
    participants: tuple[ParticipantRecord | None, ...] = ()


class RenameRecord(Struct):
    old: str
    new: str


class BranchRecord(Struct):
    """A branch as GitHub's REST API gives it."""

    ref: str = ""


class ChangeRecord(Struct):
    """One line of a history file."""

    repo: str | RepoRecord
    number: Number
    created_at: str
    host: str | None = None
    title: str = ""
    body: str = ""
    author: str | PersonRecord = ""
    closed_at: str = ""
    merged_at: str = ""
    updated_at: str = ""
    merged: bool = False
    draft: bool = False
    files: tuple[str | None, ...] = ()
    renames: tuple[RenameRecord | None, ...] = ()
    reviews: tuple[ReviewRecord | None, ...] = ()
    comments: tuple[CommentRecord | None, ...] = ()
    labels: tuple[str | LabelRecord | None, ...] = ()
    work_items: tuple[str | WorkItemRecord | None, ...] = ()
    parent_items: tuple[str | WorkItemRecord | None, ...] = ()
    diff: str = ""
    base: str | BranchRecord = ""
    head: str | BranchRecord = ""
    from_default_branch: bool = False
    outsider: bool = False
    assignees: tuple[str | PersonRecord | None, ...] = ()
    requests: tuple[RequestRecord | None, ...] = ()
    additions: Number | None = None
    deletions: Number | None = None
    ready_at: str = ""


# The record under each key that can hold an object, wherever that key appears.
NESTED_RECORDS: dict[str, type[Struct]] = {
    "repo": RepoRecord,
    "author": PersonRecord,
    "user": PersonRecord,
    "by": PersonRecord,
    "removed_by": PersonRecord,
    "assignees": PersonRecord,
    "people": PersonRecord,
    "participants": ParticipantRecord,
    "base": BranchRecord,
    "head": BranchRecord,
    "renames": RenameRecord,
    "reviews": ReviewRecord,
    "comments": CommentRecord,
    "requests": RequestRecord,
    "labels": LabelRecord,
    "work_items": WorkItemRecord,
    "parent_items": WorkItemRecord,
}


def to_change(record: ChangeRecord) -> Change:
    """Convert a record, or raise ValueError with the cause."""
    repo = _repo(record.repo, record.host or "")
    host = repo.host if record.host is None else _checked(record.host, "`host`").strip()
    created_at = _time(record.created_at, "`created_at`")
    if created_at is None:
        raise ValueError("`created_at` is empty")
    merged_at = _time(record.merged_at, "`merged_at`")
    closed_at = _time(record.closed_at, "`closed_at`", merged_at)
    files = tuple(_path(path) for path in record.files if path)
    renames = tuple(_rename(rename) for rename in record.renames if rename)
    if renames:
        files = tuple(dict.fromkeys(chain(files, *renames)))
    return Change(
        repo=repo,
        number=record.number,
        created_at=created_at,
        title=record.title.replace("\0", ""),
        body=record.body.replace("\0", ""),
        author=_person(record.author, host),
        closed_at=closed_at,
        updated_at=_time(record.updated_at, "`updated_at`"),
        is_merged=record.merged or merged_at is not None,
        is_draft=record.draft,
        files=files,
        renames=renames,
        reviews=tuple(
            Review(
                user,
                _event_time(review.at, "review", closed_at),
                review.state.strip().lower(),
                review.outsider,
                review.prompted,
            )
            for review in record.reviews
            if review and (user := _person(review.user, host))
        ),
        comments=tuple(
            Comment(user, _event_time(comment.at, "comment", closed_at), comment.inline, comment.outsider)
            for comment in record.comments
            if comment and (user := _person(comment.user, host))
        ),
        labels=tuple(_label(label, host) for label in record.labels if label),
        work_items=tuple(_work_item(item, repo, host, created_at) for item in record.work_items if item),
        parent_items=tuple(_work_item(item, repo, host, created_at) for item in record.parent_items if item),
        diff=record.diff.replace("\0", ""),
        base_branch=_branch(record.base, "`base`"),
        head_branch=_branch(record.head, "`head`"),
        is_from_default_branch=record.from_default_branch,
        is_by_outsider=record.outsider,
        assignees=_people(record.assignees, host),
        requests=tuple(
            _request(request, user, host, closed_at)
            for request in record.requests
            if request and (user := _person(request.user, host))
        ),
        additions=record.additions,
        deletions=record.deletions,
        ready_at=_time(record.ready_at, "`ready_at`"),
    )


def is_bot_login(login: str) -> bool:
    """Whether the login has a form that the forges reserve for bots. People have "bot" in names too."""
    return _RESERVED_FOR_BOTS.fullmatch(login) is not None


def _branch(given: str | BranchRecord, what: str) -> str:
    return _checked(given if isinstance(given, str) else given.ref, what).strip()


def _path(text: str) -> str:
    return _checked(text, "a file's path").removeprefix("./")


def _rename(record: RenameRecord) -> tuple[str, str]:
    if not (record.old and record.new):
        raise ValueError("a rename has an empty path")
    return _path(record.old), _path(record.new)


# A history names the same few again and again, and one value for each saves time and memory.
@lru_cache(maxsize=10_000)
def _repo(given: str | RepoRecord, host: str) -> Repo:
    record = RepoRecord(given) if isinstance(given, str) else given
    host = _checked(record.host or host, "`host`").strip()
    return Repo(_name(record.name, "`repo`"), host, record.id, record.private)


@lru_cache(maxsize=100_000)
def _person(given: str | PersonRecord, host: str) -> Person | None:
    record = PersonRecord(given) if isinstance(given, str) else given
    login = _checked(record.login, "a login").strip().removeprefix("@")
    if not login and (record.id is not None or record.name):
        raise ValueError("a person has no `login`")
    if not login or login.lower() == DELETED_ACCOUNT:
        return None
    host = _checked(record.host, "`host`").strip() or host
    return Person(login, host, record.id, record.name.replace("\0", ""), record.bot or is_bot_login(login))


def _people(given: tuple[str | PersonRecord | None, ...], host: str) -> tuple[Person, ...]:
    return tuple(person for each in given if each and (person := _person(each, host)))


def _request(record: RequestRecord, user: Person, host: str, closed_at: Timestamp | None) -> Request:
    removed_at = _time(record.removed_at, "a request's `removed_at`")
    at = _event_time(record.at, "request", removed_at or closed_at)
    if removed_at is not None and removed_at < at:
        raise ValueError("a request's `removed_at` is before its `at`")
    if record.removed_by and removed_at is None:
        raise ValueError("a request has `removed_by` and no `removed_at`")
    return Request(user, at, _person(record.by, host), removed_at, _person(record.removed_by, host))


def _label(given: str | LabelRecord, host: str) -> Label:
    record = LabelRecord(given) if isinstance(given, str) else given
    name = _name(record.name, "a label's name")
    return Label(name, _time(record.at, "a label's `at`"), _person(record.user, host), record.ours)


def _work_item(given: str | WorkItemRecord, repo: Repo, host: str, linked_at: Timestamp) -> WorkItem:
    record = WorkItemRecord(given) if isinstance(given, str) else given
    key, people = _item_key(record.key, repo), _people(record.people, host)
    if record == WorkItemRecord(record.key, people=record.people):
        return WorkItem(key, people=people)
    return WorkItem(
        key=key,
        title=record.title.replace("\0", ""),
        body=record.body.replace("\0", ""),
        parent=_item_key(record.parent, repo) if record.parent else None,
        created_at=_time(record.created_at, "a work item's `created_at`", linked_at),
        updated_at=_time(record.updated_at, "a work item's `updated_at`", linked_at),
        people=people,
        participants=tuple(
            _participant(each.at, user)
            for each in record.participants
            if each and (user := _person(each.user, host))
        ),
    )


def _participant(at: str, user: Person) -> Participant:
    if (since := _time(at, "a participant's `at`")) is None:
        raise ValueError("a participant has no `at`")
    return Participant(user, since)


def _item_key(text: str, repo: Repo) -> str:
    return repo.qualified(_name(text, "a work item's key"))


def _name(text: str, what: str) -> str:
    if not text.strip():
        raise ValueError(f"{what} is empty")
    return _checked(text, what).strip()


def _checked(text: str, what: str) -> str:
    if "\0" in text:
        raise ValueError(f"{what} holds a NUL character")
    if len(text) > MAX_NAME_CHARACTERS:
        raise ValueError(f"{what} is over {MAX_NAME_CHARACTERS:,} characters long")
    return text


def _event_time(text: str, event: str, closed_at: Timestamp | None) -> Timestamp:
    at = _time(text, f"a {event}'s `at`", closed_at)
    if at is None:
        raise ValueError(f"a {event} has no `at`, and there is no `closed_at` to date it by")
    return at


def _time(text: str, what: str, default: Timestamp | None = None) -> Timestamp | None:
    return parse_time_field(text, what) if text.strip() else default
