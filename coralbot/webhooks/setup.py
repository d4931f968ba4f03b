"""The pages of `coralbot setup github`, which register at most one App. `serve` has none of them."""

import hmac
import json
import secrets
import threading
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from flask import Flask, Response, abort, make_response, render_template, request, url_for
from flask.typing import ResponseReturnValue
from werkzeug.exceptions import HTTPException

from coralbot.domain import UserError
from coralbot.forges.github.manifest import PURPOSES
from coralbot.forges.github.schemas import NewApp

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; frame-ancestors 'none'",
    "Referrer-Policy": "strict-origin",
    "Cache-Control": "no-store",
}


class ManifestFlow:
    """GitHub's flow for registering an App from a manifest.

    Only the link in the terminal opens the first page, and only that page reveals `state`.
    `next_steps` are the last page's values for starting the bot.
    """

    def __init__(
        self,
        manifest: Mapping[str, Any],
        form_url: str,
        convert: Callable[[str], NewApp],
        save: Callable[[NewApp], list[Path]],
        next_steps: Mapping[str, object],
    ) -> None:
        self._manifest, self._form_url = manifest, form_url
        self._convert, self._save = convert, save
        self._next_steps = next_steps
        self._key, self._state = secrets.token_urlsafe(16), secrets.token_urlsafe(32)
        self._lock, self._has_ended = threading.Lock(), threading.Event()
        self._outcome: tuple[NewApp, list[Path]] | Exception | None = None
        self._used_code: str | None = None
        self.start_path = f"/start/{self._key}"
        self.app = Flask(__name__, static_folder=None)
        self.app.add_url_rule("/start/<key>", "start", self._start)
        self.app.add_url_rule("/registered", "registered", self._registered)
        self.app.register_error_handler(HTTPException, _error_page)
        self.app.after_request(_with_headers)

    def wait(self, seconds: float) -> tuple[NewApp, list[Path]]:
        """Wait until the last page is sent, and return the App and the files with its credentials."""
        self._has_ended.wait(seconds)
        with self._lock:
            if self._outcome is None:
                raise UserError("No App was registered in time. Run this again.")
            if isinstance(self._outcome, Exception):
                raise self._outcome
            return self._outcome

    def _start(self, key: str) -> str:
        self._check_secret(key, self._key)
        self._check_not_ended()
        manifest = {**self._manifest, "redirect_url": url_for("registered", _external=True)}
        return render_template(
            "setup_start.html",
            manifest=manifest,
            manifest_json=json.dumps(manifest),
            action=f"{self._form_url}?state={self._state}",
            purposes=PURPOSES,
        )

    def _registered(self) -> Response:
        with self._lock:
            self._check_secret(request.args.get("state", ""), self._state)
            if isinstance(self._outcome, tuple) and request.args.get("code") == self._used_code:
                return self._last_page(*self._outcome)
            self._check_not_ended()
            try:
                app = self._convert(request.args.get("code") or abort(400, "GitHub sent no code."))
            except UserError as error:
                abort(
                    502, f"{error} Set-up is still waiting: reload this page, or start again from its link."
                )
            try:
                self._outcome, self._used_code = (app, self._save(app)), request.args["code"]
                response = self._last_page(*self._outcome)
            except (UserError, OSError) as error:
                self._outcome = error
                response = make_response(render_template("setup_refused.html", message=error), 500)
        response.call_on_close(self._has_ended.set)
        return response

    def _last_page(self, app: NewApp, files: list[Path]) -> Response:
        hook = self._manifest.get("hook_attributes")
        return make_response(
            render_template("setup_done.html", app=app, files=files, hook=hook, **self._next_steps)
        )

    def _check_secret(self, given: str, expected: str) -> None:
        if not hmac.compare_digest(given.encode(), expected.encode()):
            abort(403, "This link is not from the set-up that is running. Open the one in your terminal.")

    def _check_not_ended(self) -> None:
        if self._outcome is not None:
            abort(410, "Set-up has ended. Your terminal says what comes next.")


def _error_page(error: HTTPException) -> ResponseReturnValue:
    message = "Open the link that is shown in your terminal." if error.code == 404 else error.description
    return render_template("setup_refused.html", message=message), error.code or 500


def _with_headers(response: Response) -> Response:
    response.headers.update(_HEADERS)
    return response
