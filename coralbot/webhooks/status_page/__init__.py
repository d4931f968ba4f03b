"""The operator's read-only status pages."""

import logging
from collections.abc import Callable
from functools import partial

from flask import Blueprint, Response, redirect, request
from flask.typing import ResponseReturnValue
from pydantic import SecretStr
from werkzeug.exceptions import HTTPException

from coralbot.config import Settings
from coralbot.domain import UserError
from coralbot.operations.status import file_problems
from coralbot.storage import StorageError
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.read_only import ReadOnlyData, open_read_only
from coralbot.webhooks.signatures import SignatureLog
from coralbot.webhooks.status_page import models, outcomes, overview, suggestions
from coralbot.webhooks.status_page.access import SignIn
from coralbot.webhooks.status_page.rendering import compile_templates, render

log = logging.getLogger(__name__)

View = Callable[[ReadOnlyData, Settings], ResponseReturnValue]

VIEWS: dict[str, View] = {
    "outcomes": outcomes.outcomes,
    "repositories": overview.repositories,
    "queue": overview.queue,
    "suggestions": suggestions.suggestions,
    "pull": suggestions.pull,
    "models": models.models,
    "survey": models.survey,
}
HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'self'; img-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
}


def blueprint(token: SecretStr, settings: Settings, data: DataFolder, signatures: SignatureLog) -> Blueprint:
    """Return the routes under /status, all behind the sign-in."""
    access = SignIn(token)
    compile_templates()

    def show(view: View) -> ResponseReturnValue:
        if challenge := access.challenge():
            return challenge
        with open_read_only(data) as read:
            return view(read, settings)

    page = Blueprint("status_page", __name__, url_prefix="/status", static_folder="static")
    # Flask's own redirect would name the host and path as they are behind the proxy.
    page.add_url_rule("", "folder", lambda: redirect("./status/"))
    views: dict[str, View] = {"": partial(overview.overview, signatures=signatures), **VIEWS}
    for name, view in views.items():
        page.add_url_rule(f"/{name}", name or "overview", partial(show, view))
    page.add_url_rule("/sign-in", "sign_in", access.sign_in, methods=["GET", "POST"])
    page.add_url_rule("/sign-out", "sign_out", access.sign_out, methods=["POST"])
    page.register_error_handler(HTTPException, _error_page)
    page.register_error_handler(StorageError, partial(_unreadable, data))
    page.register_error_handler(UserError, partial(_unreadable, data))
    page.after_request(_with_headers)
    return page


def _with_headers(response: Response) -> Response:
    response.headers.update(HEADERS)
    return response


def _error_page(error: HTTPException) -> ResponseReturnValue:
    return render("error", title=error.name.capitalize(), cause=error.description or ""), error.code or 500


def _unreadable(data: DataFolder, error: Exception) -> ResponseReturnValue:
    log.error("%s cannot read the data folder: %s", request.endpoint, error)
    found = " ".join(f"{each.detail} {each.fix}" for each in file_problems(data) if each.is_failure)
    cause = found or f"{str(error).removesuffix('.')}. `coralbot doctor` checks each database."
    return render("error", title="The data cannot be read", cause=cause), 503
