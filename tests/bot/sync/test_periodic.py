from datetime import UTC, datetime, timedelta

import pytest

from coralbot.bot import periodic
from coralbot.domain import DAY, ForgeKind
from coralbot.retraining.schedule import TrainingScheduler
from tests.stage import eventually, only_on

pytestmark = only_on(ForgeKind.GITHUB)


@pytest.fixture
def polls(monkeypatch):
    calls = []
    monkeypatch.setattr(periodic, "TRAINING_POLL_SECONDS", 0.01)
    monkeypatch.setattr(TrainingScheduler, "poll", lambda self, tenants: calls.append(tenants()))
    return calls


def wait_for_more(polls, work):
    wanted = len(polls) + 3
    eventually(lambda: work.run_due() or len(polls) >= wanted)


def test_every_job_runs_at_the_start_and_the_scheduler_repeats_it(stage, polls):
    work = stage.new_worker(stage.data).periodic
    assert not stage.jobs.pending()
    with work.scheduled():
        work.run_due()
        assert stage.jobs.pending() and polls[0] == [stage.tenant]
        wait_for_more(polls, work)


@pytest.mark.parametrize("days", [-365, 365])
def test_a_jump_of_the_clock_stalls_no_periodic_job(stage, polls, days):
    work = stage.new_worker(stage.data).periodic
    with work.scheduled():
        work.run_due()
        # APScheduler reads the real clock, so its jobs are moved the other way.
        for job in work._scheduler.get_jobs():
            job.modify(next_run_time=datetime.now(UTC) - timedelta(days=days))
        stage.seconds_ahead += days * DAY
        wait_for_more(polls, work)
