from dataclasses import replace

import pytest

from coralbot.bot.context import NEW_PULL_SECONDS, PullContext
from coralbot.bot.labels import LabelFacts, plan_labels, wanted_labels
from coralbot.bot.skip_rules import skip_reason
from coralbot.bot.writer import Plan
from coralbot.config import LabelSettings, RepoSettings
from coralbot.domain import Change, Intent, Label, LabelEdit, Person, PullRequest, Repo, Review
from coralbot.domain.labels import Forecast
from coralbot.storage.graph.labels import LabelNames

CHANGE = Change(Repo("example/shop"), 1, created_at=0, author=Person("dev-1"), files=("a.py",))
SURE = Forecast((("bug", 0.99),), 0.99)
IN_DEPTH = "review/in-depth"
LIGHT = {"light_labels": {"Example/Shop": "light"}}


def wanted(forecast=SURE, change=CHANGE, intent=Intent.SUGGEST, now=60, **settings):
    context = PullContext(
        PullRequest(change, "https://forge.example/pull/1"), intent, now, RepoSettings(labels=settings)
    )
    return [] if skip_reason(context) else wanted_labels(context, forecast, LabelNames([]))


@pytest.mark.parametrize(
    ("forecast", "settings", "labels"),
    [
        (Forecast((("bug", 0.8), ("docs", 0.799)), 0.7), {}, ["bug", IN_DEPTH]),
        (Forecast(necessity=0.699), {}, []),
        (
            Forecast((("bug", 0.6),), 0.6),
            {"tag_threshold": 0.6, "in_depth_threshold": 0.6},
            ["bug", IN_DEPTH],
        ),
        (SURE, {"in_depth_label": "deep", "allow": []}, ["deep"]),
        (SURE, {"in_depth_label": ""}, ["bug"]),
        (Forecast(necessity=0.0), {}, []),
        (Forecast(necessity=0.3), LIGHT, ["light"]),
        (Forecast(necessity=0.31), LIGHT, []),
        (Forecast(necessity=0.0), {"light_labels": {"example/other": "light"}}, []),
        (Forecast(), LIGHT, []),
    ],
)
def test_the_thresholds_and_names_decide_what_is_wanted(forecast, settings, labels):
    assert wanted(forecast, **settings) == labels


def test_only_topical_names_are_allowed_until_more_are_added():
    topical = ["area/auth", "Area: Search", "kind/bug", "component/ui", "T-compiler", "Documentation"]
    others = ["automerge", "lgtm", "run-ci", "dependencies", "bug bounty", "not-t-x", "[Type] Bug", "T Bug"]
    forecast = Forecast(tuple((name, 1.0) for name in topical + others))
    assert wanted(forecast) == topical
    assert wanted(forecast, also_allow=["[Type] *"]) == [*topical, "[Type] Bug"]


@pytest.mark.parametrize(
    ("case", "is_labelled"),
    [
        pytest.param({"intent": Intent.REFRESH}, True, id="a push to a new one"),
        pytest.param({"now": NEW_PULL_SECONDS}, True, id="an old draft marked ready"),
        pytest.param({"intent": Intent.REFRESH, "now": NEW_PULL_SECONDS}, False, id="a push to an old one"),
        pytest.param({"intent": Intent.RECORD}, False, id="a review, comment or label"),
        pytest.param({"change": replace(CHANGE, is_draft=True)}, False, id="a draft"),
        pytest.param({"change": replace(CHANGE, closed_at=9)}, False, id="closed"),
        pytest.param({"change": replace(CHANGE, author=Person("updater", is_bot=True))}, False, id="a bot's"),
        pytest.param(
            {"intent": Intent.REFRESH, "change": replace(CHANGE, reviews=(Review(Person("dev-2"), 9),))},
            False,
            id="a push after a review",
        ),
    ],
)
def test_only_a_new_pull_request_is_labelled(case, is_labelled):
    assert wanted(**case) == (["bug", IN_DEPTH] if is_labelled else [])


def test_nothing_is_wanted_that_is_there_or_whose_opposite_is():
    assert wanted(change=replace(CHANGE, labels=(Label("BUG"), Label("Light"))), **LIGHT) == []
    assert wanted(Forecast(necessity=0.0), replace(CHANGE, labels=(Label(IN_DEPTH),)), **LIGHT) == []


@pytest.mark.parametrize(
    ("existing", "removed", "has_had", "plan"),
    [
        (["Bug", "Review/In-Depth"], [], True, Plan(labels=("Bug", "Review/In-Depth"))),
        (["bug"], [], False, Plan(labels=("bug",), new_label=IN_DEPTH)),
        ([], [], True, Plan()),
        (["bug"], ["BUG", IN_DEPTH], False, Plan()),
    ],
)
def test_the_repository_and_peoples_edits_decide_the_plan(existing, removed, has_had, plan):
    edits = [LabelEdit(name, 5, Person("dev-2"), is_removal=True) for name in removed]
    facts = LabelFacts(existing, edits, has_had)
    assert plan_labels(["bug", IN_DEPTH, "light"], facts, LabelSettings()) == plan
