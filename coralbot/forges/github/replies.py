"""The fields that the bot reads from GitHub's replies, and their translation into values."""

from datetime import datetime
from urllib.parse import urlsplit

from msgspec import Struct

from coralbot import domain
from coralbot.forges.github.names import closed_issues, issue_key, repo_of
from coralbot.forges.patches import bounded_diff

# GitHub shows every deleted account as this one user.
_GHOST = "ghost"


class App(Struct):
    slug: str


class Created(Struct):
    id: int


class User(Struct):
    login: str
    id: int
    type: str = "User"

    @property
    def is_bot(self) -> bool:
        return self.type == "Bot"


class Permission(Struct):
    permission: str
    user: User | None = None


class Repository(Struct):
    id: int
    full_name: str
    private: bool = True


class Base(Struct):
    repo: Repository


class Label(Struct):
    name: str
    description: str | None = None
    archived_at: str | None = None


class IssueEvent(Struct):
    event: str
    created_at: datetime
    actor: User | None = None
    label: Label | None = None


class Pull(Struct):
    number: int
    html_url: str
    state: str
    title: str
    base: Base
    created_at: datetime
    updated_at: datetime
    body: str | None = None
    user: User | None = None
    draft: bool = False
    closed_at: datetime | None = None
    merged_at: datetime | None = None
    labels: tuple[Label, ...] = ()


class File(Struct):
    filename: str
    previous_filename: str | None = None
    patch: str | None = None


class Review(Struct):
    state: str
    user: User | None = None
    submitted_at: datetime | None = None


class Comment(Struct):
    id: int
    created_at: datetime
    body: str | None = None
    user: User | None = None


class Issue(Struct):
    number: int
    repository_url: str
    title: str
    created_at: datetime
    updated_at: datetime
    body: str | None = None
    pull_request: dict[str, object] | None = None

    @property
    def key(self) -> str:
        return issue_key(repo_of(self.repository_url), self.number)


def to_person(user: User | None, host: str) -> domain.Person | None:
    if user is None or user.login == _GHOST:
        return None
    return domain.Person(user.login, host, user.id, is_bot=user.is_bot)


def to_change(
    pull: Pull, files: list[File], reviews: list[Review], inline: list[Comment], conversation: list[Comment]
) -> domain.Change:
    host = urlsplit(pull.html_url).hostname or ""
    repo, body = pull.base.repo, pull.body or ""
    paths = (path for file in files for path in (file.filename, file.previous_filename) if path)
    return domain.Change(
        repo=domain.Repo(repo.full_name, host, repo.id, repo.private),
        number=pull.number,
        title=pull.title,
        body=body,
        author=to_person(pull.user, host),
        created_at=_seconds(pull.created_at),
        updated_at=_seconds(pull.updated_at),
        closed_at=None if pull.state == "open" else _seconds(pull.closed_at or pull.updated_at),
        is_merged=pull.merged_at is not None,
        is_draft=pull.draft,
        files=tuple(dict.fromkeys(paths)),
        reviews=tuple(
            domain.Review(person, _seconds(review.submitted_at), review.state.lower())
            for review in reviews
            if review.submitted_at and review.state != "PENDING" and (person := to_person(review.user, host))
        ),
        comments=(*_comments(inline, host, inline=True), *_comments(conversation, host, inline=False)),
        labels=tuple(domain.Label(label.name) for label in pull.labels),
        work_items=tuple(domain.WorkItem(key) for key in closed_issues(body, repo.full_name, host)),
        diff=bounded_diff((file.filename, file.patch) for file in files),
    )


def to_label_edits(events: list[IssueEvent], host: str) -> list[domain.LabelEdit]:
    return [
        domain.LabelEdit(
            each.label.name, _seconds(each.created_at), to_person(each.actor, host), each.event == "unlabeled"
        )
        for each in sorted(events, key=lambda each: each.created_at)
        if each.label and each.event in ("labeled", "unlabeled")
    ]


def to_work_item(key: str, issue: Issue, parent: Issue | None) -> domain.WorkItem:
    return domain.WorkItem(
        key=key,
        title=issue.title,
        body=issue.body or "",
        parent=parent.key if parent else None,
        created_at=_seconds(issue.created_at),
        updated_at=_seconds(issue.updated_at),
    )


def _comments(comments: list[Comment], host: str, inline: bool) -> list[domain.Comment]:
    return [
        domain.Comment(person, _seconds(comment.created_at), inline)
        for comment in comments
        if (person := to_person(comment.user, host)) and not person.is_bot
    ]


def _seconds(moment: datetime) -> domain.Timestamp:
    return int(moment.timestamp())
