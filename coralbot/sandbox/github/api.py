"""The REST endpoints that the bot uses, behind GitHub's two kinds of authentication."""

import math
import secrets
import time
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, TypeVar
from urllib.parse import urlencode

import jwt
from flask import Flask, Response, abort, jsonify, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from coralbot.sandbox.github.shapes import API_PATH, Json, iso
from coralbot.sandbox.state import APP_ID, INSTALLATION_ID, Issue, Pull, Repo

if TYPE_CHECKING:
    from coralbot.sandbox.github.sandbox import GitHubSandbox

Item = TypeVar("Item")

MAX_JWT_SECONDS = 600
TOKEN_SECONDS = 3_600
MAX_COMMENT_CHARACTERS = 65_536
MAX_LABEL_NAME = 50
MAX_LABEL_DESCRIPTION = 100


def add_routes(app: Flask, github: "GitHubSandbox") -> None:
    api = _Api(github)
    repo = "/repos/<owner>/<name>"
    routes: list[tuple[str, str, Callable[..., ResponseReturnValue]]] = [
        ("GET", "/app", api.get_app),
        ("POST", "/app/installations/<int:installation>/access_tokens", api.create_token),
        ("GET", f"{repo}/collaborators/<login>/permission", api.get_permission),
        ("GET", f"{repo}/pulls/<int:number>", api.get_pull),
        ("GET", f"{repo}/pulls/<int:number>/files", api.list_files),
        ("GET", f"{repo}/pulls/<int:number>/reviews", api.list_reviews),
        ("GET", f"{repo}/pulls/<int:number>/comments", api.list_review_comments),
        ("GET", f"{repo}/issues/<int:number>", api.get_issue),
        ("GET", f"{repo}/issues/<int:number>/parent", api.get_parent),
        ("GET", f"{repo}/issues/<int:number>/comments", api.list_comments),
        ("POST", f"{repo}/issues/<int:number>/comments", api.create_comment),
        ("PATCH", f"{repo}/issues/comments/<int:comment_id>", api.edit_comment),
        ("GET", f"{repo}/issues/<int:number>/events", api.list_events),
        ("POST", f"{repo}/issues/<int:number>/labels", api.add_labels),
        ("GET", f"{repo}/labels", api.list_labels),
        ("POST", f"{repo}/labels", api.create_label),
    ]
    for method, path, view in routes:
        app.add_url_rule(API_PATH + path, view_func=view, methods=[method])
    app.before_request(api.authenticate)
    app.register_error_handler(HTTPException, lambda error: ({"message": error.description}, error.code))


