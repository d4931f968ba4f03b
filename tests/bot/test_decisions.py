from dataclasses import replace

import pytest

from coralbot.bot.decisions import Facts, decide
from coralbot.bot.messages import suggestions_comment
from coralbot.domain import (
    Account,
    Change,
    Intent,
    Nominee,
    Note,
    Person,
    Plan,
    PullRequest,
    Quiet,
    Repo,
    Review,
)

CHANGE = Change(Repo("example/shop"), 1, created_at=100, author=Person("dev-1"))
REVIEWED = replace(CHANGE, reviews=(Review(Person("dev-9"), 200),))


def nominees(**probabilities):
    return [
        Nominee(Account(Person(login), f"https://forge.example/{login}"), probability, "reviewed 3 changes")
        for login, probability in probabilities.items()
    ]


NOMINEES = nominees(dev_2=0.6, dev_3=0.58, dev_4=0.001)
COMMENT = suggestions_comment(NOMINEES)
OURS = Note(5, COMMENT, is_ours=True)


def facts(change=CHANGE, intent=Intent.SUGGEST, notes=(), posted_id=None):
    return Facts(PullRequest(change, "https://forge.example/pull/1", notes), intent, posted_id)


@pytest.mark.parametrize(
    ("given", "plan"),
    [
        (facts(), Plan(COMMENT)),
        (facts(REVIEWED), Plan(COMMENT)),
        (facts(intent=Intent.REFRESH), Plan(COMMENT)),
        (facts(notes=(replace(OURS, is_ours=False),)), Plan(COMMENT)),
        (facts(notes=(Note(5, "Rewritten by a maintainer", False),), posted_id=5), Plan(COMMENT, replaces=5)),
        (facts(notes=(OURS,)), Plan(quiet=Quiet.UNCHANGED)),
        (facts(notes=(replace(OURS, body=COMMENT.replace("\n", "\r\n")),)), Plan(quiet=Quiet.UNCHANGED)),
        (facts(intent=Intent.RECORD), Plan(quiet=Quiet.NOT_ASKED)),
        (facts(REVIEWED, Intent.REFRESH), Plan(quiet=Quiet.UNDER_REVIEW)),
        (facts(replace(CHANGE, closed_at=200)), Plan(quiet=Quiet.CLOSED)),
        (facts(replace(CHANGE, is_draft=True)), Plan(quiet=Quiet.DRAFT)),
        (facts(replace(CHANGE, author=Person("updater", is_bot=True))), Plan(quiet=Quiet.BY_BOT)),
        (facts(posted_id=5), Plan(quiet=Quiet.DELETED)),
    ],
)
def test_the_facts_decide_the_plan(given, plan):
    assert decide(given, NOMINEES) == plan


@pytest.mark.parametrize(
    ("now", "replaces"),
    [
        pytest.param(nominees(dev_3=0.61, dev_2=0.57, dev_4=0.02), None, id="drift that swaps two places"),
        pytest.param(nominees(dev_2=0.9, dev_3=0.58, dev_4=0.001), 5, id="a large move"),
        pytest.param(nominees(dev_2=0.6, dev_3=0.58, dev_5=0.001), 5, id="another name"),
        pytest.param(nominees(dev_2=0.6, dev_3=0.58), 5, id="a name fewer"),
        pytest.param([], None, id="nobody"),
    ],
)
def test_only_news_is_worth_an_edit(now, replaces):
    plan = decide(facts(REVIEWED, Intent.REFRESH, (OURS,), posted_id=5), now)
    assert (plan.replaces, plan.comment) == (replaces, replaces and suggestions_comment(now))
