"""The routes. A request never calls a forge, and is acknowledged only once its job is on disk."""

import logging
import threading
import time

from flask import Flask, abort, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from coralbot.config import Settings
from coralbot.domain import UserError
from coralbot.forges.github.events import MAX_BODY_BYTES, is_authentic, read_event
from coralbot.forges.protocol import MalformedWebhook
from coralbot.storage import StorageError
from coralbot.storage.instance import Instance
from coralbot.storage.tenants import DataFolder

log = logging.getLogger(__name__)


class _PerThread(threading.local):
    """Each thread runs `__init__` anew, and so gets a connection of its own."""

    def __init__(self, data: DataFolder) -> None:
        self.jobs = Instance.open(data).jobs


def create_app(settings: Settings, data: DataFolder) -> Flask:
    app = Flask(__name__, static_folder=None)
    # Flask cuts a chunked body off at this length without a word; the extra byte gives that away.
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES + 1
    local = _PerThread(data)

    @app.get("/healthz")
    def health() -> ResponseReturnValue:
        local.jobs.counts()
        return {"status": "ok"}

    @app.post("/webhooks/github")
    def github_webhook() -> ResponseReturnValue:
        body = request.get_data()
        if len(body) > MAX_BODY_BYTES:
            abort(413)
        signature = request.headers.get("X-Hub-Signature-256", "")
        if not is_authentic(body, signature, settings.github.webhook_secret.get_secret_value()):
            abort(401, "The signature does not match the webhook secret.")
        try:
            event = read_event(request.headers.get("X-GitHub-Event", ""), body)
        except MalformedWebhook as error:
            abort(400, str(error))
        if event is None:
            return {"status": "ignored"}
        local.jobs.add(event, time.time())
        return {"status": "queued"}, 202

    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(StorageError, _unavailable)
    app.register_error_handler(UserError, _unavailable)
    return app


def _refusal(error: HTTPException) -> ResponseReturnValue:
    if request.endpoint:
        log.warning("Refused a request to %s with %s: %s", request.path, error.code, error.description)
    return {"error": error.description}, error.code or 500


def _unavailable(error: Exception) -> ResponseReturnValue:
    log.error("The job queue is unavailable: %s", error)
    return {"error": "The job queue is unavailable."}, 503
