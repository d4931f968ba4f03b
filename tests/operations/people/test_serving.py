"""Erasure and purges beside a bot that is at work."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from click.testing import CliRunner
from flask import request

from coralbot.cli import main
from coralbot.domain import DAY, ForgeKind, Person
from coralbot.domain.state import FollowUpKind
from coralbot.storage.files import try_job_lock
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey
from tests.bot.scenes import (
    add_reviews,
    command,
    comment,
    commit,
    filled_tables,
    is_comment_post,
    named,
    opened,
    person,
    reactions,
    reply_to,
    restart,
)
from tests.bot.sync.helpers import repo_with_a_past
from tests.operations.people.operating import LOGIN, answer, erase, files_holding, logins_in
from tests.stage import AUTH_FILES, eventually, only_on

SURVEY = "survey: {enabled: true}\nreviewers: {load_balancing: 0}"


@pytest.fixture
def expert(stage):
    """The best match for the stage's usual files, with dev-3 next."""
    user = stage.forge.state.user(LOGIN)
    user.id = 7_654_321
    stage.repo.collaborators.add(user)
    add_reviews(stage, person(stage, "dev-3"), count=15, first=400)
    add_reviews(stage, person(stage, LOGIN))
    return user


def traces(stage):
    return files_holding(stage.data, "wombat", "7654321")


def leave_traces_everywhere(stage):
    stage.forge.commit(stage.repo, "CODEOWNERS", f"* @{LOGIN} @dev-3\n")
    commit(stage, stage.forge.settings_path, f"reviewers: {{pools: [{{members: [{LOGIN}, dev-3]}}]}}")
    own = opened(stage, 900, author=LOGIN)
    for words in ("survey on", "limit 9"):
        command(stage, own, LOGIN, words)
    stage.forge.review(own, "dev-3")
    other = stage.open_pull(1000, body=f"Thanks, @{LOGIN.upper()}")
    other.patches[AUTH_FILES[0]] = f"@@ -1 +1 @@\n-old\n+# TODO({LOGIN})"
    stage.wait_out(5)
    command(stage, other, LOGIN, "feedback C I keep the quolls")
    command(stage, other, "dev-2", f"why @{LOGIN}")
    stage.forge.request_review(other, "dev-2", LOGIN)
    stage.settle()
    key = PullKey(stage.tenant, f"127.0.0.1#{stage.repo.id}", other.number)
    reminded = [person(stage, LOGIN).key]
    BotState.open(stage.data).follow_ups.put(key, False, FollowUpKind.REMINDER, reminded, stage.forge.now())
    return own, other


def fail_a_job(stage, number):
    stage.tamper = lambda reply: (
        ({"message": f"{LOGIN} says no"}, 422) if str(number) in request.path else None
    )
    opened(stage, number)
    stage.tamper = lambda reply: None
    assert "says no" in stage.jobs.delayed()[-1].cause


def backfill_by_hand(stage):
    base = stage.forge.url + stage.forge.api_path.rpartition("/api/")[0]
    options = [f"--forge={stage.forge.kind}", f"--base-url={base}", f"--data={stage.data.root}"]
    arguments = ["backfill", f"{base}/{stage.repo.full_name}", *options]
    result = CliRunner().invoke(main, arguments, env={"CORALBOT_BACKFILL_TOKEN": stage.forge.token})
    assert result.exit_code == 0, result.output


def test_nothing_holds_them_afterwards_whatever_the_forge_goes_on_to_send(stage, expert):
    restart(stage, SURVEY)
    own, other = leave_traces_everywhere(stage)
    fail_a_job(stage, 1001)
    assert named(stage, other)[0] == LOGIN
    assert {name.removesuffix("-wal") for name in traces(stage)} == {"graph.db", "coralbot.db", "queue.db"}
    held = answer(stage.data, "export", LOGIN)
    assert [name for name, rows in held.items() if not rows] == ["added_labels"]
    assert held["survey_questions"][0]["reason"] == "I keep the quolls"

    erase(stage.data, LOGIN.lower())
    assert traces(stage) | files_holding(stage.data, "quolls") == set()
    assert stage.data.tenant(stage.tenant).trainings.of(ModelKind.REVIEWERS).is_requested

    stage.forge.outbox += stage.sent
    stage.forge.push(own, [*AUTH_FILES, "a.py"])
    stage.forge.review(other, LOGIN)
    command(stage, own, LOGIN, "away 3 days")
    assert "dev-3" in reply_to(stage, own, LOGIN, "why dev-3")
    assert "unavailable" in reply_to(stage, other, "dev-2", f"why {LOGIN}")
    fail_a_job(stage, 1002)
    new = opened(stage, 1003)
    assert named(stage, new) == ["dev-3"] and "@dev-3" in comment(stage, new)
    assert LOGIN not in comment(stage, new)

    stage.forge.sends_webhooks = False
    elsewhere = repo_with_a_past(stage, "other/api")
    stage.forge.review(stage.forge.open_pull(elsewhere, 50, LOGIN, f"By {LOGIN}", "", AUTH_FILES), "dev-3")
    stage.forge.comment(other, LOGIN, "Missed by webhooks")
    stage.sweep()
    backfill_by_hand(stage)
    assert stage.data.tenant("local").graph.count_changes() == len(stage.repo.issues)
    assert stage.data.tenant(stage.forge.tenant_of(elsewhere)).graph.count_changes() == 6
    assert traces(stage) == set()


