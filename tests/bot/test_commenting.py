import time

import pytest

from coralbot.domain import DAY, Exclusion, Person, SkipReason
from coralbot.models.reviewers.recommender import Recommender
from tests.bot.scenes import (
    NEW_FILES,
    add_reviews,
    command,
    comment,
    commit,
    configure,
    decision,
    dropped,
    instance,
    labels,
    named,
    opened,
    person,
    reply_to,
    restart,
    writes,
)
from tests.stage import AUTH_FILES, SEARCH_FILES


def ranking(stage):
    """The recommender's own order for the newest change, which is the pull request under test."""
    recommender = Recommender(stage.data.tenant(stage.tenant))
    return [each.person.login for each in recommender.suggest(stage.graph.changes()[-1], int(time.time()), 9)]


def test_the_best_names_are_posted_as_links_and_edited_in_place_after_a_push_to_other_files(shop):
    pull = opened(shop)
    first = named(shop, pull)
    assert first == ranking(shop)[:3] and "@" not in comment(shop, pull)
    assert f"[{first[0]}]({shop.forge.url}" in comment(shop, pull)

    shop.forge.push(pull, SEARCH_FILES)
    shop.settle()
    assert named(shop, pull) == ranking(shop)[:3] != first and len(writes(shop)) == 2

    record = instance(shop).suggestions.of_tenant(shop.tenant)
    assert {each.person for each in record} == {
        person(shop, login).key for login in first + named(shop, pull)
    }
    assert all(0 < each.probability < 1 and not each.is_shadow for each in record)


def test_a_new_pull_request_costs_at_most_nine_requests_and_a_push_with_no_news_no_write(shop, model):
    shop.forge.add_team(shop.repo.owner, "auth", ["dev-1", "dev-13"])
    commit(shop, "CODEOWNERS", "/src/auth/ @example/auth\n")
    configure(shop, "reviewers: {load_balancing: 0}")
    shop.forge.open_issue(shop.repo, 7, "dev-3", "Tokens", "")
    command(shop, opened(shop, 999), "dev-2", "10")
    shop.exchanges.clear()
    pull = opened(shop, body="Fixes #7")
    assert len(named(shop, pull)) == 3 and len(labels(pull)) == 2 and len(shop.exchanges) <= 9

    shop.exchanges.clear()
    shop.forge.outbox += shop.sent
    shop.forge.push(pull, AUTH_FILES)
    shop.settle()
    assert shop.exchanges and writes(shop) == []


def test_the_comment_is_not_churned_as_its_advice_is_taken(shop):
    pull = opened(shop)
    first, second, _ = named(shop, pull)
    for step in (
        lambda: shop.forge.request_review(pull, "dev-2", first),
        lambda: shop.forge.review(pull, second),
        lambda: shop.forge.request_review(pull, "dev-2", "dev-24"),
    ):
        step()
        shop.forge.push(pull, AUTH_FILES)
        shop.wait_out(60)
    assert len(writes(shop)) == 1


def test_accounts_are_cached_for_ten_minutes_or_until_the_repository_changes(shop):
    configure(shop, "reviewers: {load_balancing: 0}")
    first, second, _ = named(shop, opened(shop))
    shop.repo.collaborators.remove(shop.forge.state.user(first))
    assert first in named(shop, opened(shop, 1001))
    shop.seconds_ahead += 601
    assert first not in named(shop, opened(shop, 1002))

    shop.repo.collaborators.remove(shop.forge.state.user(second))
    shop.forge.move_repo(shop.repo, "example/store")
    assert second not in named(shop, opened(shop, 1003))


def test_the_accounts_checked_for_one_event_are_bounded(stage):
    stage.forge.add_team(stage.repo.owner, "everyone", [f"former-{number}" for number in range(60)])
    commit(stage, "CODEOWNERS", "* @example/everyone\n")
    pull = opened(stage)
    checks = [seen for seen in stage.exchanges if "/permission" in seen.path]
    checks += [id for seen in stage.exchanges for id in seen.query.get("user_ids", "").split(",") if id]
    assert len(checks) == 20 and writes(stage) == [] and Exclusion.UNCHECKED in dropped(stage, pull).values()


