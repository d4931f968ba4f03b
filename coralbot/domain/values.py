"""The core values, and `UserError`. The graph stores them as JSON, so renaming a field needs a migration."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

Timestamp = int
"""Whole seconds since 1970, UTC."""

HOUR = 3_600
DAY = 24 * HOUR
CLOCK_SKEW_SECONDS = DAY
"""A time up to this far ahead may be a wrong zone or clock. A later one is a mistake."""
LATEST_TIME: Timestamp = 2**32 - 1
GIT_HOST = "git"


class UserError(Exception):
    """A fault that the user can fix. Its message names the cause, and is shown with no traceback."""


@dataclass(frozen=True, slots=True)
class Person:
    """A person or bot, identified by host and id, or by host and login if there is no id.

    People from a git clone have `GIT_HOST` as their host and their email address as their login.
    """

    login: str
    host: str = ""
    id: int | None = None
    name: str = ""
    is_bot: bool = False

    @property
    def key(self) -> str:
        return identity_key(self.host, self.id, self.login)


@dataclass(frozen=True, slots=True)
class Repo:
    """A repository, identified by host and id, or by host and name if there is no id."""

    name: str
    host: str = ""
    id: int | None = None
    is_private: bool = True

    @property
    def key(self) -> str:
        return identity_key(self.host, self.id, self.name)

    def qualified(self, work_item_key: str) -> str:
        """Return a work item's key, with a bare "#7" expanded to this repository's issue."""
        return self.name + work_item_key if work_item_key.startswith("#") else work_item_key


def identity_key(host: str, number: int | None, name: str) -> str:
    return f"{host.lower()}@{name.lower()}" if number is None else f"{host.lower()}#{number}"


def person_with_key(key: str) -> Person:
    """Return as much of a person as their key tells, which is enough to find them."""
    host, at_sign, login = key.partition("@")
    if at_sign:
        return Person(login, host)
    host, _, number = key.rpartition("#")
    return Person("", host, int(number))


@dataclass(frozen=True, slots=True)
class Review:
    """A submitted review. An outsider is someone who is no member of a public repository.

    `is_prompted` says that this bot had suggested the person before their first review.
    """

    user: Person
    at: Timestamp
    state: str = ""
    is_by_outsider: bool = False
    is_prompted: bool = False


@dataclass(frozen=True, slots=True)
class Comment:
    """Who commented on a change, and when. The text is not kept."""

    user: Person
    at: Timestamp
    inline: bool = False
    is_by_outsider: bool = False


@dataclass(frozen=True, slots=True)
class Label:
    """A label on a change, with who applied it and when, if known. `is_ours` says that this bot did."""

    name: str
    at: Timestamp | None = None
    user: Person | None = None
    is_ours: bool = False


@dataclass(frozen=True, slots=True)
class Request:
    """A request for a person's review, and who made it, if known. `by.is_bot` is set on coralbot's own.

    A review does not end it: only a removal does. The person declined it if `removed_by` is themselves.
    """

    user: Person
    at: Timestamp
    by: Person | None = None
    removed_at: Timestamp | None = None
    removed_by: Person | None = None


@dataclass(frozen=True, slots=True)
class Participant:
    """The author of a work item or someone assigned to it, and the time from which that is known."""

    user: Person
    at: Timestamp


@dataclass(frozen=True, slots=True)
class WorkItem:
    """An issue or ticket, keyed as "acme/api#7" or "PROJ-12".

    With no `updated_at` it is a bare reference, which leaves what is known of the item as it is.
    `people` are its author and those who had been assigned to it when the change that holds this copy opened.
    The graph derives them from `participants`, which no model may read, since they include later ones.
    """

    key: str
    title: str = ""
    body: str = ""
    parent: str | None = None
    created_at: Timestamp | None = None
    updated_at: Timestamp | None = None
    people: tuple[Person, ...] = ()
    participants: tuple[Participant, ...] = ()

    @property
    def is_blank(self) -> bool:
        """Whether nothing is known of it, as when it was deleted or is confidential."""
        return not (self.title or self.body or self.parent or self.created_at)


@dataclass(frozen=True, slots=True)
class Change:
    """The whole state of one pull request. Of two states, the one with the later `updated_at` wins.

    Each of `renames` is an old path and a new one, and `files` holds both. `parent_items` are the parents of
    its work items, and theirs. The change is not linked to them. `is_from_default_branch` says that its
    head is this repository's default branch, and not a fork's branch of that name. `is_ignored` is set on
    a change read from the graph, if the settings for its branches exclude it from the edges and training.
    `additions` and `deletions` count lines, and are None if unknown. `ready_at` is when a change that began
    as a draft was first marked ready.
    """

    repo: Repo
    number: int
    created_at: Timestamp
    title: str = ""
    body: str = ""
    author: Person | None = None
    closed_at: Timestamp | None = None
    updated_at: Timestamp | None = None
    is_merged: bool = False
    is_draft: bool = False
    files: tuple[str, ...] = ()
    reviews: tuple[Review, ...] = ()
    comments: tuple[Comment, ...] = ()
    labels: tuple[Label, ...] = ()
    work_items: tuple[WorkItem, ...] = ()
    diff: str = ""
    renames: tuple[tuple[str, str], ...] = ()
    parent_items: tuple[WorkItem, ...] = ()
    base_branch: str = ""
    head_branch: str = ""
    is_from_default_branch: bool = False
    is_by_outsider: bool = False
    assignees: tuple[Person, ...] = ()
    is_ignored: bool = False
    requests: tuple[Request, ...] = ()
    additions: int | None = None
    deletions: int | None = None
    ready_at: Timestamp | None = None
    head_commit: str = field(default="", compare=False)
    """The commit at which `files` were read, where a forge gave them."""

    @property
    def is_by_bot(self) -> bool:
        return self.author is not None and self.author.is_bot

    @property
    def is_counted(self) -> bool:
        """Whether it gets edges, and may be a training or test example."""
        return not (self.is_by_bot or self.is_ignored or self.is_from_default_branch)

    @property
    def people(self) -> list[Person]:
        """Everyone who is mentioned, bots included."""
        acts: list[Review | Comment | Label | Request]
        acts = [*self.reviews, *self.comments, *self.labels, *self.requests]
        people = [self.author, *(act.user for act in acts), *self.assignees]
        people += [person for request in self.requests for person in (request.by, request.removed_by)]
        for item in (*self.work_items, *self.parent_items):
            people += [*item.people, *(each.user for each in item.participants)]
        return [person for person in people if person]

    def with_people(self, replacement: Callable[[Person], Person]) -> "Change":
        """A copy in which everyone who is mentioned is replaced."""

        def replaced(item: WorkItem) -> WorkItem:
            participants = tuple(replace(each, user=replacement(each.user)) for each in item.participants)
            return replace(item, people=tuple(map(replacement, item.people)), participants=participants)

        return replace(
            self,
            author=self.author and replacement(self.author),
            reviews=tuple(replace(review, user=replacement(review.user)) for review in self.reviews),
            comments=tuple(replace(comment, user=replacement(comment.user)) for comment in self.comments),
            labels=tuple(
                replace(label, user=label.user and replacement(label.user)) for label in self.labels
            ),
            assignees=tuple(map(replacement, self.assignees)),
            requests=tuple(
                replace(
                    request,
                    user=replacement(request.user),
                    by=request.by and replacement(request.by),
                    removed_by=request.removed_by and replacement(request.removed_by),
                )
                for request in self.requests
            ),
            work_items=tuple(map(replaced, self.work_items)),
            parent_items=tuple(map(replaced, self.parent_items)),
        )

    def with_prompted(self, named_at: Mapping[str, Timestamp]) -> "Change":
        """A copy that marks the reviews of those whom the bot had suggested, by key, before they reviewed."""
        keys = {each.key for each, at in self.reviewers.items() if named_at.get(each.key, at + 1) <= at}
        reviews = (
            replace(each, is_prompted=True) if each.user.key in keys else each for each in self.reviews
        )
        return replace(self, reviews=tuple(reviews))

    def with_request(self, user: Person, at: Timestamp, by: Person | None) -> "Change":
        return replace(self, requests=(*self.requests, Request(user, at, by)))

    def with_requests_removed(self, user: Person, at: Timestamp, by: Person | None) -> "Change":
        """A copy in which a person's requests have ended. If none is known, one is dated at the opening."""
        requests = list(self.requests)
        if all(request.user.key != user.key for request in requests):
            requests.append(Request(user, min(self.created_at, at)))
        for place, request in enumerate(requests):
            if request.user.key == user.key and request.removed_at is None:
                requests[place] = replace(request, removed_at=at, removed_by=by)
        return replace(self, requests=tuple(requests))

    def is_peer(self, person: Person) -> bool:
        """Whether this person's review counts: a human who is not the author."""
        return not person.is_bot and (self.author is None or person.key != self.author.key)

    @property
    def reviewers(self) -> dict[Person, Timestamp]:
        """Each peer who reviewed, with the time of their first review."""
        first: dict[str, Review] = {}
        for review in sorted(self.reviews, key=lambda review: review.at):
            if self.is_peer(review.user):
                first.setdefault(review.user.key, review)
        return {review.user: review.at for review in first.values()}


@dataclass(frozen=True, slots=True)
class Suggestion:
    """A ranked person, with the chance that they review the change and a reason in plain text.

    `usual_share` is their share of the tenant's recent reviews.
    """

    person: Person
    probability: float
    reason: str
    open_reviews: int = 0
    usual_share: float = 0