def test_a_new_login_in_codeowners_does_not_bring_them_back_and_a_push_takes_them_off_a_comment(
    stage, expert
):
    pull = opened(stage)
    assert named(stage, pull) == [LOGIN, "dev-3"]
    erase(stage.data, LOGIN)
    stage.forge.rename_user(LOGIN, "numbat")
    commit(stage, "CODEOWNERS", "* @numbat\n")
    stage.forge.push(pull, AUTH_FILES)
    stage.settle()
    assert named(stage, pull) == ["dev-3"] and not re.search(
        "numbat|wombat", comment(stage, pull), re.IGNORECASE
    )
    assert traces(stage) | files_holding(stage.data, "numbat") == set()


def test_someone_erased_by_login_alone_is_not_stored_as_an_owner_or_a_requested_reviewer(stage):
    user = stage.forge.state.user(LOGIN)
    user.id = 7_654_321
    stage.repo.collaborators.add(user)
    add_reviews(stage, Person(LOGIN))
    erase(stage.data, LOGIN)
    commit(stage, "CODEOWNERS", f"* @{LOGIN}\n")
    pull = opened(stage)
    stage.forge.request_review(pull, "dev-2", LOGIN)
    stage.settle()
    assert LOGIN not in comment(stage, pull) and traces(stage) == set()


def test_only_an_opt_in_from_after_the_erasure_lifts_it(stage, expert):
    pull = opened(stage)
    stage.seconds_ahead = -60
    earlier = stage.forge.comment(pull, LOGIN, "/suggest-reviewers opt-in")
    stage.seconds_ahead = 0
    erase(stage.data, LOGIN)
    stage.settle()
    assert reactions(earlier) == [] and traces(stage) == set()

    assert reactions(command(stage, pull, LOGIN, "opt-in")) == ["ok"]
    stage.forge.review(pull, LOGIN)
    stage.settle()
    assert LOGIN in logins_in(stage.graph) and answer(stage.data, "list")["erased"] == 0


@only_on(ForgeKind.GITHUB)
def test_it_waits_for_the_job_in_hand_in_a_running_worker_which_then_goes_on(stage, expert):
    is_posting, may_answer = threading.Event(), threading.Event()

    def hold_the_reply(reply):
        if is_comment_post() and not is_posting.is_set():
            is_posting.set()
            may_answer.wait(120)

    def is_erasure_waiting():
        with try_job_lock(stage.data.root) as is_free:
            return not is_free

    restart(stage, "training: {enabled: false}")
    stage.tamper, first = hold_the_reply, stage.open_pull(1000)
    stage.forge.deliver(stage.webhook_url)
    with stage.running("worker"), ThreadPoolExecutor() as pool:
        assert is_posting.wait(120)
        erasure = pool.submit(erase, stage.data, LOGIN)
        eventually(is_erasure_waiting)
        second = stage.open_pull(1001)
        assert stage.forge.deliver(stage.webhook_url)[-1] == 202 and not erasure.done()
        may_answer.set()
        erasure.result()
        eventually(lambda: stage.jobs.counts().pending == 0)
        assert (named(stage, first), named(stage, second)) == ([LOGIN, "dev-3"], ["dev-3"])
        assert traces(stage) == set()


def test_uninstalling_stops_work_at_once_and_the_purge_leaves_no_byte_of_the_tenant(stage, expert):
    restart(stage, SURVEY)
    leave_traces_everywhere(stage)
    private = (stage.repo.full_name, stage.tenant, "quolls", "wombat", "src/auth")
    queued = stage.open_pull(1001)
    stage.forge.uninstall(stage.repo.owner)
    stage.sweep()
    assert queued.comments == []

    stage.seconds_ahead += 29 * DAY
    stage.sweep()
    assert "survey_questions" in filled_tables(stage) and files_holding(stage.data, "quolls")
    stage.seconds_ahead += DAY
    stage.sweep()
    assert files_holding(stage.data, *private) == set()
    assert filled_tables(stage) == {"preferences", "survey_consents"}


def test_no_payload_is_kept(stage):
    pull = opened(stage)
    stage.forge.comment(pull, "dev-3", "Only quolls know this")
    stage.settle()
    assert len(stage.graph.changes()[0].comments) >= 1 and files_holding(stage.data, "quolls") == set()
