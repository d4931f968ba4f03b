"""The REST endpoints that write, with GitLab's side effects, such as quick actions."""

import re

from flask import request
from flask.typing import ResponseReturnValue

from coralbot.sandbox.gitlab.access import DEVELOPER, REPORTER, Gate, GitLabBase, Json, page, refuse
from coralbot.sandbox.gitlab.shapes import Shapes, comments_on
from coralbot.sandbox.state import Comment, Pull

MAX_NOTE_CHARACTERS = 1_000_000
MAX_LABEL_NAME = 255
_QUICK_ACTIONS = (
    "approve|assign|assign_reviewer|cc|close|draft|label|lock|merge|milestone|ready|rebase|relabel|reopen"
    "|request_review|reviewer|subscribe|target_branch|title|todo|unapprove|unassign|unlabel"
)
_CODE_OR_QUICK_ACTION = re.compile(
    rf"^```(?s:.*?)^```|^(/(?:{_QUICK_ACTIONS})(?: .*)?)(?:\n|\Z)", re.IGNORECASE | re.MULTILINE
)
# The state keeps reactions in GitHub's words.
_REACTIONS = {"thumbsup": "+1", "confused": "confused"}


class Writes:
    def __init__(self, gitlab: GitLabBase, gate: Gate) -> None:
        self._gitlab = gitlab
        self._gate = gate
        self._bot = gitlab.state.bot
        self._shapes = Shapes(gitlab)

    def create_label(self, id: str) -> ResponseReturnValue:
        repo, body = self._gate.project(id), request.get_json()
        name = body.get("name", "")
        if not 0 < len(name) <= MAX_LABEL_NAME or "," in name or not body.get("color", "").startswith("#"):
            refuse(400, "The name or the color is invalid")
        if repo.find_label(name):
            refuse(409, "Label already exists")
        return self._shapes.label(self._gitlab.create_label(repo, name, body.get("description"))), 201

    def update_pull(self, id: str, iid: int) -> Json:
        pull, body = self._gate.pull(id, iid, DEVELOPER), request.get_json()
        for name in filter(None, body.get("add_labels", "").split(",")):
            self._add_label(pull, name)
        for name in {label.name for label in pull.labels} & set(body.get("remove_labels", "").split(",")):
            self._gitlab.unlabel(pull, self._bot.login, name)
        if "reviewer_ids" in body:
            self._replace_reviewers(pull, body["reviewer_ids"])
        return self._shapes.pull(pull)

    def create_note(self, id: str, iid: int) -> ResponseReturnValue:
        pull = self._gate.pull(id, iid)
        if not (text := self._run_quick_actions()):
            return {"commands_changes": {}, "summary": []}, 202
        return self._shapes.note(pull, self._gitlab.comment(pull, self._bot.login, text)), 201

    def edit_note(self, id: str, iid: int, note_id: int) -> Json:
        pull = self._gate.pull(id, iid)
        comment = _comment(pull, note_id)
        if comment.user is not self._bot:
            refuse(403, "403 Forbidden")
        if text := self._run_quick_actions():
            self._gitlab.edit_comment(pull, comment, self._bot.login, text)
        else:
            self._gitlab.delete_comment(pull, comment, self._bot.login)
        return self._shapes.note(pull, comment)

    def list_awards(self, id: str, iid: int, note_id: int) -> ResponseReturnValue:
        names = {content: name for name, content in _REACTIONS.items()}
        return page(
            _comment(self._gate.pull(id, iid), note_id).reactions,
            lambda each: {
                "id": each[0].id,
                "name": names.get(each[1], each[1]),
                "user": self._shapes.user(each[0]),
            },
        )

    def award_emoji(self, id: str, iid: int, note_id: int) -> ResponseReturnValue:
        comment, name = _comment(self._gate.pull(id, iid), note_id), request.get_json()["name"]
        if name not in _REACTIONS or (self._bot, _REACTIONS[name]) in comment.reactions:
            refuse(404, "404 Award Emoji Name is invalid or has already been taken Not Found")
        comment.reactions.append((self._bot, _REACTIONS[name]))
        return {"id": self._gitlab.state.new_id(), "name": name, "user": self._shapes.user(self._bot)}, 201

    def _run_quick_actions(self) -> str:
        """Record the note's quick actions, and return the text that GitLab would store."""
        text = request.get_json().get("body", "")
        if not text.strip() or len(text) > MAX_NOTE_CHARACTERS:
            refuse(400, "400 Bad request - Note is blank or too long")
        text = text.replace("\r", "")
        self._gitlab.quick_actions += filter(None, _CODE_OR_QUICK_ACTION.findall(text))
        return _CODE_OR_QUICK_ACTION.sub(lambda found: "" if found[1] else found[0], text).rstrip()

    def _add_label(self, pull: Pull, name: str) -> None:
        if (scope := name.rpartition("::")[0]) and not self._gitlab.is_free_tier:
            for rival in [label.name for label in pull.labels if label.name.rpartition("::")[0] == scope]:
                self._gitlab.unlabel(pull, self._bot.login, rival)
        self._gitlab.label(pull, self._bot.login, name)

    def _replace_reviewers(self, pull: Pull, ids: list[int]) -> None:
        """Set the reviewers, silently dropping those who cannot read the project."""
        users = {user.id: user for user in self._gitlab.state.users.values() if not user.is_blocked}
        asked = [users[id] for id in (ids[:1] if self._gitlab.is_free_tier else ids) if id in users]
        repo = pull.repo
        kept = [user for user in asked if not repo.is_private or self._gitlab.level(repo, user) >= REPORTER]
        for user in dict.fromkeys([*pull.requested, *kept]):
            if (user in kept) != (user in pull.requested):
                self._gitlab.request_review(pull, self._bot.login, user.login, is_removal=user not in kept)


def _comment(pull: Pull, note_id: int) -> Comment:
    found = (each for each in comments_on(pull) if each.id == note_id)
    return next(found, None) or refuse(404, "404 Not found")
