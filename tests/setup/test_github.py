"""`coralbot setup github` and its pages, without a browser."""

import html
import json
import re
import socket
import time
from pathlib import Path
from urllib.parse import urlencode

import pytest
import requests

from coralbot.bot.worker import Worker
from coralbot.config import SETTINGS_FILE, load_settings
from coralbot.domain import ForgeKind, UserError
from coralbot.forges.addresses import ForgeSite
from coralbot.forges.github.manifest import PURPOSES, read_manifest
from coralbot.forges.hosts import connect
from coralbot.sandbox.github.sandbox import GitHubSandbox
from coralbot.sandbox.playback import put_history
from coralbot.sandbox.sample import REPO, generate_history
from coralbot.setup.github import Registration
from coralbot.storage.data_folder import DataFolder
from coralbot.webhooks.app import create_app
from coralbot.webhooks.threaded import free_port
from tests.github_rig import agree_to
from tests.stage import AUTH_FILES

HOOK_URL = "https://bot.example.com/webhooks/github"


@pytest.fixture
def github(clean_settings):
    with GitHubSandbox() as github:
        yield github


def registration(url, organisation="example", hook_url=HOOK_URL):
    return Registration(ForgeSite(ForgeKind.GITHUB, url, ()), organisation, hook_url, None)


class Pages:
    def __init__(self, github, name=None, hook_url=HOOK_URL):
        self.flow = registration(github.url, hook_url=hook_url).flow(name)
        self.client = self.flow.app.test_client()

    def agree(self):
        page = self.client.get(self.flow.start_path).text
        action, manifest = (html.unescape(re.search(f'{x}="(.*?)"', page)[1]) for x in ("action", "value"))
        return agree_to(action, json.loads(manifest))

    def come_back(self, query):
        return self.client.get("/registered", query_string=query, buffered=True)


def test_a_visitor_can_neither_start_nor_finish_nor_repeat_it(github):
    pages = Pages(github)
    query = pages.agree()
    for path in ("/", "/start/", "/start/guess", "/start/%C3%A9"):
        reply = pages.client.get(path)
        assert reply.status_code in (403, 404) and query["state"] not in reply.text
    for forged in ({"code": query["code"]}, {**query, "state": "other"}):
        assert pages.come_back(forged).status_code == 403
    assert list(Path().iterdir()) == []

    another = pages.agree()
    done = pages.come_back(query)
    saved = SETTINGS_FILE.read_bytes()
    assert done.status_code == 200 and github.webhook_secret not in done.text and "PRIVATE" not in done.text
    assert pages.come_back(query).text == done.text and "/status/" in done.text
    assert pages.come_back(another).status_code == pages.client.get(pages.flow.start_path).status_code == 410
    assert SETTINGS_FILE.read_bytes() == saved and pages.flow.wait(0)[0].slug == "coralbot"


def test_the_last_page_names_the_port_that_a_loopback_hook_leads_to(github):
    pages = Pages(github, hook_url="http://127.0.0.1:8123/webhooks/github")
    done = pages.come_back(pages.agree()).text
    assert "coralbot serve --port 8123" in done and "http://127.0.0.1:8123/status/" in done


def test_credentials_are_their_owners_alone_and_other_settings_stay(github):
    SETTINGS_FILE.write_text("# Ours\nmode: shadow\n")
    pages = Pages(github, name='<b>"bot"</b>')
    pages.come_back(pages.agree())
    settings = load_settings()
    assert github.registration.manifest["name"] == '<b>"bot"</b>'
    assert SETTINGS_FILE.read_text().startswith("# Ours\nmode: shadow\n")
    assert settings.github.webhook_secret.get_secret_value() == github.webhook_secret
    assert {path.stat().st_mode & 0o777 for path in (SETTINGS_FILE, settings.github.private_key_file)} == {
        0o600
    }


@pytest.mark.parametrize("written", ["", "operations:\n  token: one-that-was-there-before\n"])
def test_it_says_where_the_status_page_is_and_has_a_token_for_it(github, run, tmp_path, written):
    SETTINGS_FILE.write_text(written)
    said = run("setup", "github", "--url", github.url, "--code", Pages(github).agree()["code"]).output
    token = load_settings().operations.token.get_secret_value()
    client = create_app(load_settings(), DataFolder(tmp_path / "data")).test_client()
    assert client.post("/status/sign-in", data={"token": token}).status_code == 303
    assert "/status/" in said and "operations.token" in said and token not in said
    assert not written or token in written


def test_the_last_page_can_be_reloaded_while_the_terminal_waits(github, run, monkeypatch):
    last_page, reloads = [], []

    def register(link):
        page = requests.get(link, timeout=60).text
        action, manifest = (html.unescape(re.search(f'{x}="(.*?)"', page)[1]) for x in ("action", "value"))
        query = urlencode(agree_to(action, json.loads(manifest)))
        last_page.append(f"{json.loads(manifest)['redirect_url']}?{query}")
        requests.get(last_page[0], timeout=60)

    monkeypatch.delenv("SSH_CONNECTION", raising=False)
    monkeypatch.setattr("webbrowser.open", register)
    monkeypatch.setattr("click.pause", lambda *_, err: reloads.append(requests.get(last_page[0], timeout=60)))
    run("setup", "github", f"--url={github.url}", "--port=0")
    assert reloads[0].ok and "/installations/new" in reloads[0].text


