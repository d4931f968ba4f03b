"""The GraphQL endpoint. It runs queries for real, and refuses those above GitLab's limit on complexity."""

from collections.abc import Iterable
from functools import cache, lru_cache, partial
from importlib.resources import files
from typing import Any

import graphql
from flask import request
from graphql import DocumentNode, FieldNode, FragmentDefinitionNode, FragmentSpreadNode, GraphQLSchema

from coralbot.sandbox.gitlab.access import GitLabBase, Json
from coralbot.sandbox.gitlab.shapes import Shapes, comments_on, iso
from coralbot.sandbox.state import Commit, Issue, Pull, Repo, User

MAX_COMPLEXITY = 250
MAX_PAGE = 100
# What a field itself adds, where that is not 1.
_COMPLEXITIES = {"commitsWithoutMergeCommits": 2, "committers": 5, "diffStats": 2, "diffStatsSummary": 2}
# The lists whose complexity grows with the size of the page.
_WEIGHTED_LISTS = ("issues", "mergeRequests", "notes", "projects", "users", "workItems")


@cache
def schema() -> GraphQLSchema:
    return graphql.build_schema(files(__package__).joinpath("schema.graphql").read_text())


class GraphQL:
    """The GraphQL endpoint, and the resolvers of its schema."""

    def __init__(self, gitlab: GitLabBase) -> None:
        self._gitlab = gitlab
        self._shapes = Shapes(gitlab)

    def answer(self) -> Json:
        query, variables = request.get_json()["query"], request.get_json()["variables"]
        is_too_new = "committers" in query and self._gitlab.version < (16, 0)
        if is_too_new or ("workItems(" in query and not self._gitlab.has_hierarchy):
            return {"errors": [{"message": "Field doesn't exist on its type"}]}
        try:
            document = _checked(query)
        except graphql.GraphQLError as error:
            return {"errors": [{"message": error.message}]}
        if (score := complexity(document, variables)) > MAX_COMPLEXITY:
            message = f"Query has complexity of {score}, which exceeds max complexity of {MAX_COMPLEXITY}"
            return {"errors": [{"message": message}]}
        root = {
            "group": lambda _, **given: self._group(given["fullPath"]),
            "note": lambda _, id: self._last_edit(id),
            "project": lambda _, **given: self._project(
                self._gitlab.state.repos.get(given["fullPath"].lower())
            ),
            "projects": lambda _, ids, first: _nodes(self._projects(ids), first),
            "users": lambda _, usernames, first: _nodes(self._users(usernames), first),
        }
        return dict(graphql.execute_sync(schema(), document, root, variable_values=variables).formatted)

    def _users(self, logins: list[str]) -> Iterable[Json]:
        return map(self._user, filter(None, map(self._gitlab.state.find_user, logins)))

    def _user(self, user: User | None) -> Json:
        shown = self._shapes.user(user)
        return {
            **shown,
            "id": f"gid://gitlab/User/{shown['id']}",
            "bot": user is not None and user.is_bot,
            "status": {"availability": "BUSY"} if user and user.is_busy else None,
        }

    def _user_as_in(self, shown: Json) -> Json:
        return self._user(self._gitlab.state.find_user(shown["username"]))

    def _last_edit(self, global_id: str) -> Json | None:
        number = int(global_id.removeprefix("gid://gitlab/Note/"))
        issues = (issue for repo in self._gitlab.state.repos.values() for issue in repo.issues.values())
        notes = (note for issue in issues if isinstance(issue, Pull) for note in comments_on(issue))
        note = next((each for each in notes if each.id == number), None)
        return {"lastEditedBy": self._user(note.user) if note.edited_at else None} if note else None

    def _projects(self, global_ids: list[str]) -> Iterable[Json | None]:
        ids = {int(id.rpartition("/")[2]) for id in global_ids}
        return (self._project(repo) for repo in self._gitlab.state.repos.values() if repo.id in ids)

    def _project(self, repo: Repo | None) -> Json | None:
        """Return a project if it is visible. Unlike REST, GraphQL follows no former path."""
        gitlab = self._gitlab
        if repo is None or (repo.is_private and not gitlab.level(repo, gitlab.state.bot)):
            return None
        if repo.owner in gitlab.barring_address | gitlab.barring_legacy_tokens:
            return None

        def listed(is_pull: bool, shape: Any, _: object, first: int, **given: Any) -> Json:
            if "iids" in given:
                found = [gitlab.find(repo, int(iid), is_pull) for iid in given["iids"]]
                return _nodes(map(shape, filter(None, found)), first)
            issues = (x for x in repo.issues.values() if isinstance(x, Pull) == is_pull and not x.is_deleted)
            return _nodes(map(shape, sorted(issues, key=lambda x: -x.updated_at)[:first]), first)

        return {
            "id": f"gid://gitlab/Project/{repo.id}",
            "issues": partial(listed, False, self._item),
            "mergeRequest": lambda _, iid: self._merge(gitlab.find(repo, int(iid), is_pull=True)),
            "mergeRequests": partial(listed, True, self._merge),
            "workItems": partial(listed, False, self._item),
        }

    def _group(self, path: str) -> Json | None:
        epics = self._gitlab.epics
        if not any(key.startswith(f"{path.lower()}#") for key in epics):
            return None

        def listed(_: object, iids: list[str], first: int) -> Json:
            found = (epics.get(f"{path}#{iid}".lower()) for iid in iids)
            return _nodes((self._item(each) for each in found if each and not each.is_deleted), first)

        return {"workItems": listed}

    def _merge(self, pull: Issue | None) -> Json | None:
        if not isinstance(pull, Pull):
            return None
        commits = [commit for commit in pull.commits if not commit.is_merge]
        approvals = self._shapes.approvals(pull)["approved_by"]
        paths = pull.files if pull.is_diff_ready else []
        return {
            "iid": str(pull.number),
            "updatedAt": iso(pull.updated_at),
            "author": self._user(pull.user),
            "approvedBy": _nodes(self._user_as_in(each["user"]) for each in approvals),
            "commitsWithoutMergeCommits": _nodes(
                {"message": _message(each), "author": self._user(each.author)} for each in commits
            ),
            "committers": _nodes(self._user(each.author) for each in commits),
            "diffStats": lambda _: [{"path": path, **_stats(pull, path)} for path in paths],
            "diffStatsSummary": lambda _: {"fileCount": len(paths), **_stats(pull, *paths)},
            # Newest first, as GitLab orders a list that has no order of its own.
            "notes": lambda _, first: _nodes(map(self._note, self._shapes.notes(pull)[::-1]), first),
        }

    def _note(self, note: Json) -> Json:
        return {
            **note,
            "id": f"gid://gitlab/{note['type'] or 'Note'}/{note['id']}",
            "author": self._user_as_in(note["author"]),
            "createdAt": note["created_at"],
            "updatedAt": note["updated_at"],
            "position": {"filePath": "README.md"} if note["type"] == "DiffNote" else None,
        }

    def _item(self, issue: Issue) -> Json:
        parent = issue.parent if issue.parent and not issue.parent.is_deleted else None
        link = {"reference": f"{parent.repo.full_name}#{parent.number}"} if parent else None
        return {
            "iid": str(issue.number),
            "title": issue.title,
            "description": issue.body or None,
            "confidential": issue in self._gitlab.confidential,
            "createdAt": iso(issue.created_at),
            "updatedAt": iso(issue.updated_at),
            "author": self._user(issue.user),
            "widgets": [
                {
                    "__typename": "WorkItemWidgetAssignees",
                    "assignees": _nodes(map(self._user, issue.assignees)),
                },
                {"__typename": "WorkItemWidgetDescription"},
                {"__typename": "WorkItemWidgetHierarchy", "parent": link},
            ],
        }


