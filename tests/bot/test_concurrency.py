"""Jobs on the worker's pool of threads. A request is held at the sandbox to show what goes on without it."""

import re
import sqlite3
import threading
from collections import Counter
from contextlib import closing, contextmanager
from pathlib import Path

import flask
import psutil
import pytest

from coralbot.bot import pool, tenants
from coralbot.bot.forge_cache import ForgeCache
from coralbot.config import load_settings
from coralbot.domain import Event, Intent, Repo, SubjectKind
from coralbot.domain.accounts import AccountRules
from coralbot.domain.rate_limits import RateLimit
from coralbot.storage.files import exclusive_of_jobs
from coralbot.storage.queue import Queue
from coralbot.storage.queue.jobs import DEATHS_TO_SUSPECT, Task
from coralbot.storage.queue.worker_state import WorkerState
from tests.stage import AUTH_FILES, PEOPLE, eventually, only_on


class Gate:
    """Holds each request for which `applies` is true, until it is opened."""

    def __init__(self, stage, applies):
        self.held, self._opened = [], threading.Event()
        self._applies = applies
        stage.forge.app.before_request_funcs[None].append(self._hold)

    def _hold(self):
        if not self._opened.is_set() and self._applies(flask.request):
            self.held.append(flask.request.path)
            self._opened.wait(120)

    def open(self):
        self._opened.set()


def is_comment(request):
    return request.method == "POST" and request.path.endswith(("/comments", "/notes"))


def is_comment_on(*numbers):
    return lambda request: is_comment(request) and int(request.path.split("/")[-2]) in numbers


@contextmanager
def serving(stage, *gates):
    stopping = threading.Event()
    thread = threading.Thread(target=stage.worker.run, args=[stopping.is_set], daemon=True)
    stage.forge.deliver(stage.webhook_url)
    thread.start()
    try:
        yield
    finally:
        stopping.set()
        for gate in gates:
            gate.open()
        eventually(lambda: not thread.is_alive())


def add_tenant(stage, owner):
    repo = stage.forge.add_repo(f"{owner}/shop", PEOPLE)
    stage.forge.commit(repo, "CODEOWNERS", "* @dev-5\n")
    return repo


def open_in(stage, repo, number):
    pull = stage.forge.open_pull(repo, number, "dev-2", "Tidy look-ups", "", AUTH_FILES)
    stage.forge.deliver(stage.webhook_url)
    return pull


def events(stage):
    return [job for job in stage.jobs.pending() if job.task is Task.EVENT]


def test_a_tenant_whose_forge_hangs_takes_few_threads_and_holds_no_other_tenant(shop):
    other, gate = add_tenant(shop, "other"), Gate(shop, is_comment_on(*range(1000, 1010)))
    shop.sweep()
    slow = [shop.open_pull(number) for number in range(1000, 1010)]
    with serving(shop, gate):
        eventually(lambda: gate.held)
        quick = open_in(shop, other, 1)
        eventually(lambda: shop.bot_comments(quick))
        begun = [job for job in events(shop) if job.unfinished_attempts and job.event.number >= 1000]
        assert len(begun) == pool.MAX_EVENTS_PER_TENANT
        gate.open()
        eventually(lambda: not events(shop))
    assert [len(shop.bot_comments(pull)) for pull in slow] == [1] * 10


def test_two_tenants_can_wait_for_the_forge_at_the_same_step(shop):
    other = add_tenant(shop, "other")
    shop.sweep()
    gate = Gate(shop, lambda request: b"CODEOWNERS" in request.path.encode() + request.get_data())
    pulls = [shop.open_pull(), open_in(shop, other, 1)]
    with serving(shop, gate):
        eventually(lambda: len(gate.held) > 1)
        gate.open()
        eventually(lambda: all(map(shop.bot_comments, pulls)))


def test_no_job_uses_the_cached_property_that_locks_all_instances():
    sources = Path(pool.__file__).parent.rglob("*.py")
    assert not [path for path in sources if re.search("from functools .*cached_property", path.read_text())]


