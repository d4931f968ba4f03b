"""`coralbot setup gitlab`."""

import json
import time
from pathlib import Path

import pytest
from click.testing import CliRunner

from coralbot.bot.worker import Worker
from coralbot.cli import main
from coralbot.config import SETTINGS_FILE, load_settings
from coralbot.forges.hosts import connect
from coralbot.sandbox.gitlab.hooks_api import Hook
from coralbot.sandbox.gitlab.sandbox import GitLabSandbox
from coralbot.sandbox.playback import put_history
from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from coralbot.webhooks.app import create_app
from coralbot.webhooks.threaded import LOOPBACK, ThreadedServer, free_port
from tests.stage import AUTH_FILES

PUBLIC = "--public-url=https://bot.example.com/"
AS_OWNER = "--admin-token-file=owner.txt"
PROJECTS = ["example/shop", "example/web/app"]


@pytest.fixture
def gitlab(clean_settings):
    with GitLabSandbox() as gitlab:
        for name in PROJECTS:
            gitlab.add_repo(name, [])
        gitlab.add_repo("example/old", []).is_archived = True
        Path("bot.txt").write_text(f"{gitlab.bot_token}\r\n", "utf-8-sig")
        Path("owner.txt").write_text(gitlab.owner_token)
        yield gitlab


@pytest.fixture
def set_up(gitlab, run):
    first = ["setup", "gitlab", f"--url={gitlab.site_url}", "--token-file=bot.txt"]
    return lambda *options, status=0: run(*first, *options, status=status)


def places(gitlab):
    return [hook.place for hook in gitlab.hooks.all]


@pytest.mark.parametrize(
    ("is_free", "hooked"), [(False, ["example"]), (True, PROJECTS)], ids=["paid", "free"]
)
def test_its_hooks_and_settings_lead_to_a_comment(gitlab, set_up, tmp_path, is_free, hooked):
    gitlab.is_free_tier, port = is_free, free_port()
    put_history(gitlab, generate_history(count=20, end=int(time.time())))
    said = set_up("example/shop", "example", f"--public-url=http://{LOOPBACK}:{port}", AS_OWNER).output
    assert places(gitlab) == hooked and "glpat-" not in said
    assert (
        gitlab.owner_token not in SETTINGS_FILE.read_text() and SETTINGS_FILE.stat().st_mode & 0o777 == 0o600
    )

    settings, data = load_settings(), DataFolder(tmp_path / "data")
    pull = gitlab.open_pull(gitlab.state.repos["example/shop"], 1000, "dev-2", "Tidy", "", AUTH_FILES)
    with ThreadedServer(create_app(settings, data), port=port):
        gitlab.hooks.send_webhooks()
    worker = Worker(data, settings, connect(settings))
    while not pull.comments and worker.run_next():
        pass
    assert gitlab.hooks.all[0].statuses == [202] and "Suggested reviewers" in pull.comments[0].body


def test_running_it_again_repairs_and_moves_the_same_hooks(gitlab, set_up, run):
    set_up(PUBLIC, AS_OWNER)
    saved, (first, second) = SETTINGS_FILE.read_bytes(), gitlab.hooks.all
    first.fields |= {"note_events": False, "token": "stale"}
    second.fields |= {"name": "coralbot (staging)", "url": "https://staging.example.com/webhooks/gitlab"}
    theirs = dict(second.fields)

    again = run("setup", "gitlab", "--public-url=new.example.com/webhooks/gitlab", AS_OWNER, "--json")
    assert [each["outcome"] for each in json.loads(again.stdout)["hooks"]] == ["updated", "created"]
    assert first.fields["url"] == "https://new.example.com/webhooks/gitlab" and first.fields["note_events"]
    assert first.fields["token"] == load_settings().gitlab.webhook_secret.get_secret_value()
    assert SETTINGS_FILE.read_bytes() == saved and second.fields == theirs


def test_a_project_that_cannot_be_hooked_does_not_stop_the_others(gitlab, set_up):
    gitlab.roles[gitlab.state.repos["example/web/app"], gitlab.state.bot] = 40
    said = set_up(f"{gitlab.site_url}/groups/example/-/issues", PUBLIC, status=1).stderr
    assert places(gitlab) == ["example/web/app"] and "example/shop: the token is not a Maintainer's" in said


@pytest.mark.parametrize(
    ("public_url", "command", "port"),
    [
        ("http://127.0.0.1:8123", "coralbot serve --port 8123", 8123),
        ("http://localhost:8000", "coralbot serve", 8000),
        ("https://bot.example.com:8443", "coralbot serve", 8000),
    ],
)
def test_the_next_steps_name_the_port_that_the_hooks_lead_to(set_up, public_url, command, port):
    said = set_up(f"--public-url={public_url}", AS_OWNER).stdout
    assert f"`{command}`" in said and f"http://127.0.0.1:{port}/status/" in said


