"""Signed webhooks."""

import hmac
import json
import uuid
from dataclasses import dataclass, field

import requests

from coralbot.sandbox.github.shapes import Json

DEADLINE_SECONDS = 10


@dataclass(frozen=True)
class Delivery:
    """As on GitHub, sending it again keeps its id."""

    event: str
    payload: Json
    id: uuid.UUID = field(default_factory=uuid.uuid4)

    def send(self, url: str, secret: str) -> requests.Response:
        body = json.dumps(self.payload).encode()
        headers = {
            "Content-Type": "application/json",
            "X-GitHub-Event": self.event,
            "X-GitHub-Delivery": str(self.id),
            "X-Hub-Signature-256": "sha256=" + hmac.digest(secret.encode(), body, "sha256").hex(),
        }
        with requests.Session() as session:
            # A proxy named in the environment cannot reach this machine's loopback.
            session.trust_env = False
            return session.post(url, body, headers=headers, timeout=DEADLINE_SECONDS)
