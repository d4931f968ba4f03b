"""A state that says less keeps the stored facts, and a change gets the people of its issues."""

from dataclasses import replace

import pytest

from coralbot.domain import Participant, Person, Repo, Request, WorkItem
from coralbot.domain.accounts import AccountRules
from tests.changes import change, day, graph_of

ONE, TWO, THREE = (Person(f"dev-{number}") for number in (1, 2, 3))
LINK = WorkItem("acme/api#7")


def issue(*participants, updated=9, key=LINK.key):
    dated = tuple(Participant(person, day(on)) for person, on in participants)
    return WorkItem(key, "Slow", created_at=day(0), updated_at=day(updated), participants=dated)


def item_people(graph):
    return [each.work_items[0].people for each in graph.changes()]


def test_a_state_without_requests_sizes_or_people_keeps_the_stored_ones():
    full = change(
        1,
        requests=(Request(TWO, day(1), ONE, day(2), TWO), Request(THREE, day(2))),
        additions=5,
        deletions=2,
        ready_at=day(2),
        work_items=(replace(LINK, people=(TWO,)),),
    )
    graph = graph_of([full])
    for requests in ((), full.requests[1:]):
        graph.put_changes([change(1, title="New", work_items=(LINK,), requests=requests)])
        assert graph.changes() == [replace(full, title="New")]
    newer = replace(full, requests=(Request(THREE, day(2), None, day(3)),), additions=0, deletions=0)
    graph.put_changes([newer])
    assert graph.changes() == [newer]


def test_the_bots_request_stays_a_bots_where_a_backfill_takes_its_account_for_a_person():
    account = Person("coral", "gitlab.com", 5)
    graph = graph_of([change(1, requests=(Request(TWO, day(1), replace(account, is_bot=True)),))])
    graph.put_changes([change(1, requests=(Request(TWO, day(1), account), Request(THREE, day(2), ONE)))])
    assert [request.by.is_bot for request in graph.changes()[0].requests] == [True, False]


@pytest.mark.parametrize("is_read_first", [False, True])
def test_a_change_has_only_the_people_who_were_on_its_issue_when_it_opened(is_read_first):
    changes = [change(number, work_items=(LINK,)) for number in (1, 3, 5)]
    graph = graph_of(changes[:1] if is_read_first else changes)
    graph.put_work_items([issue((ONE, 0), (TWO, 2), (THREE, 6))])
    if is_read_first:
        graph.put_changes(changes[1:])
    assert item_people(graph) == [(ONE,), (ONE, TWO), (ONE, TWO)]


def test_a_later_reading_of_an_issue_keeps_the_earliest_times_and_a_deletion_leaves_nobody():
    graph = graph_of([change(3, work_items=(LINK,))])
    graph.put_work_items([issue((ONE, 0), (TWO, 2), updated=2)])
    graph.put_work_items([issue((TWO, 8), updated=8)])
    graph.put_changes([change(4, work_items=(LINK,))])
    assert item_people(graph) == [(ONE, TWO)] * 2
    graph.put_work_items([WorkItem(LINK.key, updated_at=day(9))])
    assert item_people(graph) == [(), ()]
    assert [item.participants for item in graph.work_items()] == [()]


@pytest.mark.parametrize(("is_private", "expected"), [(True, (TWO,)), (False, ())])
def test_a_public_repository_gets_nobody_from_another_repositorys_issue(is_private, expected):
    link = WorkItem("acme/plans#1")
    graph = graph_of([change(1, repo=Repo("acme/api", is_private=is_private), work_items=(link,))])
    graph.put_work_items([issue((TWO, 0), key=link.key)])
    assert item_people(graph) == [expected]


def test_a_repository_that_becomes_public_loses_the_people_of_another_repositorys_issue():
    link = WorkItem("acme/plans#1")
    private = change(1, repo=Repo("acme/api", is_private=True), work_items=(link,), updated_at=day(1))
    graph = graph_of([private])
    graph.put_work_items([issue((TWO, 0), key=link.key)])
    graph.put_changes([replace(private, repo=Repo("acme/api", is_private=False), updated_at=day(2))])
    assert item_people(graph) == [()]


def test_the_operators_list_of_bots_covers_requests_and_the_people_of_issues():
    robot = Person("ci-triage")
    request = Request(robot, day(1), robot, day(2), robot)
    graph = graph_of([change(1, requests=(request,), work_items=(LINK,))])
    graph.put_work_items([issue((robot, 0))])
    graph.use_account_rules(AccountRules(bots=("ci-*",)))
    marked = replace(robot, is_bot=True)
    assert graph.changes()[0].requests == (Request(marked, day(1), marked, day(2), marked),)
    assert item_people(graph) == [(marked,)]
