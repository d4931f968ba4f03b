import csv
import io
import json
import re
import sqlite3
import subprocess
from contextlib import closing

import pytest
from click.testing import CliRunner

from coralbot.bot.messages.replies import NOT_ASKED, SURVEY_IS_OFF
from coralbot.cli import main
from coralbot.domain import DAY, Exclusion
from coralbot.domain.state import DEMOTION_SECONDS
from tests.bot.scenes import (
    add_reviews,
    command,
    commit,
    configure,
    dropped,
    instance,
    is_comment_post,
    named,
    opened,
    person,
    reactions,
    replies,
    reply_to,
    restart,
    writes,
)
from tests.stage import AUTH_FILES, SEARCH_FILES

ON = "survey: {enabled: true}\nreviewers: {load_balancing: 0}"


@pytest.fixture
def lobby(shop):
    """A draft on which dev-1, whom history suggests for the stage's usual files, has joined the survey."""
    restart(shop, ON)
    draft = opened(shop, 900, is_draft=True)
    command(shop, draft, "dev-1", "survey on")
    shop.seconds_ahead += 5
    return draft


def asked(stage, pull):
    return re.findall(
        r"@([\w-]+)", " ".join(text for text in replies(stage, pull) if "Is this change" in text)
    )


def answers(stage):
    return [(each.relevance, each.reason) for each in instance(stage).survey.of_tenant(stage.tenant)]


def run(stage, *arguments):
    result = CliRunner().invoke(main, ["survey", *arguments, f"--data={stage.data.root}"])
    assert result.exit_code == 0, result.output
    return result.stdout


def test_a_round_goes_from_consent_through_question_and_answer_to_export_and_withdrawal(shop, lobby):
    consent = instance(shop).survey.consent(person(shop, "dev-1").key)
    assert [consent.wording] == replies(shop, lobby) and consent.at == lobby.comments[0].created_at
    assert "survey off" in reply_to(shop, lobby, "dev-2", "help")

    pull = opened(shop)
    assert len(named(shop, pull)) == 3 and asked(shop, pull) == ["dev-1"]
    assert "visible to everyone who can see this page" in replies(shop, pull)[0]

    shop.forge.comment(pull, "dev-1", "A, an ordinary remark\n\n> /suggest-reviewers feedback A quoted")
    assert reply_to(shop, pull, "dev-7", "feedback A for dev-1") == NOT_ASKED
    assert answers(shop) == [(None, "")]
    assert reactions(command(shop, pull, "dev-1", "feedback B at first")) == ["ok"]
    command(shop, pull, "dev-1", 'feedback C =HYPERLINK("x")')
    assert answers(shop) == [("C", '=HYPERLINK("x")')] and instance(shop).survey.totals(shop.tenant) == (
        1,
        1,
        1,
    )
    stored = b"".join(path.read_bytes() for path in shop.data.root.rglob("*.db*"))
    assert b"HYPERLINK" in stored and b"ordinary remark" not in stored and b"for dev-1" not in stored

    (row,) = csv.DictReader(io.StringIO(run(shop, "export")))
    assert (row["repository"], row["number"], row["answer"]) == ("example/shop", "1000", "C")
    assert row["reason"] == '\'=HYPERLINK("x")' and row["consent"].split() == consent.wording.split()
    assert int(row["developers"]) > 5
    assert "1 asked, 1 answered" in run(shop, "report") and "%" not in run(shop, "report")
    assert {line["count"] for line in json.loads(run(shop, "report", "--json"))["answers"]} == {None}

    assert reactions(command(shop, lobby, "dev-1", "survey off")) == ["ok"]
    assert answers(shop) == [] and instance(shop).survey.totals(shop.tenant) == (0, 0, 0)
    shop.seconds_ahead += 8 * DAY
    later = opened(shop, 1001)
    assert "dev-1" in named(shop, later) and asked(shop, later) == []


def test_while_it_is_off_nobody_can_join_or_is_asked_but_anyone_can_withdraw(shop, lobby):
    restart(shop)
    pull = opened(shop)
    assert reply_to(shop, pull, "dev-7", "survey on") == SURVEY_IS_OFF
    assert "survey" not in reply_to(shop, pull, "dev-2", "help")
    assert asked(shop, pull) == [] and instance(shop).survey.totals(shop.tenant).opted_in == 1
    command(shop, pull, "dev-1", "survey off")
    assert instance(shop).survey.totals(shop.tenant).opted_in == 0


def test_a_person_is_asked_once_a_week_even_if_they_rejoin_and_never_by_a_later_push(shop, lobby):
    assert asked(shop, opened(shop, 999, files=SEARCH_FILES)) == []
    assert asked(shop, opened(shop)) == ["dev-1"]
    command(shop, lobby, "dev-1", "survey off")
    command(shop, lobby, "dev-1", "survey on")
    shop.seconds_ahead += 7 * DAY - 3_600
    too_soon = opened(shop, 1001)

    shop.seconds_ahead += 7_200
    shop.exchanges.clear()
    shop.forge.push(too_soon, AUTH_FILES)
    shop.settle()
    assert "dev-1" in named(shop, too_soon) and asked(shop, too_soon) == [] and writes(shop) == []
    assert asked(shop, opened(shop, 1002)) == ["dev-1"]


def test_shadow_mode_asks_nobody_and_takes_no_consent_whose_wording_it_cannot_show(shop, lobby):
    configure(shop, "mode: shadow")
    shop.exchanges.clear()
    command(shop, opened(shop), "dev-7", "survey on")
    assert writes(shop) == [] and instance(shop).survey.totals(shop.tenant) == (1, 0, 0)

    configure(shop, "mode: comment")
    assert asked(shop, opened(shop, 1001)) == ["dev-1"]


