import hmac
import http.client
import socket
from contextlib import closing, suppress

from coralbot.domain import ForgeKind
from coralbot.webhooks.threaded import LOOPBACK, free_port
from tests.limits.capped import CORALBOT, start
from tests.stage import eventually, only_on

MEBIBYTE = b" " * 2**20


def is_listening(port):
    with socket.socket() as probe:
        return probe.connect_ex((LOOPBACK, port)) == 0


def post(port, body, headers):
    """The server may answer and hang up before it has been sent everything."""
    with closing(http.client.HTTPConnection(LOOPBACK, port, timeout=120)) as connection:
        with suppress(ConnectionError):
            connection.request("POST", "/webhooks/github", body, headers)
        return connection.getresponse().status


@only_on(ForgeKind.GITHUB)
def test_gunicorn_refuses_what_is_past_a_limit_and_goes_on_serving(stage):
    port = free_port()
    stage.open_pull()
    (sound,) = stage.forge.outbox
    nested = b'{"deep": ' + b"[" * 20_000_000
    signature = "sha256=" + hmac.digest(stage.forge.webhook_secret.encode(), nested, "sha256").hex()
    with start(CORALBOT, "web", f"--port={port}", f"--data={stage.data.root}") as server:
        try:
            eventually(lambda: is_listening(port) or server.poll() is not None)
            assert post(port, b"", sound.headers | {"Content-Length": str(10**10)}) == 413
            assert post(port, (MEBIBYTE for _ in range(2_000)), sound.headers) == 413
            assert post(port, nested, sound.headers | {"X-Hub-Signature-256": signature}) == 400
            assert post(port, b"", sound.headers | {"X-Long": "a" * 10_000}) == 431
            assert stage.jobs.counts().pending == 0
            assert post(port, sound.body, sound.headers) == 202
        finally:
            server.terminate()
