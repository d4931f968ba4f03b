"""An HTTP server on a free port of the loopback interface."""

import socket

from flask import Flask

from coralbot.webhooks.threaded import LOOPBACK, ThreadedServer

__all__ = ["LOOPBACK", "LoopbackServer", "free_port"]


class LoopbackServer(ThreadedServer):
    def __init__(self, app: Flask) -> None:
        super().__init__(app, LOOPBACK, port=0)


def free_port() -> int:
    with socket.create_server((LOOPBACK, 0)) as probe:
        return int(probe.getsockname()[1])
