"""With no webhooks at all, as after downtime or on a host that the forge cannot reach."""

import json
import time

import pytest

from coralbot.bot.sync.sweep import IDLE_INTERVALS
from coralbot.domain import DAY, ForgeKind
from tests.bot.sync.helpers import fail_with, open_pull, repo_with_a_past
from tests.stage import SEARCH_FILES, only_on


@pytest.fixture(autouse=True)
def unreachable(stage):
    stage.load_history()
    stage.forge.sends_webhooks = False


def test_a_missed_pull_request_gets_one_comment_and_its_later_life_is_recorded(stage):
    pull = stage.open_pull()
    stage.sweep()
    assert len(stage.bot_comments(pull)) == 1

    stage.forge.review(pull, "dev-3")
    stage.sweep()
    stage.forge.close(pull, is_merged=True)
    stage.sweep()
    change = stage.graph.changes()[-1]
    assert change.is_merged and change.reviews and stage.writes == ["POST"]
    assert stage.queue.deliveries.about(change.repo.key, pull.number)[0].id == "sweep"


def test_a_pull_request_from_before_the_installation_is_recorded_and_never_answered(stage):
    old = open_pull(stage, repo_with_a_past(stage, "example/api"), is_draft=True)
    stage.sweep()
    stage.forge.set_draft(old, False)
    stage.forge.push(old, SEARCH_FILES)
    stage.sweep()
    stage.sweep()
    assert stage.writes == [] and set(stage.graph.changes()[-1].files) == set(SEARCH_FILES)


def test_a_missed_draft_is_answered_once_it_is_ready(stage):
    pull = stage.open_pull(is_draft=True)
    stage.sweep()
    assert pull.comments == []
    stage.forge.set_draft(pull, False)
    stage.sweep()
    assert len(pull.comments) == 1


def test_a_missed_push_updates_the_comment(stage):
    pull = stage.open_pull()
    stage.sweep()
    before = pull.comments[0].body
    stage.forge.push(pull, SEARCH_FILES)
    stage.sweep()
    assert len(pull.comments) == 1 and pull.comments[0].body != before


def test_a_missed_command_is_answered(stage):
    pull = stage.open_pull(is_draft=True)
    stage.sweep()
    command = stage.forge.comment(pull, "dev-2", "/suggest-reviewers")
    stage.sweep()
    stage.sweep()
    assert len(command.reactions) == len(stage.bot_comments(pull)) == 1


def test_a_missed_opening_is_answered_though_a_later_webhook_came(stage):
    pull = stage.open_pull()
    stage.forge.sends_webhooks = True
    stage.seconds_ahead += 10
    stage.forge.comment(pull, "dev-2", "Ready when you are")
    stage.wait_out(10)
    assert stage.bot_comments(pull) == []
    stage.sweep()
    assert len(stage.bot_comments(pull)) == 1


def test_a_change_within_the_second_of_the_last_reading_is_found(stage):
    stage.forge.sends_webhooks = True
    pull = stage.open_pull(is_draft=True)
    stage.settle()
    pull.is_draft = False
    stage.sweep()
    assert len(pull.comments) == 1


def test_a_missed_edit_of_a_linked_issue_is_recorded(stage):
    issue = stage.forge.open_issue(stage.repo, 7, "dev-3", "Tokens", "")
    stage.open_pull(body="Fixes #7", is_draft=True)
    stage.sweep()
    stage.forge.edit(issue, "Zebras", "")
    stage.sweep()
    assert ("WORD", "", "zebras") in stage.graph.describe()


def test_what_webhooks_brought_is_not_read_again(stage):
    stage.forge.sends_webhooks = True
    stage.open_pull(is_draft=True)
    stage.wait_out(10)
    stage.sweep()
    assert stage.jobs.counts().done == 1


def test_a_restart_finds_what_happened_in_a_week_of_downtime(stage):
    stage.seconds_ahead += DAY
    pull = stage.open_pull()
    stage.seconds_ahead += 6 * DAY
    stage.worker = stage.new_worker(stage.data)
    stage.sweep()
    assert len(pull.comments) == 1


@only_on(ForgeKind.GITHUB)
def test_after_a_long_downtime_an_abandoned_pull_request_is_left_alone_until_it_stirs(stage):
    pull = stage.open_pull()
    stage.seconds_ahead += 60 * DAY
    stage.sweep()
    stage.sweep()
    assert pull.comments == [] and stage.graph.changes()[-1].number == pull.number
    stage.forge.push(pull, SEARCH_FILES)
    stage.seconds_ahead += DAY
    stage.sweep()
    assert len(pull.comments) == 1


@only_on(ForgeKind.GITHUB)
def test_a_clock_that_ran_a_year_ahead_and_is_set_right_holds_up_no_job_and_no_sweep(stage):
    stage.forge.clock = time.time
    stage.seconds_ahead = 365 * DAY
    stage.sweep()
    pull = stage.open_pull()
    fail_with(stage, 503)
    stage.sweep()
    stage.tamper, stage.seconds_ahead = lambda reply: None, 0
    stage.sweep()
    stage.wait_out(2 * 3_600)
    assert len(pull.comments) == 1 and stage.jobs.pending() == []


def test_a_failing_sweep_is_shown_loses_nothing_and_counts_as_no_pending_job(stage):
    pull = stage.open_pull()
    fail_with(stage, 503)
    for _ in range(15):
        stage.sweep()
    assert "delayed: sweep of" in stage.status()
    assert json.loads(stage.status("--json"))["jobs"] == {"pending": 0, "done": 0, "failed": 0}

    stage.tamper = lambda reply: None
    stage.sweep()
    assert len(pull.comments) == 1 and "delayed" not in stage.status()


def test_idle_repositories_cost_no_request_in_most_sweeps_and_are_not_forgotten(stage):
    idle = [repo_with_a_past(stage, f"example/idle-{number}", 2) for number in range(8)]
    stage.seconds_ahead += 3 * DAY
    stage.sweep()
    stage.exchanges.clear()
    stage.sweep()
    assert len(stage.exchanges) <= 5

    pull = open_pull(stage, idle[0])
    for _ in range(IDLE_INTERVALS):
        stage.sweep()
    assert len(pull.comments) == 1
