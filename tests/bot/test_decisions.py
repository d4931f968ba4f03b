from dataclasses import replace

import pytest

from coralbot.bot.decisions import Facts, decide
from coralbot.bot.messages import suggestions_comment
from coralbot.config import LabelSettings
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
from coralbot.domain.requests import Forecast

CHANGE = Change(Repo("example/shop"), 1, created_at=100, author=Person("dev-1"))
REVIEWED = replace(CHANGE, reviews=(Review(Person("dev-9"), 200),))


def nominees(**probabilities):
    return [
        Nominee(Account(Person(login), f"https://forge.example/{login}"), probability, "reviewed 3 changes")
        for login, probability in probabilities.items()
    ]


NOMINEES = nominees(dev_2=0.6, dev_3=0.58, dev_4=0.001)
COMMENT = suggestions_comment(NOMINEES, Forecast())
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
    assert decide(given, NOMINEES, Forecast(), LabelSettings()) == plan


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
    plan = decide(facts(REVIEWED, Intent.REFRESH, (OURS,), posted_id=5), now, Forecast(), LabelSettings())
    assert (plan.replaces, plan.comment) == (replaces, replaces and suggestions_comment(now, Forecast()))


def forecast(necessity=None, **tags):
    return Forecast(tuple(tags.items()), necessity)


@pytest.mark.parametrize(
    ("given", "shown"),
    [
        (forecast(bug=0.8, docs=0.5, tests=0.49), forecast(bug=0.8, docs=0.5)),
        (forecast(0.7, bug=0.1), forecast(0.7)),
        (forecast(0.69, bug=0.79), None),
        (forecast(0.01), None),
    ],
)
def test_with_nobody_to_name_only_a_confident_forecast_is_worth_a_comment(given, shown):
    expected = Plan(suggestions_comment([], shown)) if shown else Plan(quiet=Quiet.NOBODY)
    assert decide(facts(), [], given, LabelSettings()) == expected


@pytest.mark.parametrize(
    ("now", "is_news"),
    [
        pytest.param(forecast(0.65, bug=0.85, docs=0.55), False, id="drift"),
        pytest.param(forecast(0.6, bug=0.9, docs=0.46, tests=0.54), False, id="drift across the threshold"),
        pytest.param(forecast(), False, id="a model that has fallen silent"),
        pytest.param(forecast(0.6, bug=0.9, docs=0.52, tests=0.7), True, id="another tag"),
        pytest.param(forecast(0.6, bug=0.9, docs=0.1), True, id="a tag fewer"),
        pytest.param(forecast(0.2, bug=0.9, docs=0.52), True, id="much less effort"),
    ],
)
def test_only_news_in_the_forecast_is_worth_an_edit(now, is_news):
    ours = replace(OURS, body=suggestions_comment(NOMINEES, forecast(0.6, bug=0.9, docs=0.52)))
    plan = decide(facts(intent=Intent.REFRESH, notes=(ours,)), NOMINEES, now, LabelSettings())
    assert plan.replaces == (5 if is_news else None)
