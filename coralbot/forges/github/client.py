"""A GitHub App, and each of its installations as a Forge."""

import time
from collections.abc import Sequence
from functools import cached_property
from urllib.parse import quote, urljoin

from github import Auth, GithubIntegration

from coralbot.config.github import GitHubSettings
from coralbot.domain import Account, LabelEdit, Note, Person, PullRequest, Repo, WorkItem
from coralbot.domain.requests import Term
from coralbot.forges.github import replies
from coralbot.forges.github.names import installation_of
from coralbot.forges.github.rest import Rest
from coralbot.forges.protocol import Forge, Refused

PERMISSIONS = {"issues": "read", "metadata": "read", "pull_requests": "write"}

MAX_ISSUE_DEPTH = 8
LABEL_COLOUR = "ff7f50"


class GitHubApp:
    def __init__(self, settings: GitHubSettings) -> None:
        self._integration = GithubIntegration(
            auth=Auth.AppAuth(settings.app_id, settings.private_key_file.read_text()),
            base_url=str(settings.api_url).rstrip("/"),
            user_agent="coralbot",
            # PyGithub's retries repeat a POST that may have worked. The queue looks before it retries.
            retry=None,
            seconds_between_requests=None,
        )

    @cached_property
    def login(self) -> str:
        """The account under which the App's comments appear."""
        return Rest(lambda: self._integration.requester).get("/app", replies.App).slug + "[bot]"

    def forge(self, tenant: str) -> Forge:
        """Keep it: it holds the installation's token and the time of its last write."""
        number = installation_of(tenant)
        rest = Rest(lambda: self._integration.get_github_for_installation(number, PERMISSIONS).requester)
        return Installation(self, rest)


class Installation:
    def __init__(self, app: GitHubApp, rest: Rest) -> None:
        self._app = app
        self._rest = rest

    def pull_request(self, repo: str, number: int) -> PullRequest:
        pull = self._rest.get(f"/repos/{repo}/pulls/{number}", replies.Pull)
        root = f"/repos/{pull.base.repo.full_name}"
        files = self._rest.get_all(f"{root}/pulls/{number}/files", list[replies.File])
        reviews = self._rest.get_all(f"{root}/pulls/{number}/reviews", list[replies.Review])
        inline = self._rest.get_all(f"{root}/pulls/{number}/comments", list[replies.Comment])
        conversation = self._rest.get_all(f"{root}/issues/{number}/comments", list[replies.Comment])
        return PullRequest(
            change=replies.to_change(pull, files, reviews, inline, conversation),
            url=pull.html_url,
            notes=tuple(Note(note.id, note.body or "", self._is_us(note.user)) for note in conversation),
        )

    def work_items(self, key: str) -> list[WorkItem]:
        try:
            issue = self._rest.get(_issue_path(key), replies.Issue)
        except Refused as refusal:
            is_deleted = refusal.status == 410
            return [WorkItem(key, updated_at=int(time.time()))] if is_deleted else []
        if issue.pull_request is not None:
            return []
        items = []
        for _ in range(MAX_ISSUE_DEPTH):
            parent = self._parent(issue)
            items.append(replies.to_work_item(key, issue, parent))
            if parent is None:
                break
            key, issue = parent.key, parent
        return items

    def reader(self, pull: PullRequest, person: Person) -> Account | None:
        repo = pull.change.repo
        # A name from a git clone or another forge says nothing about who holds that login here.
        if person.host.lower() not in ("", repo.host):
            return None
        path = f"/repos/{repo.name}/collaborators/{quote(person.login, safe='')}/permission"
        try:
            access = self._rest.get(path, replies.Permission)
        except Refused as refusal:
            if refusal.status == 404:
                return None
            raise
        holder = replies.to_person(access.user, repo.host)
        if access.permission == "none" or holder is None or person.id not in (None, holder.id):
            return None
        return Account(holder, urljoin(pull.url, "/" + quote(holder.login, safe="")))

    def post_comment(self, pull: PullRequest, body: str) -> int:
        path = f"/repos/{pull.change.repo.name}/issues/{pull.change.number}/comments"
        return self._rest.write("POST", path, {"body": body}, replies.Created).id

    def edit_comment(self, pull: PullRequest, comment_id: int, body: str) -> None:
        path = f"/repos/{pull.change.repo.name}/issues/comments/{comment_id}"
        self._rest.write("PATCH", path, {"body": body}, replies.Created)

    def label_edits(self, pull: PullRequest) -> list[LabelEdit]:
        repo = pull.change.repo
        path = f"/repos/{repo.name}/issues/{pull.change.number}/events"
        return replies.to_label_edits(self._rest.get_all(path, list[replies.IssueEvent]), repo.host)

    def repo_labels(self, repo: Repo) -> list[Term]:
        labels = self._rest.get_all(f"/repos/{repo.name}/labels", list[replies.Label])
        return [Term(label.name, label.description or "") for label in labels if not label.archived_at]

    def create_label(self, repo: Repo, label: Term) -> bool:
        body = {"name": label.name, "description": label.definition, "color": LABEL_COLOUR}
        try:
            self._rest.write("POST", f"/repos/{repo.name}/labels", body, replies.Label)
        except Refused as refusal:
            if refusal.status == 422:
                return False
            raise
        return True

    def add_labels(self, pull: PullRequest, names: Sequence[str]) -> None:
        path = f"/repos/{pull.change.repo.name}/issues/{pull.change.number}/labels"
        self._rest.write("POST", path, {"labels": list(names)}, list[replies.Label])

    def _is_us(self, user: replies.User | None) -> bool:
        return user is not None and user.is_bot and user.login.lower() == self._app.login.lower()

    def _parent(self, issue: replies.Issue) -> replies.Issue | None:
        try:
            return self._rest.get(f"{_issue_path(issue.key)}/parent", replies.Issue)
        except Refused:
            return None


def _issue_path(key: str) -> str:
    repo, _, number = key.partition("#")
    return f"/repos/{repo}/issues/{number}"
