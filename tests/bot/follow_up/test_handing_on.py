import pytest
from flask import request

from coralbot.domain import DAY, ForgeKind
from tests.bot.scenes import (
    command,
    comment,
    commit,
    configure,
    fail_once,
    follow_ups,
    is_comment_post,
    mentions,
    named,
    opened,
    reactions,
    replies,
    reply_to,
    requested,
    restart,
    writes,
)
from tests.stage import AUTH_FILES, SEARCH_FILES, only_on


def is_reviewers_write():
    body = request.get_json(silent=True) or {}
    return "reviewers" in body or "reviewer_ids" in body


def said_requested(stage, pull):
    line = (
        comment(stage, pull).partition("Requested a review from")[2].partition("Also asked")[0].split("\n")[0]
    )
    return [login for login in named(stage, pull) if f"[{login}]" in line.replace("\\", "")]


def test_three_are_shown_and_the_first_is_asked(team):
    pull = opened(team)
    assert len(named(team, pull)) == 3 and len(writes(team)) == 2
    assert requested(pull) == said_requested(team, pull) == named(team, pull)[:1]


@pytest.mark.parametrize(("settings", "count"), [("request_count: 2", 2), ("request_count: 5, count: 2", 2)])
def test_the_number_to_ask_can_be_set(team, settings, count):
    configure(team, f"reviewers: {{{settings}}}")
    pull = opened(team)
    assert requested(pull) == named(team, pull)[:count]


def test_nobody_is_added_to_the_authors_own_choice(team):
    pull = team.open_pull()
    team.forge.request_review(pull, "dev-2", "dev-7")
    team.settle()
    assert requested(pull) == ["dev-7"]


@pytest.mark.parametrize("how", ["pass", "removal", "away for 3 days", "opt-out"])
def test_the_next_person_takes_over_from_one_who_leaves(team, how):
    pull = opened(team)
    first, second, _ = named(team, pull)
    if how == "removal":
        team.forge.request_review(pull, first, first, is_removal=True)
        team.settle()
    else:
        assert reactions(command(team, pull, first, how)) == ["ok"]
    assert requested(pull) == said_requested(team, pull) == [second]
    assert first not in named(team, pull) and replies(team, pull) == []
    declined = [("declined", first)] if how in ("pass", "removal") else []
    assert follow_ups(team) == [*declined, ("replaced", second)]

    before = len(writes(team))
    restart(team, "mode: request")
    team.forge.outbox += team.sent
    team.settle()
    assert len(writes(team)) == before


def test_nobody_is_asked_where_the_author_removed_the_reviewer(team):
    pull = opened(team)
    team.forge.request_review(pull, "dev-2", requested(pull)[0], is_removal=True)
    team.settle()
    team.forge.push(pull, [*AUTH_FILES, "src/auth/new.py"])
    team.settle()
    team.wait_out(8 * DAY)
    assert requested(pull) == [] and replies(team, pull) == [] and "Requested" not in comment(team, pull)


def test_nobody_is_asked_where_someone_has_already_named_a_successor(team):
    pull = opened(team)
    (first,) = requested(pull)
    team.forge.request_review(pull, first, first, is_removal=True)
    team.forge.request_review(pull, first, "dev-20")
    team.settle()
    assert requested(pull) == ["dev-20"]


def test_an_absence_hands_on_every_waiting_request_but_no_later_one(team):
    pulls = [team.open_pull(number) for number in (1000, 1001, 1002, 1003)]
    for pull in pulls[:3]:
        team.forge.request_review(pull, "dev-2", "dev-7")
    team.forge.review(pulls[2], "dev-7")
    team.settle()
    command(team, opened(team, 1004, is_draft=True), "dev-7", "away for 3 days")
    assert all(len(requested(pull)) == 1 and requested(pull) != ["dev-7"] for pull in pulls[:2])
    assert len(pulls[2].review_requests) == 1

    team.wait_out(60)
    team.forge.request_review(pulls[3], "dev-2", "dev-7")
    team.settle()
    assert "dev-7" in requested(pulls[3])


def test_in_comment_mode_a_pass_changes_the_names_and_an_absence_withdraws_nothing(shop):
    pull = opened(shop)
    first, second, third = named(shop, pull)
    command(shop, pull, first, "pass")
    assert first not in named(shop, pull) and requested(pull) == []

    shop.forge.request_review(pull, "dev-2", second)
    command(shop, pull, second, "away for 3 days")
    assert requested(pull) == [second]
    command(shop, pull, second, "pass")
    assert requested(pull) == [third]


def test_only_a_reviewer_can_pass_and_needs_no_write_access_or_cooldown(team):
    pull = opened(team)
    (first,) = requested(pull)
    assert "Only someone who is suggested or requested" in reply_to(team, pull, "dev-2", "pass")
    assert requested(pull) == [first]

    team.repo.readers.add(team.forge.state.user("reader"))
    team.forge.request_review(pull, "dev-2", "reader")
    notes = [command(team, pull, login, "pass", after=1) for login in (first, "reader")]
    assert [reactions(note) for note in notes] == [["ok"], ["ok"]]
    assert len(requested(pull)) == 2 and not {first, "reader"} & set(requested(pull))


def test_the_author_is_told_when_nobody_is_left(team):
    configure(team, "reviewers: {pools: [{members: [dev-7]}]}")
    pull = opened(team)
    assert "nobody else to ask" in reply_to(team, pull, "dev-7", "pass")
    assert requested(pull) == [] and named(team, pull) == []