def test_a_bad_code_can_be_tried_again_and_is_not_repeated(github):
    pages = Pages(github)
    query = pages.agree()
    refused = pages.come_back({**query, "code": "f00f00"})
    assert refused.status_code == 502 and "f00f00" not in refused.text
    with pytest.raises(UserError, match="in time"):
        pages.flow.wait(0)
    assert pages.come_back(query).status_code == 200


@pytest.mark.parametrize("meanwhile", ["mode: [", "github:\n  app_id: 7\n"])
def test_credentials_are_kept_aside_where_the_file_changed_meanwhile(github, meanwhile):
    pages = Pages(github)
    query = pages.agree()
    SETTINGS_FILE.write_text(meanwhile)
    assert pages.come_back(query).status_code == 500 and SETTINGS_FILE.read_text() == meanwhile
    with pytest.raises(UserError, match="Move its settings from") as error:
        pages.flow.wait(0)
    rescued = load_settings(Path(re.search(r"from (\S+)", str(error.value))[1]))
    assert rescued.github.webhook_secret.get_secret_value() == github.webhook_secret


def test_the_manifest_fits_its_owner_and_its_host():
    ours = read_manifest()
    assert PURPOSES.keys() == ours["default_permissions"].keys()
    public = registration("https://github.com")
    assert public.form_url == "https://github.com/organizations/example/settings/apps/new"
    assert public.manifest(None)["default_events"] == ours["default_events"]
    assert public.manifest(None)["public"] is False
    personal = registration("https://git.example.com", organisation=None)
    assert personal.form_url == "https://git.example.com/settings/apps/new"
    assert "members" not in personal.manifest(None)["default_permissions"]
    assert not {"team", "sub_issues"} & set(personal.manifest(None)["default_events"])


def test_with_no_public_url_it_polls_and_has_no_webhook_route(github, run, tmp_path):
    plan = registration(github.url, hook_url=None)
    code = agree_to(plan.form_url, {**plan.manifest(None), "redirect_url": github.url})["code"]
    assert "/installations/new" in run("setup", "github", "--url", github.url, "--code", code).stdout
    settings, data, ahead = load_settings(), DataFolder(tmp_path / "data"), [0]
    assert create_app(settings, data).test_client().post("/webhooks/github").status_code == 404

    put_history(github, generate_history(count=40, end=int(time.time())))
    github.clock = lambda: time.time() + ahead[0]
    worker, pulls = Worker(data, settings, connect(settings), github.clock), []
    for _ in range(2):
        worker.periodic.run_due("sweep")
        while worker.run_next():
            pass
        ahead[0] += 61
        repo = github.state.repos[REPO.name]
        pulls.append(github.open_pull(repo, 1000 + len(pulls), "dev-2", "Tidy", "", AUTH_FILES))
    assert "Suggested reviewers" in pulls[0].comments[0].body


def test_finishing_by_hand_keeps_the_secret_though_the_public_url_is_left_out(github, run):
    run("setup", "github", "--url", github.url, "--code", Pages(github).agree()["code"])
    assert load_settings().github.webhook_secret.get_secret_value() == github.webhook_secret


@pytest.mark.parametrize(
    ("written", "options", "complaint"),
    [
        ("github:\n  app_id: 7\n", [], "overwrites nothing"),
        ("github:\n  api_url: https://git.example.com/api/v3\n", [], "api_url is set"),
        ("mode: [", [], "Fix coralbot.yaml"),
        ("{mode: shadow}", [], "Nothing can be added"),
        ("", ["--org", "a/b"], "--org must be"),
        ("", ["--public-url", "http://bot.example.com"], "--allow-http"),
        ("", ["--public-url", "https://me:hunter2@bot.example.com"], "an address alone"),
        ("", ["--code", "f00f00"], "works once"),
    ],
)
def test_trouble_is_named_before_any_page_opens(github, run, written, options, complaint):
    SETTINGS_FILE.write_text(written)
    said = run("setup", "github", "--no-browser", "--url", github.url, *options, status=1).output
    assert complaint in said and "hunter2" not in said and SETTINGS_FILE.read_text() == written


def test_a_taken_port_and_an_absent_forge_are_named(github, run):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        options = ["--no-browser", f"--port={taken.getsockname()[1]}"]
        assert "--port" in run("setup", "github", f"--url={github.url}", *options, status=1).output
    assert "no answer" in run("setup", "github", f"--url=http://127.0.0.1:{free_port()}", status=1).output


@pytest.mark.parametrize("ca_file", ["absent.pem", "~nobody-here/ca.pem", "coralbot.yaml"])
def test_a_ca_file_that_is_none_is_named(github, run, ca_file):
    SETTINGS_FILE.write_text(f"github:\n  ca_file: {ca_file}\n")
    assert "PEM certificates" in run("setup", "github", f"--url={github.url}", "--code=1", status=1).stderr


@pytest.mark.parametrize("pasted", ["http://127.0.0.1:8765/registered?code={}&state=x", " {}&state=x"])
def test_the_code_may_be_pasted_with_what_stands_round_it(github, run, pasted):
    code = Pages(github).agree()["code"]
    run("setup", "github", f"--url={github.url}", f"--code={pasted.format(code)}")
    assert load_settings().github.webhook_secret
