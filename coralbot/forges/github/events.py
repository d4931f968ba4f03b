"""A delivery's headers and bytes into an event. Only the fields in use are modelled."""

import hashlib
import hmac
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from coralbot.domain import Event, Intent, SubjectKind
from coralbot.forges.github.names import REPO_NAME, repo_of, tenant_name
from coralbot.forges.protocol import MalformedWebhook

MAX_BODY_BYTES = 25 * 2**20

# The events and actions that can change the graph or the comment. Everything else is ignored.
INTENTS: dict[str, dict[str, Intent]] = {
    "pull_request": {
        **dict.fromkeys(["opened", "reopened", "ready_for_review"], Intent.SUGGEST),
        **dict.fromkeys(["synchronize", "edited"], Intent.REFRESH),
        **dict.fromkeys(["closed", "converted_to_draft", "labeled", "unlabeled"], Intent.RECORD),
    },
    "pull_request_review": dict.fromkeys(["submitted", "dismissed"], Intent.RECORD),
    "pull_request_review_comment": dict.fromkeys(["created", "deleted"], Intent.RECORD),
    "issue_comment": dict.fromkeys(["created", "deleted"], Intent.RECORD),
    "issues": dict.fromkeys(["opened", "edited", "deleted", "transferred"], Intent.RECORD),
    "sub_issues": dict.fromkeys(
        ["parent_issue_added", "parent_issue_removed", "sub_issue_added", "sub_issue_removed"], Intent.RECORD
    ),
}

_Number = Annotated[int, Meta(gt=0, le=2**53)]


class _Anything(Struct):
    pass


class _Installation(Struct):
    id: _Number


class _Sender(Struct):
    type: str = "User"


class _Repository(Struct):
    full_name: Annotated[str, Meta(pattern=rf"\A{REPO_NAME}\Z")]


class _Numbered(Struct):
    number: _Number
    pull_request: _Anything | None = None


class _SubIssue(Struct):
    number: _Number
    repository_url: Annotated[str, Meta(pattern=rf"/{REPO_NAME}\Z")]


class _Payload(Struct):
    action: str
    installation: _Installation | None = None
    sender: _Sender | None = None
    repository: _Repository | None = None
    pull_request: _Numbered | None = None
    issue: _Numbered | None = None
    sub_issue: _SubIssue | None = None


def is_authentic(body: bytes, signature: str, secret: str) -> bool:
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    return hmac.compare_digest(expected.encode(), signature.encode())


def read_event(name: str, body: bytes) -> Event | None:
    """The event that this delivery reports, or None where the bot has no use for it."""
    if not name:
        raise MalformedWebhook("The X-GitHub-Event header is missing.")
    try:
        payload = msgspec.json.decode(body, type=_Payload if name in INTENTS else _Anything)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedWebhook(f"The body is not a webhook's JSON: {error}.") from error
    if not isinstance(payload, _Payload):
        return None
    kind, repo, number = _subject(name, payload)
    intent = INTENTS[name].get(payload.action)
    if intent is None or payload.installation is None:
        return None
    if name == "issue_comment":
        # Bots' comments, ours included, are no part of the graph, and neither is talk on an issue.
        is_by_bot = payload.sender is not None and payload.sender.type == "Bot"
        if (is_by_bot and payload.action == "created") or kind is SubjectKind.WORK_ITEM:
            return None
    return Event(tenant_name(payload.installation.id), kind, repo, number, intent)


def _subject(name: str, payload: _Payload) -> tuple[SubjectKind, str, int]:
    if name == "sub_issues" and (child := payload.sub_issue):
        return SubjectKind.WORK_ITEM, repo_of(child.repository_url), child.number
    if payload.repository and name.startswith("pull_request") and payload.pull_request:
        return SubjectKind.CHANGE, payload.repository.full_name, payload.pull_request.number
    if payload.repository and name.startswith("issue") and payload.issue:
        kind = SubjectKind.WORK_ITEM if payload.issue.pull_request is None else SubjectKind.CHANGE
        return kind, payload.repository.full_name, payload.issue.number
    raise MalformedWebhook(f"The {name} payload does not name its repository and its subject.")