def test_an_event_that_arrives_during_its_pull_requests_job_runs_after_it(shop):
    other, gate = add_tenant(shop, "other"), Gate(shop, is_comment_on(1000))
    shop.sweep()
    pull = shop.open_pull()
    with serving(shop, gate):
        eventually(lambda: gate.held)
        shop.forge.comment(pull, "dev-2", "/suggest-reviewers help")
        later = open_in(shop, other, 1)
        eventually(lambda: shop.bot_comments(later))
        assert [job.unfinished_attempts for job in events(shop) if job.event.number == 1000] == [1]
        gate.open()
        eventually(lambda: not events(shop))
    assert len(shop.bot_comments(pull)) == 2


def test_a_burst_spreads_its_load_as_one_pull_request_at_a_time_would(shop):
    shop.forge.commit(shop.repo, shop.forge.settings_path, "reviewers: {count: 1, load_balancing: 100}")
    shop.settle()
    shop.forge.latency = 0.02
    pulls = [shop.open_pull(number) for number in range(1000, 1003)]
    with serving(shop):
        eventually(lambda: not events(shop))
    assert len({re.search(r"dev-\d+", shop.bot_comments(pull)[0].body)[0] for pull in pulls}) > 1


def test_the_throttle_outlasts_a_restart_and_a_long_wait_goes_back_to_the_queue(shop, monkeypatch):
    for module in ("github.app", "gitlab.server"):
        monkeypatch.setattr(f"coralbot.forges.{module}.WRITE_LIMITS", [RateLimit(2, 600)])
    monkeypatch.delenv(f"CORALBOT_{shop.forge.kind.upper()}__THROTTLE_WRITES")
    shop.settings, pulls = load_settings(), []
    for number in range(1000, 1003):
        shop.worker = shop.new_worker(shop.data)
        pulls.append(shop.open_pull(number))
        shop.settle()
    assert [len(shop.bot_comments(pull)) for pull in pulls] == [1, 1, 0]
    assert [(job.attempts, "as many writes" in job.cause) for job in events(shop)] == [(0, True)]


def test_an_import_holds_only_its_own_tenant_and_costs_no_attempt_or_request(shop):
    other = add_tenant(shop, "other")
    shop.sweep()
    with closing(sqlite3.connect(shop.data.tenant(shop.tenant).graph_path, isolation_level=None)) as importer:
        importer.execute("BEGIN IMMEDIATE")
        shop.worker = shop.new_worker(shop.data)
        shop.exchanges.clear()
        held = shop.open_pull()
        shop.settle()
        assert not shop.exchanges
        served = open_in(shop, other, 1)
        shop.settle()
        assert shop.bot_comments(served)
        assert [(job.attempts, "import" in job.cause) for job in events(shop)] == [(0, True)]
    shop.wait_out(3)
    assert shop.bot_comments(held)


@only_on("github")
def test_stopping_and_erasing_wait_for_the_running_jobs_and_a_hung_one_reads_as_stuck(shop, monkeypatch):
    monkeypatch.setattr(shop.worker._heartbeat, "_stuck_after_seconds", 0.2)
    gate, pull, erased_after = Gate(shop, is_comment), shop.open_pull(), []

    def erase():
        with exclusive_of_jobs(shop.data.root):
            erased_after.extend(shop.bot_comments(pull))

    with serving(shop, gate):
        eventually(lambda: gate.held)
        (eraser := threading.Thread(target=erase)).start()
        eventually(lambda: shop.queue.heartbeat.state(shop.forge.clock()) is WorkerState.STUCK)
    assert shop.bot_comments(pull) and not events(shop)
    eraser.join()
    assert erased_after


@only_on("github")
def test_open_files_do_not_grow_with_the_number_of_tenants(stage, monkeypatch):
    monkeypatch.setattr(tenants, "MAX_OPEN_TENANTS", 3)
    repos = [add_tenant(stage, f"org-{number}") for number in range(8)]
    stage.sweep()
    pulls = [open_in(stage, repo, 1) for repo in repos]
    stage.settle()
    assert all(map(stage.bot_comments, pulls))
    graphs = {str(stage.data.tenant(stage.forge.tenant_of(repo)).graph_path) for repo in repos}
    assert 0 < sum(each.path in graphs for each in psutil.Process().open_files()) <= 3


