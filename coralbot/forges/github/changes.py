"""Converting GitHub's replies to domain values. REST and GraphQL share this, so their changes match."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

from coralbot.domain import (
    Change,
    Comment,
    Label,
    LabelEdit,
    Participant,
    Person,
    Repo,
    Review,
    Timestamp,
    WorkItem,
)
from coralbot.forges.content import MAX_LINKED_ISSUES, bounded_diff
from coralbot.forges.github import schemas
from coralbot.forges.github.names import closed_issues
from coralbot.forges.http import host_of, seconds

BOT_SUFFIX = "[bot]"
# GitHub shows every deleted account as this one user.
_GHOST = "ghost"
_REQUEST_EVENTS = ("review_requested", "review_request_removed")


@dataclass(frozen=True)
class PullParts:
    """A pull request's related lists. `linked` holds the keys of the issues linked in the sidebar."""

    files: Sequence[schemas.File] = ()
    reviews: Sequence[schemas.Review] = ()
    inline: Sequence[schemas.Comment] = ()
    conversation: Sequence[schemas.Comment] = ()
    labels: Sequence[schemas.Label] = ()
    events: Sequence[schemas.IssueEvent] = ()
    linked: Sequence[str] = ()
    files_from: Change | None = None
    """The stored state that has all the files, if `files` is only their first page."""


def to_person(user: schemas.User | None, host: str) -> Person | None:
    """Convert a user. A deleted account, an organisation or an import's mannequin gives None."""
    if user is None or user.id is None or user.login == _GHOST or user.type in ("Mannequin", "Organization"):
        return None
    if user.type == "Bot":
        # GraphQL leaves the suffix off.
        return Person(user.login.removesuffix(BOT_SUFFIX) + BOT_SUFFIX, host, user.id, is_bot=True)
    return Person(user.login, host, user.id)


def to_people(users: Iterable[schemas.User | None], host: str) -> tuple[Person, ...]:
    return tuple(dict.fromkeys(person for user in users if (person := to_person(user, host))))


def to_repo(repository: schemas.Repository, host: str) -> Repo:
    return Repo(repository.full_name, host, repository.id, repository.private)


def to_change(repo: Repo, pull: schemas.PullSummary, parts: PullParts) -> Change:
    body = pull.body or ""
    renames = tuple(
        (file.previous_filename, file.filename)
        for file in parts.files
        if file.previous_filename and file.status != "copied"
    )
    old_paths = {new: old for old, new in renames}
    paths = (path for file in parts.files for path in (file.filename, old_paths.get(file.filename)) if path)
    keys = dict.fromkeys([*closed_issues(body, repo.name, repo.host), *parts.linked])
    is_from_fork = pull.head.repo is None or pull.head.repo.id != pull.base.repo.id
    events = sorted(parts.events, key=lambda each: each.created_at)
    # GitHub gives 0 and 0 where it has no diff.
    has_sizes = bool(parts.files or pull.additions or pull.deletions)
    change = Change(
        repo=repo,
        number=pull.number,
        title=pull.title,
        body=body,
        author=to_person(pull.user, repo.host),
        created_at=seconds(pull.created_at),
        updated_at=seconds(pull.updated_at),
        closed_at=None if pull.state.lower() == "open" else seconds(pull.closed_at or pull.updated_at),
        is_merged=pull.merged_at is not None,
        is_draft=pull.draft,
        files=tuple(dict.fromkeys(paths)),
        reviews=_reviews(parts.reviews, repo),
        comments=_comments(parts.inline, repo, True) + _comments(parts.conversation, repo, False),
        labels=_labels(parts, repo.host),
        work_items=tuple(map(WorkItem, keys))[:MAX_LINKED_ISSUES],
        diff=bounded_diff((file.filename, file.patch) for file in parts.files),
        renames=renames,
        base_branch=pull.base.ref,
        head_branch=pull.head.ref,
        head_commit=pull.head.sha,
        is_from_default_branch=not is_from_fork and pull.head.ref == pull.base.repo.default_branch,
        is_by_outsider=is_by_outsider(repo, pull),
        assignees=to_people(pull.assignees or (), repo.host),
        additions=pull.additions if has_sizes else None,
        deletions=pull.deletions if has_sizes else None,
        ready_at=_ready_at(events),
    )
    return _with_requests(change, [each for each in events if each.event in _REQUEST_EVENTS])


