import re
from datetime import UTC, date, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralbot.bot.commands.command import Call
from coralbot.bot.commands.parsing import read_commands
from coralbot.bot.commands.preferences import Absence
from coralbot.bot.commands.survey import Feedback
from coralbot.bot.commands.table import COMMANDS, UNCLEAR, help_text
from coralbot.domain.state import StockReason

MONDAY = date(2027, 1, 4)


def call(name, argument=None):
    return Call(next(command for command in COMMANDS if command.name == name), argument)


def hint_of(found):
    assert found.command is UNCLEAR
    return found.argument


def read(body, today=MONDAY):
    return read_commands(
        body, int(datetime(today.year, today.month, today.day, 23, 59, tzinfo=UTC).timestamp())
    )


def away(text, today=MONDAY):
    [command] = read(f"/suggest-reviewers away {text}", today)
    return command


@pytest.mark.parametrize(
    ("body", "command"),
    [
        ("/suggest-reviewers", call("suggest", None)),
        ("/suggest-reviewers 5", call("suggest", 5)),
        ("/suggest-reviewers next", call("next")),
        ("/suggest-reviewers why @Dev-1?", call("why", "Dev-1")),
        ("/suggest-reviewers why not dev.one", call("why", "dev.one")),
        ("/suggest-reviewers assign", call("assign")),
        ("/suggest-reviewers --help", call("help")),
        ("/suggest-reviewers opt-out", call("opt-out")),
        ("/suggest-reviewers Opt In", call("opt-in")),
        ("/suggest-reviewers optout", call("opt-out")),
        ("/suggest-reviewers back!", call("back")),
        ("/suggest-reviewers limit 4", call("limit", 4)),
        ("/suggest-reviewers limit OFF", call("limit", None)),
        ("Thanks.\r\n/Suggest-Reviewers NEXT.\r\nBye", call("next")),
        ("\ufeff \u00a0/suggest\u2011reviewers\u00a0opt\u2013out\u200b", call("opt-out")),
        ("/suggest\\-reviewers opt\\-out\\\nBye", call("opt-out")),
        ("/suggest-reviewer next, please", call("next")),
        ("/suggest reviewers", call("suggest", None)),
        ("/suggest_reviewers. <!-- again -->", call("suggest", None)),
        ("> /suggest-reviewers\n\n/suggest-reviewers next", call("next")),
        (">>>\n/suggest-reviewers\n>>>\n/suggest-reviewers next", call("next")),
        ("```\n>>>\n```\n/suggest-reviewers next", call("next")),
        ("/suggest-reviewers next\n<div><![[DATA[", call("next")),
        ("<!-- x -->\n/suggest-reviewers next", call("next")),
        ("- a list\n/suggest-reviewers next\n---", call("next")),
        ("Mind `<code>` and a stray `\n\n/suggest-reviewers next", call("next")),
    ],
)
def test_a_command_is_understood_as_people_type_it(body, command):
    assert read(body) == [command]


@pytest.mark.parametrize(
    "body",
    [
        "Try /suggest-reviewers",
        "> /suggest-reviewers",
        "> Someone wrote\n/suggest-reviewers",
        ">>>\nSomeone wrote\n\n/suggest-reviewers\n\n>>>",
        "<blockquote>\n\n/suggest-reviewers\n\n</blockquote>",
        "```\n/suggest-reviewers\n```",
        "````md\n```\n/suggest-reviewers\n```\n````",
        "~~~\n/suggest-reviewers",
        "- step\n  ```\n  /suggest-reviewers\n  ```",
        "    /suggest-reviewers",
        "\t/suggest-reviewers",
        "`/suggest-reviewers`",
        "Answer with `/suggest-reviewers feedback C`",
        "```\n`/suggest-reviewers feedback C`\n```",
        "Type `\n/suggest-reviewers\n` here",
        "<pre>\n/suggest-reviewers\n</pre>",
        "<!--\n\n/suggest-reviewers\n\n-->",
        "Text <!--\n/suggest-reviewers\n-->",
        "<!-- never closed\n/suggest-reviewers",
        "/suggest-reviewers/main.py",
        "\\/suggest-reviewers",
        "/assign_reviewer @dev-1",
        "/request-reviewers",
        "/suggest",
        "/review",
        help_text(has_survey=True),
    ],
)
def test_nothing_runs_but_a_line_start_command_in_prose(body):
    assert read(body) == []


