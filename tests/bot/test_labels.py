import json
import time

import numpy as np
import pytest
from flask import request

from coralbot.bot.dispatch import MAX_DEATHS_WITH_FORECAST
from coralbot.domain import LATEST_TIME
from coralbot.domain.labels import Forecast
from coralbot.forges.hosts import connect
from coralbot.models.bundles import FORMAT
from coralbot.storage.model_registry import ModelKind
from coralbot.training.labels.examples import requests_from
from tests.bot.scenes import comment, instance, labels, opened, restart, writes

IN_DEPTH = "review/in-depth"
BOTH = ["area/auth", IN_DEPTH]


@pytest.fixture(autouse=True)
def history(stage):
    stage.load_history()


def labelling(stage):
    return json.loads(stage.status("--json"))["tenants"][0]["labels"]


def die_after(stage, monkeypatch, write):
    """The worker ends as soon as this write has reached the forge."""
    forge = forge_class(stage)
    real = getattr(forge, write)

    def write_and_die(*arguments):
        monkeypatch.setattr(forge, write, real)
        real(*arguments)
        raise SystemExit

    monkeypatch.setattr(forge, write, write_and_die)


def test_a_new_pull_request_gets_a_forecast_and_labels_that_are_never_learned_from(stage, model):
    pull = opened(stage)
    assert labels(pull) == BOTH
    assert "**Suggested reviewers**" in comment(stage, pull)
    assert "- `area/auth` (95%)\n- `bug` (60%)\n\n**Review effort**\n\nExpect" in comment(stage, pull)

    stage.forge.label(pull, "dev-3", "bug")
    stage.settle()
    (example,) = requests_from(stage.graph.changes()[-1:], LATEST_TIME, frozenset())
    assert (example.tags, list(example.bot_tags)) == (("bug",), BOTH)


def test_redelivery_and_drifting_figures_write_nothing(stage, model):
    pull = opened(stage)
    before = writes(stage)
    model.answer = Forecast((("area/auth", 0.91), ("bug", 0.64)), 0.72)
    stage.forge.outbox += stage.sent
    stage.forge.push(pull, pull.files)
    stage.settle()
    assert writes(stage) == before


def test_a_forecast_is_posted_with_nobody_to_name(stage, model):
    stage.repo.collaborators.clear()
    body = comment(stage, opened(stage))
    assert "`area/auth`" in body and "reviewers**" not in body


def test_a_label_removed_while_the_worker_lay_dead_stays_off(stage, model, monkeypatch):
    die_after(stage, monkeypatch, "add_labels")
    pull = stage.open_pull()
    with pytest.raises(SystemExit):
        stage.settle()
    stage.forge.unlabel(pull, "dev-3", "area/auth")
    restart(stage)
    stage.settle()
    assert labels(pull) == [IN_DEPTH] and len(stage.bot_comments(pull)) == 1


def test_a_worker_that_dies_after_creating_its_label_still_creates_it_once(stage, model, monkeypatch):
    die_after(stage, monkeypatch, "create_label")
    pull = stage.open_pull()
    with pytest.raises(SystemExit):
        stage.settle()
    restart(stage)
    stage.settle()
    assert labels(pull) == BOTH

    stage.forge.delete_label(stage.repo, IN_DEPTH)
    assert labels(opened(stage, 1001)) == ["area/auth"]


def test_an_archived_label_is_not_applied(stage, model):
    stage.forge.create_label(stage.repo, IN_DEPTH)
    for name in BOTH:
        stage.repo.find_label(name).archived_at = 1
    assert labels(opened(stage)) == [] and stage.jobs.counts().pending == 0


def test_a_label_is_found_on_a_later_page_and_in_other_letter_case(stage, model):
    stage.repo.labels.clear()
    for name in [*(f"release {number}" for number in range(120)), "Area/Auth"]:
        stage.forge.create_label(stage.repo, name)
    pull = opened(stage)
    assert labels(pull) == ["Area/Auth", IN_DEPTH] and "`bug`" not in comment(stage, pull)


@pytest.mark.parametrize("is_reading", [True, False], ids=["reading", "writing"])
def test_a_forge_error_on_labels_leaves_the_comment_and_is_retried(stage, model, is_reading):
    pull = stage.open_pull()
    stage.tamper = lambda reply: (
        (request.path.endswith("/labels") if is_reading else pull.labels) and ({}, 502)
    )
    stage.settle()
    assert "**Suggested reviewers**" in comment(stage, pull) and stage.jobs.counts().pending == 1

    stage.tamper = lambda reply: None
    stage.wait_out(120)
    assert labels(pull) == BOTH and "`area/auth`" in comment(stage, pull)
    assert [each.name for each in instance(stage).added_labels.of_tenant(stage.tenant)] == BOTH