@only_on("github")
def test_the_end_of_a_backfill_costs_the_same_however_many_others_wait(stage):
    def steps_for_one_of(owner, repos):
        for number in range(repos):
            stage.forge.add_repo(f"{owner}/repo-{number}", [])
        stage.worker.periodic.run_due("sweep")
        while not all(job.task is Task.BACKFILL for job in stage.jobs.pending()):
            stage.worker.run_next()
        # The first also checks the tenant's files.
        stage.worker.run_next()
        steps, connection = [], stage.worker._queue._db.conn
        connection.set_progress_handler(lambda: steps.append(1), 1)
        assert stage.worker.run_next()
        connection.set_progress_handler(None, 1)
        stage.jobs.drop(stage.jobs.pending()[0].event.tenant)
        return len(steps)

    assert steps_for_one_of("large", 60) < 1.5 * steps_for_one_of("small", 3)


def test_a_reply_that_may_predate_a_change_of_settings_is_not_cached():
    cache, repo = ForgeCache(None, AccountRules()), Repo("a/b")
    assert cache.cached(repo, "settings", lambda: cache.forget(repo) or "old") == "old"
    assert cache.cached(repo, "settings", lambda: "new") == "new"


def claim_all(jobs):
    running = []
    while job := jobs.claim(2e9, running, pool.may_start):
        running.append(job)
    return running


def event(tenant, number, repo="a/b", kind=SubjectKind.CHANGE):
    return Event(tenant, kind, Repo(repo, tenant.partition("-")[0]), number, Intent.SUGGEST)


@pytest.fixture
def jobs(data):
    return Queue.open(data).jobs


def test_a_slow_forge_cannot_take_the_other_forges_threads(jobs):
    for number in range(1, 100):
        jobs.add(event(f"gitlab-{number}", number), 1)
    jobs.add(event("github-1", 1), 2)
    forges = Counter(job.event.tenant[:6] for job in claim_all(jobs))
    assert forges == {"gitlab": pool.MAX_JOBS_PER_FORGE, "github": 1}


def test_tenants_whose_jobs_wait_for_the_throttle_leave_threads_for_another_tenant(jobs):
    for number in range(1, 201):
        jobs.add(event(f"github-{number % 20 + 1}", number), 1)
    waiting = claim_all(jobs)
    assert len({job.event.tenant for job in waiting}) == 20
    jobs.add(event("github-99", 999), 2)
    started = jobs.claim(2e9, waiting, pool.may_start)
    assert started and started.event.tenant == "github-99"


def test_sweeps_and_backfill_leave_threads_for_events(jobs):
    for number in range(50):
        for task in (Task.SWEEP, Task.BACKFILL):
            jobs.ensure(task, event(f"github-{number}", 0, kind=SubjectKind.REPO), 1)
    assert pool.may_start(Task.EVENT, "github-1", claim_all(jobs))


def test_a_pull_request_has_one_job_at_a_time_even_while_it_changes_tenant(jobs):
    jobs.add(event("github-1", 7), 1)
    jobs.add(event("github-2", 7), 1)
    assert len(claim_all(jobs)) == 1


def test_a_tenants_events_wait_for_its_checks(jobs):
    jobs.add(event("github-1", 7), 1)
    jobs.add(event("github-1", 0, kind=SubjectKind.REPO), 2)
    assert [job.task for job in claim_all(jobs)] == [Task.CHECK]


def test_jobs_that_were_running_at_repeated_deaths_run_apart_so_that_only_the_cause_fails(jobs):
    for number in (1, 2, 3):
        jobs.add(event("github-1", number), 1)
    assert [len(claim_all(jobs)) for _ in range(DEATHS_TO_SUSPECT + 1)] == [3] * DEATHS_TO_SUSPECT + [1]


def test_a_sweep_that_is_requested_while_it_runs_runs_again(jobs):
    sweep = event("github-1", 0, kind=SubjectKind.TENANT)
    jobs.ensure(Task.SWEEP, sweep, 1)
    running = jobs.claim(1)
    jobs.ensure(Task.SWEEP, sweep, 2)
    jobs.finish(running)
    assert jobs.claim(2)
