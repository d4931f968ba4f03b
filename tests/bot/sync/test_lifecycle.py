"""Each change is followed whether a webhook tells of it or a sweep finds it."""

import sqlite3
from contextlib import closing

import pytest

from coralbot.config import load_settings
from coralbot.domain import DAY, ForgeKind
from coralbot.domain.sync import TenantStatus
from tests.bot.sync.helpers import PAST, fail_with, graph_of, open_pull, repo_with_a_past, status_of
from tests.stage import only_on

PURGE_DELAY = 30 * DAY


@pytest.fixture
def repo(stage):
    """Watched, in a tenant of its own."""
    repo = repo_with_a_past(stage, "other/api")
    stage.sweep()
    return repo


def sweep_after(stage, seconds):
    stage.seconds_ahead += seconds
    stage.sweep()
    stage.wait_out(10)


def rows_naming(stage, text):
    with closing(sqlite3.connect(stage.data.root / "queue.db")) as db:
        return [line for line in db.iterdump() if line.startswith("INSERT") and text in line]


@pytest.mark.parametrize("has_webhook", [True, False])
def test_a_renamed_repository_keeps_its_history_and_its_comment(stage, repo, has_webhook):
    pull = open_pull(stage, repo)
    stage.settle()
    stage.forge.sends_webhooks = has_webhook
    stage.forge.move_repo(repo, "other/gateway")
    stage.forge.sends_webhooks = True
    stage.forge.push(pull, pull.files)
    stage.settle()
    stage.forge.outbox += stage.sent[:1]
    stage.settle()

    assert len(pull.comments) == 1 and graph_of(stage, repo).count_changes() == PAST + 1
    assert status_of(stage, repo)["backfill"]["imported"] == PAST
    assert stage.queue.repos.find("127.0.0.1", "other/api").repo.name == "other/gateway"


@pytest.mark.parametrize("has_webhook", [True, False])
def test_a_transferred_repository_is_backfilled_and_served_by_its_new_tenant_alone(stage, repo, has_webhook):
    old = graph_of(stage, repo)
    late = open_pull(stage, repo, 1000)
    # To the new tenant it is now history, which no sweep answers: only its own event can.
    stage.seconds_ahead += 60
    stage.forge.sends_webhooks = has_webhook
    stage.forge.move_repo(repo, "example/api")
    stage.forge.sends_webhooks = True
    new = open_pull(stage, repo, 1001)
    stage.settle()
    stage.sweep()
    assert len(late.comments) == len(new.comments) == 1
    assert (old.count_changes(), stage.graph.count_changes()) == (PAST, PAST + 2)

    stage.forge.delete_comment(new, new.comments[0], "dev-1")
    sweep_after(stage, PURGE_DELAY)
    stage.forge.push(new, new.files)
    stage.settle()
    assert (old.count_changes(), stage.graph.count_changes()) == (0, PAST + 2)
    assert new.comments == [], "the purge must leave the record of what the bot has said"


def test_an_archived_repository_keeps_its_history_and_is_swept_again_once_it_is_back(stage, repo):
    stage.forge.set_archived(repo, True)
    stage.sweep()
    swept_at = status_of(stage, repo)["swept_at"]
    sweep_after(stage, 2 * PURGE_DELAY)
    assert (status_of(stage, repo)["state"], status_of(stage, repo)["swept_at"]) == ("archived", swept_at)

    stage.forge.sends_webhooks = False
    stage.forge.set_archived(repo, False)
    pull = open_pull(stage, repo)
    stage.sweep()
    assert len(pull.comments) == 1 and graph_of(stage, repo).count_changes() == PAST + 1


