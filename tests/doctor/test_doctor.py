"""Each of the doctor's checks passes on a sound installation, and fails where one thing is broken."""

import json
import os
import shutil
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from email.utils import formatdate
from pathlib import Path

import pytest

from coralbot.config import SETTINGS_FILE
from coralbot.domain import ForgeKind
from coralbot.sandbox.gitlab.sandbox import GitLabSandbox
from coralbot.storage.database import connect
from coralbot.storage.queue.worker_state import HeartbeatRecord
from coralbot.webhooks.threaded import free_port
from tests.certificates import private_authority
from tests.stage import only_on

on_github, on_gitlab = only_on(ForgeKind.GITHUB), only_on(ForgeKind.GITLAB)


class Clinic:
    def __init__(self, stage, run):
        self.stage, self.forge, self.kind, self.run = stage, stage.forge, stage.forge.kind, run
        self.options = [f"--data={stage.data.root}"]
        stage.queue.heartbeat.put(HeartbeatRecord(time.time(), time.time() + 600))
        if self.kind is ForgeKind.GITHUB:
            Path("sandbox-app.pem").chmod(0o600)
            self.hook = self.forge.registration.hook = {"url": stage.webhook_url}
        else:
            Path("owner.txt").write_text(self.forge.owner_token)
            self.options.append("--admin-token-file=owner.txt")
            run("setup", "gitlab", f"--public-url={stage.webhook_url}", self.options[-1])
            self.hook = self.forge.hooks.all[0].fields
        self.pull = stage.open_pull()
        self.deliver()

    def deliver(self):
        self.forge.comment(self.pull, "dev-3", "Thanks")
        (self.forge.registration if self.kind is ForgeKind.GITHUB else self.forge.hooks).send_webhooks()

    def expect(self, check, status, *words):
        """That check alone is not ok, and it names a fix."""
        report = json.loads(self.run("doctor", "--json", *self.options, status=int(status == "fail")).stdout)
        [found] = [each for each in report["checks"] if each["status"] in ("warn", "fail")]
        assert (found["check"].removeprefix(f"{self.kind} "), found["status"]) == (check, status)
        assert found["fix"] and report["ok"] == (status != "fail")
        assert all(word in f"{found['detail']} {found['fix']}" for word in words), found


@pytest.fixture
def clinic(stage, run, monkeypatch):
    monkeypatch.setattr(
        shutil, "disk_usage", lambda path, usage=shutil.disk_usage: usage(path)._replace(free=10**11)
    )
    # However slow the test, the one beat that it gives stays fresh.
    monkeypatch.setattr("coralbot.storage.queue.worker_state.SILENT_AFTER_SECONDS", 3_600)
    return Clinic(stage, run)


def test_a_sound_installation_passes_every_check_and_nothing_is_written(clinic):
    clinic.stage.exchanges.clear()
    said = clinic.run("doctor", *clinic.options).stdout
    passed = {line[6:26].split()[-1] for line in said.splitlines() if line.startswith("ok")}
    assert passed == {
        "settings",
        "clock",
        "credentials",
        "permissions",
        "hooks",
        "disk",
        "database",
        "models",
        "worker",
        "robots",
    }
    assert "Failures: 0. Warnings: 0." in said and clinic.stage.writes == []
    assert clinic.forge.webhook_secret not in said and "glpat-" not in said


def test_an_empty_folder_is_told_to_set_up_and_stays_empty(run):
    said = run("doctor", status=1).stdout
    assert "Fix: Run `coralbot setup github`" in said and list(Path().iterdir()) == []


