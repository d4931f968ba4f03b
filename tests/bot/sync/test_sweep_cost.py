"""The requests that sweeps take, as tenants and repositories grow."""

from coralbot.config import load_settings
from coralbot.domain import ForgeKind
from tests.bot.sync.helpers import open_pull
from tests.stage import only_on


def add_repos(stage, tenants, each):
    stage.forge.sends_webhooks = False
    return [stage.forge.add_repo(f"org-{n}/repo-{k}", ["dev-1"]) for n in tenants for k in range(each)]


def lists_of_everything(stage):
    stage.exchanges.clear()
    stage.sweep()
    return sum(seen.path in ("/projects", "/app/installations") for seen in stage.exchanges)


def test_a_sweep_lists_all_tenants_once_however_many_there_are(stage):
    add_repos(stage, range(12), 1)
    assert [lists_of_everything(stage), lists_of_everything(stage)] == [1, 1]
    assert len(stage.queue.tenants.all()) == 13


def test_polling_asks_only_the_repositories_that_changed_and_answers_an_idle_one_at_once(stage, monkeypatch):
    monkeypatch.setenv(f"CORALBOT_{stage.forge.kind.upper()}__POLLING", "true")
    monkeypatch.setenv("CORALBOT_WATCHING__SWEEP_SECONDS", "60")
    stage.settings = load_settings()
    stage.worker = stage.new_worker(stage.data)
    repos = add_repos(stage, [1], 30)
    stage.sweep()
    stage.seconds_ahead += 3 * 86_400
    stage.sweep()

    stage.exchanges.clear()
    stage.sweep()
    # GitHub: the installations, and two for each tenant. GitLab: two for all.
    assert len(stage.exchanges) == (5 if stage.forge.kind is ForgeKind.GITHUB else 2)

    stage.forge.commit(repos[7], "CODEOWNERS", "* @dev-1")
    pull = open_pull(stage, repos[7])
    stage.exchanges.clear()
    stage.sweep()
    assert len(stage.bot_comments(pull)) == 1
    assert sum(seen.path.endswith("/issues") for seen in stage.exchanges) == 1


@only_on(ForgeKind.GITLAB)
def test_an_old_list_of_projects_does_not_undo_what_a_webhook_brought(stage, monkeypatch):
    monkeypatch.setattr("coralbot.forges.gitlab.server.PAGE_SIZE", 1)
    monkeypatch.setattr("coralbot.forges.gitlab.server.LIST_SECONDS_PER_PAGE", 3_600)
    stage.repo.is_private = False
    stage.worker = stage.new_worker(stage.data)
    stage.sweep()
    stage.forge.set_private(stage.repo, True)
    stage.settle()
    assert lists_of_everything(stage) == 0
    assert [each.listing.repo.is_private for each in stage.queue.repos.of(stage.tenant)] == [True]
