from dataclasses import replace

import pytest

from coralbot.domain import Delivery, Event, Intent, Repo, SubjectKind
from coralbot.domain.sync import RepoListing
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue, ReceivedDelivery
from coralbot.storage.queue.jobs import JobCounts, Task
from coralbot.storage.queue.repositories import WatchedRepo

SHOP = Repo("example/shop", "example.com", 7)
EVENT = Event("github-1", SubjectKind.CHANGE, SHOP, 1)


@pytest.fixture
def queue(tmp_path):
    return Queue.open(DataFolder(tmp_path))


@pytest.fixture
def jobs(queue):
    return queue.jobs


def drain(jobs, now):
    done = []
    while job := jobs.claim(now):
        jobs.finish(job)
        done.append(job)
    return done


def test_events_for_one_subject_merge_and_keep_the_higher_intent(jobs):
    jobs.add(replace(EVENT, repo=replace(SHOP, name="example/old"), intent=Intent.SUGGEST), now=1)
    jobs.add(EVENT, now=2)
    assert jobs.counts().pending == 1
    assert jobs.claim(now=3).event == replace(EVENT, intent=Intent.SUGGEST)


def test_an_unfinished_job_is_due_at_once_on_another_connection(jobs, tmp_path):
    jobs.add(EVENT, now=1)
    jobs.claim(now=2)
    assert Queue.open(DataFolder(tmp_path)).jobs.claim(now=2).attempts == 2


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


def test_a_new_repository_with_an_old_name_has_jobs_of_its_own(jobs):
    jobs.add(EVENT, now=1)
    jobs.add(replace(EVENT, repo=replace(SHOP, id=8)), now=1)
    assert jobs.counts().pending == 2


def test_checks_go_before_events_and_those_before_sweeps_and_backfill(jobs):
    repo = Event("github-1", SubjectKind.REPO, SHOP)
    jobs.ensure(Task.BACKFILL, repo, now=1)
    jobs.ensure(Task.SWEEP, repo, now=2)
    jobs.add(EVENT, now=3)
    jobs.add(repo, now=4)
    assert jobs.counts().pending == 3
    assert [job.task for job in drain(jobs, now=5)] == list(Task)


def test_a_burst_from_one_tenant_does_not_keep_another_waiting(jobs):
    for number in range(1, 5):
        jobs.add(replace(EVENT, number=number), now=1)
    for number in range(1, 3):
        jobs.add(replace(EVENT, tenant="github-2", number=number), now=2)
    assert [job.event.tenant[-1] for job in drain(jobs, now=3)] == list("121211")


def test_a_delivery_is_recorded_each_time_and_runs_again(queue):
    delivery = Delivery("abc", "pull_request.opened", (EVENT, replace(EVENT, kind=SubjectKind.WORK_ITEM)))
    for now in (1, 2):
        queue.receive(delivery, now)
        assert [job.delivery for job in drain(queue.jobs, now)] == ["abc", "abc"]
    assert [each.at for each in queue.deliveries.about(SHOP.key, 1)] == [1, 2]

    queue.deliveries.prune(before=2)
    assert queue.deliveries.about(SHOP.key, 1) == [ReceivedDelivery("abc", "pull_request.opened", 2)]


def test_a_delivery_whose_job_cannot_be_stored_leaves_no_record(queue):
    with pytest.raises(OverflowError):
        queue.receive(Delivery("abc", "note", (EVENT, replace(EVENT, number=2**64))), now=1)
    assert queue.deliveries.about(SHOP.key, 1) == [] and queue.jobs.counts().pending == 0


def test_an_unplaced_event_goes_to_the_tenant_of_a_known_project(queue):
    queue.repos.put(WatchedRepo(RepoListing(SHOP, "gitlab-3"), since=0, swept_at=0))
    events = (replace(EVENT, tenant="gitlab"), replace(EVENT, tenant="gitlab", repo=replace(SHOP, id=8)))
    queue.receive(Delivery("abc", "note", events), now=1)
    assert [job.event.tenant for job in queue.jobs.pending()] == ["gitlab-3", "gitlab"]


def test_a_former_name_leads_to_a_repository_until_another_takes_it(queue):
    for repo in (SHOP, replace(SHOP, name="example/store")):
        queue.repos.put(WatchedRepo(RepoListing(repo, "github-1"), since=0, swept_at=0))
    assert queue.repos.find("Example.com", "Example/Shop").repo.name == "example/store"

    queue.repos.put(WatchedRepo(RepoListing(replace(SHOP, id=8), "github-1"), since=0, swept_at=0))
    assert queue.repos.find("example.com", "example/shop").repo.id == 8
    assert queue.repos.find("example.org", "example/shop") is None
