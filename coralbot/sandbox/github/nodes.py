"""The sandbox's objects as GraphQL's. A field that takes arguments, or leads far, is a function."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeVar

from graphql import GraphQLError

from coralbot.sandbox.github.shapes import MAX_FILES, Json, iso, type_of, updated_at
from coralbot.sandbox.state import Comment, Issue, IssueEvent, Pull, Repo, Review, User

if TYPE_CHECKING:
    from coralbot.sandbox.github.sandbox import GitHubSandbox

Item = TypeVar("Item")


class Nodes:
    def __init__(self, github: "GitHubSandbox") -> None:
        self._origin = github.url
        self._state = github.state
        self._access = github.access

    def root(self) -> Json:
        return {
            "repository": lambda _, owner, name: self._repo(self._access.named(f"{owner}/{name}")),
            "user": lambda _, login: self._user(login),
            "node": lambda _, id: self._node(id),
            "nodes": lambda _, ids: [self._node(each) for each in ids],
        }

    def _user(self, login: str) -> Json | None:
        user = self._state.find_user(login)
        return _actor(user) if user and type_of(user) == "User" else _fail("NOT_FOUND", "a User")

    def _node(self, node_id: str) -> Json:
        """An id is the repository's name, the number, and for a thread its place in the list."""
        name, number, *place = node_id.split(" ")
        repo = self._access.named(name)
        pull = repo.issues.get(int(number)) if repo and self._access.can_see(repo) else None
        if not isinstance(pull, Pull):
            _fail("NOT_FOUND", "a node")
        return _thread(pull, int(place[0])) if place else self._pull(pull)

    def _repo(self, repo: Repo | None) -> Json:
        if repo is None or not self._access.can_see(repo):
            _fail("NOT_FOUND", "a Repository")
        return {
            "databaseId": repo.id,
            "nameWithOwner": repo.full_name,
            "url": f"{self._origin}/{repo.full_name}",
            "isPrivate": repo.is_private,
            "issue": lambda _, number: self._issue(repo.issues.get(number)),
            "pullRequest": lambda _, number: self._pull(repo.issues.get(number)),
            "pullRequests": lambda _, **arguments: self._pulls(repo, arguments),
        }

    def _pulls(self, repo: Repo, arguments: Json) -> Json:
        """As on GitHub, a cursor names a place in the order, so newer pull requests do not move it."""
        sign = -1 if arguments.get("orderBy", {}).get("direction") == "DESC" else 1
        places = {
            (sign * each.created_at, sign * each.number): each
            for each in repo.issues.values()
            if isinstance(each, Pull) and not each.is_deleted
        }
        after = tuple(map(int, arguments["after"].split())) if arguments.get("after") else None
        ahead = sorted(place for place in places if after is None or place > after)
        page = ahead[: arguments["first"]]
        cursor = " ".join(map(str, page[-1])) if page else None
        return {
            "totalCount": len(places),
            "pageInfo": {"hasNextPage": len(ahead) > len(page), "endCursor": cursor},
            "nodes": [self._pull(places[place]) for place in page],
        }

    def _issue(self, issue: Issue | None) -> Json:
        if issue is None or issue.is_deleted or isinstance(issue, Pull):
            _fail("NOT_FOUND", "an Issue")
        if not self._access.can_see(issue.repo):
            _fail("FORBIDDEN", "an Issue")
        parent = issue.parent
        return {
            **_text(issue),
            "repository": self._repo(issue.repo),
            "parent": lambda _: self._issue(parent) if parent and not parent.is_deleted else None,
        }

    def _linked_issue(self, issue: Issue) -> Json | GraphQLError:
        try:
            return self._issue(issue)
        except GraphQLError as error:
            # Returned, it makes only its own place in the list null.
            return error

    def _pull(self, pull: Issue | None) -> Json:
        if not isinstance(pull, Pull):
            _fail("NOT_FOUND", "a PullRequest")
        labellings = [event for event in pull.events if event.event == "labeled"]
        return {
            **_text(pull),
            "__typename": "PullRequest",
            "id": f"{pull.repo.full_name} {pull.number}",
            "state": "OPEN" if pull.closed_at is None else "MERGED" if pull.is_merged else "CLOSED",
            "isDraft": pull.is_draft,
            "author": _actor(pull.user),
            "closedAt": iso(pull.closed_at),
            "mergedAt": iso(pull.closed_at) if pull.is_merged else None,
            "files": _connection(pull.files[:MAX_FILES], lambda path: _file(pull, path)),
            "reviews": _connection(pull.reviews, _review),
            "reviewThreads": _connection(range(len(pull.review_comments)), lambda at: _thread(pull, at)),
            "comments": _connection(pull.comments, _comment),
            "labels": _connection(pull.labels, lambda label: {"name": label.name}),
            "timelineItems": _connection(labellings, _labelling),
            "closingIssuesReferences": _connection(pull.linked_by_hand, self._linked_issue),
        }


def _fail(kind: str, what: str) -> NoReturn:
    raise GraphQLError(f"Could not resolve to {what}.", extensions={"type": kind})


def _connection(items: Sequence[Item], shape: Callable[[Item], object]) -> Callable[..., Json]:
    def page(_: object, first: int, after: str | None = None, **filters: Any) -> Json:
        start = int(after or 0)
        info = {"hasNextPage": start + first < len(items), "endCursor": str(start + first)}
        return {"pageInfo": info, "nodes": [shape(item) for item in items[start : start + first]]}

    return page


def _actor(user: User | None) -> Json | None:
    if user is None:
        return None
    return {
        "__typename": type_of(user),
        "login": user.login.removesuffix("[bot]"),
        "databaseId": user.id,
        "status": {"indicatesLimitedAvailability": True} if user.is_busy else None,
    }


def _text(issue: Issue) -> Json:
    times = {"createdAt": iso(issue.created_at), "updatedAt": iso(updated_at(issue))}
    return {"number": issue.number, "title": issue.title, "body": issue.body, **times}


def _file(pull: Pull, path: str) -> Json:
    return {"path": path, "changeType": "RENAMED" if path in pull.renamed_from else "MODIFIED"}


def _review(review: Review) -> Json:
    return {"author": _actor(review.user), "state": review.state, "submittedAt": iso(review.submitted_at)}


def _thread(pull: Pull, place: int) -> Json:
    """Each inline comment is a thread of its own."""
    return {
        "__typename": "PullRequestReviewThread",
        "id": f"{pull.repo.full_name} {pull.number} {place}",
        "comments": _connection([pull.review_comments[place]], _comment),
    }


def _comment(comment: Comment) -> Json:
    return {"author": _actor(comment.user), "createdAt": iso(comment.created_at), "state": "SUBMITTED"}


def _labelling(event: IssueEvent) -> Json:
    return {
        "__typename": "LabeledEvent",
        "actor": _actor(event.user),
        "createdAt": iso(event.created_at),
        "label": {"name": event.label_name},
    }
