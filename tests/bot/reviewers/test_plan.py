from dataclasses import replace

import pytest
from msgspec import structs

from coralbot.bot.context import NEW_PULL_SECONDS, PullContext
from coralbot.bot.messages.comment import suggestions_comment
from coralbot.bot.reviewers.candidates import Selection
from coralbot.bot.reviewers.plan import plan_comment
from coralbot.bot.skip_rules import MAX_UNASKED_WRITES, skip_reason
from coralbot.config import RepoSettings
from coralbot.domain import (
    Account,
    Change,
    Intent,
    Note,
    Person,
    PullRequest,
    Repo,
    Review,
    SelectedReviewer,
    SkipReason,
)
from coralbot.domain.labels import Effort, Forecast
from coralbot.domain.state import CommentState, Overrides, PostedReviewer, PostedSuggestions

CHANGE = Change(Repo("example/shop"), 1, created_at=0, author=Person("dev-1"), files=("a.py",))
REVIEWED = replace(CHANGE, reviews=(Review(Person("dev-9"), 200),))
ONE_FILE = RepoSettings(reviewers={"most_files": 1})


def selection(**probabilities):
    reviewers = tuple(
        SelectedReviewer(
            Account(Person(login), f"https://forge.example/{login}"), probability, "reviewed 3 changes"
        )
        for login, probability in probabilities.items()
    )
    return Selection(reviewers, why_empty=None if reviewers else SkipReason.NOBODY)


SELECTION = selection(dev_2=0.6, dev_3=0.58, dev_4=0.06)
OURS = Note(5, suggestions_comment(SELECTION.reviewers, Forecast()), is_ours=True)
POSTED = PostedSuggestions(
    tuple(PostedReviewer(each.key, each.key, each.probability) for each in SELECTION.reviewers), "other files"
)


def context(
    change=CHANGE, intent=Intent.SUGGEST, now=60, is_partial=False, is_locked=False, comment=None, **fields
):
    pull = PullRequest(
        change,
        "https://forge.example/pull/1",
        (comment,) if comment else (),
        is_partial=is_partial,
        is_locked=is_locked,
    )
    return PullContext(pull, intent, now, **fields)


@pytest.mark.parametrize(
    ("given", "unasked", "asked"),
    [
        (context(), None, None),
        (context(REVIEWED), None, None),
        (context(intent=Intent.REFRESH), None, None),
        (context(now=NEW_PULL_SECONDS), None, None),
        (context(intent=Intent.RECORD), SkipReason.NOT_ASKED, None),
        (context(REVIEWED, Intent.REFRESH), SkipReason.UNDER_REVIEW, None),
        (context(REVIEWED, Intent.REFRESH, comment=OURS), None, None),
        (context(intent=Intent.REFRESH, now=NEW_PULL_SECONDS), SkipReason.OLD, None),
        (
            context(intent=Intent.REFRESH, now=NEW_PULL_SECONDS, state=CommentState(has_abstained=True)),
            None,
            None,
        ),
        (context(replace(CHANGE, closed_at=200)), SkipReason.CLOSED, SkipReason.CLOSED),
        (context(is_locked=True), SkipReason.LOCKED, SkipReason.LOCKED),
        (context(replace(CHANGE, is_draft=True)), SkipReason.DRAFT, None),
        (context(replace(CHANGE, author=Person("updater", is_bot=True))), SkipReason.BY_BOT, None),
        (context(state=CommentState(comment_id=5)), SkipReason.DELETED, None),
        (context(state=CommentState(writes=MAX_UNASKED_WRITES)), SkipReason.CAPPED, None),
        (context(settings=ONE_FILE, is_partial=True), SkipReason.TOO_MANY_FILES, SkipReason.TOO_MANY_FILES),
        (context(replace(CHANGE, files=("a", "b"), renames=(("a", "b"),)), settings=ONE_FILE), None, None),
    ],
)
def test_the_rules_for_quiet_and_which_of_them_a_command_overrides(given, unasked, asked):
    assert (skip_reason(given), skip_reason(replace(given, is_asked=True))) == (unasked, asked)


@pytest.mark.parametrize(
    ("now", "is_edited"),
    [
        pytest.param(selection(dev_3=0.61, dev_2=0.57, dev_4=0.02), False, id="drift that swaps two places"),
        pytest.param(selection(dev_2=0.9, dev_3=0.58, dev_4=0.06), True, id="a large move"),
        pytest.param(selection(dev_2=0.6, dev_3=0.58, dev_5=0.001), True, id="another name"),
        pytest.param(selection(dev_2=0.6, dev_3=0.58), True, id="a name fewer"),
        pytest.param(selection(), True, id="nobody"),
    ],
)
def test_only_news_is_worth_an_edit(now, is_edited):
    plan = decide(context(comment=OURS, state=CommentState(5, POSTED)), now, Forecast())
    assert plan.comment == (suggestions_comment(now.reviewers, Forecast()) if is_edited else None)


def decide(context, selection, forecast):
    return plan_comment(context, selection, Overrides(), forecast)


def forecast(necessity=None, **tags):
    effort = necessity and Effort(necessity, 0.3, 640 if necessity >= 0.55 else None)
    return Forecast(tuple(tags.items()), necessity, effort)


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
    plan = decide(context(), selection(), given)
    expected = (suggestions_comment([], shown), None) if shown else (None, SkipReason.NOBODY)
    assert (plan.comment, plan.skip_reason) == expected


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
    before = forecast(0.6, bug=0.9, docs=0.52)
    ours = replace(OURS, body=suggestions_comment(SELECTION.reviewers, before))
    state = CommentState(5, structs.replace(POSTED, forecast=before))
    assert (decide(context(comment=ours, state=state), SELECTION, now).comment is not None) is is_news


def test_no_threshold_lets_the_tags_outgrow_a_comment():
    every_tag = forecast(**{f"{number:050}": 0.01 for number in range(2_000)})
    plan = decide(context(settings=RepoSettings(labels={"show_threshold": 0})), SELECTION, every_tag)
    assert "**Likely tags**" in plan.comment and len(plan.comment) < 2_000
