"""A short-lived web server in a thread, for setup and the sandbox."""

import socket
import threading
from typing import Self

from flask import Flask
from werkzeug.serving import WSGIRequestHandler, make_server

LOOPBACK = "127.0.0.1"


class _QuietHandler(WSGIRequestHandler):
    def log(self, type: str, message: str, *args: object) -> None:
        """Log nothing, since a request's URL can hold a one-time code."""


class ThreadedServer:
    """Serves an app for the length of a `with` block. `url` is its address on this machine."""

    def __init__(self, app: Flask, host: str = LOOPBACK, port: int = 0) -> None:
        self.app = app
        # The socket is bound here, since Werkzeug exits the process if the port is taken.
        with socket.create_server((host, port)) as bound:
            self._server = make_server(
                host, port, app, threaded=True, request_handler=_QuietHandler, fd=bound.fileno()
            )
        self.url = f"http://{LOOPBACK}:{self._server.port}"

    def __enter__(self) -> Self:
        threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._server.shutdown()


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
