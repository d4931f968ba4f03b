"""A sandbox with a stopped clock, and the forge's client on it with no bot behind."""

from contextlib import contextmanager

import flask

from coralbot.config import load_settings
from coralbot.domain import ForgeKind, Participant, Person, Repo
from coralbot.forges.hosts import connect
from coralbot.sandbox.demo import sandbox_for
from coralbot.webhooks.threaded import LOOPBACK

HOST = LOOPBACK
START = 1_700_000_000


class Bench:
    """`site` is the sandbox and `home` its repository. `forge` and `repo` are the same to the client."""

    def __init__(self, site):
        self.site, self.kind, self.now = site, site.kind, START
        site.clock = lambda: self.now
        site.app.after_request(self._after_request)
        self.requests = []
        self.tamper = lambda response: None
        self.home = site.add_repo("example/shop", [f"dev-{number}" for number in range(1, 5)])
        self.repo = Repo("example/shop", HOST, self.home.id)
        self.tenant = site.tenant_of(self.home)
        self.host = connect(load_settings())[site.kind]
        self.forge = self.host.forge(self.tenant)

    @classmethod
    @contextmanager
    def of(cls, kind, folder, monkeypatch, site=None):
        with site or sandbox_for(kind) as site:
            for name, value in site.environment(folder).items():
                monkeypatch.setenv(name, value)
            monkeypatch.setenv(f"CORALBOT_{kind.upper()}__THROTTLE_WRITES", "false")
            yield cls(site)

    def archive(self):
        if self.kind is ForgeKind.GITLAB:
            from coralbot.forges.gitlab.server import archive_for

            return archive_for(self.site.site_url, self.site.token)
        from coralbot.forges.github.app import archive_for

        return archive_for(self.site.url + self.site.api_path, self.site.token)

    def tenants(self):
        return sorted(self.host.overview(self.now))

    def person(self, login):
        return Person(login, HOST, self.site.state.user(login).id)

    def written_by(self, login):
        """The participants of an issue that was opened at the start, and has no assignee."""
        return (Participant(self.person(login), START),)

    def open_pull(self, number=1, files=("a.py",), body="", is_draft=False, author="dev-1"):
        return self.site.open_pull(self.home, number, author, "Tidy", body, files, is_draft)

    def read(self, pull):
        return self.forge.pull_request(self.repo, pull.number)

    def later(self, act, *arguments):
        self.now += 600
        return act(*arguments)

    def _after_request(self, response):
        self.requests.append(f"{flask.request.method} {flask.request.path.removeprefix(self.site.api_path)}")
        return self.site.app.make_response(self.tamper(response) or response)
