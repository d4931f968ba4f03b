"""Serving a Flask app on this machine alone."""

import socket
import threading
from typing import Self

from flask import Flask
from werkzeug.serving import WSGIRequestHandler, make_server

LOOPBACK = "127.0.0.1"


class _QuietHandler(WSGIRequestHandler):
    def log_request(self, code: int | str = "-", size: int | str = "-") -> None:
        """Keeps the access log out of the demo's output."""


class LoopbackServer:
    """Answers on a free port, from a thread, for the length of a `with` block."""

    def __init__(self, app: Flask) -> None:
        self.app = app
        self._server = make_server(LOOPBACK, 0, app, threaded=True, request_handler=_QuietHandler)
        self.url = f"http://{LOOPBACK}:{self._server.port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.shutdown()


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
