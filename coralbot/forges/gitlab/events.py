"""Verifying and parsing GitLab's webhooks. Only the fields in use are modelled."""

import hmac
import re
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct
from standardwebhooks.webhooks import Webhook, WebhookVerificationError

from coralbot.config.forges import GitLabSettings
from coralbot.domain import Delivery, Event, ForgeKind, Intent, Repo, SubjectKind
from coralbot.forges.gitlab.names import FULL_PATH, is_reserved_for_bots
from coralbot.forges.http import host_of
from coralbot.forges.protocol import Headers
from coralbot.forges.webhooks import Number, PushedCommit, by_lower_name, touches_rules

_TENANT = ForgeKind.GITLAB.unplaced
_PUBLIC = 20
_MAX_HEADER_CHARACTERS = 100
_DRAFT_TITLE = re.compile(r"\s*(?:\[(?:draft|wip)\]|\(draft\)|(?:draft|wip):|draft - )", re.IGNORECASE)

_BOOKKEEPING = {"updated_at", "updated_by_id", "total_time_spent"}
_SET_BY_THE_BOT = {"labels", "reviewers", "reviewer_ids"}
_IRRELEVANT_TO_REVIEWERS = _SET_BY_THE_BOT | {"assignees", "milestone_id", "blocking_discussions_resolved"}

# From system hooks, and from the member, project and subgroup events of group hooks.
_PROJECT_EVENTS = {
    *("project_create", "project_destroy", "project_rename", "project_transfer", "project_update"),
    *("user_add_to_team", "user_remove_from_team", "user_update_for_team"),
}
_TENANT_EVENTS = {
    *("user_add_to_group", "user_remove_from_group", "user_update_for_group", "user_destroy", "user_rename"),
    *("group_destroy", "group_rename", "subgroup_destroy"),
}

_Path = Annotated[str, Meta(pattern=rf"\A{FULL_PATH}\Z")]
_Word = Annotated[str, Meta(pattern=r"\A\w{1,60}\Z")]


class _Actor(Struct):
    username: str = ""


class _Project(Struct):
    path_with_namespace: _Path
    web_url: str
    id: Number | None = None
    default_branch: str | None = None
    visibility_level: int = 0


class _Attributes(Struct):
    action: _Word | None = None
    iid: Number | None = None
    source_project_id: Number | None = None
    target_project_id: Number | None = None
    author_id: Number | None = None
    note: str | None = None
    oldrev: str | None = None
    system: bool | None = None
    internal: bool | None = None


class _Payload(Struct):
    object_kind: _Word | None = None
    event_name: _Word | None = None
    event_type: str | None = None
    user: _Actor | None = None
    project: _Project | None = None
    object_attributes: _Attributes = msgspec.field(default_factory=_Attributes)
    merge_request: _Attributes | None = None
    # A system hook's repository_update has a list here.
    changes: dict[str, Any] | list[Any] | None = None
    ref: str | None = None
    commits: tuple[PushedCommit, ...] = ()
    total_commits_count: int = 0
    project_id: Number | None = None
    path_with_namespace: _Path | None = None
    project_path_with_namespace: _Path | None = None

    @property
    def is_by_bot(self) -> bool:
        return self.user is not None and is_reserved_for_bots(self.user.username)


def is_authentic(headers: Headers, body: bytes, settings: GitLabSettings) -> bool:
    """Whether the secret token or the signature is valid. Accepting either lets hooks switch one by one."""
    sent = by_lower_name(headers)
    if secret := settings.webhook_secret:
        given = sent.get("x-gitlab-token", "").encode("latin-1", "replace")
        if hmac.compare_digest(secret.get_secret_value().encode(), given):
            return True
    if settings.signing_token is None:
        return False
    try:
        Webhook(settings.signing_token.get_secret_value()).verify(body, sent, json_parse=False)
    except WebhookVerificationError:
        return False
    return True