class _Api:
    def __init__(self, github: "GitHubSandbox") -> None:
        self._github = github
        self._state = github.state
        self._shapes = github.shapes

    def authenticate(self) -> None:
        scheme, _, credential = request.headers.get("Authorization", "").partition(" ")
        if not request.path.startswith(f"{API_PATH}/app"):
            if self._state.token_expiries.get(credential, 0) <= time.time():
                abort(401, "Bad credentials")
        elif scheme != "Bearer" or not self._is_the_apps_jwt(credential):
            abort(401, "A JSON web token could not be decoded")

    def get_app(self) -> Json:
        return self._shapes.app(owner=self._state.bot)

    def create_token(self, installation: int) -> ResponseReturnValue:
        if installation != INSTALLATION_ID:
            abort(404, "Not Found")
        token, expiry = f"ghs_{secrets.token_hex(18)}", int(time.time()) + TOKEN_SECONDS
        self._state.token_expiries[token] = expiry
        return {"token": token, "expires_at": iso(expiry)}, 201

    def get_permission(self, owner: str, name: str, login: str) -> Json:
        user = self._state.find_user(login) or abort(404, f"{login} is not a user")
        role = "write" if user in self._repo(owner, name).collaborators else "none"
        shape = self._shapes.user(user) or {}
        return {"permission": role, "role_name": role, "user": {**shape, "role_name": role}}

    def get_pull(self, owner: str, name: str, number: int) -> Json:
        return self._shapes.pull(self._pull(owner, name, number))

    def list_files(self, owner: str, name: str, number: int) -> Response:
        pull = self._pull(owner, name, number)
        return _page(pull.files, lambda path: self._shapes.file(pull, path))

    def list_reviews(self, owner: str, name: str, number: int) -> Response:
        pull = self._pull(owner, name, number)
        return _page(pull.reviews, lambda review: self._shapes.review(pull, review))

    def list_review_comments(self, owner: str, name: str, number: int) -> Response:
        pull = self._pull(owner, name, number)
        return _page(pull.review_comments, lambda comment: self._shapes.review_comment(pull, comment))

    def get_issue(self, owner: str, name: str, number: int) -> Json:
        return self._shapes.issue(self._issue(owner, name, number))

    def get_parent(self, owner: str, name: str, number: int) -> Json:
        parent = self._issue(owner, name, number).parent
        if parent is None or parent.is_deleted:
            abort(404, "No parent issue found")
        return self._shapes.issue(parent)

    def list_comments(self, owner: str, name: str, number: int) -> Response:
        issue = self._issue(owner, name, number)
        return _page(issue.comments, lambda comment: self._shapes.comment(issue, comment))

    def create_comment(self, owner: str, name: str, number: int) -> ResponseReturnValue:
        issue = self._issue(owner, name, number)
        comment = self._github.comment(issue, self._state.bot.login, _comment_body())
        return self._shapes.comment(issue, comment), 201

    def edit_comment(self, owner: str, name: str, comment_id: int) -> Json:
        issues = self._repo(owner, name).issues.values()
        comments = {comment.id: (issue, comment) for issue in issues for comment in issue.comments}
        issue, comment = comments.get(comment_id) or abort(404, "Not Found")
        self._github.edit_comment(issue, comment, self._state.bot.login, _comment_body())
        return self._shapes.comment(issue, comment)

    def list_events(self, owner: str, name: str, number: int) -> Response:
        issue = self._issue(owner, name, number)
        return _page(issue.events, lambda event: self._shapes.issue_event(issue, event))

    def add_labels(self, owner: str, name: str, number: int) -> list[Json]:
        issue = self._issue(owner, name, number)
        for label in request.get_json().get("labels") or abort(422, "Validation Failed"):
            self._github.label(issue, self._state.bot.login, label)
        return [self._shapes.label(issue.repo, label) for label in issue.labels]

    def list_labels(self, owner: str, name: str) -> Response:
        repo = self._repo(owner, name)
        return _page(repo.labels, lambda label: self._shapes.label(repo, label))

    def create_label(self, owner: str, name: str) -> ResponseReturnValue:
        repo, body = self._repo(owner, name), request.get_json()
        label, description = body.get("name", ""), body.get("description", "")
        fits = 0 < len(label) <= MAX_LABEL_NAME and len(description) <= MAX_LABEL_DESCRIPTION
        if not fits or repo.find_label(label):
            abort(422, "Validation Failed")
        return self._shapes.label(repo, self._github.create_label(repo, label, description)), 201

    def _is_the_apps_jwt(self, token: str) -> bool:
        key = self._github.private_key.public_key()
        try:
            claims = jwt.decode(token, key, ["RS256"], {"require": ["iat", "exp"]}, issuer=str(APP_ID))
        except jwt.InvalidTokenError:
            return False
        return bool(claims["exp"] <= time.time() + MAX_JWT_SECONDS)

    def _repo(self, owner: str, name: str) -> Repo:
        return self._state.repos.get(f"{owner}/{name}".lower()) or abort(404, "Not Found")

    def _issue(self, owner: str, name: str, number: int) -> Issue:
        issue = self._repo(owner, name).issues.get(number) or abort(404, "Not Found")
        if issue.is_deleted:
            abort(410, "This issue was deleted")
        return issue

    def _pull(self, owner: str, name: str, number: int) -> Pull:
        issue = self._issue(owner, name, number)
        return issue if isinstance(issue, Pull) else abort(404, "Not Found")


def _comment_body() -> str:
    body = request.get_json().get("body")
    if not isinstance(body, str) or not 0 < len(body) <= MAX_COMMENT_CHARACTERS:
        abort(422, "Validation Failed")
    return body


def _page(items: Sequence[Item], shape: Callable[[Item], Json]) -> Response:
    size = max(1, min(request.args.get("per_page", 30, type=int), 100))
    page = max(1, request.args.get("page", 1, type=int))
    last = math.ceil(len(items) / size)
    response = jsonify([shape(item) for item in items[(page - 1) * size : page * size]])
    pages = {"prev": page - 1, "first": 1} if page > 1 else {}
    pages |= {"next": page + 1, "last": last} if page < last else {}
    if pages:
        response.headers["Link"] = ", ".join(
            f'<{request.base_url}?{urlencode({"per_page": size, "page": number})}>; rel="{relation}"'
            for relation, number in pages.items()
        )
    return response
