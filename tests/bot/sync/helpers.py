import json
import time
from dataclasses import replace

from coralbot.domain import DAY, ForgeKind, Repo
from coralbot.forges.github.history import MAX_PAGE_SIZE
from coralbot.forges.gitlab.history import HISTORY_PAGE_SIZE
from coralbot.sandbox.playback import put_history
from coralbot.sandbox.sample import generate_history
from coralbot.storage.queue.jobs import Task
from tests.stage import AUTH_FILES

PAST = 5


def repo_with_a_past(stage, name, count=PAST):
    """The bot has not heard of it yet."""
    changes = generate_history(count=count, end=int(time.time()) - DAY)
    put_history(stage.forge, [replace(change, repo=Repo(name)) for change in changes])
    return stage.forge.state.repos[name]


def over_two_pages(stage):
    return 1 + 2 * (HISTORY_PAGE_SIZE if stage.forge.kind is ForgeKind.GITLAB else MAX_PAGE_SIZE)


def open_pull(stage, repo, number=1000, **options):
    return stage.forge.open_pull(repo, number, "newcomer", "Tidy look-ups", "", AUTH_FILES, **options)


def graph_of(stage, repo):
    return stage.data.tenant(stage.forge.tenant_of(repo)).graph


def status_of(stage, repo):
    tenants = json.loads(stage.status("--json"))["tenants"]
    tenant = next(each for each in tenants if each["name"] == stage.forge.tenant_of(repo))
    return next(each for each in tenant["repositories"] if each["name"] == repo.full_name)


def work_until_backfill(stage):
    """Does all that is more urgent."""
    stage.seconds_ahead += stage.settings.watching.sweep_seconds
    stage.worker.periodic.run_due("sweep")
    while any(job.task is not Task.BACKFILL for job in stage.jobs.pending()):
        assert stage.worker.run_next()


def fail_with(stage, status):
    stage.tamper = lambda reply: ({"message": "No luck"}, status)