@only_on(ForgeKind.GITHUB)
def test_suspension_stops_queued_work_at_once_and_its_end_brings_a_sweep(stage, repo):
    queued = open_pull(stage, repo, 1000)
    stage.forge.suspend(repo.owner)
    stage.settle()
    stage.forge.sends_webhooks = False
    sweep_after(stage, 2 * PURGE_DELAY)
    missed = open_pull(stage, repo, 1001)
    stage.sweep()
    assert stage.writes == [] and stage.jobs.delayed() == stage.jobs.failed() == []
    assert "suspended" in stage.status() and stage.jobs.counts().pending == 0

    stage.forge.sends_webhooks = True
    stage.forge.install(repo.owner)
    stage.settle()
    assert len(queued.comments) == len(missed.comments) == 1


def test_uninstalling_stops_work_and_purges_that_tenant_alone_after_the_delay(stage, repo):
    stage.load_history()
    stage.data.tenant("local").graph.put_changes(stage.graph.changes())
    imported = stage.data.tenant(stage.forge.kind.tenant(99))
    imported.graph.put_changes(stage.graph.changes())
    tenant, pull = stage.forge.tenant_of(repo), open_pull(stage, repo)
    stage.forge.uninstall(repo.owner)
    stage.sweep()
    assert pull.comments == [] and stage.jobs.counts().pending == stage.jobs.counts().failed == 0
    assert "uninstalled: its data will be purged after 20" in stage.status()

    sweep_after(stage, PURGE_DELAY - DAY)
    assert tenant in stage.data.tenant_names()
    sweep_after(stage, DAY)
    assert rows_naming(stage, "other/api") == rows_naming(stage, tenant) == []

    stage.forge.outbox += stage.sent
    stage.settle()
    assert stage.data.tenant_names() == [stage.tenant, imported.name, "local"]
    assert not (stage.data.root / "tenants" / tenant).exists()


def test_a_tenant_that_comes_back_is_not_purged_and_answers_nothing_from_its_absence(stage, repo):
    stage.forge.uninstall(repo.owner)
    stage.sweep()
    stage.forge.sends_webhooks = False
    meanwhile = open_pull(stage, repo)
    # The bot is down when it returns, and learns of it only once the purge is due.
    stage.forge.install(repo.owner)
    sweep_after(stage, 2 * PURGE_DELAY)
    assert graph_of(stage, repo).count_changes() == PAST + 1 and meanwhile.comments == []
    assert "purged" not in stage.status()


def test_a_removed_repository_loses_its_jobs_at_once_and_its_data_after_the_delay(stage, repo):
    repo_with_a_past(stage, "other/web", 5)
    open_pull(stage, repo)
    stage.forge.remove_repo(repo)
    stage.sweep()
    assert stage.jobs.counts().pending == stage.jobs.counts().failed == 0
    assert status_of(stage, repo)["state"] == "removed"

    sweep_after(stage, PURGE_DELAY - DAY)
    assert graph_of(stage, repo).count_changes() == PAST + 5
    sweep_after(stage, DAY)
    assert graph_of(stage, repo).count_changes() == 5 and rows_naming(stage, "other/api") == []


@pytest.mark.parametrize("status", [401, 403, 404, 500])
def test_a_forge_that_answers_everything_with_an_error_purges_nothing(stage, repo, status):
    fail_with(stage, status)
    stage.sweep()
    sweep_after(stage, 2 * PURGE_DELAY)
    assert graph_of(stage, repo).count_changes() == PAST


def test_a_tenant_that_other_credentials_cannot_see_is_kept(stage, repo, monkeypatch):
    if stage.forge.kind is ForgeKind.GITHUB:
        monkeypatch.setattr("coralbot.sandbox.github.access.APP_ID", 4321)
        monkeypatch.setenv("CORALBOT_GITHUB__APP_ID", "4321")
    else:
        stage.forge.bot_token = "another-accounts-token"
        monkeypatch.setenv("CORALBOT_GITLAB__TOKEN", stage.forge.bot_token)
    repo.owner.standing = TenantStatus.REMOVED
    stage.settings = load_settings()
    stage.worker = stage.new_worker(stage.data)
    stage.sweep()
    sweep_after(stage, 2 * PURGE_DELAY)
    assert graph_of(stage, repo).count_changes() == PAST
    assert "out of reach with the present credentials" in stage.status()
