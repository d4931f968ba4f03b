"""Signing in to the status pages. The token is sent once, and the browser keeps a random session id."""

import re
import secrets
import threading
from urllib.parse import urlencode

from cachetools import TTLCache
from flask import redirect, request
from flask.typing import ResponseReturnValue
from pydantic import SecretStr

from coralbot.domain import HOUR
from coralbot.webhooks.operator import is_operator, is_token
from coralbot.webhooks.status_page.rendering import render

COOKIE = "coralbot_status"
SESSION_SECONDS = 12 * HOUR
MAX_SESSIONS = 100
MAX_FORM_BYTES = 16_384

_PAGE = re.compile(r"[a-z]*(\?[\w%&=+.~-]*)?", re.ASCII)
_KEPT_ARGUMENTS = ("repo", "number", "url", "tenant", "show", "q", "page", "before")


class SignIn:
    """The sessions of signed-in browsers. They are kept in memory, so a restart ends them all."""

    def __init__(self, token: SecretStr) -> None:
        self._token = token
        self._sessions: TTLCache[str, bool] = TTLCache(MAX_SESSIONS, SESSION_SECONDS)
        self._lock = threading.Lock()

    def challenge(self) -> ResponseReturnValue | None:
        """Return the sign-in form, or None if the request is authenticated."""
        with self._lock:
            if request.cookies.get(COOKIE) in self._sessions or is_operator(self._token):
                return None
        query = urlencode({name: request.args[name] for name in _KEPT_ARGUMENTS if name in request.args})
        return _form(request.path.rpartition("/")[2] + (query and f"?{query}"), is_refused=False)

    def sign_in(self) -> ResponseReturnValue:
        if request.method != "POST":
            return redirect("./")
        request.max_content_length = MAX_FORM_BYTES
        next_page = request.form.get("next", "")
        next_page = next_page if _PAGE.fullmatch(next_page) else ""
        if not is_token(request.form.get("token", "").strip(), self._token):
            return _form(next_page, is_refused=True)
        session = secrets.token_urlsafe()
        with self._lock:
            self._sessions[session] = True
        response = redirect(f"./{next_page}", 303)
        # Only the browser knows the path and scheme in front of a proxy. Given no path, it takes this one.
        is_secure = (request.origin or request.url).startswith("https:")
        response.set_cookie(COOKIE, session, path=None, secure=is_secure, httponly=True, samesite="Lax")
        return response

    def sign_out(self) -> ResponseReturnValue:
        with self._lock:
            self._sessions.pop(request.cookies.get(COOKIE, ""), None)
        return redirect("./?signed-out", 303)


def _form(next_page: str, is_refused: bool) -> ResponseReturnValue:
    has_signed_out = "signed-out" in request.args
    page = render("sign_in", next_page=next_page, is_refused=is_refused, has_signed_out=has_signed_out)
    return page, 401, {"WWW-Authenticate": "Bearer"}