def test_a_subgroup_gets_project_hooks_when_asked(gitlab, set_up):
    set_up("example/web", PUBLIC, AS_OWNER, "--project-hooks")
    assert places(gitlab) == ["example/web/app"]


def test_with_no_public_url_it_polls_until_it_is_given_one(gitlab, set_up, tmp_path):
    def status_of_a_delivery():
        app = create_app(load_settings(), DataFolder(tmp_path / "data"))
        return app.test_client().post("/webhooks/gitlab", headers={"X-Gitlab-Token": ""}).status_code

    set_up()
    assert (places(gitlab), status_of_a_delivery(), load_settings().watching.sweep_seconds) == ([], 404, 60)
    set_up(PUBLIC, AS_OWNER)
    assert (places(gitlab), status_of_a_delivery()) == (PROJECTS, 401)


def test_a_token_in_a_variable_is_not_copied_to_the_file(gitlab, run, monkeypatch):
    monkeypatch.setenv("CORALBOT_GITLAB__TOKEN", gitlab.bot_token)
    run("setup", "gitlab", f"--url={gitlab.site_url}")
    assert gitlab.bot_token not in SETTINGS_FILE.read_text() and load_settings().gitlab.polling


def test_a_stored_token_never_goes_to_another_address(gitlab, set_up, run):
    set_up()
    saved = SETTINGS_FILE.read_bytes()
    assert "gitlab.url is already set" in run("setup", "gitlab", f"--url={gitlab.url}/other", status=1).output
    assert "gitlab.token is already set" in set_up("--token-file=owner.txt", status=1).output
    assert SETTINGS_FILE.read_bytes() == saved


def test_what_would_not_work_is_refused_and_not_saved(gitlab, set_up):
    assert "no group or project called example/shpo" in set_up("example/shpo", PUBLIC, status=1).output
    assert "by its path" in set_up("../users", PUBLIC, status=1).output
    assert "need --public-url" in set_up("example", status=1).output
    for token, complaint in ((gitlab.token, "scope api"), ("glpat-wrong", "401"), ("two words", "no spaces")):
        Path("bot.txt").write_text(token)
        said = set_up(status=1).output
        assert complaint in said and token not in said
    assert not SETTINGS_FILE.exists()


def test_a_token_file_saved_as_utf_16_works(gitlab, set_up):
    Path("bot.txt").write_text(f"{gitlab.bot_token}\r\n", "utf-16")
    set_up()
    assert load_settings().gitlab.token.get_secret_value() == gitlab.bot_token


def test_a_run_with_no_public_url_does_not_say_that_a_hooked_bot_polls(set_up):
    set_up(PUBLIC, AS_OWNER)
    assert "polls" not in set_up().stdout


@pytest.mark.parametrize("line", ["webhook_secret:", 'webhook_secret: ""', "token:", "url: [a]", "ca_file:"])
def test_a_blank_or_odd_setting_is_named_or_filled_and_no_hook_lacks_its_secret(gitlab, line):
    SETTINGS_FILE.write_text(f"gitlab:\n  {line}\n")
    options = [f"--url={gitlab.site_url}", "--token-file=bot.txt", PUBLIC, AS_OWNER]
    result = CliRunner().invoke(main, ["setup", "gitlab", *options], catch_exceptions=False)
    if result.exit_code:
        assert line.partition(":")[0] in result.stderr and not gitlab.hooks.all
    else:
        assert gitlab.hooks.all[0].fields["token"] == load_settings().gitlab.webhook_secret.get_secret_value()


def test_a_fine_grained_token_is_accepted(gitlab, set_up):
    gitlab.is_token_fine_grained = True
    set_up()
    assert load_settings().gitlab.token.get_secret_value() == gitlab.bot_token


def test_where_hooks_have_no_names_a_new_address_leaves_no_hook_at_the_old_one(gitlab, set_up):
    gitlab.version = (17, 0)
    set_up(PUBLIC, AS_OWNER)
    first, second = gitlab.hooks.all
    second.fields["url"] = "https://bot.example.com/webhooks/gitlab"
    staging = "https://staging.example.com/webhooks/gitlab?name=coralbot+%28staging%29"
    gitlab.hooks.all.insert(0, Hook(1, second.place, False, {"url": staging}))
    set_up("--public-url=https://new.example.com", AS_OWNER)
    assert [hook.fields["url"] for hook in gitlab.hooks.all] == [staging, *[first.fields["url"]] * 2]
    assert first.fields["url"].startswith("https://new.example.com/webhooks/gitlab?")
