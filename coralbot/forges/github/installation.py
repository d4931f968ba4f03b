"""One installation of the App, as a Forge."""

import base64
import time
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from coralbot.domain import Account, ForgeKind, Note, Person, PullRequest, Repo, Timestamp, WorkItem
from coralbot.domain.requests import Term
from coralbot.domain.watching import HistoryPage, Listing, Standing, Touched
from coralbot.forges.github import replies
from coralbot.forges.github.archive import GitHubArchive
from coralbot.forges.github.changes import to_work_items
from coralbot.forges.github.people import find_account, find_busy, find_members
from coralbot.forges.github.pulls import get_parts, get_pull, to_pull_request
from coralbot.forges.github.rest import Rest, Shape
from coralbot.forges.links import MAX_ISSUE_DEPTH
from coralbot.forges.protocol import LABEL_COLOUR, Refused
from coralbot.forges.throttle import Throttle

if TYPE_CHECKING:
    from coralbot.forges.github.app import GitHubApp

_FILE_OR_FOLDER: Any = replies.Content | list[object]


class Installation(GitHubArchive):
    kind = ForgeKind.GITHUB

    def __init__(self, app: "GitHubApp", rest: Rest, tenant: str, throttle: Throttle) -> None:
        super().__init__(rest, tenant)
        self._app = app
        self._throttle = throttle

    def standing(self) -> Standing:
        return self._app.standings().get(self._tenant, Standing.REMOVED)

    def repositories(self) -> list[Listing]:
        pages = self._rest.pages("/installation/repositories", replies.Repositories)
        return [self._to_listing(each) for page in pages for each in page.repositories]

    def repository(self, repo: Repo) -> Listing | None:
        return self._app.listing_of(repo) or self._by_id(repo)

    def history(self, repo: Repo, cursor: str | None) -> HistoryPage:
        self._rest.keep_reserve("graphql")
        self._rest.keep_reserve("core")
        return super().history(repo, cursor)

    def touched_since(self, repo: Repo, since: Timestamp) -> list[Touched]:
        self._rest.keep_reserve("core")
        return super().touched_since(repo, since)

    def pull_request(self, repo: Repo, number: int) -> PullRequest:
        pull = self._wherever(repo, lambda repo: get_pull(self._rest, repo, number))
        return to_pull_request(pull, get_parts(self._rest, pull), self._app.login)

    def work_items(self, key: str) -> list[WorkItem]:
        try:
            issue = self._rest.get(_issue_path(key), replies.Issue)
        except Refused as refusal:
            is_deleted = refusal.status == 410
            return [WorkItem(key, updated_at=int(time.time()))] if is_deleted else []
        if issue.pull_request is not None:
            return []
        lineage = {key: issue}
        for _ in range(MAX_ISSUE_DEPTH - 1):
            if issue.parent_issue_url is None:
                break
            try:
                issue = self._rest.get(f"{_issue_path(issue.key)}/parent", replies.Issue)
            except Refused:
                break
            lineage[issue.key] = issue
        return to_work_items(lineage)

    def read_file(
        self, repo: Repo, paths: Sequence[str], branch: str | None = None
    ) -> tuple[str, bytes] | None:
        query = {"ref": branch} if branch else None
        for path in paths:
            file = self._rest.find(f"/repos/{repo.name}/contents/{quote(path)}", _FILE_OR_FOLDER, query)
            if isinstance(file, replies.Content) and file.type == "file":
                if file.encoding == "none":
                    # It is over 1 MB.
                    file = self._rest.get(f"/repos/{repo.name}/git/blobs/{file.sha}", replies.Content)
                return path, base64.b64decode(file.content)
        return None

    def account(self, repo: Repo, person: Person) -> Account | None:
        return find_account(self._rest, repo, person)

    def busy(self, people: Sequence[Person]) -> set[str]:
        return find_busy(self._rest, people)

    def members(self, repo: Repo, owner: str) -> list[Person]:
        return find_members(self._rest, repo, owner)

    def post_comment(self, pull: PullRequest, body: str) -> int:
        path = f"issues/{pull.change.number}/comments"
        return self._write("POST", pull.change.repo, path, {"body": body}, replies.Created).id

    def edit_comment(self, pull: PullRequest, comment_id: int, body: str) -> None:
        self._write(
            "PATCH", pull.change.repo, f"issues/comments/{comment_id}", {"body": body}, replies.Created
        )

    def react(self, pull: PullRequest, note: Note, is_understood: bool) -> None:
        body = {"content": "+1" if is_understood else "confused"}
        self._write("POST", pull.change.repo, f"issues/comments/{note.id}/reactions", body, replies.Created)

    def request_reviewers(self, pull: PullRequest, people: Sequence[Person]) -> list[Person]:
        if not people:
            return []
        path = f"pulls/{pull.change.number}/requested_reviewers"
        body = {"reviewers": [person.login for person in people]}
        try:
            asked = self._write("POST", pull.change.repo, path, body, replies.Pull).requested_reviewers
        except Refused as refusal:
            if refusal.status != 422:
                raise
            # One name that GitHub will not take fails them all, and the reply does not say which.
            singly = people if len(people) > 1 else []
            return [person for person in singly if self.request_reviewers(pull, [person])]
        logins = {user.login.lower() for user in asked or () if user}
        return [person for person in people if person.login.lower() in logins]

    def repo_labels(self, repo: Repo) -> list[Term]:
        labels = self._rest.get_all(f"/repos/{repo.name}/labels", list[replies.Label])
        return [Term(label.name, label.description or "") for label in labels if not label.archived_at]

    def create_label(self, repo: Repo, label: Term) -> bool:
        body = {"name": label.name, "description": label.definition, "color": LABEL_COLOUR}
        try:
            self._write("POST", repo, "labels", body, replies.Label)
        except Refused as refusal:
            if refusal.status == 422:
                return False
            raise
        return True

    def add_labels(self, pull: PullRequest, names: Sequence[str]) -> list[str]:
        if names:
            path = f"issues/{pull.change.number}/labels"
            self._write("POST", pull.change.repo, path, {"labels": list(names)}, list[replies.Label])
        return list(names)

    def _write(
        self, verb: str, repo: Repo, path: str, body: Mapping[str, object], shape: type[Shape]
    ) -> Shape:
        self._throttle.before_write()
        return self._rest.write(verb, f"/repos/{repo.name}/{path}", body, shape)


def _issue_path(key: str) -> str:
    repo, _, number = key.partition("#")
    return f"/repos/{repo}/issues/{number}"
