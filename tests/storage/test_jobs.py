from dataclasses import replace

import pytest

from coralbot.domain import Event, Intent, SubjectKind
from coralbot.storage.instance import Instance
from coralbot.storage.jobs import JobCounts
from coralbot.storage.tenants import DataFolder

EVENT = Event("github-1", SubjectKind.CHANGE, "example/shop", 1)


@pytest.fixture
def jobs(tmp_path):
    return Instance.open(DataFolder(tmp_path)).jobs


def test_events_for_one_subject_merge_and_keep_the_higher_intent(jobs):
    jobs.add(replace(EVENT, intent=Intent.SUGGEST), now=1)
    jobs.add(replace(EVENT, repo="Example/Shop"), now=2)
    assert jobs.counts().pending == 1
    assert jobs.claim(now=3).event == replace(EVENT, intent=Intent.SUGGEST)


def test_an_unfinished_job_is_due_at_once_on_another_connection(jobs, tmp_path):
    jobs.add(EVENT, now=1)
    jobs.claim(now=2)
    assert Instance.open(DataFolder(tmp_path)).jobs.claim(now=2).attempts == 2


@pytest.mark.parametrize("has_failed", [False, True])
def test_an_event_that_arrives_during_its_job_gets_a_new_run_after_the_others(jobs, has_failed):
    jobs.add(EVENT, now=1)
    jobs.add(replace(EVENT, number=2), now=2)
    job = jobs.claim(now=3)
    jobs.add(EVENT, now=4)
    if has_failed:
        jobs.fail(job, "broken", retry_at=None)
    else:
        jobs.finish(job)

    other = jobs.claim(now=5)
    jobs.finish(other)
    assert (other.event.number, jobs.claim(now=5).event.number) == (2, 1)


def test_a_retry_waits_for_its_time(jobs):
    jobs.add(EVENT, now=1)
    jobs.fail(jobs.claim(now=1), "broken", retry_at=10)
    assert jobs.claim(now=9) is None
    assert jobs.claim(now=10).cause == "broken"


def test_a_failed_job_does_not_pass_its_intent_to_a_later_event(jobs):
    jobs.add(replace(EVENT, intent=Intent.SUGGEST), now=1)
    jobs.fail(jobs.claim(now=1), "broken", retry_at=None)
    assert jobs.claim(now=1e9) is None and jobs.counts() == JobCounts(pending=0, done=0, failed=1)

    jobs.add(EVENT, now=2)
    assert jobs.claim(now=2).event == EVENT


def test_a_pause_holds_one_tenants_jobs_and_no_one_elses(jobs):
    jobs.add(EVENT, now=1)
    jobs.postpone(jobs.claim(now=1), "limited", until=100)
    jobs.add(replace(EVENT, number=2), now=2)
    jobs.add(replace(EVENT, tenant="github-2"), now=3)

    other = jobs.claim(now=4)
    jobs.finish(other)
    assert other.event.tenant == "github-2" and jobs.claim(now=99) is None
    assert jobs.claim(now=100).attempts == 1
