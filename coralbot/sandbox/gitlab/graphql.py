"""The GraphQL queries that the bot sends, told apart by their top field."""

from typing import TYPE_CHECKING

from flask import request

from coralbot.sandbox.gitlab.gate import Gate
from coralbot.sandbox.gitlab.shapes import Json, iso
from coralbot.sandbox.state import Issue

if TYPE_CHECKING:
    from coralbot.sandbox.gitlab.sandbox import GitLabSandbox


class GraphQL:
    def __init__(self, gitlab: "GitLabSandbox") -> None:
        self._gitlab = gitlab

    def answer(self) -> Json:
        query, variables = request.get_json()["query"], request.get_json()["variables"]
        if "users(" in query:
            return {"data": {"users": {"nodes": self._users(variables["ids"])}}}
        if "note(" in query:
            return {"data": {alias: self._note(id) for alias, id in variables.items()}}
        if "workItem(" in query and self._gitlab.has_hierarchy:
            return {"data": {"workItem": self._work_item(variables["id"])}}
        if "workItems(" in query and self._gitlab.has_hierarchy:
            repo = Gate(self._gitlab).project(variables["path"])
            issue = self._gitlab.find(repo, int(variables["iid"]), is_pull=False)
            return {"data": {"project": {"workItems": {"nodes": [self._child(issue)] if issue else []}}}}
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
        note = next((each for issue in self._issues() for each in issue.comments if each.id == number), None)
        return {"lastEditedBy": {"__typename": "UserCore"} if note.edited_at else None} if note else None

    def _work_item(self, global_id: str) -> Json | None:
        number = int(global_id.removeprefix("gid://gitlab/WorkItem/"))
        return next((self._child(issue) for issue in self._issues() if issue.id == number), None)

    def _issues(self) -> list[Issue]:
        return [issue for repo in self._gitlab.state.repos.values() for issue in repo.issues.values()]

    def _child(self, issue: Issue) -> Json:
        parent = self._text(issue.parent) if issue.parent and not issue.parent.is_deleted else None
        return {**self._text(issue), "widgets": [{}, {"parent": parent}, {}]}

    def _text(self, issue: Issue) -> Json:
        return {
            "id": f"gid://gitlab/WorkItem/{issue.id}",
            "reference": f"{issue.repo.full_name}#{issue.number}",
            "title": issue.title,
            "description": issue.body or None,
            "confidential": issue in self._gitlab.confidential,
            "createdAt": iso(issue.created_at),
            "updatedAt": iso(issue.updated_at),
        }
