"""The GitHub client on the GitHub sandbox, with no bot above it."""

import json
import re
from urllib.parse import parse_qsl, urljoin, urlsplit

import flask
import pytest
import requests

from coralbot.config.forges import GitHubSettings
from coralbot.domain import Person, Repo
from coralbot.forges.github.app import GitHubApp, archive_for
from coralbot.forges.github.events import read_delivery
from coralbot.sandbox.github.sandbox import GitHubSandbox
from tests.stage import Exchange

HOST = "127.0.0.1"


class Rig:
    """`intercept(request)` may answer in the sandbox's place, and `tamper(response)` replace its reply."""

    def __init__(self, github, folder):
        self.github = github
        self.intercept = self.tamper = lambda _: None
        self.exchanges = []
        github.app.before_request(lambda: self.intercept(flask.request))
        github.app.after_request(self._after_request)
        self.shop = github.add_repo("example/shop", [f"dev-{number}" for number in range(1, 9)])
        self.repo = Repo("example/shop", HOST, self.shop.id)
        variables = github.environment(folder)
        self.options = {name.partition("__")[2].lower(): value for name, value in variables.items()}
        self.settings = GitHubSettings(**self.options, throttle_writes=False)
        self.app = GitHubApp(self.settings)
        self.forge = self.app.forge(github.tenant_of(self.shop))
        self.archive = archive_for(self.options["api_url"], github.token)

    def open_pull(self, number=1, body="", files=("src/a.py",), author="dev-1"):
        return self.github.open_pull(self.shop, number, author, "Tidy look-ups", body, files)

    def read(self, pull):
        return self.forge.pull_request(self.repo, pull.number)

    def person(self, login):
        user = self.github.state.user(login)
        return Person(user.login, HOST, user.id, is_bot=user.is_bot)

    def cost(self, action):
        before = len(self.exchanges)
        action()
        return len(self.exchanges) - before

    def events(self):
        sent, self.github.outbox[:] = list(self.github.outbox), []
        return [event for each in sent for event in read_delivery(each.headers, each.body).events]

    def _after_request(self, response):
        request = flask.request
        path, body = request.path.removeprefix(self.github.api_path), request.get_json(silent=True)
        query, reply = request.args.to_dict(), response.get_json(silent=True)
        self.exchanges.append(Exchange(request.method, path, query, body, response.status_code, reply))
        return self.github.app.make_response(self.tamper(response) or response)


def agree_to(form_url, manifest):
    """Does on the sandbox's pages what an admin would. Returns the query of the redirect."""
    page = requests.post(form_url, {"manifest": json.dumps(manifest)}, timeout=60)
    choice = {"choice": re.search('value="(.*?)"', page.text)[1]}
    reply = requests.post(urljoin(form_url, "/settings/apps"), choice, allow_redirects=False, timeout=60)
    return dict(parse_qsl(urlsplit(reply.headers["Location"]).query))


@pytest.fixture
def rig(tmp_path, monkeypatch):
    monkeypatch.setenv("no_proxy", HOST)
    with GitHubSandbox() as github:
        yield Rig(github, tmp_path)
