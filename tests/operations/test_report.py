import json
from dataclasses import replace
from datetime import UTC, datetime

import pytest

from coralbot.domain import DAY, HOUR, Comment, ForgeKind, Person, Repo, Review
from coralbot.domain.state import PostedReviewer
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey
from tests.bot.scenes import labels, named, opened, restart
from tests.changes import change, day
from tests.label_histories import run
from tests.stage import PEOPLE, only_on


def iso(at):
    return datetime.fromtimestamp(at, UTC).isoformat()


def report(data, since, until, *options):
    return run("report", "--data", data.root, "--since", iso(since), "--until", iso(until), *options)


def figures(*arguments):
    return json.loads(report(*arguments, "--json").stdout)


def share(count, of):
    return {"count": count, "of": of}


def test_it_counts_what_the_bot_did_and_what_people_then_did(stage, model):
    stage.load_history()
    forge, start = stage.forge, stage.forge.now()
    restart(stage, "labels: {also_allow: [area/auth]}")
    hit, miss, abandoned, open_hit, _ = pulls = [opened(stage, number) for number in range(1000, 1005)]
    names = [named(stage, pull) for pull in pulls]
    stranger = next(login for login in PEOPLE[2:] if login not in names[1])
    assert all(names) and "area/auth" in labels(hit)
    restart(stage, "mode: shadow")
    unseen = opened(stage, 1005)
    restart(stage, "reviewers: {least_probability: 1}\nlabels: {enabled: false}")
    opened(stage, 1006)

    stage.seconds_ahead += 2 * HOUR
    for pull, login in ((hit, names[0][0]), (miss, stranger), (open_hit, names[3][0]), (unseen, names[0][0])):
        forge.review(pull, login)
    forge.unlabel(hit, "dev-2", "area/auth")
    for pull in (hit, miss, abandoned, unseen):
        forge.close(pull, is_merged=pull is not abandoned)
    stage.settle()

    found = figures(stage.data, start, start + DAY)
    period, seen = found["period"], found["period"]["seen"]
    assert (seen["pull_requests"], seen["followed"]) == (5, share(1, 3))
    assert (seen["followed_where_reviewed"], seen["followed_while_open"]) == (share(1, 2), share(1, 2))
    assert seen["people_who_reviewed"] == share(1, sum(map(len, names[:3])))
    assert (seen["abstained"], seen["abstentions"]) == (share(1, 6), {"unsure": 1})
    assert seen["load"]["people"] == len({login for each in names for login in each})
    assert (period["shadow"]["pull_requests"], period["shadow"]["followed"]) == (1, share(1, 1))
    assert period["labels_removed_by_name"]["area/auth"] == share(1, 5)
    waits = period["first_review"]
    assert (waits["reviewed"], waits["waiting"], waits["closed_unreviewed"]) == (4, 2, 1)
    assert period["first_review_with_suggestion"]["reviewed"] == 3
    assert period["review_load"]["busiest"]["of"] == 4 and found["previous"]["seen"]["pull_requests"] == 0
    assert figures(stage.data, start + DAY, start + 2 * DAY)["previous"] == period

    text = report(stage.data, start, start + DAY).stdout
    assert "33% (1 of 3)" in text and "as no candidate is likely enough" in text and "dev-" not in text


@only_on(ForgeKind.GITHUB)
def test_a_shadow_suggestion_counts_no_more_once_people_have_seen_one(stage):
    stage.load_history()
    start = stage.forge.now()
    restart(stage, "mode: shadow")
    pull = opened(stage)
    restart(stage)
    stage.forge.comment(pull, "dev-2", "/suggest-reviewers")
    stage.settle()
    period = figures(stage.data, start, start + DAY)["period"]
    assert (period["seen"]["pull_requests"], period["shadow"]["pull_requests"]) == (1, 0)


@pytest.fixture
def data(tmp_path):
    return DataFolder(tmp_path / "data")


def reviewed_after(number, hours, login="dev-2", **fields):
    return change(number, reviews=(Review(Person(login), day(number) + hours * HOUR),), **fields)


def test_pull_requests_that_still_wait_make_the_time_to_first_review_longer(data):
    graph = data.tenant("local").graph

    def waits():
        found = figures(data, day(0), day(30))["period"]["first_review"]
        return found["median_hours"], found["p90_hours"]

    graph.put_changes([reviewed_after(1, 1), reviewed_after(2, 2), reviewed_after(3, 9)])
    graph.put_changes([change(4, closed_at=day(5)), change(5, is_draft=True)])
    graph.put_changes([reviewed_after(6, 0, author=Person("ci[bot]", is_bot=True))])
    assert waits() == (2, 9)
    graph.put_changes([change(7), change(8)])
    assert waits() == (9, None)
    assert "not yet known" in report(data, day(0), day(30)).stdout


def test_load_counts_the_periods_reviews_in_the_chosen_repository(data):
    old, elsewhere = (
        reviewed_after(-90, 24 * 95, "dev-3"),
        reviewed_after(9, 1, "dev-4", repo=Repo("acme/web")),
    )
    data.tenant("local").graph.put_changes([old, elsewhere, *(reviewed_after(n, 1) for n in (-1, 1, 2, 3))])
    found = figures(data, day(0), day(30), "--repo", "ACME/api")
    assert found["period"]["review_load"] == {
        "people": 2,
        "busiest": share(3, 4),
        "busiest_fifth": share(3, 4),
    }
    assert found["previous"]["review_load"]["busiest"] == share(1, 1)
    assert figures(data, day(0), day(30))["period"]["review_load"]["people"] == 3