@pytest.mark.parametrize(
    ("body", "hint"),
    [
        ("/suggest-reviewers nxet", "Did you mean `/suggest-reviewers next`?"),
        ("/suggest-reviewers asign", "assign`?"),
        ("/suggest-reviews opt-out", "Did you mean `/suggest-reviewers`?"),
        ("/suggest-reviewers why", "why @login"),
        ("/suggest-reviewers assign @dev-1", "takes nothing more"),
        ("/suggest-reviewers is a handy command", "help"),
        ("/suggest-reviewers survey", "survey on` or `survey off"),
        ("/suggest-reviewers feedback", "feedback A`, `B` or `C`"),
        ("/suggest-reviewers feedback bad", "feedback A`, `B` or `C`"),
        ("/suggest-reviewers feedback A|B|C", "feedback A`, `B` or `C`"),
        ("/suggest-reviewers feedback a bit outside my area but I would review it", "Is your answer A"),
        ("/suggest-reviewers feedback A good match", "Is your answer A"),
        ("/suggest-reviewers feedback B or C", "Is your answer A"),
        ("/suggest-reviewers feedback A, maybe B", "Is your answer A"),
        ("/suggest-reviewers feedback b / c", "Is your answer A"),
        ("/suggest-reviewers feedback C?", "Is your answer A"),
        ("/suggest-reviewers feedback A\n/suggest-reviewers feedback C", "Is your answer A"),
        ("/suggest-reviewers feedback C++ is not my language", "feedback A`, `B` or `C`"),
        ("`/suggest-reviewers feedback C`", "backticks"),
        ("\n`/suggest-reviewers feedback A` moved on", "backticks"),
        pytest.param("/suggest-reviewers feedback A " + "x" * 1_001, "at most 1,000", id="long reason"),
        ("/suggest-reviewers 0", "1 to 10"),
        ("/suggest-reviewers 11", "1 to 10"),
        ("/suggest-reviewers limit 0", "limit off"),
        ("/suggest-reviewers limit many", "limit 5"),
        ("/suggest-reviewers away", "until 2027-01-18"),
        ("/suggest-reviewers nxet\n/suggest-reviewers hlep", "next"),
        pytest.param("/suggest-reviewers " + "9" * 5_000, "too long", id="long line"),
        pytest.param("/suggest-reviewers\n" + "log\n" * 250_000, "too long", id="long comment"),
        pytest.param("log\n" * 10_000 + "/suggest-reviewers", "too long", id="end of a long comment"),
        pytest.param("/suggest-reviewers next\n" * 6, "at most 5", id="many"),
    ],
)
def test_a_mistake_gets_one_hint_and_runs_nothing(body, hint):
    [unclear] = read(body)
    assert hint in hint_of(unclear)


@pytest.mark.parametrize(
    ("words", "command"),
    [
        ("Survey ON.", call("survey-on")),
        ("survey off please", call("survey-off")),
        ("feedback c", call("feedback", Feedback("C"))),
        (
            "Feedback: (B) - Please, my team uses it!",
            call("feedback", Feedback("B", None, "Please, my team uses it!")),
        ),
        (
            "feedback A, I\u2019ve moved on to billing",
            call("feedback", Feedback("A", StockReason.MOVED_ON, "I\u2019ve moved on to billing")),
        ),
        (
            "feedback a `never reviews`",
            call("feedback", Feedback("A", StockReason.NEVER_REVIEWS, "`never reviews`")),
        ),
        (
            "feedback A Needs no reviewer.",
            call("feedback", Feedback("A", StockReason.NEEDS_NO_REVIEWER, "Needs no reviewer.")),
        ),
        ("feedback A I have not moved on", call("feedback", Feedback("A", None, "I have not moved on"))),
        ("feedback A: a bit outside my area", call("feedback", Feedback("A", None, "a bit outside my area"))),
        ("feedback C a good match", call("feedback", Feedback("C", None, "a good match"))),
        (
            "feedback B - C++ is not my language",
            call("feedback", Feedback("B", None, "C++ is not my language")),
        ),
        (
            "feedback C moved on, but can help",
            call("feedback", Feedback("C", None, "moved on, but can help")),
        ),
    ],
)
def test_the_surveys_commands_are_understood_and_a_reason_is_kept_as_written(words, command):
    assert read(f"/suggest-reviewers {words}") == [command]


def test_several_commands_run_in_order_and_a_repeat_runs_once():
    assert read("/suggest-reviewers next\n/suggest-reviewers assign\n/suggest-reviewers next") == [
        call("next"),
        call("assign"),
    ]


def test_an_absence_includes_its_last_day_in_utc():
    assert away("until Friday") == call(
        "away", Absence(datetime(2027, 1, 9, tzinfo=UTC).timestamp(), "Friday 8 January 2027")
    )