def complexity(document: DocumentNode, variables: Json) -> int:
    """Score a query as GitLab's source does: each field counts, and each item of a page adds 1% or 5%."""
    fragments = {x.name.value: x for x in document.definitions if isinstance(x, FragmentDefinitionNode)}

    def score(node: graphql.Node) -> int:
        if isinstance(node, FragmentSpreadNode):
            node = fragments[node.name.value]
        selection = getattr(node, "selection_set", None)
        total = sum(map(score, selection.selections)) if selection else 0
        if not isinstance(node, FieldNode):
            return total
        given = {
            x.name.value: graphql.value_from_ast_untyped(x.value, variables) for x in node.arguments or ()
        }
        total += _COMPLEXITIES.get(node.name.value, 2 if "sort" in given else 1)
        if node.name.value not in _WEIGHTED_LISTS:
            return total
        return int(total * (1 + given.get("first", MAX_PAGE) * (0.05 if "iids" in given else 0.01)))

    return score(document.definitions[0])


@lru_cache(maxsize=64)
def _checked(query: str) -> DocumentNode:
    document = graphql.parse(query)
    for error in graphql.validate(schema(), document):
        raise error
    return document


def _nodes(items: Iterable[Json | None], first: int = MAX_PAGE) -> Json:
    found, size = list(filter(None, items)), min(first, MAX_PAGE)
    return {"nodes": found[:size], "pageInfo": {"hasNextPage": len(found) > size}}


def _stats(pull: Pull, *paths: str) -> Json:
    additions, deletions = pull.lines_changed(*paths)
    return {"additions": additions, "deletions": deletions}


def _message(commit: Commit) -> str:
    trailers = (f"Co-authored-by: {user.login} <{user.login}@example.com>" for user in commit.co_authors)
    return "\n".join([commit.message, "", *trailers])
