"""Looking at the page without a browser, and giving it something to show."""

import html
import re
import time

from coralbot.config import load_settings
from coralbot.retraining.gate import Gate
from coralbot.storage.model_registry import ModelKind
from coralbot.training.labels.workflow import Overrides
from coralbot.webhooks.app import create_app
from tests.retraining.bundles import write_candidate

TOKEN = "an-operator-token-for-tests"
PAGES = ["", "outcomes", "repositories", "queue", "suggestions", "models", "survey"]
MARKUP = "<img src=x onerror=alert(1)>"


class PageClient:
    def __init__(self, data):
        self.client = create_app(load_settings(), data).test_client()

    def get(self, page, /, **query):
        return self.client.get(
            f"/status/{page}", query_string=query, headers={"Authorization": f"Bearer {TOKEN}"}
        )

    def read(self, page, status=200, /, **query):
        reply = self.get(page, **query)
        assert reply.status_code == status, reply.text
        return text_of(reply.text)


def text_of(markup):
    inline = re.sub(r"</?(a|b|bdi|code|time)\b[^>]*>", "", markup)
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", inline)).split())


def admit_candidate(stage, network=None):
    """A candidate that needs no training, through the real gate."""
    gate = Gate.of(stage.data, stage.data.tenant(stage.tenant), Overrides(), keep_bundles=3)
    snapshot, bundle = stage.folder / "snapshot.db", stage.folder / "candidate.npz"
    gate.snapshot({ModelKind.REVIEWERS: gate.split(ModelKind.REVIEWERS)}, snapshot)
    return gate.admit(write_candidate(snapshot, bundle, network), int(time.time()))
