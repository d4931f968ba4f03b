"""The endpoints about tokens and hooks, and delivering to the hooks that were made through them."""

import json
from dataclasses import dataclass, field, replace
from urllib.parse import unquote

from flask import Response, abort, request
from flask.typing import ResponseReturnValue

from coralbot.sandbox.gitlab.access import MAINTAINER, OWNER, Gate, GitLabBase, Json, page, refuse

FAILURES_TO_PAUSE = 4
_FLAGS = {
    "Merge Request Hook": "merge_requests_events",
    "Note Hook": "note_events",
    "Issue Hook": "issues_events",
    "Confidential Issue Hook": "confidential_issues_events",
    "Push Hook": "push_events",
}


@dataclass(eq=False)
class Hook:
    """A registered hook.

    `place` is a project's or a group's path. `statuses` are of its deliveries, with 0 for no reply.
    """

    id: int
    place: str
    is_group: bool
    fields: Json
    statuses: list[int] = field(default_factory=list)

    @property
    def is_paused(self) -> bool:
        failures = [each for each in self.statuses[-FAILURES_TO_PAUSE:] if not 200 <= each < 300]
        return len(failures) == FAILURES_TO_PAUSE

    def shape(self) -> Json:
        shown = {name: value for name, value in self.fields.items() if name != "token"}
        status = "temporarily_disabled" if self.is_paused else "executable"
        return {"id": self.id, "push_events": True, **shown, "alert_status": status}


class HooksApi:
    """The hook endpoints. As on GitLab, the free tier accepts a group hook and never sends it."""

    def __init__(self, gitlab: GitLabBase) -> None:
        self._gitlab = gitlab
        self._gate = Gate(gitlab)
        self.all: list[Hook] = []

    def send_webhooks(self) -> None:
        while self._gitlab.outbox:
            webhook = self._gitlab.outbox.pop(0)
            project = json.loads(webhook.body).get("project", {}).get("path_with_namespace", "")
            unsigned = {name: value for name, value in webhook.headers.items() if name != "webhook-signature"}
            for hook in self.all:
                is_under = project.startswith(f"{hook.place}/") and not self._gitlab.is_free_tier
                is_wanted = hook.shape().get(_FLAGS.get(webhook.headers["X-Gitlab-Event"], ""))
                if (project == hook.place or is_under) and is_wanted and not hook.is_paused:
                    headers = {**unsigned, "X-Gitlab-Token": hook.fields.get("token", "")}
                    hook.statuses.append(replace(webhook, headers=headers).status_at(hook.fields["url"]))

    def get_token(self) -> Json:
        scope = "read_api" if request.headers["PRIVATE-TOKEN"] == self._gitlab.token else "api"
        if self._gitlab.is_token_fine_grained:
            scope = "granular"
        return {"id": 1, "active": True, "scopes": [scope], "expires_at": self._gitlab.token_expires_at}

    def list_epics(self, id: str) -> list[Json]:
        return refuse(403, "403 Forbidden") if self._gitlab.is_free_tier else []

    def list_hooks(self, kind: str, id: str) -> Response:
        place = self._place(kind, id)
        return page([hook for hook in self.all if hook.place == place], Hook.shape)

    def create_hook(self, kind: str, id: str) -> ResponseReturnValue:
        hook = Hook(self._gitlab.state.new_id(), self._place(kind, id), kind == "groups", self._fields())
        self.all.append(hook)
        return hook.shape(), 201

    def edit_hook(self, kind: str, id: str, hook_id: int) -> Json:
        hook, fields = self._hook(kind, id, hook_id), self._fields()
        # A new URL is never sent the old one's secret.
        hook.fields |= ({"token": ""} if fields["url"] != hook.fields["url"] else {}) | fields
        return hook.shape()

    def list_hook_events(self, kind: str, id: str, hook_id: int) -> Response:
        if self._gitlab.version < (17, 3):
            abort(404)
        newest_first = list(enumerate(self._hook(kind, id, hook_id).statuses, 1))[::-1]
        return page(newest_first, lambda x: {"id": x[0], "response_status": str(x[1] or "internal error")})

    def _hook(self, kind: str, id: str, hook_id: int) -> Hook:
        place = self._place(kind, id)
        found = (hook for hook in self.all if (hook.place, hook.id) == (place, hook_id))
        return next(found, None) or refuse(404, "404 Not found")

    def _place(self, kind: str, id: str) -> str:
        is_owner = request.headers["PRIVATE-TOKEN"] == self._gitlab.owner_token
        if kind == "groups":
            return unquote(id) if is_owner else refuse(403, "403 Forbidden")
        repo = self._gate.project(id)
        level = OWNER if is_owner else self._gitlab.level(repo, self._gitlab.state.bot)
        return repo.full_name if level >= MAINTAINER else refuse(403, "403 Forbidden")

    def _fields(self) -> Json:
        fields: Json = request.get_json()
        if self._gitlab.version < (17, 1):
            fields.pop("name", None)
        return fields if fields.get("url", "").startswith("http") else refuse(422, "Invalid url given")
