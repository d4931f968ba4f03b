from collections import Counter

import pytest

from coralbot.bot.messages.comment import LIFTED_REASON
from coralbot.domain import DAY, Exclusion
from coralbot.domain.state import FollowUpKind
from coralbot.storage.state.schema import PullKey
from tests.bot.scenes import (
    add_reviews,
    command,
    comment,
    configure,
    dropped,
    instance,
    is_comment_post,
    named,
    opened,
    person,
    requested,
)
from tests.stage import SEARCH_FILES

POOL = ["dev-5", "dev-6", "dev-7", "dev-8"]


def with_pool(stage, mode, strategy="best", more=""):
    """A pool of one senior, one junior, and two who have never reviewed."""
    add_reviews(stage, person(stage, "dev-5"), count=60)
    add_reviews(stage, person(stage, "dev-6"), count=2, first=600, days_ago=20)
    configure(
        stage, f"mode: {mode}\nreviewers: {{pools: [{{members: {POOL}, strategy: {strategy}}}], {more}}}"
    )


def add_reviews_in_turn(stage, logins):
    """A minute apart, so that people differ in their share of the reviews, and hardly in recency."""
    for number, login in enumerate(logins):
        add_reviews(stage, person(stage, login), 1, days_ago=2 - number * 60 / DAY, first=500 + number)


def with_near_equals(stage):
    add_reviews_in_turn(stage, ["dev-5", "dev-6"] * 10 + ["dev-5"])


def first_names(stage, numbers):
    return [named(stage, opened(stage, number))[0] for number in numbers]


def test_whoever_had_more_than_their_share_of_turns_yields_unless_balancing_is_off(stage):
    with_near_equals(stage)
    configure(stage, "reviewers: {load_balancing: 0}")
    assert first_names(stage, range(1000, 1003)) == ["dev-5"] * 3
    configure(stage, "")
    text = comment(stage, pull := opened(stage, 1003))
    assert named(stage, pull) == ["dev-6", "dev-5"] and text.count(LIFTED_REASON) == 1 and "%" not in text


def test_turns_are_forgotten_after_ninety_days(stage):
    with_near_equals(stage)
    configure(stage, "reviewers: {load_balancing: 0}")
    first_names(stage, range(1000, 1003))
    stage.seconds_ahead += 91 * DAY
    configure(stage, "")
    assert first_names(stage, [1003]) == ["dev-5"]


def test_twenty_unanswered_requests_give_nobody_in_a_pool_of_four_more_than_twelve(stage):
    with_pool(stage, "request")
    pulls = [opened(stage, number) for number in range(1000, 1020)]
    asked = Counter(requested(pull)[0] for pull in pulls)
    assert set(asked) == set(POOL) and asked.most_common(1)[0][0] == "dev-5" and asked["dev-5"] <= 12


def test_round_robin_takes_each_member_in_turn_and_skips_the_absent(stage):
    with_pool(stage, "comment", "round_robin")
    first = first_names(stage, range(1000, 1004))
    assert sorted(first) == POOL
    command(stage, stage.open_pull(999, is_draft=True), first[1], "opt-out")
    assert first_names(stage, range(1004, 1007)) == [first[0], *first[2:]]


def test_least_loaded_takes_the_member_with_the_fewest_open_reviews(stage):
    with_pool(stage, "comment", "least_loaded")
    for number, login in enumerate(["dev-5", "dev-6", "dev-8"], 1):
        stage.forge.request_review(stage.open_pull(number, is_draft=True), "dev-2", login)
    assert first_names(stage, [1000, 1001]) == ["dev-7", "dev-7"]


@pytest.mark.parametrize(("own_limit", "expected"), [(5, 2), (1, 1)])
def test_max_open_holds_unless_a_persons_own_limit_is_lower(stage, own_limit, expected):
    with_pool(stage, "request", more="max_open: 2, load_balancing: 0, count: 1")
    command(stage, stage.open_pull(999, is_draft=True), "dev-5", f"limit {own_limit}")
    pulls = [opened(stage, number) for number in range(1000, 1003)]
    assert [requested(pull) for pull in pulls].count(["dev-5"]) == expected
    assert dropped(stage, pulls[-1])["dev-5"] == Exclusion.AT_LIMIT


def test_a_request_counts_from_the_choice_until_the_event_ends(stage):
    with_pool(stage, "request", more="count: 1")
    other, seen = PullKey(stage.tenant, "another", 1), []

    def look_during_the_comment(response):
        if is_comment_post():
            seen.append(instance(stage).open_reviews.elsewhere(other))

    stage.tamper = look_during_the_comment
    pull = opened(stage)
    assert seen == [{person(stage, "dev-5").key: 1}]
    stage.forge.close(pull, is_merged=False)
    command(stage, stage.open_pull(1001, is_draft=True), "dev-2")
    assert instance(stage).open_reviews.elsewhere(other) == {}


def test_never_excludes_even_a_pools_member(stage):
    with_pool(stage, "comment", more="never: ['@DEV-5']")
    pull = opened(stage)
    assert "dev-5" not in named(stage, pull) and dropped(stage, pull)["dev-5"] == Exclusion.NEVER


@pytest.mark.parametrize(("files", "first"), [(["src/auth/keys.py"], "dev-6"), (SEARCH_FILES, "dev-5")])
def test_a_decline_counts_most_against_changes_in_the_same_folder(stage, files, first):
    add_reviews_in_turn(stage, ["dev-5", "dev-6", "dev-5"] * 8)
    stage.open_pull(1, author="dev-9", files=files, is_draft=True)
    stage.settle()
    declined = PullKey.of(stage.tenant, stage.graph.changes()[-1])
    keys = [person(stage, "dev-5").key]
    instance(stage).follow_ups.put(declined, False, FollowUpKind.DECLINED, keys, stage.forge.now())
    assert first_names(stage, [1000]) == [first]
