"""A local GitHub: one App, installed once on each owner."""

import hmac
import json
import uuid
from pathlib import Path

from werkzeug.exceptions import HTTPException

from coralbot.sandbox.github.access import GitHubBase
from coralbot.sandbox.github.accounts_api import AccountsApi
from coralbot.sandbox.github.api import IssuesApi
from coralbot.sandbox.github.graphql_api import GraphQLApi
from coralbot.sandbox.github.payloads import Payloads
from coralbot.sandbox.github.registration import Registration
from coralbot.sandbox.github.shapes import API_PATH, APP_ID, Json
from coralbot.sandbox.state import Action, Happening, Issue, IssueEvent, Pull, Review, Webhook


class GitHubSandbox(GitHubBase):
    """A local GitHub, with its API, its webhooks and the actions that only GitHub has."""

    def __init__(self) -> None:
        super().__init__()
        self.graphql = GraphQLApi(self)
        self.registration = Registration(self)
        self.registration.add_routes()
        AccountsApi(self).add_routes()
        IssuesApi(self).add_routes()
        self.app.add_url_rule("/api/graphql", view_func=self.graphql.run_query, methods=["POST"])
        self.app.before_request(self.access.authenticate)
        self.app.after_request(self.access.add_headers)
        self.app.register_error_handler(
            HTTPException, lambda error: ({"message": error.description}, error.code)
        )

    def environment(self, folder: Path) -> dict[str, str]:
        key_file = folder / "sandbox-app.pem"
        key_file.write_bytes(self.pem)
        return {
            "CORALBOT_GITHUB__APP_ID": str(APP_ID),
            "CORALBOT_GITHUB__PRIVATE_KEY_FILE": str(key_file),
            "CORALBOT_GITHUB__WEBHOOK_SECRET": self.webhook_secret,
            "CORALBOT_GITHUB__API_URL": self.url + API_PATH,
        }

    def url_of(self, pull: Pull) -> str:
        return f"{self.url}/{pull.repo.full_name}/pull/{pull.number}"

    def webhooks_for(self, happening: Happening) -> list[Webhook]:
        return [self.signed(*each) for each in Payloads(self.shapes, happening).all()]

    def signed(self, event: str, payload: Json) -> Webhook:
        body = json.dumps(payload).encode()
        signature = hmac.digest(self.webhook_secret.encode(), body, "sha256").hex()
        headers = {
            "X-GitHub-Event": event,
            "X-GitHub-Delivery": str(uuid.uuid4()),
            "X-Hub-Signature-256": f"sha256={signature}",
        }
        return Webhook(headers, body)

    def review(self, pull: Pull, login: str, state: str = "APPROVED", body: str = "") -> Review:
        """Add a review. On GitHub, a submitted review ends its author's request, and their teams'."""
        if state != "PENDING":
            reviewer, teams = self.state.user(login), pull.repo.owner.teams
            pull.requested = [user for user in pull.requested if user is not reviewer]
            pull.requested_teams = [slug for slug in pull.requested_teams if reviewer not in teams[slug]]
        return super().review(pull, login, state, body)

    def request_team_review(self, pull: Pull, login: str, slug: str) -> None:
        """Request the review of a team that `add_team` made."""
        teams = [*pull.requested_teams, slug]
        self._change(pull, Action.REVIEW_REQUESTED, login, slug, requested_teams=teams)

    def edit_review(self, pull: Pull, review: Review, login: str, body: str) -> None:
        before = {"body": review.body}
        review.body, review.edited_at = body, self.now()
        self._announce(pull, Action.COMMENT_EDITED, login, review, before)

    def link_by_hand(self, pull: Pull, issue: Issue) -> None:
        """Link an issue as the sidebar does, with no webhook."""
        pull.linked_by_hand.append(issue)
        pull.events.append(IssueEvent(self.state.new_id(), pull.user, "connected", "", self.now()))
        pull.updated_at = self.now()
