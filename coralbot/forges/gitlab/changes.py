"""Converting a merge request's data to domain values."""

import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, field, replace

from msgspec import Struct

from coralbot import domain
from coralbot.domain.pulls import NoteKind
from coralbot.forges.content import MAX_LINKED_ISSUES, bounded_diff, may_hold_a_command
from coralbot.forges.gitlab import schemas
from coralbot.forges.gitlab.api import Api
from coralbot.forges.gitlab.names import closed_issues
from coralbot.forges.http import seconds

# A push can wipe approvals, but never the system notes that recorded them. The states are GitHub's.
_VERDICTS = {
    "approved this merge request": "approved",
    "requested changes": "changes_requested",
    "left review comments": "commented",
}
_REVOCATION = "unapproved this merge request"
_REQUEST = "requested review from "
_REMOVAL = "removed review request for "
# The second of each is the wording of older notes.
_MARKED_DRAFT = ("marked this merge request as **draft**", "marked as a **Work In Progress**")
_MARKED_READY = ("marked this merge request as **ready**", "unmarked as a **Work In Progress**")
_MENTION = re.compile(r"@([\w.-]*[\w-])")
# A submitted review publishes its inline comments just before its verdict.
_SUBMISSION_SECONDS = 60
# GitLab limits a query's complexity.
MAX_NOTES_PER_QUERY = 20


@dataclass(frozen=True)
class MergeRequestData:
    """All that was read of one merge request.

    `notes` are oldest first. `people` holds everyone but deleted accounts, by id. `members` holds the ids of
    the members among them, and is None in a private project.
    """

    project: schemas.Project
    merge: schemas.MergeRequest
    diffs: list[schemas.Diff]
    notes: list[schemas.Note]
    label_events: list[schemas.LabelEvent]
    approvals: list[schemas.Approval]
    people: Mapping[int, domain.Person] = field(default_factory=dict)
    members: Set[int] | None = None
    closed_by_commits: tuple[str, ...] = ()
    sizes: schemas.Sizes | None = None
    files_from: domain.Change | None = None
    """The stored state that has all the files, if `diffs` is only their first page."""

    @property
    def users(self) -> list[schemas.User]:
        merge = self.merge
        users = [merge.author, *(merge.reviewers or ()), *(merge.assignees or ())]
        users += [*(note.author for note in self.notes), *(event.user for event in self.label_events)]
        return list(filter(None, [*users, *(approval.user for approval in self.approvals)]))

    def is_outsider(self, user: schemas.User | domain.Person | None) -> bool:
        return self.members is not None and (user is None or user.id not in self.members)

    def person(self, user: schemas.User | None) -> domain.Person | None:
        return self.people.get(user.id) if user else None


class _Editor(Struct):
    username: str
    name: str | None = None


class _Note(Struct, rename="camel"):
    last_edited_by: _Editor | None

    @property
    def is_edited(self) -> bool:
        """Whether it has a real editor. GitLab may name its ghost user where only the time has moved."""
        editor = self.last_edited_by
        return editor is not None and not schemas.User(0, editor.username, editor.name).is_stand_in


def to_change(record: MergeRequestData) -> domain.Change:
    merge, repo = record.merge, record.project.repo
    body, comments = merge.description or "", _comments(record)
    ended_at = merge.merged_at or merge.closed_at or merge.updated_at
    closed = closed_issues([body, merge.title], repo.name, record.project.site_url)
    linked = list(dict.fromkeys([*closed, *record.closed_by_commits]))[:MAX_LINKED_ISSUES]
    is_from_fork = merge.source_project_id != repo.id
    change = domain.Change(
        repo=repo,
        number=merge.iid,
        title=merge.title,
        body=body,
        author=record.person(merge.author),
        created_at=seconds(merge.created_at),
        updated_at=seconds(merge.updated_at),
        closed_at=None if merge.is_open else seconds(ended_at),
        base_branch=merge.target_branch,
        head_branch=merge.source_branch,
        head_commit=merge.sha or "",
        is_from_default_branch=merge.source_branch == record.project.default_branch and not is_from_fork,
        is_by_outsider=record.is_outsider(merge.author),
        assignees=tuple(filter(None, map(record.person, merge.assignees or ()))),
        is_merged=merge.state == "merged",
        is_draft=merge.draft or merge.work_in_progress,
        reviews=_reviews(record, comments),
        comments=comments,
        labels=to_labels(merge.labels, to_label_edits(record.label_events, record.people)),
        work_items=tuple(map(domain.WorkItem, linked)),
        additions=record.sizes.additions if record.sizes else None,
        deletions=record.sizes.deletions if record.sizes else None,
        ready_at=_ready_at(record.notes),
    )
    return with_diffs(_with_requests(change, record), record.diffs)


def with_diffs(change: domain.Change, diffs: Sequence[schemas.Diff]) -> domain.Change:
    return replace(
        change,
        files=tuple(dict.fromkeys(path for diff in diffs for path in (diff.new_path, diff.old_path))),
        diff=bounded_diff((diff.new_path, (diff.diff or "").removesuffix("\n")) for diff in diffs),
        renames=tuple((diff.old_path, diff.new_path) for diff in diffs if diff.old_path != diff.new_path),
    )


def to_labels(names: Sequence[str], edits: Sequence[domain.LabelEdit]) -> tuple[domain.Label, ...]:
    applied = {edit.name: edit for edit in edits if not edit.is_removal}
    return tuple(
        domain.Label(name, edit.at, edit.user) if (edit := applied.get(name)) else domain.Label(name)
        for name in names
    )


