"""The sandbox's objects as GraphQL nodes. A field that takes arguments, or is costly, is a function."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NoReturn, TypeVar

from graphql import GraphQLError

from coralbot.forges.github.names import closed_issues
from coralbot.forges.http import host_of
from coralbot.sandbox.github.access import GitHubBase
from coralbot.sandbox.github.shapes import MAX_FILES, Json, association_of, head_sha, iso, type_of, updated_at
from coralbot.sandbox.state import (
    DEFAULT_BRANCH,
    TO_DRAFT,
    TO_READY,
    Comment,
    Commit,
    Issue,
    IssueEvent,
    Pull,
    Repo,
    Review,
    ReviewRequest,
    User,
)

Item = TypeVar("Item")

_REACTIONS = {"THUMBS_UP": "+1", "CONFUSED": "confused"}
_EVENT_TYPES = {"labeled": "LabeledEvent", TO_DRAFT: "ConvertToDraftEvent", TO_READY: "ReadyForReviewEvent"}


class Nodes:
    """The resolvers of the GraphQL schema."""

    def __init__(self, github: GitHubBase) -> None:
        self._github = github
        self._origin = github.url
        self._state = github.state
        self._access = github.access

    def root(self) -> Json:
        return {
            "repository": lambda _, owner, name: self._repo(self._state.find_repo(f"{owner}/{name}")),
            "user": lambda _, login: self._user(login),
            "node": lambda _, id: self._node(id),
            "nodes": lambda _, ids: [_or_error(self._node, each) for each in ids],
            "addReaction": lambda _, input: self._react(input["subjectId"], input["content"]),
        }

    def _react(self, node_id: str, content: str) -> Json:
        pull, note = self._find_note(node_id)
        if pull.repo.is_archived or pull.repo.owner is not self._access.caller:
            raise GraphQLError("Resource not accessible by integration", extensions={"type": "FORBIDDEN"})
        if (reaction := (self._state.bot, _REACTIONS[content])) not in note.reactions:
            note.reactions.append(reaction)
        return {}

    def _find_note(self, node_id: str) -> tuple[Pull, Comment | Review]:
        repos = filter(self._access.can_see, self._state.repos.values())
        for pull in (each for repo in repos for each in repo.issues.values() if isinstance(each, Pull)):
            notes: list[Comment | Review] = [*pull.comments, *pull.review_comments, *pull.reviews]
            for note in notes:
                if node_id == f"node-{note.id}":
                    return pull, note
        return _fail("NOT_FOUND", "a node")

    def _user(self, login: str) -> Json | None:
        user = self._state.find_user(login)
        return _actor(user) if user and type_of(user) == "User" else _fail("NOT_FOUND", "a User")

    def _node(self, node_id: str) -> Json:
        """Find a note by REST's `node_id`, or another node by its repository, number and thread index."""
        if node_id.startswith("node-") and " " not in node_id:
            pull, note = self._find_note(node_id)
            groups = [
                {"viewerHasReacted": (self._state.bot, x) in note.reactions} for x in _REACTIONS.values()
            ]
            return _note(pull, note) | {"reactionGroups": groups}
        name, number, *place = node_id.split(" ")
        repo = self._state.find_repo(name)
        found = repo.issues.get(int(number)) if repo and self._access.can_see(repo) else None
        if not isinstance(found, Pull):
            _fail("NOT_FOUND", "a node")
        return _thread(found, int(place[0])) if place else self._pull(found)

    def _repo(self, repo: Repo | None) -> Json:
        if repo is None or not self._access.can_see(repo):
            _fail("NOT_FOUND", "a Repository")
        return {
            "databaseId": repo.id,
            "nameWithOwner": repo.full_name,
            "url": f"{self._origin}/{repo.full_name}",
            "isPrivate": repo.is_private,
            "defaultBranchRef": lambda _: self._ref(repo, DEFAULT_BRANCH),
            "issue": lambda _, number: self._issue(repo.issues.get(number)),
            "pullRequest": lambda _, number: self._pull(repo.issues.get(number)),
            "pullRequests": lambda _, **arguments: self._pulls(repo, arguments),
            "issues": lambda _, first, **order: _last_updated(repo, first, is_pull=False),
        }

    def _ref(self, repo: Repo, branch: str) -> Json:
        if self._access.caller and "contents" not in self._access.permissions:
            _fail("FORBIDDEN", "a Ref")
        is_protected = branch in repo.code_owner_branches and not self._github.uses_rulesets
        return {"name": branch, "refUpdateRule": {"requiresCodeOwnerReviews": True} if is_protected else None}

    def _pulls(self, repo: Repo, arguments: Json) -> Json:
        """Return a page. As on GitHub, a cursor is a sort key, so newer pull requests do not move it."""
        if arguments.get("orderBy", {}).get("field") == "UPDATED_AT":
            return _last_updated(repo, arguments["first"], is_pull=True)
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
            "url": f"{self._origin}/{issue.repo.full_name}/issues/{issue.number}",
            "author": _actor(issue.user),
            "timelineItems": _connection(list(issue.assigned_at), partial(_assignment, issue)),
            "repository": self._repo(issue.repo),
            "parent": lambda _: self._issue(parent) if parent and not parent.is_deleted else None,
        }

    def _pull(self, pull: Issue | None) -> Json:
        if not isinstance(pull, Pull):
            _fail("NOT_FOUND", "a PullRequest")
        additions, deletions = pull.lines_changed(*pull.files)
        return {
            **_text(pull),
            "__typename": "PullRequest",
            "id": f"{pull.repo.full_name} {pull.number}",
            "state": "OPEN" if pull.closed_at is None else "MERGED" if pull.is_merged else "CLOSED",
            "additions": additions,
            "deletions": deletions,
            "isDraft": pull.is_draft,
            "author": _actor(pull.user),
            "authorAssociation": association_of(pull.repo, pull.user),
            "assignees": _connection(pull.assignees, _actor),
            "baseRef": lambda _: self._ref(pull.repo, pull.base_branch),
            "baseRefName": pull.base_branch,
            "headRefName": pull.head_branch,
            "headRefOid": head_sha(pull),
            "isCrossRepository": pull.is_from_fork,
            "commits": _connection(pull.commits, _commit),
            "closedAt": iso(pull.closed_at),
            "mergedAt": iso(pull.closed_at) if pull.is_merged else None,
            "files": _connection(pull.files[:MAX_FILES] if pull.is_diff_ready else [], partial(_file, pull)),
            "reviews": _connection(pull.reviews, partial(_note, pull)),
            "reviewThreads": _connection(range(len(pull.review_comments)), lambda at: _thread(pull, at)),
            "comments": _connection(pull.comments, partial(_note, pull)),
            "labels": _connection(pull.labels, lambda label: {"name": label.name}),
            "timelineItems": _connection(_timeline(pull), dict),
            "closingIssuesReferences": partial(self._closing_issues, pull),
        }

    def _closing_issues(self, pull: Pull, info: object, **arguments: Any) -> Json:
        """List the linked issues. Keywords count only in a pull request to the default branch."""
        issues = list(pull.linked_by_hand)
        if pull.base_branch == DEFAULT_BRANCH and not arguments.get("userLinkedOnly"):
            for key in closed_issues(pull.body, pull.repo.full_name, host_of(self._origin)):
                name, _, number = key.partition("#")
                issue = repo.issues.get(int(number)) if (repo := self._state.find_repo(name)) else None
                if issue and not (isinstance(issue, Pull) or issue.is_deleted or issue in issues):
                    issues.append(issue)
        return _connection(issues, partial(_or_error, self._issue))(info, **arguments)