def test_the_best_member_of_an_owning_team_is_picked_and_an_owner_with_no_history_has_no_figure(shop):
    shop.repo.collaborators.add(shop.forge.state.user("dev-30"))
    shop.forge.add_team(shop.repo.owner, "security", ["dev-19", "dev-22", "dev-30"])
    commit(shop, "CODEOWNERS", "/src/auth/ @example/security\n/src/ledger/ @dev-30\n")
    configure(shop, "reviewers: {count: 1}")
    pull = opened(shop)
    assert named(shop, pull) == ["dev-19"] and "Code owners:** `@example/security`" in comment(shop, pull)

    unranked = opened(shop, 1001, files=NEW_FILES)
    assert named(shop, unranked) == ["dev-30"] and "%" not in comment(shop, unranked)


def test_with_no_confident_match_it_is_quiet_and_says_so_if_asked(shop):
    configure(shop, "reviewers: {least_probability: 0.95}")
    pull = opened(shop)
    assert writes(shop) == [] and decision(shop, pull)["quiet"] == SkipReason.UNSURE
    assert [each["login"] for each in decision(shop, pull)["runners_up"]] == ranking(shop)[:3]
    assert reply_to(shop, pull, "dev-2").startswith("Nobody is a confident match")
    assert [each.reason for each in instance(shop).abstentions.of_tenant(shop.tenant)] == ["UNSURE"]

    command(shop, pull, "dev-2", "next")
    assert len(named(shop, pull)) == 3


def test_a_favourite_from_imported_history_who_is_requested_already_lets_no_weak_match_in(stage):
    restart(stage, "reviewers: {least_probability: 0.3}")
    add_reviews(stage, Person("dev-5"))
    add_reviews(stage, Person("dev-6"), count=1, days_ago=60, first=600)
    pull = stage.open_pull()
    stage.forge.request_review(pull, "dev-2", "dev-5")
    stage.settle()
    assert writes(stage) == [] and decision(stage, pull)["quiet"] == SkipReason.UNSURE


def test_a_push_to_an_old_pull_request_gets_no_comment_or_label_but_a_command_is_answered(shop, model):
    pull = shop.open_pull()
    pull.created_at -= 30 * DAY
    shop.forge.outbox.clear()
    shop.forge.push(pull, SEARCH_FILES)
    shop.settle()
    assert writes(shop) == [] and decision(shop, pull)["quiet"] == SkipReason.OLD

    command(shop, pull, "dev-2")
    assert named(shop, pull) and labels(pull) == []


def test_a_late_opened_event_for_a_closed_pull_request_writes_nothing(shop):
    pull = shop.open_pull()
    late = shop.forge.outbox.pop()
    shop.forge.close(pull, is_merged=True)
    shop.settle()
    shop.forge.outbox.append(late)
    shop.settle()
    assert writes(shop) == [] and shop.graph.changes()[-1].is_merged


def test_a_deleted_comment_comes_back_only_when_asked_for(shop):
    pull = opened(shop)
    shop.forge.delete_comment(pull, pull.comments[0], "dev-2")
    shop.forge.push(pull, SEARCH_FILES)
    restart(shop)
    shop.settle()
    assert pull.comments == []
    command(shop, pull, "dev-2")
    assert named(shop, pull)


@pytest.mark.parametrize(
    "expert", [Person("dev-24", "127.0.0.1", 5), Person("dev-24", "git")], ids=["id", "git"]
)
def test_a_namesake_with_another_id_or_from_a_git_clone_is_not_named(stage, expert):
    add_reviews(stage, expert)
    pull = opened(stage)
    assert writes(stage) == [] and dropped(stage, pull) == {"dev-24": Exclusion.GONE}
