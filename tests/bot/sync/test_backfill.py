import pytest

from coralbot.domain import DAY
from coralbot.forges.errors import ForgeError, QuotaReserved
from coralbot.forges.hosts import connect
from coralbot.storage.queue.jobs import Task
from tests.bot.sync.helpers import (
    PAST,
    graph_of,
    open_pull,
    over_two_pages,
    repo_with_a_past,
    status_of,
    work_until_backfill,
)


@pytest.fixture
def history(stage, monkeypatch):
    """Notes each page that is asked for, and raises `trouble` in its place."""
    forge = type(connect(stage.settings)[stage.forge.kind].forge(stage.tenant))
    real = forge.history

    def history(self, repo, cursor):
        if history.trouble:
            raise history.trouble
        history.pages.append((repo.name, cursor))
        return real(self, repo, cursor)

    history.pages, history.trouble = [], None
    monkeypatch.setattr(forge, "history", history)
    return history


def test_installing_imports_the_history_writes_nothing_and_asks_for_one_training(stage, monkeypatch):
    requests = []
    monkeypatch.setattr(
        stage.worker.retraining,
        "request",
        lambda tenant, reason: requests.append((tenant, graph_of(stage, api).count_changes())),
    )
    api, _ = repo_with_a_past(stage, "other/api"), repo_with_a_past(stage, "other/web", 5)
    still_open = open_pull(stage, api)
    stage.forge.outbox.clear()
    stage.seconds_ahead += 60
    stage.forge.install(api.owner)
    # GitLab sends nothing when the bot's account joins a group, unless the group has a hook.
    stage.settle() if stage.forge.outbox else stage.sweep()

    assert requests == [(stage.forge.tenant_of(api), PAST + 6)] and stage.graph.count_changes() == 0
    assert status_of(stage, api)["backfill"]["state"] == "done"
    assert status_of(stage, api)["backfill"]["imported"] == PAST + 1

    repo_with_a_past(stage, "other/later", 5)
    stage.sweep()
    assert graph_of(stage, api).count_changes() == PAST + 11 and len(requests) == 1
    assert still_open.comments == [] and stage.writes == [] and stage.jobs.counts().pending == 0


def test_linked_issues_and_their_parents_come_with_the_history(stage):
    forge, repo = stage.forge, stage.forge.add_repo("example/api", ["dev-1"])
    issue, epic = (forge.open_issue(repo, number, "dev-1", "Tokens", "") for number in (1, 2))
    forge.set_parent(issue, epic)
    forge.close(forge.open_pull(repo, 3, "dev-1", "Mend", "Fixes #1", ["a.py"]), is_merged=True)
    forge.outbox.clear()
    stage.sweep()
    assert stage.graph.has_work_item("example/api#1") and stage.graph.has_work_item("example/api#2")


def test_the_first_pull_request_of_an_unknown_repository_is_answered_from_its_history(stage):
    repo = repo_with_a_past(stage, "other/api", over_two_pages(stage))
    pull = open_pull(stage, repo)
    stage.forge.deliver(stage.webhook_url)
    while not pull.comments:
        assert stage.worker.run_next()
    assert "dev-" in pull.comments[0].body
    assert 1 < graph_of(stage, repo).count_changes() < over_two_pages(stage)

    stage.settle()
    assert graph_of(stage, repo).count_changes() == over_two_pages(stage) + 1 and stage.writes == ["POST"]


def test_it_goes_newest_first_shows_its_progress_and_resumes_in_a_new_worker(stage, history):
    repo = repo_with_a_past(stage, "example/api", over_two_pages(stage))
    work_until_backfill(stage)
    stage.worker.run_next()
    numbers = sorted(change.number for change in stage.graph.changes())
    assert numbers == sorted(repo.issues)[-len(numbers) :]
    assert f"backfill running, {len(numbers)} of {over_two_pages(stage)} pull requests" in stage.status()

    # As a worker that is killed leaves it.
    stage.jobs.claim(stage.forge.clock())
    stage.worker = stage.new_worker(stage.data)
    stage.settle()
    assert stage.graph.count_changes() == over_two_pages(stage) and len(set(history.pages)) == len(
        history.pages
    )


def test_tenants_take_turns_however_many_repositories_each_has(stage, history):
    for name in ("example/a", "example/b", "example/c", "other/a", "other/b"):
        repo_with_a_past(stage, name, 2)
    stage.sweep()
    owners = [name.partition("/")[0] for name, _ in history.pages]
    assert owners[0] != owners[1] and owners[2] != owners[3]


def test_a_reserved_quota_holds_the_backfill_and_not_live_events_or_sweeps(stage, history):
    stage.load_history()
    repo = repo_with_a_past(stage, "example/api")
    history.trouble = QuotaReserved("The rest is kept for live events", 3_000)
    stage.sweep()
    live = open_pull(stage, repo)
    stage.settle()
    missed = stage.open_pull()
    stage.forge.outbox.clear()
    stage.sweep()
    assert live.comments and missed.comments
    assert "backfill delayed until 20" in stage.status() and "kept for live events" in stage.status()

    history.trouble = None
    stage.sweep()
    assert history.pages == []
    stage.wait_out(3_000)
    assert status_of(stage, repo)["backfill"]["state"] == "done"


def test_a_rate_limit_holds_that_tenant_and_no_other(stage):
    stage.load_history()
    limited = repo_with_a_past(stage, "other/api")
    stage.sweep()
    limited.owner.limited_until = stage.forge.now() + 900
    held = [open_pull(stage, limited, number) for number in (1000, 1001)]
    served = stage.open_pull()
    stage.settle()
    assert served.comments and not any(pull.comments for pull in held)
    refused = [seen.path for seen in stage.exchanges if seen.status in (403, 429)]
    # Only the requests that were sent together, for the first pull request.
    assert len(set(refused)) == len(refused) > 0 and not any("/1001" in path for path in refused)

    stage.wait_out(DAY)
    stage.wait_out(10)
    assert all(len(pull.comments) == 1 for pull in held)


def test_a_backfill_that_failed_is_shown_and_tried_again_after_a_restart(stage, history):
    repo = repo_with_a_past(stage, "example/api")
    history.trouble = ForgeError("It timed out")
    stage.sweep()
    while not stage.jobs.failed():
        stage.wait_out(DAY)
    assert stage.jobs.failed()[0].task is Task.BACKFILL
    assert status_of(stage, repo)["backfill"]["state"] == "failed"

    history.trouble, stage.worker = None, stage.new_worker(stage.data)
    stage.sweep()
    assert stage.graph.count_changes() == PAST
