"""The routes. A request never calls a forge, and is acknowledged only once its jobs are on disk."""

import logging
import re
import threading
import time
from dataclasses import replace

from flask import Flask, abort, request
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from coralbot.config import Settings
from coralbot.domain import Delivery, UserError
from coralbot.forges.github import events as github_events
from coralbot.forges.gitlab import events as gitlab_events
from coralbot.forges.protocol import MalformedWebhook
from coralbot.storage import StorageError
from coralbot.storage.queue import Queue
from coralbot.storage.tenants import DataFolder

log = logging.getLogger(__name__)

# GitLab sends no more than GitHub does.
MAX_BODY_BYTES = github_events.MAX_BODY_BYTES
MAX_NAME_LENGTH = 100


class _Inbox(threading.local):
    """Each thread runs `__init__` anew, and so gets a connection of its own."""

    def __init__(self, data: DataFolder, turn: "threading.Lock") -> None:
        self.queue = Queue.open(data)
        self._turn = turn

    def accept(self, delivery: Delivery) -> ResponseReturnValue:
        if not delivery.events:
            return {"status": "ignored"}
        delivery = replace(delivery, id=_plain(delivery.id), name=_plain(delivery.name))
        # SQLite waits for its own lock by sleeping, which is far slower than waiting for this one.
        with self._turn:
            self.queue.receive(delivery, time.time())
        log.info("[%s] Queued %s.", delivery.id, delivery.name)
        return {"status": "queued"}, 202


def create_app(settings: Settings, data: DataFolder) -> Flask:
    app = Flask(__name__, static_folder=None)
    # Flask cuts a chunked body off at this length without a word; the extra byte gives that away.
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES + 1
    inbox = _Inbox(data, threading.Lock())

    @app.get("/healthz")
    def health() -> ResponseReturnValue:
        inbox.queue.jobs.counts()
        return {"status": "ok"}

    if github := settings.github:

        @app.post("/webhooks/github")
        def github_webhook() -> ResponseReturnValue:
            if not github_events.is_authentic(request.headers, _body(), github):
                abort(401, "The signature does not match the webhook secret.")
            try:
                return inbox.accept(github_events.read_delivery(request.headers, _body()))
            except MalformedWebhook as error:
                abort(400, str(error))

    if gitlab := settings.gitlab:

        @app.post("/webhooks/gitlab")
        def gitlab_webhook() -> ResponseReturnValue:
            if not gitlab_events.is_authentic(request.headers, _body(), gitlab):
                abort(401, "The token or signature does not match the settings.")
            try:
                return inbox.accept(gitlab_events.read_delivery(request.headers, _body()))
            except MalformedWebhook as error:
                # GitLab disables a hook that answers with errors.
                log.warning("Ignored a webhook from GitLab: %s", error)
                return {"status": "ignored", "reason": str(error)}

    app.register_error_handler(HTTPException, _refusal)
    app.register_error_handler(StorageError, _unavailable)
    app.register_error_handler(UserError, _unavailable)
    return app


def _body() -> bytes:
    body = request.get_data()
    if len(body) > MAX_BODY_BYTES:
        abort(413)
    return body


def _plain(name: str) -> str:
    """It goes into logs and onto terminals."""
    return re.sub(r"[^ -~]", "?", name[:MAX_NAME_LENGTH]) or "unnamed"


def _refusal(error: HTTPException) -> ResponseReturnValue:
    if request.endpoint:
        log.warning("Refused a request to %s with %s: %s", request.path, error.code, error.description)
    return {"error": error.description}, error.code or 500


def _unavailable(error: Exception) -> ResponseReturnValue:
    log.error("The job queue is unavailable: %s", error)
    return {"error": "The job queue is unavailable."}, 503