@pytest.mark.parametrize(
    ("text", "today", "wording"),
    [
        ("till Fri, 15th of January", MONDAY, "Friday 15 January 2027"),
        ("until January 15, 2027.", MONDAY, "Friday 15 January 2027"),
        ("until 2027\u201303\u201304", MONDAY, "Thursday 4 March 2027"),
        ("until 3.4.", MONDAY, "Saturday 3 April 2027"),
        ("until 3.4.27", MONDAY, "Saturday 3 April 2027"),
        ("until 13/01/27", MONDAY, "Wednesday 13 January 2027"),
        ("until 05/05", MONDAY, "Wednesday 5 May 2027"),
        ("until 3 Sept", MONDAY, "Friday 3 September 2027"),
        ("until the 15th", MONDAY, "Friday 15 January 2027"),
        ("until the 2nd", date(2027, 12, 20), "Sunday 2 January 2028"),
        ("until 29 Feb", MONDAY, "Tuesday 29 February 2028"),
        ("until 3 Jan", date(2027, 12, 20), "Monday 3 January 2028"),
        ("until next Monday", MONDAY, "Monday 11 January 2027"),
        ("until next Tuesday", date(2027, 1, 8), "Tuesday 12 January 2027"),
        ("today", MONDAY, "Monday 4 January 2027"),
        ("next week", MONDAY, "Sunday 17 January 2027"),
        ("for a week", MONDAY, "Monday 11 January 2027"),
    ],
)
def test_a_date_is_understood_as_people_type_it(text, today, wording):
    assert away(text, today).argument.wording == wording


@pytest.mark.parametrize(
    ("text", "readings"),
    [
        ("03/04", ["Thursday 4 March 2027", "Saturday 3 April 2027"]),
        ("03/04/2027", ["Thursday 4 March 2027", "Saturday 3 April 2027"]),
        ("next Friday", ["Friday 8 January 2027", "Friday 15 January 2027"]),
        ("Monday", ["Monday 4 January 2027", "Monday 11 January 2027"]),
    ],
)
def test_an_ambiguous_date_gets_a_question_with_a_working_command_for_each_reading(text, readings):
    offered = re.findall("`(.+?)`", hint_of(away(f"until {text}")))
    assert [read(command)[0].argument.wording for command in offered] == readings


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2026-12-01", "has passed"),
        ("2 Jan", "has passed"),
        ("28 Dec", "has passed"),
        ("2072-01-15", "more than two years"),
        ("in 99999999999 weeks", "more than two years"),
        ("30 Feb", "Name your last day"),
        ("Thursday 15 Jan", "Name your last day"),
        ("March", "Name your last day"),
        ("March 2027", "Name your last day"),
        ("10:12", "Name your last day"),
        ("1.5 weeks", "Name your last day"),
    ],
)
def test_a_day_that_cannot_be_meant_gets_a_message(text, message):
    assert message in hint_of(away(f"until {text}"))


@pytest.mark.parametrize(
    ("spellings", "wording"),
    [
        (["tomorrow"], "Tuesday 5 January 2027"),
        (["Friday", "this fri"], "Friday 8 January 2027"),
        (["next week", "end of the week"], "Sunday 10 January 2027"),
        (["13/01/2027", "1/13", "13.1."], "Wednesday 13 January 2027"),
        (["2027-01-15", "15 Jan", "Jan 15th", "Friday next week"], "Friday 15 January 2027"),
        (["in 2 weeks", "for 14 days"], "Monday 18 January 2027"),
        (["next month", "end of month"], "Sunday 31 January 2027"),
    ],
)
def test_each_spelling_of_a_day_is_confirmed_in_the_same_words(spellings, wording):
    assert {away(f"until {text}").argument.wording for text in spellings} == {wording}


@given(
    st.dates(date(2027, 1, 1), date(2033, 1, 1)),
    st.integers(0, 300),
    st.sampled_from(["%Y-%m-%d", "%d %b", "%B %d", "%A, %d %B %Y", "%d.%m.%Y", "%d/%m/%Y", "%m/%d"]),
)
def test_a_written_day_is_taken_or_offered_and_never_misread(today, ahead, form):
    day = today + timedelta(days=ahead)
    result = away(f"until {day:{form}}", today)
    if result.command is UNCLEAR:
        assert "/" in form and str(day) in result.argument
    else:
        assert result == away(f"until {day}", today)


PIECES = ["\n/suggest-reviewers ", "away until ", "why ", "limit ", "next", "@zzz", "7", "jan", *"\n `><!-/."]
BODIES = st.lists(st.sampled_from(PIECES) | st.text(max_size=3), max_size=15).map("".join)


@settings(max_examples=200)
@given(BODIES)
def test_any_comment_gets_at_most_one_hint_which_repeats_none_of_it(body):
    hints = [each.argument for each in read(f"/suggest-reviewers {body}") if each.command is UNCLEAR]
    assert len(hints) <= 1
    assert not any("zzz" in hint or "\n" in hint or read(hint) for hint in hints)


@given(BODIES)
def test_quoting_or_fencing_any_comment_disarms_it(body):
    lines = f"/suggest-reviewers\n{body}".splitlines()
    assert (
        read("\n".join(f"> {line}" for line in lines)) == read("\n".join(["~" * 50, *lines, "~" * 50])) == []
    )


def test_every_command_has_an_effect():
    assert all(command.store or command.run for command in COMMANDS)
