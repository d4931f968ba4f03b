"""The App's registration: the pages of the manifest flow, its credentials, its hook and the deliveries."""

import json
import secrets
from typing import ClassVar
from urllib.parse import urlencode

from flask import abort, redirect, render_template_string, request
from flask.typing import ResponseReturnValue

from coralbot.domain import HOUR
from coralbot.domain.sync import TenantStatus
from coralbot.forges.github.manifest import read_manifest
from coralbot.sandbox.github.access import Endpoints, GitHubBase
from coralbot.sandbox.github.shapes import APP_SLUG, Json, iso

CODE_SECONDS = HOUR
_MANIFEST_KEYS = {
    *("name", "url", "description", "hook_attributes", "redirect_url", "callback_urls", "setup_url"),
    *("public", "default_events", "default_permissions"),
}
# The events to which an App may subscribe, by the permission that each needs.
_EVENTS = {
    "metadata": ("installation_target", "repository"),
    "contents": ("push",),
    "issues": ("issue_comment", "issues", "sub_issues"),
    "members": ("member", "membership", "organization", "team"),
    "pull_requests": ("pull_request", "pull_request_review", "pull_request_review_comment"),
}
# Every App receives these, and GET /app never lists them.
_GLOBAL_EVENTS = ("installation", "installation_repositories", "installation_target")
_PAGE = """<!doctype html><title>GitHub sandbox</title><h1>{{ title }}</h1>
{% if buttons %}<form method="post" action="{{ action }}">
{% for value, label in buttons.items() %}<button name="choice" value="{{ value }}">{{ label }}</button>
{% endfor %}</form>{% endif %}
{% for comment in comments %}<article><pre>{{ comment.body }}</pre></article>{% endfor %}"""


class Registration(Endpoints):
    """The App's registration. It starts with no hook, a manifest replaces it, and nobody has to sign in."""

    routes: ClassVar[dict[str, str]] = {
        "get_app": "GET /app",
        "convert_code": "POST /app-manifests/<code>/conversions",
        "get_hook": "GET /app/hook/config",
        "list_deliveries": "GET /app/hook/deliveries",
    }

    def __init__(self, github: GitHubBase) -> None:
        super().__init__(github)
        self.manifest: Json = read_manifest()
        self.organisation: str | None = None
        self.hook: Json | None = None
        self.deliveries: list[Json] = []
        self._forms: dict[str, tuple[Json, str | None, str | None]] = {}
        self._codes: dict[str, float] = {}

    def add_routes(self) -> None:
        super().add_routes()
        for path, view, verbs in (
            ("/settings/apps/new", self.manifest_page, ["POST"]),
            ("/organizations/<org>/settings/apps/new", self.manifest_page, ["POST"]),
            ("/settings/apps", self.create_page, ["POST"]),
            (f"/apps/{APP_SLUG}/installations/new", self.install_page, ["GET", "POST"]),
            ("/<owner>/<name>/pull/<int:number>", self.pull_page, ["GET"]),
        ):
            self._github.app.add_url_rule(path, view_func=view, methods=verbs)

    def send_webhooks(self) -> None:
        """Send the outbox to the App's hook, dropping the events to which the App does not subscribe."""
        subscribed = {*_GLOBAL_EVENTS, *self.manifest.get("default_events", ())}
        while self._github.outbox:
            webhook = self._github.outbox.pop(0)
            if self.hook and webhook.headers["X-GitHub-Event"] in subscribed:
                status = webhook.status_at(self.hook["url"])
                failure = f"Invalid HTTP Response: {status}" if status else "failed to connect to host"
                delivery = {
                    **dict.fromkeys(["action", "installation_id", "repository_id"]),
                    "id": self._state.new_id(),
                    "guid": webhook.headers["X-GitHub-Delivery"],
                    "event": webhook.headers["X-GitHub-Event"],
                    "delivered_at": iso(self._github.now()),
                    "redelivery": False,
                    "duration": 0,
                    "status": "OK" if 200 <= status < 300 else failure,
                    "status_code": status,
                }
                self.deliveries.insert(0, delivery)

    def manifest_page(self, org: str | None = None) -> str:
        manifest = json.loads(request.form["manifest"])
        hook = manifest.get("hook_attributes")
        lacks_hook = "url" not in hook if hook else "default_events" in manifest
        if "url" not in manifest or lacks_hook or manifest.keys() - _MANIFEST_KEYS:
            abort(422, "Invalid GitHub App configuration")
        allowed = {event for name in manifest["default_permissions"] for event in _EVENTS.get(name, ())}
        if not allowed.issuperset(manifest.get("default_events", ())):
            abort(422, "Default events are not supported by permissions")
        form = secrets.token_hex(8)
        self._forms[form] = manifest, org, request.args.get("state")
        return _page(manifest["name"], {form: f"Create GitHub App for {org or 'admin'}"}, "/settings/apps")

    def create_page(self) -> ResponseReturnValue:
        self.manifest, self.organisation, state = self._forms.pop(request.form["choice"])
        hook, code = self.manifest.get("hook_attributes"), secrets.token_hex(20)
        self.hook = hook and {"url": hook["url"], "content_type": "json", "insecure_ssl": "0"}
        self._access.permissions = dict(self.manifest["default_permissions"])
        self._github.webhook_secret = secrets.token_hex(20)
        self._codes[code] = self._github.clock() + CODE_SECONDS
        query = urlencode({"code": code, **({"state": state} if state else {})})
        return redirect(f"{self.manifest['redirect_url']}?{query}")

    def install_page(self) -> str:
        """Offer to install the App on the account that owns it, the only choice for a private App."""
        owner = self._state.owner(self.organisation or "admin")
        if request.method == "POST":
            self._github.install(owner)
        if owner.standing is TenantStatus.ACTIVE:
            return _page(f"Installed on {owner.account.login}", {})
        return _page(f"Install {self.manifest['name']} on {owner.account.login}", {"all": "Install"})

    def pull_page(self, owner: str, name: str, number: int) -> str:
        pull = self._repo(owner, name).issues.get(number) or abort(404, "Not Found")
        return render_template_string(_PAGE, title=pull.title, comments=pull.comments)

    def convert_code(self, code: str) -> ResponseReturnValue:
        if self._codes.pop(code, 0) <= self._github.clock():
            abort(404, "Not Found")
        return {
            **self.get_app(),
            "client_id": "Iv1.sandbox",
            "client_secret": secrets.token_hex(20),
            "webhook_secret": self._github.webhook_secret if self.hook else None,
            "pem": self._github.pem.decode(),
        }, 201

    def get_app(self) -> Json:
        events = [event for event in self.manifest.get("default_events", []) if event not in _GLOBAL_EVENTS]
        granted = {"permissions": self.manifest["default_permissions"], "events": events}
        return {**self._shapes.app(owner=self._state.bot), **granted}

    def get_hook(self) -> Json:
        return self.hook or abort(404, "Not Found")

    def list_deliveries(self) -> list[Json]:
        return self.deliveries[: request.args.get("per_page", 30, type=int)]


def _page(title: str, buttons: dict[str, str], action: str = "") -> str:
    return render_template_string(_PAGE, title=title, buttons=buttons, action=action)
