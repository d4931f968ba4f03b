import json
from pathlib import Path

import pytest

from coralbot.config import SETTINGS_FILE, load_settings
from coralbot.domain import UserError
from coralbot.retraining.schedule import cron_line
from coralbot.storage.model_registry import ModelKind

PILOTS = """
mode: shadow
reviewers: {count: 2, pings: true}
repositories:
  acme/pilot-shop:
    mode: request
    ignore:
  acme/pilot-*:
    mode: comment
    reviewers: {count: 1}
  "*/*-docs":
    reviewers: {count: 5}
    commands: {enabled: false}
  acme/later:
"""


def load(text):
    SETTINGS_FILE.write_text(text)
    return load_settings()


@pytest.mark.parametrize(
    ("name", "mode", "count"),
    [
        ("acme/shop", "shadow", 2),
        ("acme/later", "shadow", 2),
        ("other/acme/pilot-a", "shadow", 2),
        ("Acme/Pilot-A", "comment", 1),
        ("acme/pilot-group/inner", "comment", 1),
        ("acme/pilot-shop", "request", 1),
        ("acme/pilot-docs", "comment", 5),
    ],
)
def test_a_later_entry_wins_unless_it_includes_the_earlier_one(name, mode, count):
    settings = load(PILOTS).for_repository(name).settings
    assert (settings.mode, settings.reviewers.count, settings.reviewers.pings) == (mode, count, True)


def test_check_says_where_each_value_came_from(run, monkeypatch):
    load(PILOTS)
    monkeypatch.setenv("CORALBOT_REVIEWERS__MOST_FILES", "9")
    Path("own.yml").write_text("reviewers: {count: 4}\ncommands: {enabled: true}")
    arguments = ("settings", "check", "--repository", "own.yml", "--for", "acme/pilot-docs")
    assert json.loads(run(*arguments, "--json").stdout)["files"][0]["sources"] == {
        "mode": "repositories: acme/pilot-*",
        "reviewers.count": "own.yml",
        "reviewers.pings": "coralbot.yaml",
        "reviewers.most_files": "CORALBOT_REVIEWERS__MOST_FILES",
        "commands.enabled": "repositories: */*-docs, which overrules own.yml",
    }
    assert "reviewers.count = 4, from own.yml" in run(*arguments).stdout
    assert 'For acme/pilot-shop:\n  mode = "request", from repositories' in run("settings", "check").stdout
    assert "No pattern in repositories matches acme/a." in run("settings", "check", "--for=acme/a").stdout
    assert "full name" in run("settings", "check", "--for=shop", status=1).stderr


def test_a_variable_may_hold_the_entries(monkeypatch):
    monkeypatch.setenv("CORALBOT_REPOSITORIES", '{"acme/*": {"reviewers": {"count": 1}}}')
    assert load("repositories:").for_repository("acme/a").settings.reviewers.count == 1


@pytest.mark.parametrize(
    ("entry", "message"),
    [
        ("pilot-*: {mode: comment}", "must be owner/repository"),
        ("https://example.com/acme/a: {mode: comment}", "must be owner/repository"),
        ("acme/a: request", "each with indented settings"),
        ("acme/a: {mode: loud}", "mode: it must be"),
        ("acme/a: {reviewers: {cuont: 1}}", "Did you mean count"),
        ("acme/a: {training: {threads: 1}}", "training is not a setting"),
        ("acme/a: {labels: {topic_labels: [a]}}", "holds for all repositories"),
    ],
)
def test_a_faulty_entry_is_refused_once_with_its_line(entry, message):
    with pytest.raises(UserError, match=rf"environment:\n  Line 2: .*{message}.*$"):
        load(f"repositories:\n  {entry}\n  acme/a*b: {{}}")


def test_entries_that_conflict_only_where_they_overlap_are_named():
    settings = load("""
        labels: {light_labels: {acme/docs: light}}
        repositories:
          acme/*: {labels: {light_threshold: 0.6}}
          "*/docs": {labels: {in_depth_threshold: 0.5}}
    """)
    with pytest.raises(UserError, match=r"acme/\* and \*/docs conflict for acme/docs"):
        settings.for_repository("acme/docs")


def test_the_label_model_is_trained_if_only_a_pilot_has_labels():
    off = "labels: {enabled: false}\n"
    assert cron_line(load(off), ModelKind.LABELS) == "off"
    assert cron_line(load(off + "repositories: {a/b: {labels: {enabled: true}}}"), ModelKind.LABELS) != "off"
