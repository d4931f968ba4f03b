from datetime import UTC, datetime

import pytest

from coralbot.bot.follow_up import after_waiting
from coralbot.bot.skip_rules import MAX_UNASKED_WRITES
from coralbot.config import RepoSettings
from coralbot.config.repo_file import InvalidRepoSettings, read_repo_settings
from coralbot.domain import DAY, HOUR, ForgeKind
from coralbot.storage.queue.jobs import JobCounts
from coralbot.webhooks.threaded import free_port
from tests.bot.scenes import (
    command,
    configure,
    decision,
    fail_once,
    follow_ups,
    instance,
    is_comment_post,
    mentions,
    named,
    opened,
    requested,
    restart,
    writes,
)
from tests.stage import AUTH_FILES, eventually, only_on


def later(stage, act, *arguments):
    stage.seconds_ahead += HOUR
    act(*arguments)
    stage.settle()


def test_silence_brings_one_reminder_and_then_one_more_reviewer(team):
    pull = opened(team)
    first, second, _ = named(team, pull)
    team.wait_out(DAY - 60)
    assert mentions(team, pull) == []
    restart(team, "mode: request")
    team.wait_out(120)
    assert mentions(team, pull) == [[first]] and requested(pull) == [first]
    assert decision(team, pull)["actions"] == ["reminded 1 of the reviewers"]

    team.forge.delete_comment(pull, team.bot_comments(pull)[-1], first)
    team.wait_out(2 * DAY)
    assert requested(pull) == [first, second]
    team.forge.outbox += team.sent
    team.wait_out(14 * DAY)
    assert mentions(team, pull) == [] and requested(pull) == [first, second]
    assert follow_ups(team) == [("reminder", first), ("added", second)]
    assert instance(team).follow_up_timers.due(2**32) == []


def test_one_more_is_asked_and_shown_even_past_the_count(team):
    configure(team, "reviewers: {count: 1}\nfollow_up: {remind_after: off, add_after: 4h}")
    pull = opened(team)
    (first,) = requested(pull)
    team.wait_out(4 * HOUR + 60)
    assert len(requested(pull)) == 2 and first in requested(pull)
    assert sorted(named(team, pull)) == sorted(requested(pull)) and mentions(team, pull) == []


def test_only_those_who_hold_it_up_are_mentioned(team):
    configure(team, "reviewers: {request_count: 3}")
    pull = opened(team)
    approver, silent, talking = requested(pull)
    later(team, team.forge.review, pull, approver)
    later(team, team.forge.comment, pull, talking, "Why is the cache needed?")
    team.wait_out(DAY)
    assert mentions(team, pull) == [[silent]]


@pytest.mark.parametrize("what", ["draft", "closed", "approved", "approved by another", "comment deleted"])
def test_nobody_is_chased_where_no_review_is_awaited(team, what):
    pull = opened(team)
    (first,), forge = requested(pull), team.forge
    acts = {
        "draft": (forge.set_draft, pull, True),
        "closed": (forge.close, pull, False),
        "approved": (forge.review, pull, first),
        "approved by another": (forge.review, pull, "dev-20"),
        "comment deleted": (forge.delete_comment, pull, team.bot_comments(pull)[0], "dev-2"),
    }
    team.exchanges.clear()
    later(team, *acts[what])
    team.wait_out(8 * DAY)
    assert writes(team) == []


def test_the_wait_starts_again_when_a_draft_is_ready(team):
    pull = opened(team)
    later(team, team.forge.set_draft, pull, True)
    team.wait_out(DAY)
    later(team, team.forge.set_draft, pull, False)
    team.wait_out(DAY - 60)
    assert mentions(team, pull) == []
    team.wait_out(120)
    assert mentions(team, pull) == [requested(pull)]


@pytest.mark.parametrize("answer", ["push", "comment", "request"])
def test_a_request_for_changes_stops_the_wait_until_the_author_answers(team, answer):
    configure(team, "reviewers: {request_count: 2}")
    pull = opened(team)
    objector, silent = requested(pull)
    later(team, team.forge.review, pull, objector, "CHANGES_REQUESTED")
    team.wait_out(7 * DAY)
    assert mentions(team, pull) == [] and len(pull.review_requests) == 2

    acts = {
        "push": (team.forge.push, pull, AUTH_FILES),
        "comment": (team.forge.comment, pull, "dev-2", "It is needed for retries."),
        "request": (team.forge.request_review, pull, "dev-2", objector),
    }
    later(team, *acts[answer])
    team.wait_out(DAY - 60)
    assert mentions(team, pull) == []
    team.wait_out(120)
    assert [set(each) for each in mentions(team, pull)] == [{objector, silent}]


def test_a_conversation_stops_the_wait_until_it_is_the_reviewers_turn(team):
    pull = opened(team)
    (first,) = requested(pull)
    later(team, team.forge.comment, pull, first, "Why is the cache needed?")
    team.wait_out(2 * DAY)
    later(team, team.forge.comment, pull, "dev-2", "For retries.")
    team.wait_out(DAY - 60)
    assert mentions(team, pull) == []
    team.wait_out(120)
    assert mentions(team, pull) == [[first]]


def test_someone_who_is_away_or_busy_is_not_reminded_until_they_are_back(team):
    configure(team, "follow_up: {add_after: off}")
    pull = team.open_pull(is_draft=True)
    command(team, pull, "dev-7", "away until tomorrow")
    later(team, team.forge.request_review, pull, "dev-2", "dev-7")
    later(team, team.forge.set_draft, pull, False)
    team.wait_out(2 * DAY)
    team.forge.state.user("dev-7").is_busy = True
    team.wait_out(DAY)
    assert mentions(team, pull) == []
    team.forge.state.user("dev-7").is_busy = False
    team.wait_out(DAY)
    assert mentions(team, pull) == [["dev-7"]]