def test_a_failing_model_leaves_the_comment_and_shows_in_status_until_it_works(stage, model):
    model.answer = RuntimeError("bad input shape")
    pull = opened(stage)
    assert "**Suggested reviewers**" in comment(stage, pull) and labels(pull) == []
    assert "the latest forecast failed: RuntimeError: bad input shape" in stage.status()

    model.answer = None
    opened(stage, 1001)
    assert labelling(stage)["last_failure"] is None


def test_a_job_that_keeps_killing_the_worker_goes_on_without_the_model(stage, model):
    pull = stage.open_pull()
    stage.forge.deliver(stage.webhook_url)
    stage.jobs.fail(stage.jobs.claim(time.time()), "an earlier, ordinary failure", retry_at=0)
    for _ in range(MAX_DEATHS_WITH_FORECAST):
        stage.jobs.claim(time.time())
    stage.settle()
    assert "Review effort" not in comment(stage, pull) and labels(pull) == []


def test_the_off_switch_stops_forecasts_and_labels(stage, model):
    restart(stage, "labels: {enabled: false}")
    pull = opened(stage)
    assert "Review effort" not in comment(stage, pull) and labels(pull) == []
    assert "labelling is off: the setting labels.enabled is false" in stage.status()


def test_status_proposes_the_tags_that_the_allowlist_lacks_and_no_workflow_label(stage, model):
    restart(stage, "labels: {allow: [area/search], workflow_labels: [BUG]}")
    pull = opened(stage)
    assert labels(pull) == [IN_DEPTH] and "`bug`" not in comment(stage, pull)
    assert (labelling(stage)["allowed"], labelling(stage)["proposed"]) == (["area/search"], ["area/auth"])
    assert "1 of 2 on the allowlist" in stage.status()


def write_beaten_bundle(path):
    manifest = {"tags": ["bug"], "off": dict.fromkeys(["tags", "necessity"], "it did not beat guessing")}
    np.savez(path, format=FORMAT, manifest=np.frombuffer(json.dumps(manifest).encode(), np.uint8))


@pytest.mark.parametrize(
    ("write_bundle", "reason"),
    [
        (None, "no model is trained yet"),
        (write_beaten_bundle, "it did not beat guessing"),
        (lambda path: path.write_bytes(b"PK"), "Cannot read the model"),
    ],
)
def test_with_no_usable_model_there_are_reviewers_alone_and_status_says_why(stage, write_bundle, reason):
    stage.forge.create_label(stage.repo, "bug")
    if write_bundle:
        tenant = stage.data.tenant(stage.tenant)
        tenant.bundles.mkdir(exist_ok=True)
        write_bundle(tenant.bundles / "labels.npz")
        tenant.promote(tenant.bundles / "labels.npz", 0, ModelKind.LABELS)
    pull = opened(stage)

    assert len(writes(stage)) == 1 and comment(stage, pull).endswith("</sub>")
    assert f"labelling is off: {reason}" in stage.status()
    assert reason in labelling(stage)["off"]["necessity"]


def forge_class(stage):
    return type(connect(stage.settings)[stage.forge.kind].forge(stage.tenant))


def test_a_label_that_the_forge_withheld_is_not_recorded_or_reported(stage, model, monkeypatch):
    real = forge_class(stage).add_labels
    monkeypatch.setattr(
        forge_class(stage),
        "add_labels",
        lambda forge, pull, names: real(forge, pull, [name for name in names if name != "area/auth"]),
    )
    pull = opened(stage)
    assert labels(pull) == [IN_DEPTH]
    assert [each.name for each in instance(stage).added_labels.of_tenant(stage.tenant)] == [IN_DEPTH]
    repo_key = stage.graph.changes()[-1].repo.key
    actions = [act for each in instance(stage).decisions.about(repo_key, pull.number) for act in each.actions]
    assert [act for act in actions if act.startswith("added")] == [f"added {IN_DEPTH}"]


def test_a_label_that_may_not_be_created_is_asked_for_once(stage, model, monkeypatch):
    asked = []
    monkeypatch.setattr(
        forge_class(stage), "create_label", lambda forge, repo, label: bool(asked.append(label))
    )
    pull = opened(stage)
    stage.forge.push(pull, pull.files)
    restart(stage)
    assert labels(opened(stage, 1001)) == labels(pull) == ["area/auth"]
    assert len(asked) == 1 and stage.jobs.counts().pending == stage.jobs.counts().failed == 0