def is_by_outsider(repo: Repo, written: schemas.Authored) -> bool:
    return not (repo.is_private or written.is_by_member)


def to_label_edits(events: Sequence[schemas.IssueEvent], host: str) -> tuple[LabelEdit, ...]:
    return tuple(
        LabelEdit(
            each.label.name, seconds(each.created_at), to_person(each.actor, host), each.event == "unlabeled"
        )
        for each in sorted(events, key=lambda each: each.created_at)
        if each.label and each.event in ("labeled", "unlabeled")
    )


def _with_requests(change: Change, events: Sequence[schemas.IssueEvent]) -> Change:
    """Add the requests for people's reviews. A request to a team is left out."""
    for event in events:
        if reviewer := to_person(event.requested_reviewer, change.repo.host):
            edit = change.with_request if event.event == "review_requested" else change.with_requests_removed
            change = edit(reviewer, seconds(event.created_at), to_person(event.actor, change.repo.host))
    return change


def _ready_at(events: Sequence[schemas.IssueEvent]) -> Timestamp | None:
    first = next((each for each in events if each.event in ("ready_for_review", "convert_to_draft")), None)
    return seconds(first.created_at) if first and first.event == "ready_for_review" else None


def to_work_items(ancestry: Mapping[str, schemas.Issue]) -> list[WorkItem]:
    """Convert an issue and its ancestors, given by key and in that order."""
    parents = [*list(ancestry)[1:], None]
    return [
        WorkItem(
            key=key,
            title=each.title,
            body=each.body or "",
            parent=parent,
            created_at=seconds(each.created_at),
            updated_at=seconds(each.updated_at),
            participants=_participants(each),
        )
        for (key, each), parent in zip(ancestry.items(), parents, strict=False)
    ]


def _participants(issue: schemas.Issue) -> tuple[Participant, ...]:
    acts = [(issue.user, issue.created_at), *((each.assignee, each.created_at) for each in issue.assignments)]
    first: dict[str, Participant] = {}
    for user, at in acts:
        if person := to_person(user, host_of(issue.html_url)):
            first.setdefault(person.key, Participant(person, seconds(at)))
    return tuple(first.values())


def _reviews(reviews: Sequence[schemas.Review], repo: Repo) -> tuple[Review, ...]:
    return tuple(
        Review(person, seconds(review.submitted_at), review.state.lower(), is_by_outsider(repo, review))
        for review in reviews
        if review.submitted_at and review.state != "PENDING" and (person := to_person(review.user, repo.host))
    )


def _comments(comments: Sequence[schemas.Comment], repo: Repo, inline: bool) -> tuple[Comment, ...]:
    found = (
        Comment(person, seconds(comment.created_at), inline, is_by_outsider(repo, comment))
        for comment in comments
        if comment.state != "PENDING" and (person := to_person(comment.user, repo.host)) and not person.is_bot
    )
    # GraphQL gives inline comments by thread, and REST by time.
    return tuple(sorted(found, key=lambda comment: (comment.at, comment.user.id)))


def _labels(parts: PullParts, host: str) -> tuple[Label, ...]:
    """Return the labels, each with who last added it.

    An event keeps the name that its label had, so a renamed label is credited to a bot that may have added
    it.
    """
    last = {edit.name.lower(): edit for edit in to_label_edits(parts.events, host)}
    added = {name: edit for name, edit in last.items() if not edit.is_removal}
    present = {label.name.lower() for label in parts.labels}
    lost = (edit for name, edit in added.items() if name not in present and edit.user and edit.user.is_bot)
    by_a_bot = next(lost, None)
    edits = ((label.name, added.get(label.name.lower(), by_a_bot)) for label in parts.labels)
    return tuple(Label(name, edit.at, edit.user) if edit else Label(name) for name, edit in edits)
