"""Verifying and parsing GitHub's webhooks. Only the fields in use are modelled."""

import hashlib
import hmac
from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from coralbot.config.forges import GitHubSettings
from coralbot.domain import Delivery, Event, ForgeKind, Intent, Repo, SubjectKind
from coralbot.forges.errors import MalformedWebhook
from coralbot.forges.github import schemas
from coralbot.forges.github.names import REPO_NAME, repo_of
from coralbot.forges.http import host_of
from coralbot.forges.protocol import Headers
from coralbot.forges.webhooks import Number, PushedCommit, by_lower_name, touches_rules

MAX_BODY_BYTES = 25 * 2**20
# Older Enterprise Servers list no more than this of a push's commits.
MAX_LISTED_COMMITS = 20


def _recorded(actions: str) -> dict[str, Intent]:
    return dict.fromkeys(actions.split(), Intent.RECORD)


# The events and actions that can change the graph, the comment or a cache. Everything else is ignored.
INTENTS: dict[str, dict[str, Intent]] = {
    "pull_request": {
        **dict.fromkeys(["opened", "reopened", "ready_for_review"], Intent.SUGGEST),
        **dict.fromkeys(["synchronize", "edited"], Intent.REFRESH),
        **_recorded("closed converted_to_draft labeled unlabeled review_requested review_request_removed"),
        **_recorded("assigned unassigned"),
    },
    "pull_request_review": _recorded("submitted dismissed"),
    "pull_request_review_comment": _recorded("created deleted"),
    "issue_comment": _recorded("created deleted"),
    "issues": _recorded("opened edited deleted transferred"),
    "sub_issues": _recorded("parent_issue_added parent_issue_removed sub_issue_added sub_issue_removed"),
    "push": {"": Intent.RECORD},
    "repository": _recorded(
        "created edited renamed transferred archived unarchived privatized publicized deleted"
    ),
    "member": _recorded("added edited removed"),
    "membership": _recorded("added removed"),
    "organization": _recorded("member_added member_removed"),
    "team": _recorded("edited deleted added_to_repository removed_from_repository"),
    "installation": _recorded("created deleted suspend unsuspend new_permissions_accepted"),
    "installation_repositories": _recorded("added removed"),
    "installation_target": _recorded("renamed"),
}
_ABOUT_A_REPO = {"push", "repository", "member"}
_ABOUT_A_TENANT = {"membership", "organization", "team", "installation", "installation_target"}
# The events that the bot's own writes cause. A payload names no App, so every bot's are dropped.
_OWN_EVENTS = {"issue_comment.created", "pull_request.labeled", "pull_request.review_requested"}


class _Anything(Struct):
    pass


class _Action(Struct):
    action: object = None


class _Installation(Struct):
    id: Number
    html_url: str = ""


class _Sender(Struct):
    id: int | None = None
    type: str = "User"


class _Repository(Struct):
    full_name: Annotated[str, Meta(pattern=rf"\A{REPO_NAME}\Z")]
    id: Number | None = None
    html_url: str = ""
    private: bool = True
    default_branch: str = ""

    def to_repo(self, page_url: str = "") -> Repo:
        return Repo(self.full_name, host_of(self.html_url or page_url), self.id, self.private)


class _Numbered(schemas.Authored, kw_only=True):
    number: Number
    pull_request: _Anything | None = None


class _SubIssue(Struct):
    number: Number
    repository_url: Annotated[str, Meta(pattern=rf"/{REPO_NAME}\Z")]


class _Payload(Struct):
    action: str = ""
    installation: _Installation | None = None
    sender: _Sender | None = None
    repository: _Repository | None = None
    pull_request: _Numbered | None = None
    issue: _Numbered | None = None
    comment: schemas.Authored | None = None
    review: schemas.Authored | None = None
    sub_issue: _SubIssue | None = None
    sub_issue_repo: _Repository | None = None
    repositories_added: tuple[_Repository, ...] = ()
    repositories_removed: tuple[_Repository, ...] = ()
    ref: str = ""
    forced: bool = False
    commits: tuple[PushedCommit, ...] = ()


def is_authentic(headers: Headers, body: bytes, settings: GitHubSettings) -> bool:
    """Whether the body is signed with the webhook secret."""
    if settings.webhook_secret is None:
        return False
    secret = settings.webhook_secret.get_secret_value()
    expected = "sha256=" + hmac.new(secret.encode(), body, hashlib.sha256).hexdigest()
    given = by_lower_name(headers).get("x-hub-signature-256", "")
    return hmac.compare_digest(expected.encode(), given.encode())


