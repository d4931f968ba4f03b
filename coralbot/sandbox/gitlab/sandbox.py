"""One GitLab server, on which the bot's account has joined every top-level group."""

import base64
import secrets
import ssl
from collections import defaultdict
from collections.abc import Iterable, Mapping
from pathlib import Path

from coralbot.domain import ForgeKind
from coralbot.domain.sync import TenantStatus
from coralbot.sandbox.forge import Sandbox
from coralbot.sandbox.gitlab import api, hooks
from coralbot.sandbox.gitlab.hooks_api import HooksApi
from coralbot.sandbox.gitlab.shapes import DEVELOPER, GUEST, REPORTER, Shapes
from coralbot.sandbox.happenings import Action, Happening, Webhook
from coralbot.sandbox.state import Comment, Issue, Owner, Pull, Repo, Review, User

SUB_PATH = "/gitlab"
# A note this soon after the last update does not count as another.
TOUCH_SECONDS = 60
_LEVEL_OF_THE_BOT = {TenantStatus.ACTIVE: DEVELOPER, TenantStatus.SUSPENDED: GUEST, TenantStatus.REMOVED: 0}


class GitLabSandbox(Sandbox):
    """A suspended owner has made the bot a guest. With `tls`, it is served over HTTPS.

    `roles` overrides a member's access level. `quick_actions` are the lines that the bot's notes ran.
    `plan` holds limits that requests count against, and `quota` a fixed limit and what is left of it.
    `invited` are members through a private group that a project has invited. The owners in
    `barring_address` have an IP allow-list without the bot. `epics` are kept by their reference.
    """

    kind = ForgeKind.GITLAB
    api_path = f"{SUB_PATH}/api/v4"
    settings_path = ".gitlab/coralbot.yml"

    def __init__(
        self, bot_login: str = "service_account_c07a1b07", tls: ssl.SSLContext | None = None
    ) -> None:
        super().__init__(bot_login)
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
            self._server.ssl_context = tls
            self.url = self.url.replace("http:", "https:")
        self.site_url = self.url + SUB_PATH
        self.shapes = Shapes(self)
        self.token = f"glpat-{secrets.token_hex(10)}"
        self.bot_token = f"glpat-{secrets.token_hex(10)}"
        self.owner_token = f"glpat-{secrets.token_hex(10)}"
        self.token_expires_at: str | None = None
        self.webhook_secret = secrets.token_hex(20)
        self.signing_token = f"whsec_{base64.b64encode(secrets.token_bytes(32)).decode()}"
        self.is_free_tier = False
        self.version = (19, 2)
        self.has_hierarchy = True
        self.has_joined_groups = True
        self.is_token_fine_grained = False
        self.barring_address: set[Owner] = set()
        self.barring_legacy_tokens: set[Owner] = set()
        self.invited: set[tuple[Repo, User]] = set()
        self.epics: dict[str, Issue] = {}
        self.plan: dict[int, int] = {}
        self.quota: tuple[int, int] | None = None
        self.roles: dict[tuple[Repo, User], int] = {}
        self.quick_actions: list[str] = []
        self.confidential: set[Comment | Issue] = set()
        self.wiped_approvals: set[Review] = set()
        self.group_ids: dict[str, int] = defaultdict(self.state.new_id)
        self.hooks = HooksApi(self)
        api.add_routes(self)

    def environment(self, folder: Path) -> dict[str, str]:
        return {
            "CORALBOT_GITLAB__URL": self.site_url,
            "CORALBOT_GITLAB__TOKEN": self.bot_token,
            "CORALBOT_GITLAB__WEBHOOK_SECRET": self.webhook_secret,
            "CORALBOT_GITLAB__SIGNING_TOKEN": self.signing_token,
        }

    def webhooks_for(self, happening: Happening) -> list[Webhook]:
        return hooks.webhooks_for(self, happening)

    def url_of(self, pull: Pull) -> str:
        return f"{self.site_url}/{pull.repo.full_name}/-/merge_requests/{pull.number}"

    def level_in_group(self, owner: Owner, user: User) -> int:
        return _LEVEL_OF_THE_BOT[owner.standing] if user is self.state.bot else 0

    def level(self, repo: Repo, user: User) -> int:
        can_write = user in repo.collaborators or (repo, user) in self.invited
        usual = DEVELOPER if can_write else REPORTER if user in repo.readers else 0
        return self.roles.get((repo, user), usual or self.level_in_group(repo.owner, user))

    def find(self, repo: Repo, number: int, is_pull: bool) -> Issue | None:
        """Issues and merge requests are numbered apart. Where two meet, the issue's key is the negative."""
        found = (repo.issues.get(key) for key in (number, -number))
        return next((x for x in found if x and isinstance(x, Pull) == is_pull and not x.is_deleted), None)

    def open_pull(
        self,
        repo: Repo,
        number: int,
        author: str,
        title: str,
        body: str,
        files: Iterable[str],
        is_draft: bool = False,
        patches: Mapping[str, str] | None = None,
    ) -> Pull:
        if issue := self.find(repo, number, is_pull=False):
            repo.issues[-number] = issue
        return super().open_pull(repo, number, author, title, body, files, is_draft, patches)

    def open_issue(self, repo: Repo, number: int, author: str, title: str, body: str) -> Issue:
        pull = self.find(repo, number, is_pull=True)
        issue = super().open_issue(repo, number, author, title, body)
        if pull:
            repo.issues[number], repo.issues[-number] = pull, issue
        return issue

    def open_epic(self, group: str, number: int, title: str) -> Issue:
        now, home = self.now(), Repo(self.state.new_id(), group, self.state.owner(group))
        epic = Issue(self.state.new_id(), home, number, None, title, "", now, now)
        self.epics[f"{group}#{number}".lower()] = epic
        return epic

    def make_confidential(self, issue: Issue) -> None:
        self.confidential.add(issue)
        self._announce(issue, Action.EDITED)

    def push(self, pull: Pull, files: Iterable[str], login: str | None = None) -> None:
        self.wiped_approvals.update(pull.reviews)
        super().push(pull, files, login)

    def comment(self, issue: Issue, login: str, body: str) -> Comment:
        before, comment = issue.updated_at, super().comment(issue, login, body)
        if issue.updated_at - before <= TOUCH_SECONDS:
            issue.updated_at = before
        return comment

    def comment_internally(self, issue: Issue, login: str, body: str) -> Comment:
        comment = Comment(self.state.new_id(), self.state.user(login), body, self.now())
        issue.comments.append(comment)
        self.confidential.add(comment)
        self._announce(issue, Action.COMMENTED, login, comment)
        return comment