@pytest.mark.parametrize(("skips", "days"), [("true", 3), ("false", 1)])
def test_weekends_do_not_count(team, skips, days):
    configure(team, f"follow_up: {{skip_weekends: {skips}}}")
    team.wait_out(4 * DAY)
    pull = opened(team)
    team.wait_out(days * DAY - 60)
    assert mentions(team, pull) == []
    team.wait_out(120)
    assert len(mentions(team, pull)) == 1


def test_a_reminder_that_fell_due_during_downtime_waits_for_monday(team):
    pull = opened(team)
    team.wait_out(5 * DAY)
    assert mentions(team, pull) == []
    team.wait_out(2 * DAY)
    assert len(mentions(team, pull)) == 1


@pytest.mark.parametrize(
    ("start", "seconds", "end"),
    [
        ((8, 0), DAY, (11, 0)),
        ((9, 12), HOUR, (11, 1)),
        ((7, 9), 3 * DAY, (12, 9)),
        ((4, 9), 10 * DAY, (18, 9)),
    ],
)
def test_a_wait_ends_on_a_weekday(start, seconds, end):
    start, end = (int(datetime(2027, 1, *each, tzinfo=UTC).timestamp()) for each in (start, end))
    assert after_waiting(start, seconds, skip_weekends=True) == end


def test_a_lost_reply_does_not_repeat_the_reminder(team, caplog):
    pull = opened(team)
    fail_once(team, is_comment_post)
    team.wait_out(DAY + 60)
    assert "Will be retried" in caplog.text
    restart(team, "mode: request")
    team.wait_out(10)
    assert mentions(team, pull) == [requested(pull)] and follow_ups(team) == [("reminder", *requested(pull))]


@pytest.mark.parametrize(
    "settings",
    ["mode: shadow\nfollow_up: {remind_after: 1d, add_after: 2d}", "mode: request\nexperiment: {holdout: 1}"],
)
def test_shadow_mode_and_the_holdout_only_record_what_they_would_do(team, settings):
    restart(team, settings)
    pull = opened(team)
    team.forge.request_review(pull, "dev-2", "dev-7")
    team.wait_out(DAY + 60)
    assert decision(team, pull)["actions"] == ["would have reminded 1 of the reviewers"]
    team.wait_out(2 * DAY)
    assert writes(team) == [] and follow_ups(team) == []
    assert [kind for kind, _ in follow_ups(team, is_shadow=True)] == ["reminder", "added"]


def test_the_cap_on_writes_holds(team):
    pull = opened(team)
    for _ in range(MAX_UNASKED_WRITES // 2):
        command(team, pull, "dev-2", "help")
    team.exchanges.clear()
    team.wait_out(3 * DAY)
    assert writes(team) == []


def test_comment_mode_reminds_only_where_that_is_set(team):
    for number, settings, expected in [(1000, "", []), (1001, "follow_up: {remind_after: 4h}", [["dev-7"]])]:
        restart(team, settings)
        pull = opened(team, number)
        team.forge.request_review(pull, "dev-2", "dev-7")
        team.wait_out(7 * DAY)
        assert mentions(team, pull) == expected and requested(pull) == ["dev-7"]


def test_pull_requests_that_were_already_open_get_no_reminder(team):
    team.forge.sends_webhooks = False
    before_installing = team.open_pull(999)
    team.forge.request_review(before_installing, "dev-2", "dev-7")
    team.forge.sends_webhooks = True
    restart(team, "mode: request\nfollow_up: {remind_after: off, add_after: off}")
    before_upgrading = opened(team)

    restart(team, "mode: request")
    for pull in (before_installing, before_upgrading):
        later(team, team.forge.push, pull, AUTH_FILES)
    team.wait_out(8 * DAY)
    for pull in (before_installing, before_upgrading):
        assert mentions(team, pull) == [] and len(requested(pull)) == 1


def test_a_plain_comment_displaces_no_decision(team):
    pull = opened(team)
    later(team, team.forge.comment, pull, "dev-20", "Nice.")
    assert "posted a comment" in decision(team, pull)["actions"]
    assert team.jobs.counts() == JobCounts(pending=0, done=2, failed=0)


@only_on(ForgeKind.GITLAB)
def test_the_free_tier_mentions_the_added_reviewer_and_keeps_the_slow_one(team):
    team.forge.is_free_tier = True
    pull = opened(team)
    first, second, _ = named(team, pull)
    team.wait_out(3 * DAY + 60)
    assert requested(pull) == [first] and mentions(team, pull) == [[first], [second]]
    assert follow_ups(team) == [("reminder", first), ("added", second)]


def test_a_real_server_reminds_with_no_event(shop):
    restart(shop, "mode: request\nfollow_up: {remind_after: 1s, add_after: 2s, skip_weekends: false}")
    pull = opened(shop)
    with shop.running("serve", f"--port={free_port()}"):
        eventually(lambda: len(requested(pull)) == 2)
    assert mentions(shop, pull) == [requested(pull)[:1]]


@pytest.mark.parametrize("duration", ["30", "0s", "1w", "-1d", "1.5d", "soon", "366d", "[1d]"])
def test_a_bad_duration_is_refused_with_its_line(duration):
    with pytest.raises(InvalidRepoSettings, match=r"remind_after.*(such as 30s|at most 365d)") as raised:
        read_repo_settings(f"follow_up:\n  remind_after: {duration}".encode(), RepoSettings())
    assert raised.value.line == 2