def read_delivery(headers: Headers, body: bytes) -> Delivery:
    """Parse a delivery into events, or raise `MalformedWebhook`."""
    sent = by_lower_name(headers)
    if not (event := sent.get("x-github-event")):
        raise MalformedWebhook("The X-GitHub-Event header is missing.")
    try:
        action = msgspec.json.decode(body, type=_Action).action
        name = f"{event}.{action}" if isinstance(action, str) else event
        payload = msgspec.json.decode(body, type=_Payload) if event in INTENTS else _Payload()
        events = _events(event, name, payload) if event in INTENTS else ()
    except (msgspec.DecodeError, ValueError, RecursionError) as error:
        raise MalformedWebhook(f"The body is not a webhook's JSON: {error}.") from error
    delivery_id = sent.get("x-github-delivery") or hashlib.sha256(body).hexdigest()
    return Delivery(delivery_id, name, events, *_outsider_and_text(payload))


def _outsider_and_text(payload: _Payload) -> tuple[str, str]:
    """Return the key and text of an outsider's own note or pull request, or two empty strings."""
    note, repository = payload.comment or payload.review or payload.pull_request, payload.repository
    if note is None or note.user is None or note.is_by_member or repository is None or repository.private:
        return "", ""
    # Only a member can edit, delete or dismiss what someone else wrote.
    if payload.sender is not None and payload.sender.id != note.user.id:
        return "", ""
    return f"{ForgeKind.GITHUB}#{note.user.id}", "" if note is payload.pull_request else note.body or ""


def _events(event: str, name: str, payload: _Payload) -> tuple[Event, ...]:
    if not payload.action and event != "push":
        raise MalformedWebhook(f"The {event} payload has no action.")
    subjects = _subjects(event, payload)
    intent = INTENTS[event].get(payload.action)
    is_by_bot = payload.sender is not None and payload.sender.type == "Bot"
    if intent is None or payload.installation is None or (is_by_bot and name in _OWN_EVENTS):
        return ()
    tenant = ForgeKind.GITHUB.tenant(payload.installation.id)
    return tuple(Event(tenant, kind, repo, number, intent) for kind, repo, number in subjects)


def _subjects(event: str, payload: _Payload) -> list[tuple[SubjectKind, Repo, int]]:
    if event in _ABOUT_A_TENANT:
        return [(SubjectKind.TENANT, Repo(""), 0)]
    if event == "installation_repositories":
        page_url = payload.installation.html_url if payload.installation else ""
        repos = [each.to_repo(page_url) for each in payload.repositories_added + payload.repositories_removed]
        # A switch from all repositories to some lists none as removed.
        return [(SubjectKind.REPO, repo, 0) for repo in repos] + [(SubjectKind.TENANT, Repo(""), 0)]
    if payload.repository is None:
        raise MalformedWebhook(f"The {event} payload does not name its repository.")
    repo = payload.repository.to_repo()
    if event in _ABOUT_A_REPO:
        matters = event != "push" or _may_change_rules(payload, payload.repository.default_branch)
        return [(SubjectKind.REPO, repo, 0)] if matters else []
    if event == "sub_issues" and payload.sub_issue:
        home = payload.sub_issue_repo.to_repo() if payload.sub_issue_repo else repo
        name = repo_of(payload.sub_issue.repository_url)
        home = home if home.name == name else Repo(name, repo.host)
        return [(SubjectKind.WORK_ITEM, home, payload.sub_issue.number)]
    if event.startswith("pull_request") and payload.pull_request:
        return [(SubjectKind.CHANGE, repo, payload.pull_request.number)]
    if event.startswith("issue") and payload.issue:
        if payload.issue.pull_request is not None:
            return [(SubjectKind.CHANGE, repo, payload.issue.number)]
        # Comments on an issue are not part of the graph.
        return [(SubjectKind.WORK_ITEM, repo, payload.issue.number)] if event == "issues" else []
    raise MalformedWebhook(f"The {event} payload does not name its subject.")


def _may_change_rules(push: _Payload, default_branch: str) -> bool:
    if push.ref != f"refs/heads/{default_branch}":
        return False
    # A forced push does not list what it undoes.
    return (
        push.forced
        or len(push.commits) >= MAX_LISTED_COMMITS
        or touches_rules(push.commits, ForgeKind.GITHUB)
    )