def test_the_way_to_the_forge(clinic, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(
            "http.server.BaseHTTPRequestHandler.date_time_string", lambda *_: formatdate(0, usegmt=True)
        )
        clinic.expect("clock", "fail", "ahead of", "set-ntp")
    setting = "GITHUB__API_URL" if clinic.kind is ForgeKind.GITHUB else "GITLAB__URL"
    monkeypatch.setenv(f"CORALBOT_{setting}", f"http://127.0.0.1:{free_port()}")
    clinic.expect("connection", "fail", "no answer")


def test_a_certificate_is_trusted_only_once_its_authority_is_named(run, tmp_path, monkeypatch):
    def verdict():
        checks = json.loads(run("doctor", "--json", status=1).stdout)["checks"]
        return next(each for each in checks if each["check"] == "gitlab tls")

    ca_file, context = private_authority(tmp_path)
    with GitLabSandbox(tls=context) as gitlab:
        for name, value in gitlab.environment(tmp_path).items():
            monkeypatch.setenv(name, value)
        assert verdict()["status"] == "fail" and "gitlab.ca_file" in verdict()["fix"]
        monkeypatch.setenv("CORALBOT_GITLAB__CA_FILE", str(ca_file))
        assert verdict()["status"] == "ok"


@on_github
def test_installing_before_the_first_start_is_no_failure(clinic):
    clinic.hook["url"] = f"http://127.0.0.1:{free_port()}/webhooks/github"
    clinic.forge.registration.deliveries.clear()
    clinic.forge.install(clinic.stage.repo.owner)
    clinic.forge.registration.send_webhooks()
    clinic.expect("hooks", "warn", "pull request")


@on_github
def test_an_api_url_without_its_path_is_named(clinic, monkeypatch):
    monkeypatch.setenv("CORALBOT_GITHUB__API_URL", clinic.forge.url)
    clinic.expect("credentials", "fail", "github.api_url")


def test_deliveries_that_fail(clinic):
    url = clinic.hook["url"]
    clinic.hook["url"] = f"http://127.0.0.1:{free_port()}/webhooks/{clinic.kind}"
    clinic.deliver()
    clinic.expect("hooks", "fail", "firewall")
    clinic.hook["url"] = url.replace("/webhooks", "/bot/webhooks")
    clinic.deliver()
    clinic.expect("hooks", "fail", "404", "must lead to")
    clinic.hook["url"] = url
    clinic.hook["token"] = clinic.forge.webhook_secret = "another"
    clinic.deliver()
    clinic.expect("hooks", "fail", "401", "secret")


def test_slow_polling(clinic, monkeypatch):
    for name in ("WEBHOOK_SECRET", "SIGNING_TOKEN"):
        monkeypatch.delenv(f"CORALBOT_{clinic.kind.upper()}__{name}", raising=False)
    clinic.expect("settings", "fail", "webhook_secret")
    monkeypatch.setenv(f"CORALBOT_{clinic.kind.upper()}__POLLING", "true")
    clinic.expect("hooks", "warn", "sweep_seconds")


@on_github
def test_the_apps_credentials_and_permissions(clinic, monkeypatch):
    github, owner = clinic.forge, clinic.stage.repo.owner
    github.access.permissions["pull_requests"] = "read"
    clinic.expect("permissions", "fail", "example has not granted pull_requests: write")
    github.suspend(owner)
    clinic.expect("permissions", "fail", "suspended")
    github.uninstall(owner)
    clinic.expect("permissions", "fail", "/installations/new")
    del github.registration.manifest["default_permissions"]["issues"]
    clinic.expect("permissions", "fail", "The App lacks issues: read")
    monkeypatch.setenv("CORALBOT_GITHUB__APP_ID", "2")
    clinic.expect("credentials", "fail", "github.app_id")


@on_github
def test_the_apps_hook(clinic):
    registration = clinic.forge.registration
    clinic.hook["insecure_ssl"] = "1"
    clinic.expect("hooks", "warn", "SSL verification")
    clinic.hook["insecure_ssl"] = "0"
    registration.manifest["default_events"].remove("issue_comment")
    clinic.expect("hooks", "fail", "issue_comment")
    registration.hook = None
    clinic.expect("hooks", "fail", "no webhook")


@on_gitlab
def test_the_bots_token_and_role(clinic, monkeypatch):
    gitlab = clinic.forge
    gitlab.token_expires_at = f"{datetime.now(UTC) + timedelta(days=5):%F}"
    clinic.expect("credentials", "warn", gitlab.token_expires_at)
    gitlab.token_expires_at = None
    gitlab.roles[clinic.stage.repo, gitlab.state.bot] = 20
    clinic.expect("permissions", "fail", "example/shop", "Developer")
    gitlab.roles.clear()
    for token, word in ((gitlab.token, "lacks the scope"), ("glpat-revoked", "401")):
        monkeypatch.setenv("CORALBOT_GITLAB__TOKEN", token)
        clinic.expect("credentials", "fail", word)


@on_gitlab
def test_a_group_that_takes_only_fine_grained_tokens_is_named_and_such_a_token_passes(clinic):
    clinic.forge.barring_legacy_tokens.add(clinic.stage.repo.owner)
    said = clinic.run("doctor", *clinic.options, status=1).stdout
    assert "The group example refuses" in said and "Project: Read" in said
    clinic.forge.is_token_fine_grained = True
    clinic.run("doctor", *clinic.options)


@on_gitlab
def test_a_hook_is_not_called_idle_where_gitlab_lists_no_deliveries(clinic):
    clinic.forge.version = (17, 2)
    clinic.forge.hooks.all[0].statuses.append(401)
    clinic.stage.queue.deliveries.prune(int(time.time()) + 600)
    clinic.expect("hooks", "warn", "does not list the deliveries", "Test")


@on_gitlab
def test_gitlabs_hooks(clinic):
    gitlab, [hook] = clinic.forge, clinic.forge.hooks.all
    hook.statuses.clear()
    assert "The hook is in place, and has been idle" in clinic.run("doctor", *clinic.options).stdout
    hook.fields["confidential_issues_events"] = False
    clinic.expect("hooks", "warn", "confidential")
    hook.fields["note_events"] = False
    clinic.expect("hooks", "fail", "lacks some events")
    hook.statuses += [500] * 4
    clinic.expect("hooks", "fail", "disabled", "Test")
    hook.place, hook.is_group, gitlab.is_free_tier = "example", True, True
    clinic.expect("hooks", "fail", "no hook: example/shop")


@on_gitlab
def test_without_the_right_to_read_hooks_it_goes_by_what_has_arrived(clinic):
    clinic.options.pop()
    assert "A webhook last arrived" in clinic.run("doctor", *clinic.options).stdout
    clinic.stage.queue.deliveries.prune(int(time.time()) + 600)
    clinic.expect("hooks", "warn", "--admin-token-file")


@on_github
def test_secrets_and_the_disk(clinic, monkeypatch):
    SETTINGS_FILE.write_text("operations:\n  token: sixteen-characters\n")
    SETTINGS_FILE.chmod(0o644)
    clinic.expect("settings", "warn", "chmod 600 coralbot.yaml")
    SETTINGS_FILE.chmod(0o600)
    usage = shutil.disk_usage(".")
    for free, status in ((500, "warn"), (5, "fail")):
        monkeypatch.setattr(shutil, "disk_usage", lambda path, free=free: usage._replace(free=free * 10**6))
        clinic.expect("disk", status, f"{free} MB")
    # Root may write anywhere, so a mode would show nothing there.
    monkeypatch.setattr(os, "access", lambda path, mode: path != clinic.stage.data.root)
    clinic.expect("disk", "fail", "cannot write")


@on_github
def test_models_and_databases(clinic):
    tenant, now = clinic.stage.data.tenant(clinic.stage.tenant), int(time.time())
    (bundle := tenant.new_bundle_path(now)).write_bytes(b"cut short")
    tenant.promote(bundle, now)
    clinic.expect("models", "fail", bundle.name, "rollback")
    with closing(connect(tenant.folder / "graph.db")) as db:
        db.execute("UPDATE _sqlite_migrations SET name = 'from_the_future' WHERE rowid = 1")
    clinic.expect("database", "fail", "newer coralbot")
    shutil.rmtree(tenant.folder)
    clinic.expect("database", "fail", "graph.db is missing", "backfills")
    tenant.folder.mkdir()
    tenant.graph_path.write_bytes(b"not a database" * 100)
    clinic.expect("database", "fail", f"{tenant.name}/graph.db is damaged", "coralbot restore")


@on_github
def test_the_worker(clinic):
    clinic.run("pause", clinic.options[0])
    clinic.expect("worker", "warn", "coralbot resume")
    clinic.run("resume", clinic.options[0])
    for beat, word in (
        (None, "not running"),
        (HeartbeatRecord(0, 0), "dead"),
        (HeartbeatRecord(time.time(), 0), "stuck"),
    ):
        clinic.stage.queue.heartbeat.put(beat)
        clinic.expect("worker", "fail", word)
