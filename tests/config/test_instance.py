from dataclasses import fields

import pytest

from coralbot.cli.label_options import LabelOptions
from coralbot.config import SETTINGS_FILE, LabelSettings, RepoSettings, load_label_settings, load_settings
from coralbot.domain import UserError

SECRET = "hunter2hunter2"
VALID = f"github:\n  app_id: 12\n  private_key_file: app.pem\n  webhook_secret: {SECRET}\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_file_is_read_as_windows_saves_it_too(encoding):
    SETTINGS_FILE.write_text(VALID, encoding, newline="\r\n")
    github = load_settings().github
    assert (github.app_id, github.api_url.host) == (12, "api.github.com")
    assert github.webhook_secret.get_secret_value() == SECRET and SECRET not in repr(github)


def test_a_variable_overrides_one_setting_and_leaves_the_rest(monkeypatch):
    SETTINGS_FILE.write_text(VALID)
    monkeypatch.setenv("CORALBOT_GITHUB__WEBHOOK_SECRET", "1234")
    monkeypatch.setenv("CORALBOT_DATA", "elsewhere")
    github = load_settings().github
    assert (github.app_id, github.webhook_secret.get_secret_value()) == (12, "1234")


@pytest.mark.parametrize("secret", ["0123", "no", "1e3", "2024-01-01"])
def test_a_secret_stays_as_typed(secret):
    SETTINGS_FILE.write_text(VALID.replace(SECRET, secret))
    assert load_settings().github.webhook_secret.get_secret_value() == secret


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (
            "github:\n  app_id: 12\n",
            "Line 1: github.webhook_secret is missing.* CORALBOT_GITHUB__WEBHOOK_SECRET",
        ),
        (f"gitlab:\n  webhook_secret: {SECRET}\n", "gitlab.token is missing"),
        (VALID + "  api_ulr: x\n", r"Line 5: github.api_ulr is not a setting. Did you mean api_url\?"),
        (VALID + "_env_prefix: X\n", "_env_prefix is not a setting"),
        (VALID + "count: 2\n", "Did you mean reviewers.count"),
        (VALID.replace(SECRET, "' '"), "github.webhook_secret: it is blank"),
        (VALID.replace("webhook_secret", "secret"), "github.secret is not a setting"),
        (VALID + "labels: {enabled: no}\nlabels: {}\n", "repeats a name"),
        (VALID + "port: 80\n", "port is not a setting"),
        (VALID + "  api_url: api.github.com\n", "github.api_url: it must be a valid URL"),
        (VALID.replace("12", SECRET), "github.app_id: it must be a valid integer"),
        (VALID.replace("app.pem", "absent.pem"), "cannot be read"),
        (VALID.replace("app.pem", "coralbot.yaml"), "must name the App's private key"),
        (VALID.replace(SECRET, f"*{SECRET}"), "Line 4: This is not valid YAML"),
        (f"github: {{webhook_secret:{SECRET}}}", "is not a setting"),
        (f"github: {SECRET}", "github must hold"),
        (SECRET, "must hold"),
        (VALID + "labels:\n  tag_threshold: 80\n", "labels.tag_threshold: .* less than or equal to 1"),
        (VALID + "labels:\n  allow: bug, docs\n", "labels.allow must be a list"),
        (VALID + "labels:\n  allowlist: []\n", "labels.allowlist is not a setting"),
        (VALID + "labels:\n  light_labels: light\n", "labels.light_labels must hold"),
        (VALID + "labels:\n  light_labels: {shop: light}\n", "owner/repository"),
        (VALID + "labels:\n  light_labels: {a/b: light}\n  light_threshold: 0.7\n", "must be below"),
    ],
)
def test_a_fault_is_named_and_no_value_is_repeated(text, message):
    SETTINGS_FILE.write_text(text)
    with pytest.raises(UserError, match=message) as caught:
        load_settings()
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize("text", ["", "# nothing yet\n", "github:\ngitlab:\nreviewers:\n  # count: 2\n"])
def test_an_empty_file_or_section_leaves_the_defaults_and_no_forge(text):
    SETTINGS_FILE.write_text(text)
    settings = load_settings()
    assert (settings.github, settings.gitlab, settings.policy) == (None, None, RepoSettings())


def test_gitlab_alone_can_be_set_by_variables(monkeypatch):
    for name, value in {"URL": "http://127.0.0.1:1", "TOKEN": SECRET, "WEBHOOK_SECRET": SECRET}.items():
        monkeypatch.setenv(f"CORALBOT_GITLAB__{name}", value)
    monkeypatch.setenv("CORALBOT_MODE", "Shadow")
    settings = load_settings()
    assert (settings.github, settings.gitlab.url.port, settings.policy.mode) == (None, 1, "shadow")


def test_a_key_pasted_in_place_of_its_path_is_not_printed(monkeypatch, pem):
    SETTINGS_FILE.write_text(VALID)
    monkeypatch.setenv("CORALBOT_GITHUB__PRIVATE_KEY_FILE", pem)
    with pytest.raises(UserError, match="private_key_file") as caught:
        load_settings()
    assert pem.splitlines()[1] not in str(caught.value)


@pytest.mark.parametrize("spelling", ["", "''", "null", "~", "false", "Off"])
def test_no_way_of_saying_none_becomes_a_labels_name(spelling):
    SETTINGS_FILE.write_text(f"labels:\n  in_depth_label: {spelling}\n")
    assert load_label_settings().in_depth_label == ""


@pytest.mark.parametrize(
    "name", ["type: run-ci", "kind/skip_changelog", "kind/deploy", "topic: not user facing"]
)
def test_a_label_that_sounds_like_an_order_must_be_allowed_by_name(name):
    assert not LabelSettings().allows(name)
    assert LabelSettings(also_allow=[name]).allows(name)
    assert LabelSettings().allows("area/runtime")


def test_a_name_copied_from_a_web_page_still_matches():
    SETTINGS_FILE.write_text('labels:\n  allow: ["good\u00a0first issue "]\n', "utf-8")
    assert load_label_settings().allows("Good first issue")


def test_a_variable_can_switch_labelling_off_or_hold_a_list(monkeypatch):
    monkeypatch.setenv("CORALBOT_LABELS__ENABLED", "false")
    monkeypatch.setenv("CORALBOT_LABELS__ALLOW", '["area/*"]')
    assert (load_label_settings().enabled, load_label_settings().allow) == (False, ("area/*",))
    monkeypatch.setenv("CORALBOT_LABELS__ALLOW", "area/*")
    with pytest.raises(UserError, match="list"):
        load_label_settings()


def test_training_reads_its_overrides_where_the_apps_key_is_absent():
    labels = "labels:\n  workflow_labels: [easy, Hard]\n  topic_labels: [size/xl]\n  in_depth_label: deep\n"
    SETTINGS_FILE.write_text(VALID.replace("app.pem", "absent.pem") + labels)
    options = dict.fromkeys(field.name for field in fields(LabelOptions))
    overrides = LabelOptions(**options | {"workflow_labels": ("next",), "topic_labels": ("hard",)}).overrides
    assert (overrides.workflow, overrides.topics) == (("next", "easy", "deep"), ("hard", "size/xl"))