@pytest.mark.parametrize("failing", range(3))
def test_a_lost_reply_at_any_write_leaves_one_successor(team, failing, caplog):
    pull = opened(team)
    first, second, _ = named(team, pull)
    fail_once(team, lambda: is_reviewers_write() or "body" in (request.get_json(silent=True) or {}), failing)
    command(team, pull, first, "opt-out")
    assert "Will be retried" in caplog.text
    restart(team, "mode: request")
    team.wait_out(10)
    assert requested(pull) == said_requested(team, pull) == [second]
    assert follow_ups(team) == [("replaced", second)] and len(pull.review_requests) == 3


def test_shadow_mode_withdraws_nothing(team):
    pull = opened(team)
    (first,) = requested(pull)
    restart(team, "mode: shadow")
    team.exchanges.clear()
    command(team, pull, first, "pass")
    command(team, pull, first, "opt-out")
    assert writes(team) == []


TWO_POOLS = """reviewers:
  pools: [{paths: [src/auth/], members: [dev-20, dev-21]}, {paths: [src/search/], members: [dev-22, dev-23]}]
"""


@pytest.mark.parametrize("area", [{"dev-20", "dev-21"}, {"dev-22", "dev-23"}], ids=["auth", "search"])
@pytest.mark.parametrize("is_slow", [False, True], ids=["passes", "is slow"])
def test_each_area_gets_a_request_and_the_next_person_is_for_the_same_area(team, area, is_slow):
    configure(team, TWO_POOLS)
    pull = opened(team, files=[*AUTH_FILES, *SEARCH_FILES])
    (own,), (other,) = area & set(requested(pull)), set(requested(pull)) - area
    if is_slow:
        team.forge.review(pull, other)
        team.wait_out(3 * DAY + 60)
    else:
        command(team, pull, own, "pass")
    assert set(requested(pull)) - {other} == (area if is_slow else area - {own})


def test_a_required_owner_is_asked_beside_the_authors_choice(team):
    commit(team, "CODEOWNERS", "src/auth/ @dev-20\n")
    team.repo.code_owner_branches.add("main")
    pull = team.open_pull()
    team.forge.request_review(pull, "dev-2", "dev-7")
    team.settle()
    assert requested(pull) == ["dev-7", "dev-20"]


def test_on_an_outsiders_pull_request_someone_who_leaves_gives_their_place_back(stage):
    stage.repo.is_private = False
    restart(stage, "mode: request\nreviewers: {count: 1, pools: [{members: [dev-20, dev-21]}]}")
    pull = opened(stage, author="stranger")
    (first,) = requested(pull)
    command(stage, pull, first, "opt-out")
    assert requested(pull) == list({"dev-20", "dev-21"} - {first})


@only_on(ForgeKind.GITHUB)
def test_a_teams_best_member_is_asked_where_only_the_team_is(team):
    team.forge.add_team(team.repo.owner, "backend", ["dev-8", "dev-20"])
    pull = team.open_pull()
    team.forge.request_team_review(pull, "dev-2", "backend")
    team.settle()
    assert requested(pull) == ["dev-8"] and pull.requested_teams == ["backend"]
    command(team, pull, "dev-8", "pass")
    assert requested(pull) == ["dev-20"]


@only_on(ForgeKind.GITHUB)
def test_a_team_that_is_requested_after_an_abstention_gets_a_member_asked(stage):
    restart(stage, "mode: request")
    stage.forge.add_team(stage.repo.owner, "backend", ["dev-20"])
    pull = opened(stage)
    assert requested(pull) == []
    stage.forge.request_team_review(pull, "dev-2", "backend")
    stage.settle()
    assert requested(pull) == ["dev-20"]


@only_on(ForgeKind.GITLAB)
@pytest.mark.parametrize("failing", range(4))
def test_a_mention_beside_the_authors_choice_survives_a_lost_reply(team, failing):
    team.forge.is_free_tier = True
    configure(team, TWO_POOLS)
    pull = team.open_pull(files=[*AUTH_FILES, *SEARCH_FILES])
    team.forge.request_review(pull, "dev-2", "dev-20")
    fail_once(team, lambda: is_comment_post() or is_reviewers_write(), failing)
    team.settle()
    team.wait_out(10)
    assert requested(pull) == ["dev-20"] and mentions(team, pull) in ([["dev-22"]], [["dev-23"]])


@only_on(ForgeKind.GITLAB)
@pytest.mark.parametrize("failing", [None, 0, 1])
def test_the_free_tier_mentions_a_further_person_once(team, failing):
    team.forge.is_free_tier = True
    configure(team, "reviewers: {request_count: 2}")
    if failing is not None:
        fail_once(team, lambda: is_comment_post() or is_reviewers_write(), failing + 2)
    pull = opened(team)
    team.wait_out(10)
    first, second, _ = named(team, pull)
    assert requested(pull) == said_requested(team, pull) == [first] and mentions(team, pull) == [[second]]


@only_on(ForgeKind.GITLAB)
def test_on_the_free_tier_a_mentioned_person_is_reminded_and_replaced_like_any_other(team):
    team.forge.is_free_tier = True
    configure(team, "reviewers: {request_count: 2}")
    pull = opened(team)
    first, second, third = named(team, pull)
    command(team, opened(team, 1001, is_draft=True), second, "opt-out")
    assert requested(pull) == [first] and mentions(team, pull) == [[second], [third]]

    team.forge.review(pull, first)
    team.wait_out(DAY + 60)
    assert mentions(team, pull)[2:] == [[third]]


def test_one_who_leaves_before_a_failed_first_event_is_retried_is_replaced(team, model):
    team.tamper = lambda _: request.path.endswith("/labels") and ({"message": "Unavailable"}, 503)
    pull = opened(team)
    (first,) = requested(pull)

    team.tamper = lambda _: None
    team.seconds_ahead += 1
    team.forge.request_review(pull, first, first, is_removal=True)
    team.wait_out(30)
    assert len(requested(pull)) == 1 and requested(pull) != [first]
