"""The Flask app. A webhook's request never calls a forge, and is answered once its jobs are on disk."""

import logging
import re
import threading
import time
from collections.abc import Callable
from dataclasses import replace
from functools import partial

from flask import Flask, abort, render_template, request
from flask.typing import ResponseReturnValue
from structlog.contextvars import bound_contextvars
from werkzeug.exceptions import HTTPException

from coralbot.bot.outsiders import OutsiderWebhooks
from coralbot.config import Settings
from coralbot.domain import Delivery, ForgeKind, UserError
from coralbot.forges.errors import MalformedWebhook
from coralbot.forges.github import events as github_events
from coralbot.forges.gitlab import events as gitlab_events
from coralbot.operations.status import why_not_working
from coralbot.storage import StorageError
from coralbot.storage.damage import file_id
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.webhooks.metrics import add_metrics
from coralbot.webhooks.signatures import SignatureLog

log = logging.getLogger(__name__)

# GitLab sends no more than GitHub does.
MAX_BODY_BYTES = github_events.MAX_BODY_BYTES
MAX_NAME_LENGTH = 100


class _Inbox(threading.local):
    """Stores deliveries in the queue. Each thread opens a connection of its own on first use."""

    def __init__(
        self,
        data: DataFolder,
        lock: "threading.Lock",
        waiting: dict[int, Delivery],
        outsiders: OutsiderWebhooks,
        clock: Callable[[], float],
    ) -> None:
        self._clock = clock
        self._outsiders = outsiders
        self._data = data
        self._commit_lock = lock
        self._waiting = waiting
        self._queue: Queue | None = None
        self._file: int | None = None

    @property
    def queue(self) -> Queue:
        """The connection, which is opened again if queue.db was deleted or replaced."""
        file = file_id(self._data.queue_path)
        if self._queue is None or file is None or file != self._file:
            self._queue, self._file = Queue.open(self._data), file
        return self._queue

    def accept(self, delivery: Delivery) -> ResponseReturnValue:
        delivery = replace(delivery, id=_sanitized(delivery.id), name=_sanitized(delivery.name))
        with bound_contextvars(delivery=delivery.id):
            if not delivery.events:
                log.info("Ignored %s.", delivery.name)
                return {"status": "ignored"}
            if not self._outsiders.admit(delivery, self._clock()):
                log.info("Left %s to the sweep, as its sender has caused many events.", delivery.name)
                return {"status": "ignored"}
            try:
                self._commit(delivery)
            except (StorageError, UserError) as error:
                return _unavailable(error)
            log.info("Queued %s.", delivery.name)
        return {"status": "queued"}, 202

    def _commit(self, delivery: Delivery) -> None:
        """Commit every waiting delivery at once, since one fsync for each falls behind on a slow disk."""
        thread = threading.get_ident()
        self._waiting[thread] = delivery
        # SQLite waits for its own lock by sleeping, which is far slower than waiting for this one.
        with self._commit_lock:
            if thread not in self._waiting:
                return
            batch = self._waiting.copy()
            # If this fails, each other thread tries again when it gets the lock.
            del self._waiting[thread]
            with (queue := self.queue).atomically():
                for each in batch.values():
                    queue.receive(each, self._clock())
            for committed in batch.keys() - {thread}:
                del self._waiting[committed]


def create_app(settings: Settings, data: DataFolder, clock: Callable[[], float] = time.time) -> Flask:
    """Return the app with the routes that the settings turn on."""
    app = Flask(__name__, static_folder=None)
    # Flask silently truncates a chunked body at this length; the extra byte reveals that.
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY_BYTES + 1
    inbox, signatures = _Inbox(data, threading.Lock(), {}, OutsiderWebhooks(), clock), SignatureLog()

    @app.get("/healthz")
    def health() -> ResponseReturnValue:
        if stoppage := why_not_working(data, inbox.queue, time.time()):
            return {"status": "failing", "error": stoppage.cause, "fix": stoppage.fix}, 503
        return {"status": "paused" if inbox.queue.is_paused() else "ok"}

    _add_webhooks(app, settings, inbox, signatures)
    if token := settings.operations.token:
        # Imported here, since it loads the models' code, which a server with no token never needs.
        from coralbot.webhooks import status_page

        add_metrics(app, token, data, lambda: inbox.queue)
        app.register_blueprint(status_page.blueprint(token, settings, data, signatures))
    app.register_error_handler(HTTPException, partial(_error_response, has_status_page=bool(token)))
    app.register_error_handler(StorageError, _unavailable)
    app.register_error_handler(UserError, _unavailable)
    return app


def _add_webhooks(app: Flask, settings: Settings, inbox: _Inbox, signatures: SignatureLog) -> None:
    def require(is_authentic: bool, forge: ForgeKind, message: str) -> None:
        # A scanner's request names no event, and says nothing of the forge's secret.
        if f"X-{forge}-Event" in request.headers:
            signatures.record(forge, is_authentic, time.time())
        if not is_authentic:
            abort(401, message)

    if (github := settings.github) and github.takes_webhooks:

        @app.post("/webhooks/github")
        def github_webhook() -> ResponseReturnValue:
            is_authentic = github_events.is_authentic(request.headers, _body(), github)
            require(is_authentic, ForgeKind.GITHUB, "The signature does not match the webhook secret.")
            try:
                return inbox.accept(github_events.read_delivery(request.headers, _body()))
            except MalformedWebhook as error:
                abort(400, str(error))

    if (gitlab := settings.gitlab) and gitlab.takes_webhooks:

        @app.post("/webhooks/gitlab")
        def gitlab_webhook() -> ResponseReturnValue:
            is_authentic = gitlab_events.is_authentic(request.headers, _body(), gitlab)
            require(is_authentic, ForgeKind.GITLAB, "The token or signature does not match the settings.")
            # It never fails, since GitLab disables a hook that answers with errors.
            return inbox.accept(gitlab_events.read_delivery(request.headers, _body()))


def _body() -> bytes:
    body = request.get_data()
    if len(body) > MAX_BODY_BYTES:
        abort(413)
    return body


def _sanitized(name: str) -> str:
    """Return a short, printable ASCII form of a name, which is safe in logs and terminals."""
    return re.sub(r"[^ -~]", "?", name[:MAX_NAME_LENGTH]) or "unnamed"


def _error_response(error: HTTPException, has_status_page: bool) -> ResponseReturnValue:
    if error.code == 404 and "text/html" in request.accept_mimetypes.values():
        root = "./" + "../" * (request.path.count("/") - 1)
        return render_template("not_found.html", has_status_page=has_status_page, root=root), 404
    if request.endpoint:
        log.warning("Refused a request to %s with %s: %s", request.path, error.code, error.description)
    return {"error": error.description}, error.code or 500


def _unavailable(error: Exception) -> ResponseReturnValue:
    log.error("The job queue is unavailable: %s", error)
    return {"error": "The job queue is unavailable.", "fix": "Run `coralbot doctor`."}, 503