def test_one_comment_asks_all_who_are_due_and_one_who_joins_where_they_are_named_is_asked_there(shop, lobby):
    assert reactions(command(shop, lobby, "dev-7", "survey on")) == ["ok"] and len(replies(shop, lobby)) == 1
    pull = opened(shop)
    assert sorted(asked(shop, pull)) == ["dev-1", "dev-7"] and len(replies(shop, pull)) == 1

    (third,) = set(named(shop, pull)) - {"dev-1", "dev-7"}
    command(shop, pull, third, "survey on")
    assert asked(shop, pull)[2:] == [third]


@pytest.mark.parametrize("is_posted", [True, False], ids=["reply lost", "post lost"])
def test_a_question_whose_post_fails_is_asked_exactly_once(shop, lobby, is_posted):
    pull = shop.open_pull()
    shop.tamper = lambda reply: (
        is_comment_post() and asked(shop, pull) and (is_posted or pull.comments.pop()) and ("", 502)
    )
    shop.settle()
    shop.tamper = lambda reply: None
    assert shop.jobs.counts().pending == 1 and asked(shop, opened(shop, 1001)) == []

    restart(shop, ON)
    shop.forge.outbox += shop.sent
    shop.wait_out(60)
    assert asked(shop, pull) == ["dev-1"] and answers(shop) == [(None, "")]


def test_a_withdrawal_stands_though_the_earlier_consent_is_delivered_after_it(shop, lobby):
    shop.forge.comment(lobby, "dev-7", "/suggest-reviewers survey on")
    late, shop.forge.outbox = shop.forge.outbox, []
    other = shop.open_pull(901, is_draft=True)
    command(shop, other, "dev-7", "survey off")
    shop.forge.outbox += late
    command(shop, other, "dev-9", "survey on\n/suggest-reviewers survey off")
    assert instance(shop).survey.totals(shop.tenant).opted_in == 1


def test_an_a_lowers_that_person_at_once_for_that_area_alone_until_it_is_replaced(shop, lobby):
    add_reviews(shop, person(shop, "dev-1"), files=SEARCH_FILES)
    pull = opened(shop)
    command(shop, pull, "dev-1", "feedback A moved on")
    assert len(named(shop, pull)) == 3 and dropped(shop, pull)["dev-1"] == Exclusion.NOT_RELEVANT
    assert "dev-1" not in named(shop, pull)

    nearby = opened(shop, 1001, files=[AUTH_FILES[0], "src/auth/new/key.py", "README.md"])
    assert "dev-1" not in named(shop, nearby) and "lowered" in dropped(shop, nearby)["dev-1"]
    assert "dev-1" in named(shop, opened(shop, 1002, files=SEARCH_FILES))

    command(shop, pull, "dev-1", "feedback C")
    assert "dev-1" in named(shop, opened(shop, 1003))
    command(shop, lobby, "dev-1", "survey off")
    assert "dev-1" not in dropped(shop, nearby)


def test_a_lowered_owner_comes_last_in_their_team_and_the_lowering_wears_off(shop, lobby):
    command(shop, opened(shop), "dev-1", "feedback A")
    shop.repo.collaborators.add(shop.forge.state.user("dev-30"))
    commit(shop, "CODEOWNERS", "/src/auth/ @dev-1 @dev-30\n")
    configure(shop, "reviewers: {count: 1}")
    assert named(shop, opened(shop, 1001)) == ["dev-30"]
    commit(shop, "CODEOWNERS", "/src/auth/ @dev-1\n")
    assert named(shop, opened(shop, 1002)) == ["dev-1"]

    shop.seconds_ahead += DEMOTION_SECONDS
    add_reviews(shop, person(shop, "dev-1"))
    commit(shop, "CODEOWNERS", "/src/auth/ @dev-1 @dev-30\n")
    assert named(shop, opened(shop, 1003)) == ["dev-1"]


def test_an_ambiguous_or_pasted_answer_stores_nothing_and_gets_a_reply(shop, lobby):
    pull = opened(shop)
    assert "Is your answer A" in reply_to(shop, pull, "dev-1", "feedback a bit outside my area but I would")
    shop.forge.comment(pull, "dev-1", "`/suggest-reviewers feedback C`")
    shop.settle()
    assert "backticks" in replies(shop, pull)[-1]
    assert answers(shop) == [(None, "")] and "dev-1" in named(shop, pull)


def files_with(stage, text):
    """Read by another process, since closing a database's file here would drop this one's locks on it."""
    return subprocess.run(["grep", "-rlF", text, stage.data.root], capture_output=True, text=True).stdout


def test_leaving_the_survey_removes_each_reason_from_every_file(shop, lobby):
    pull = opened(shop)
    command(shop, pull, "dev-1", "feedback B: wombat at first")
    command(shop, pull, "dev-1", "feedback C: wombat on reflection")
    assert "coralbot.db" in files_with(shop, "wombat")
    command(shop, lobby, "dev-1", "survey off")
    assert files_with(shop, "wombat") == ""


def test_a_reason_that_a_reader_kept_in_the_log_goes_at_the_next_event(shop, lobby):
    command(shop, opened(shop), "dev-1", "feedback C: wombat")
    with closing(sqlite3.connect(shop.data.root / "coralbot.db")) as reader:
        reader.executescript("BEGIN; SELECT * FROM survey_questions")
        command(shop, lobby, "dev-1", "survey off")
        assert answers(shop) == [] and files_with(shop, "wombat")
    opened(shop, 1001)
    assert files_with(shop, "wombat") == ""
