"""Who may see the page. The token is sent once, in a form, and the browser keeps a random ticket."""

import re
import secrets
import threading
from urllib.parse import urlencode

from cachetools import TTLCache
from flask import redirect, request
from flask.typing import ResponseReturnValue
from pydantic import SecretStr

from coralbot.webhooks.operator import is_operator, is_token
from coralbot.webhooks.status_page.rendering import render

COOKIE = "coralbot_status"
SIGNED_IN_SECONDS = 12 * 3_600
MAX_BROWSERS = 100
MAX_FORM_BYTES = 16_384

_PAGE = re.compile(r"[a-z]*(\?[\w%&=+.~-]*)?", re.ASCII)
_KEPT_ARGUMENTS = ("repo", "number", "tenant", "show")


class SignIn:
    """Tickets are held in memory: signing out really ends one, and a restart ends them all."""

    def __init__(self, token: SecretStr) -> None:
        self._token = token
        self._tickets: TTLCache[str, bool] = TTLCache(MAX_BROWSERS, SIGNED_IN_SECONDS)
        self._lock = threading.Lock()

    def challenge(self) -> ResponseReturnValue | None:
        """The sign-in form, unless the request may pass."""
        with self._lock:
            if request.cookies.get(COOKIE) in self._tickets or is_operator(self._token):
                return None
        query = urlencode({name: request.args[name] for name in _KEPT_ARGUMENTS if name in request.args})
        return _form(request.path.rpartition("/")[2] + (query and f"?{query}"), is_refused=False)

    def sign_in(self) -> ResponseReturnValue:
        if request.method != "POST":
            return redirect("./")
        request.max_content_length = MAX_FORM_BYTES
        wanted = request.form.get("next", "")
        wanted = wanted if _PAGE.fullmatch(wanted) else ""
        if not is_token(request.form.get("token", "").strip(), self._token):
            return _form(wanted, is_refused=True)
        ticket = secrets.token_urlsafe()
        with self._lock:
            self._tickets[ticket] = True
        response = redirect(f"./{wanted}", 303)
        # Only the browser knows the path and scheme in front of a proxy. Given no path, it takes this one.
        is_secure = (request.origin or request.url).startswith("https:")
        response.set_cookie(COOKIE, ticket, path=None, secure=is_secure, httponly=True, samesite="Lax")
        return response

    def sign_out(self) -> ResponseReturnValue:
        with self._lock:
            self._tickets.pop(request.cookies.get(COOKIE, ""), None)
        return redirect("./", 303)


def _form(wanted: str, is_refused: bool) -> ResponseReturnValue:
    return render("sign_in", wanted=wanted, is_refused=is_refused), 401, {"WWW-Authenticate": "Bearer"}