def _fail(kind: str, what: str) -> NoReturn:
    raise GraphQLError(f"Could not resolve to {what}.", extensions={"type": kind})


def _or_error(shape: Callable[[Item], Json], item: Item) -> Json | GraphQLError:
    try:
        return shape(item)
    except GraphQLError as error:
        # Returned, it makes only its own place in the list null.
        return error


def _connection(items: Sequence[Item], shape: Callable[[Item], object]) -> Callable[..., Json]:
    def page(_: object, first: int, after: str | None = None, **filters: Any) -> Json:
        start = int(after or 0)
        info = {"hasNextPage": start + first < len(items), "endCursor": str(start + first)}
        return {"pageInfo": info, "nodes": [shape(item) for item in items[start : start + first]]}

    return page


def _last_updated(repo: Repo, first: int, is_pull: bool) -> Json:
    found = (
        each for each in repo.issues.values() if isinstance(each, Pull) == is_pull and not each.is_deleted
    )
    return {"nodes": list(map(_text, sorted(found, key=updated_at, reverse=True)[:first]))}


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


def _commit(commit: Commit) -> Json:
    authors = _connection([commit.author, *commit.co_authors], lambda user: {"user": _actor(user)})
    parents = {"totalCount": 2 if commit.is_merge else 1}
    return {"commit": {"authors": authors, "committer": {"user": _actor(commit.author)}, "parents": parents}}


def _thread(pull: Pull, place: int) -> Json:
    """Return a review thread. Each inline comment is a thread of its own."""
    return {
        "__typename": "PullRequestReviewThread",
        "id": f"{pull.repo.full_name} {pull.number} {place}",
        "comments": _connection([pull.review_comments[place]], partial(_note, pull)),
    }


def _note(pull: Pull, note: Comment | Review) -> Json:
    shape = {
        "id": f"node-{note.id}",
        "fullDatabaseId": str(note.id),
        "author": _actor(note.user),
        "authorAssociation": association_of(pull.repo, note.user),
        "body": note.body,
        "lastEditedAt": iso(note.edited_at),
    }
    if isinstance(note, Review):
        times = {"submittedAt": iso(note.submitted_at)}
        return {**shape, **times, "__typename": "PullRequestReview", "state": note.state}
    kind = "PullRequestReviewComment" if note in pull.review_comments else "IssueComment"
    return {**shape, "__typename": kind, "createdAt": iso(note.created_at), "state": "SUBMITTED"}


def _assignment(issue: Issue, user: User) -> Json:
    return {
        "__typename": "AssignedEvent",
        "createdAt": iso(issue.assigned_at[user]),
        "assignee": _actor(user),
    }


def _timeline(pull: Pull) -> list[Json]:
    """List the events of the kinds that the schema has, oldest first."""
    events: dict[int, Json] = {
        each.id: _event(each, _EVENT_TYPES[each.event]) | {"label": {"name": each.label_name}}
        for each in pull.events
        if each.event in _EVENT_TYPES
    }
    for each in pull.review_requests:
        kind = "ReviewRequestRemovedEvent" if each.is_removal else "ReviewRequestedEvent"
        events[each.id] = _event(each, kind) | {"requestedReviewer": _actor(each.reviewer)}
    return [events[id] for id in sorted(events)]


def _event(event: IssueEvent | ReviewRequest, kind: str) -> Json:
    return {"__typename": kind, "actor": _actor(event.user), "createdAt": iso(event.created_at)}
