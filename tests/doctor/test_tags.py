"""The doctor and the status page list the tags that are predicted well, and their lines can be pasted."""

import html
import json
import re

import pytest

from coralbot.config import SETTINGS_FILE
from coralbot.domain import ForgeKind
from coralbot.domain.labels import Forecast
from coralbot.exporters.bundle import write_label_bundle
from coralbot.models.labels.labeller import Labeller
from coralbot.models.labels.manifest import THRESHOLDS, LabelManifest
from coralbot.storage.model_registry import ModelKind
from tests.bot.scenes import labels, opened, restart
from tests.stage import only_on
from tests.webhooks.status_page.client import MARKUP, TOKEN, PageClient

pytestmark = only_on(ForgeKind.GITHUB)

GOOD = ["Tests", "📝 Docs", MARKUP, 'a"]\\ #b: {c}', "null", "x\x7f\x1b[2J"]
LEFT_OUT = {"Wallet": (10, 7), "P2P": (4, 4), "auto-merge": (20, 20), "*": (20, 20), "GUI": (0, 0)}
COUNTS = dict.fromkeys([*GOOD, "bug"], (20, 18)) | LEFT_OUT


def serve(stage, counts):
    """Serve a model with these held-out counts at 0.8, and with none that is right below."""
    held_out = {tag: [at_80 if x >= 0.8 else (99, 0) for x in THRESHOLDS] for tag, at_80 in counts.items()}
    tenant = stage.data.tenant(stage.tenant)
    tenant.bundles.mkdir(exist_ok=True)
    manifest = LabelManifest(list(COUNTS), {}, held_out=held_out)
    write_label_bundle(manifest, None, tenant.bundles / "labels.npz")
    tenant.promote(tenant.bundles / "labels.npz", 0, ModelKind.LABELS)


@pytest.fixture
def doctor(stage, run, monkeypatch):
    monkeypatch.setenv("CORALBOT_OPERATIONS__TOKEN", TOKEN)
    monkeypatch.setattr(Labeller, "forecast", lambda *_: Forecast(tuple((tag, 0.9) for tag in COUNTS)))
    for name in COUNTS:
        stage.forge.create_label(stage.repo, name)
    return lambda *options: run("doctor", f"--data={stage.data.root}", *options, status=1).stdout


def finding(doctor):
    return next(each for each in json.loads(doctor("--json"))["checks"] if each["check"] == "tags")


@pytest.mark.parametrize("source", ["doctor", "page"])
def test_pasting_the_lines_switches_on_the_tags_that_are_predicted_well(stage, doctor, source):
    serve(stage, COUNTS)
    assert labels(opened(stage, 1)) == ["bug"]
    assert "`coralbot doctor` gives the lines" in stage.status()
    if source == "doctor":
        printed = doctor()
        assert "'Tests': 90% right (18 of 20), not on the allowlist" in printed and "Wallet" not in printed
        lines = re.search(r"^labels:\n.*", printed, re.MULTILINE)[0]
    else:
        page = PageClient(stage.data)
        assert "Wallet Often wrong Off 7 of 10 70% P2P Too few to tell Off 4 of 4" in page.read("models")
        assert MARKUP not in page.get("models").text
        lines = html.unescape(re.search(r"<pre>(.*?)</pre>", page.get("models").text, re.DOTALL)[1])

    restart(stage, lines)
    assert labels(opened(stage, 2)) == [*GOOD, "bug"]
    assert finding(doctor)["status"] == "ok" and "<pre>" not in PageClient(stage.data).get("models").text


def test_the_lines_keep_what_is_allowed_and_follow_the_threshold_and_a_rename(stage, doctor):
    serve(stage, {"Tests": (20, 18)})
    opened(stage, 1)
    SETTINGS_FILE.write_text("labels: {also_allow: [team/*]}")
    stage.repo.find_label("Tests").name = "Testing"
    opened(stage, 2)
    assert finding(doctor)["lines"] == 'labels:\n  also_allow: ["team/*", "Testing"]'

    SETTINGS_FILE.write_text("labels: {tag_threshold: 0.79}")
    assert (finding(doctor)["status"], finding(doctor)["lines"]) == ("ok", None)


def test_a_model_with_no_counts_recommends_nothing(stage, doctor):
    serve(stage, {})
    assert finding(doctor)["status"] == "skip" and "Precision" not in PageClient(stage.data).read("models")