def read_delivery(headers: Headers, body: bytes) -> Delivery:
    """Parse a delivery into events. It never raises, since GitLab disables a hook that gets errors."""
    sent = by_lower_name(headers)
    key = sent.get("idempotency-key") or sent.get("webhook-id") or sent.get("x-gitlab-event-uuid", "")
    key = key[:_MAX_HEADER_CHARACTERS]
    try:
        payload = msgspec.json.decode(body, type=_Payload)
        event = _event(payload, host_of(sent.get("x-gitlab-instance", "")))
    except (msgspec.DecodeError, ValueError, RecursionError):
        return Delivery(key, "unreadable")
    parts = (payload.object_kind or payload.event_name or "unknown", payload.object_attributes.action)
    name, note = ".".join(filter(None, parts)), payload.object_attributes
    # A payload does not say who is a member. An outsider can only comment, or propose a fork's branch.
    is_from_fork = note.source_project_id not in (None, note.target_project_id)
    if event and not event.repo.is_private and (payload.object_kind == "note" or is_from_fork):
        return Delivery(key, name, (event,), f"{ForgeKind.GITLAB}#{note.author_id}", note.note or "")
    return Delivery(key, name, (event,) if event else ())


def _event(payload: _Payload, instance_host: str) -> Event | None:
    if payload.event_name in _TENANT_EVENTS:
        return Event(_TENANT, SubjectKind.TENANT)
    if payload.event_name in _PROJECT_EVENTS:
        name = payload.path_with_namespace or payload.project_path_with_namespace
        if name and payload.project_id and instance_host:
            return Event(_TENANT, SubjectKind.REPO, Repo(name, instance_host, payload.project_id))
        return Event(_TENANT, SubjectKind.TENANT)
    project, attributes = payload.project, payload.object_attributes
    if project is None:
        return None
    number = project.id or attributes.target_project_id or payload.project_id
    is_private = project.visibility_level != _PUBLIC
    repo = Repo(project.path_with_namespace, host_of(project.web_url), number, is_private)
    match payload.object_kind:
        case "merge_request" if attributes.iid and (intent := _intent(payload)) is not None:
            return Event(_TENANT, SubjectKind.CHANGE, repo, attributes.iid, intent)
        case "note" if payload.merge_request and payload.merge_request.iid and _is_new_comment(payload):
            return Event(_TENANT, SubjectKind.CHANGE, repo, payload.merge_request.iid)
        case "issue" | "work_item" if attributes.iid:
            return Event(_TENANT, SubjectKind.WORK_ITEM, repo, attributes.iid)
        case "push" if payload.ref == f"refs/heads/{project.default_branch}" and _may_change_rules(payload):
            return Event(_TENANT, SubjectKind.REPO, repo)
    return None


def _intent(payload: _Payload) -> Intent | None:
    attributes = payload.object_attributes
    changes = payload.changes if isinstance(payload.changes, dict) else {}
    if attributes.action in ("open", "reopen"):
        return Intent.SUGGEST
    if attributes.action != "update":
        return Intent.RECORD
    was_draft, is_draft = _draft_change(changes)
    if was_draft != is_draft:
        return Intent.RECORD if is_draft else Intent.SUGGEST
    changed = changes.keys() - _BOOKKEEPING
    # A new target branch can arrive with nothing to show for it, so the unexplained is a refresh too.
    if attributes.oldrev or not changed or not changed <= _IRRELEVANT_TO_REVIEWERS:
        return Intent.REFRESH
    return None if payload.is_by_bot and changed <= _SET_BY_THE_BOT else Intent.RECORD


def _draft_change(changes: dict[str, Any]) -> tuple[bool, bool]:
    """Whether it was a draft, and whether it is. Older servers show only the title's change."""
    if isinstance(flag := changes.get("draft"), dict):
        return bool(flag.get("previous")), bool(flag.get("current"))
    if isinstance(title := changes.get("title"), dict):
        before, after = (_DRAFT_TITLE.match(str(title.get(when))) for when in ("previous", "current"))
        return bool(before), bool(after)
    return False, False


def _is_new_comment(payload: _Payload) -> bool:
    note = payload.object_attributes
    is_hidden = note.system or note.internal or payload.event_type == "confidential_note"
    return note.action != "update" and not is_hidden and not payload.is_by_bot


def _may_change_rules(payload: _Payload) -> bool:
    """Whether a push may change the settings file or CODEOWNERS.

    A hook lists 20 commits at most, and none where a branch was moved back.
    """
    lists_all = 0 < payload.total_commits_count <= len(payload.commits)
    return not lists_all or touches_rules(payload.commits, ForgeKind.GITLAB)