def test_the_period_is_thirty_days_unless_given(data):
    data.tenant("local").graph.put_changes([change(1)])
    found = json.loads(run("report", "--data", data.root, "--json").stdout)
    assert found["period"]["until"] - found["period"]["since"] == 30 * DAY
    assert found["previous"]["since"] == found["period"]["since"] - 30 * DAY
    assert "Suggestions that people saw: none" in run("report", "--data", data.root).stdout


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--since", "01/02/2024"], "write the year first"),
        (["--since", "2024-02-02", "--until", "2024-02-01"], "--since must be earlier"),
        (["--repo", "acme/app"], "It has: acme/api"),
    ],
)
def test_a_wrong_option_is_named(data, options, cause):
    data.tenant("local").graph.put_changes([change(1)])
    result = run("report", "--data", data.root, *options)
    assert result.exit_code and cause in result.stderr


def test_a_pull_request_whose_named_people_had_all_reviewed_already_is_no_miss(data):
    changes = [reviewed_after(number, 1, closed_at=day(9)) for number in (1, 2, 3)]
    data.tenant("local").graph.put_changes(changes)
    record = BotState.open(data).suggestions
    for one, key, hours in zip(changes, ("@dev-2", "@dev-3", "@dev-2"), (0, 0, 2), strict=True):
        record.put(
            PullKey.of("local", one), False, [PostedReviewer(key, key, 0.5)], one.created_at + hours * HOUR
        )
    seen = figures(data, day(0), day(30))["period"]["seen"]
    assert seen["followed"] == seen["followed_where_reviewed"] == seen["people_who_reviewed"] == share(1, 2)


def test_the_busiest_ones_share_is_of_the_pull_requests_with_names(data):
    changes = [change(number) for number in (1, 2)]
    data.tenant("local").graph.put_changes(changes)
    for one, keys in zip(changes, (["@a", "@b", "@c"], ["@a", "@d", "@e"]), strict=True):
        people = [PostedReviewer(key, key, 0.5) for key in keys]
        BotState.open(data).suggestions.put(PullKey.of("local", one), False, people, one.created_at)
    assert figures(data, day(0), day(30))["period"]["seen"]["load"]["busiest"] == share(2, 2)


def test_it_covers_all_tenants_unless_one_is_named(data):
    data.tenant("one").graph.put_changes([reviewed_after(1, 1)])
    data.tenant("two").graph.put_changes([reviewed_after(n, 1, repo=Repo("shop/web")) for n in (1, 2)])
    found = figures(data, day(0), day(30))
    assert (found["tenant"], found["tenants"]) == (None, ["one", "two"])
    assert found["period"]["review_load"]["busiest"] == share(3, 3)
    for options, reviewed in ((["--tenant", "one"], 1), (["--repo", "shop/web"], 2)):
        assert figures(data, day(0), day(30), *options)["period"]["first_review"]["reviewed"] == reviewed


def test_with_no_holdout_the_text_compares_no_groups_and_says_how_to_start(data):
    changes = [reviewed_after(1, 1), reviewed_after(2, 50)]
    data.tenant("local").graph.put_changes(changes)
    people = [PostedReviewer("@dev-2", "@dev-2", 0.5)]
    BotState.open(data).suggestions.put(PullKey.of("local", changes[0]), False, people, day(1))
    text = report(data, day(0), day(30)).stdout
    assert "set `experiment.holdout`" in text and "50.0 h (of 1)" not in text and "1.0 h (of 1)" not in text
    found = figures(data, day(0), day(30))
    assert found["experiment"] is None
    assert found["period"]["first_review_without_suggestion"]["median_hours"] == 50


def test_the_bots_own_groups_are_reported(stage):
    stage.load_history()
    start = stage.forge.now()
    restart(stage, "experiment: {holdout: 0.5}")
    silent = [not named(stage, opened(stage, number)) for number in range(1000, 1006)]
    found = figures(stage.data, start, start + DAY)["experiment"]
    assert (found["held_out"], found["treated"]) == (sum(silent), 6 - sum(silent))
    assert "Nothing can be concluded yet" in report(stage.data, start, start + DAY).stdout


def test_the_whole_experiment_counts_from_when_each_pull_request_entered_it(data):
    """Each was a draft for two days. With the bot, the review then took one hour, and otherwise four."""
    changes = [
        change(n, reviews=(Review(Person("dev-2"), day(n + 2) + (4 if n % 2 else 1) * HOUR, "approved"),))
        for n in range(100)
    ]
    changes = [replace(one, closed_at=day(one.number + 3), is_merged=True) for one in changes]
    spoken = (Comment(Person("dev-2"), day(0)),)
    data.tenant("local").graph.put_changes(
        replace(one, comments=spoken * (one.number % 2)) for one in changes
    )
    state = BotState.open(data)
    for one in changes:
        state.assignments.put(PullKey.of("local", one), bool(one.number % 2), 0.5, day(one.number + 2))
    found = json.loads(run("report", "--data", data.root, "--json").stdout)["experiment"]
    times, silent = found["first_review_hours"], found["approvals_without_comment"]
    assert (times["treated"], times["held_out"], found["merge_hours"]["treated"]) == pytest.approx((1, 4, 24))
    assert (silent["treated"], silent["held_out"]) == (1, 0)
    assert "shortened the time to first review by 75%" in run("report", "--data", data.root).stdout
    assert figures(data, day(12), day(32))["experiment"]["treated"] == 10
