"""What goes wrong during the soak: the forge's replies, and the bot's processes."""

import json
import random
import socket
import threading
import time
from collections import Counter
from contextlib import suppress

import psutil
from werkzeug import Request, Response

from benchmarks.serving import Bot
from coralbot.domain import ForgeKind

# Of all requests, for each of five faults.
FAULT_SHARE = 0.004
# Of the writes that succeed.
LOST_REPLY_SHARE = 0.08
# Longer than either client waits.
HANG_SECONDS = 35


class Weather:
    """Stands between the bot and a sandbox. Hold `lock` to change the sandbox's state."""

    def __init__(self, forge, seed, hangs, latency):
        self.lock = threading.Lock()
        self.counts = Counter()
        self.is_calm = False
        self._latency, self._in_flight = latency, 0
        self._forge, self._rng, self._hangs = forge, random.Random(seed), hangs
        self._app, forge.app.wsgi_app = forge.app.wsgi_app, self

    def __call__(self, environ, start_response):
        request = Request(environ)
        with self.lock:
            self._in_flight += 1
            self.counts["most at once"] = max(self.counts["most at once"], self._in_flight)
        # It varies, so that jobs overtake each other.
        time.sleep(self._latency * self._rng.uniform(0.5, 1.5))
        with self.lock:
            self._in_flight -= 1
            self.counts["requests"] += 1
            reply = self._refusal()
            is_write = reply is None and request.method != "GET" and not request.path.endswith("graphql")
            reply = reply or Response.from_app(self._app, environ, buffered=True)
            is_page = request.path.endswith("graphql") or reply.data.startswith(b"[")
        if is_write and reply.status_code < 300 and self._strikes("write with no reply", LOST_REPLY_SHARE):
            reply = self._lose(environ)
        elif is_page and self._strikes("truncated page", 2 * FAULT_SHARE):
            reply.data = reply.data[: self._rng.randrange(len(reply.data.rstrip()))]
        return reply(environ, start_response)

    def _strikes(self, fault, share=FAULT_SHARE):
        if strikes := not self.is_calm and self._rng.random() < share:
            self.counts[fault] += 1
        return strikes

    def _refusal(self):
        is_github = self._forge.kind is ForgeKind.GITHUB
        if self._strikes("5xx"):
            return Response("<html>Unavailable</html>", self._rng.choice([500, 502, 503, 504]))
        if self._strikes("429 limit"):
            return _error(429, "Retry later", {"Retry-After": "1"})
        # GitLab's API never answers a limit with 403.
        if is_github and self._strikes("403 limit"):
            return _error(403, "You have exceeded a secondary rate limit.", {"Retry-After": "1"})
        if self._strikes("expired token"):
            if is_github:
                self._forge.access.token_expiries.clear()
            return _error(401, "Bad credentials" if is_github else "Token is expired.")
        return None

    def _lose(self, environ):
        """The client times out, a proxy does, or the connection breaks."""
        if self.counts["of those, until the client timed out"] < self._hangs:
            self.counts["of those, until the client timed out"] += 1
            time.sleep(HANG_SECONDS)
        elif self._rng.random() < 0.5:
            with suppress(OSError):
                environ["werkzeug.socket"].shutdown(socket.SHUT_RDWR)
        return Response("<html>Gateway Timeout</html>", 504)


def _error(status, message, headers=None):
    return Response(json.dumps({"message": message}), status, headers, mimetype="application/json")


class MortalBot(Bot):
    """It kills only the process that it started, and that one's descendants."""

    def __init__(self, folder, environment):
        super().__init__(folder, environment)
        self.kills = Counter()

    def kill(self, role, rng):
        """Says whether there was one. The web server is gunicorn's master or its worker."""
        if role == "everything":
            victims = self.family()
        else:
            found = self.family("run-scheduled" if role == "trainer" else role)
            victims = rng.sample(found, min(len(found), 1))
        for victim in victims:
            with suppress(psutil.NoSuchProcess):
                victim.kill()
        if role == "everything":
            self.stop()
            self.start()
        self.kills[role] += bool(victims)
        return bool(victims)
