"""The GraphQL queries that the bot sends, told apart by their top field."""

import re

from flask import request

from coralbot.sandbox.gitlab.access import GitLabBase, Json
from coralbot.sandbox.gitlab.shapes import Shapes, comments_on, iso
from coralbot.sandbox.state import Commit, Issue, Pull, Repo, User

_LIST = re.compile(r"(\w+): (project|group)\(fullPath: \$(\w+)\) \{ workItems\(iids: \$(\w+)")


class GraphQL:
    """The GraphQL endpoint."""

    def __init__(self, gitlab: GitLabBase) -> None:
        self._gitlab = gitlab
        self._shapes = Shapes(gitlab)

    def answer(self) -> Json:
        query, variables = request.get_json()["query"], request.get_json()["variables"]
        if "users(" in query:
            return {"data": {"users": {"nodes": self._users(variables["ids"])}}}
        if "note(" in query:
            return {"data": {alias: self._note(id) for alias, id in variables.items()}}
        if "mergeRequests(" in query and ("committers" not in query or self._gitlab.version >= (16, 0)):
            project = self._commits(variables["path"], variables["iids"], "committers" in query)
            return {"data": {"project": project}}
        if "workItems(" in query and self._gitlab.has_hierarchy:
            lists = _LIST.findall(query)
            data = {
                x: self._work_items(kind, variables[path], variables[iids]) for x, kind, path, iids in lists
            }
            return {"data": data}
        return {"errors": [{"message": "Field doesn't exist on type 'Query'"}]}

    def _users(self, global_ids: list[str]) -> list[Json]:
        users = {f"gid://gitlab/User/{user.id}": user for user in self._gitlab.state.users.values()}
        return [
            {"id": id, "bot": user.is_bot, "status": {"availability": "BUSY"} if user.is_busy else None}
            for id in global_ids
            if (user := users.get(id))
        ]

    def _note(self, global_id: str) -> Json | None:
        number = int(global_id.removeprefix("gid://gitlab/Note/"))
        issues = (issue for repo in self._gitlab.state.repos.values() for issue in repo.issues.values())
        notes = (note for issue in issues if isinstance(issue, Pull) for note in comments_on(issue))
        note = next((each for each in notes if each.id == number), None)
        return {"lastEditedBy": self._user(note.user) if note.edited_at else None} if note else None

    def _user(self, user: User | None) -> Json:
        shown = self._shapes.user(user)
        return {
            "id": f"gid://gitlab/User/{shown['id']}",
            "username": shown["username"],
            "name": shown["name"],
        }

    def _project(self, path: str) -> Repo | None:
        """Find a visible project. Unlike REST, GraphQL follows no former path."""
        repo, gitlab = self._gitlab.state.repos.get(path.lower()), self._gitlab
        if repo is None or (repo.is_private and not gitlab.level(repo, gitlab.state.bot)):
            return None
        return None if repo.owner in gitlab.barring_address | gitlab.barring_legacy_tokens else repo

    def _commits(self, path: str, iids: list[str], has_committers: bool) -> Json | None:
        if (repo := self._project(path)) is None:
            return None
        nodes = []
        for iid in iids:
            if isinstance(pull := self._gitlab.find(repo, int(iid), is_pull=True), Pull):
                commits = [commit for commit in pull.commits if not commit.is_merge]
                shown = [{"message": _message(each), "author": self._user(each.author)} for each in commits]
                nodes.append({"iid": iid, "commitsWithoutMergeCommits": {"nodes": shown}})
                if has_committers:
                    nodes[-1]["committers"] = {"nodes": [self._user(each.author) for each in commits]}
        return {"mergeRequests": {"nodes": nodes}}

    def _work_items(self, kind: str, path: str, iids: list[str]) -> Json | None:
        if kind == "group":
            if not any(key.startswith(f"{path.lower()}#") for key in self._gitlab.epics):
                return None
            found = [self._gitlab.epics.get(f"{path}#{iid}".lower()) for iid in iids]
        elif repo := self._project(path):
            found = [self._gitlab.find(repo, int(iid), is_pull=False) for iid in iids]
        else:
            return None
        return {"workItems": {"nodes": [self._item(each) for each in found if each and not each.is_deleted]}}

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
            "widgets": [{}, {"parent": link}, {}],
        }


def _message(commit: Commit) -> str:
    trailers = (f"Co-authored-by: {user.login} <{user.login}@example.com>" for user in commit.co_authors)
    return "\n".join([commit.message, "", *trailers])