def to_label_edits(
    events: Sequence[schemas.LabelEvent], people: Mapping[int, domain.Person]
) -> tuple[domain.LabelEdit, ...]:
    return tuple(
        domain.LabelEdit(
            event.label.name,
            seconds(event.created_at),
            people.get(event.user.id) if event.user else None,
            event.action == "remove",
        )
        for event in sorted(events, key=lambda event: event.created_at)
        if event.label
    )


def to_notes(record: MergeRequestData, own_id: int | None) -> tuple[domain.Note, ...]:
    """Convert the visible comments. A review's summary is an ordinary note."""
    return tuple(
        domain.Note(
            note.id,
            note.body or "",
            is_ours=note.author is not None and note.author.id == own_id,
            author=record.person(note.author),
            at=seconds(note.created_at),
            is_edited=(note.updated_at - note.created_at).total_seconds() >= 1,
            kind=NoteKind.DIFF if note.is_inline else NoteKind.CONVERSATION,
            is_by_outsider=record.is_outsider(note.author),
        )
        for note in record.notes
        if note.is_visible_comment
    )


def removed_reviewers(notes: list[schemas.Note]) -> list[str]:
    """The logins in notes such as "requested review from @a and removed review request for @b and @c"."""
    lists = ((note.body or "").partition(_REMOVAL)[2] for note in notes if note.system)
    return list(dict.fromkeys(login.lower() for text in lists for login in _MENTION.findall(text)))


def _with_requests(change: domain.Change, record: MergeRequestData) -> domain.Change:
    """Add the requests that system notes record. A reviewer whom no note names is dated at the opening."""
    people = {person.login.lower(): person for person in record.people.values()}
    for note in record.notes:
        added, _, removed = (note.body or "").partition(_REMOVAL)
        if note.system and (added.startswith(_REQUEST) or not added):
            at, by = seconds(note.created_at), record.person(note.author)
            for person in filter(None, map(people.get, _MENTION.findall(added.lower()))):
                change = change.with_request(person, at, by)
            for person in filter(None, map(people.get, _MENTION.findall(removed.lower()))):
                change = change.with_requests_removed(person, at, by)
    noted = {request.user for request in change.requests}
    for person in filter(None, map(record.person, record.merge.reviewers or ())):
        if person not in noted:
            change = change.with_request(person, change.created_at, None)
    return change


def _ready_at(notes: Sequence[schemas.Note]) -> domain.Timestamp | None:
    for note in notes:
        if note.system and (note.body or "").startswith((*_MARKED_DRAFT, *_MARKED_READY)):
            return seconds(note.created_at) if note.body in _MARKED_READY else None
    return None


def with_verified_edits(api: Api, notes: Sequence[domain.Note]) -> tuple[domain.Note, ...]:
    """Clear `is_edited` on commands that GraphQL shows were never edited.

    Where the server does not say, as before 15.9, a note whose time has moved counts as edited.
    """
    in_doubt = [note.id for note in notes if note.is_edited and may_hold_a_command(note)]
    untouched = _never_edited(api, in_doubt[-MAX_NOTES_PER_QUERY:]) if in_doubt else set()
    return tuple(replace(note, is_edited=False) if note.id in untouched else note for note in notes)


def _comments(record: MergeRequestData) -> tuple[domain.Comment, ...]:
    return tuple(
        domain.Comment(person, seconds(note.created_at), note.is_inline, record.is_outsider(person))
        for note in sorted(record.notes, key=lambda note: not note.is_inline)
        if note.is_visible_comment and (person := record.person(note.author)) and not person.is_bot
    )


def _reviews(record: MergeRequestData, comments: tuple[domain.Comment, ...]) -> tuple[domain.Review, ...]:
    reviews = _verdicts(record)
    # An approval's note is written a moment later, and an imported approval may have none.
    for approval in record.approvals:
        person = record.person(approval.user)
        if person and not any(each.user == person and each.state == "approved" for each in reviews):
            at = seconds(approval.approved_at or record.merge.updated_at)
            reviews.append(domain.Review(person, at, "approved"))
    # On GitHub an inline comment is always part of a review, so here a peer's first one stands for it.
    author = record.person(record.merge.author)
    for comment in comments:
        earlier = (each.user for each in reviews if each.at <= comment.at + _SUBMISSION_SECONDS)
        if comment.inline and comment.user != author and comment.user not in earlier:
            reviews.append(domain.Review(comment.user, comment.at, "commented"))
    reviews.sort(key=lambda review: review.at)
    return tuple(replace(review, is_by_outsider=record.is_outsider(review.user)) for review in reviews)


def _verdicts(record: MergeRequestData) -> list[domain.Review]:
    reviews: list[domain.Review] = []
    for note in record.notes:
        if not note.system or (person := record.person(note.author)) is None:
            continue
        if note.body in _VERDICTS:
            reviews.append(domain.Review(person, seconds(note.created_at), _VERDICTS[note.body]))
        elif note.body == _REVOCATION:
            theirs = [n for n, each in enumerate(reviews) if each.user == person and each.state == "approved"]
            if theirs:
                reviews[theirs[-1]] = replace(reviews[theirs[-1]], state="dismissed")
    return reviews


def _never_edited(api: Api, ids: list[int]) -> set[int]:
    variables = {f"note{id}": f"gid://gitlab/Note/{id}" for id in ids}
    declared = ", ".join(f"${name}: NoteID!" for name in variables)
    fields = " ".join(
        f"{name}: note(id: ${name}) {{ lastEditedBy {{ username name }} }}" for name in variables
    )
    answer = (
        api.graphql(f"query Edits({declared}) {{ {fields} }}", dict[str, _Note | None], **variables) or {}
    )
    return {id for id in ids if (note := answer.get(f"note{id}")) and not note.is_edited}
