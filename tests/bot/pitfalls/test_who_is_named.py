from dataclasses import replace
from datetime import UTC, datetime

from flask import request

from coralbot.bot.messages.comment import LIFTED_REASON
from coralbot.domain import DAY, Change, Exclusion, ForgeKind, Person, Repo, Request, Review
from tests.bot.scenes import (
    NEW_FILES,
    add_reviews,
    command,
    comment,
    commit,
    configure,
    decision,
    dropped,
    named,
    opened,
    person,
    writes,
)
from tests.stage import AUTH_FILES, SEARCH_FILES


def test_a_favourite_who_was_blocked_or_has_left_gives_way_to_the_next(shop):
    add_reviews(shop, Person("dev-24"))
    add_reviews(shop, Person("dev-99"), first=600)
    shop.forge.state.user("dev-24").is_blocked = True
    pull = opened(shop)

    assert dropped(shop, pull)["dev-99"] == Exclusion.GONE
    assert dropped(shop, pull)["dev-24"] in (Exclusion.INACTIVE, Exclusion.NO_ACCESS)
    assert named(shop, pull) and not {"dev-24", "dev-99"} & set(named(shop, pull))


def test_someone_who_left_the_team_a_year_ago_fades_and_a_pool_shuts_them_out(stage):
    add_reviews(stage, Person("dev-24"), count=40, days_ago=400)
    add_reviews(stage, Person("dev-7"), count=5, first=600)
    assert named(stage, opened(stage)) == ["dev-7"]

    add_reviews(stage, Person("dev-24"), count=10, days_ago=7, first=700)
    stage.forge.add_team(stage.repo.owner, "auth", ["dev-7", "dev-9"])
    configure(
        stage, "reviewers: {least_probability: 0, pools: [{paths: [src/auth/], members: [example/auth]}]}"
    )
    pull = opened(stage, 1001)
    assert named(stage, pull) == ["dev-7"] and dropped(stage, pull)["dev-24"] == Exclusion.OUTSIDE_POOL


def test_those_whose_access_is_lacking_or_unknown_are_dropped_and_the_others_kept(shop):
    shop.repo.collaborators.remove(shop.forge.state.user("dev-1"))
    paths = ("/dev-7/permission", f"/members/all/{shop.forge.state.user('dev-7').id}")

    def hide_access(_):
        is_searched = request.path.endswith("/members/all") and request.args.get("query") == "dev-7"
        return (is_searched or request.path.endswith(paths)) and ({"message": "Forbidden"}, 403)

    shop.tamper = hide_access
    pull = opened(shop)

    assert {"dev-1": Exclusion.NO_ACCESS, "dev-7": Exclusion.NO_ACCESS}.items() <= dropped(shop, pull).items()
    assert len(named(shop, pull)) == 3 and not {"dev-1", "dev-7"} & set(named(shop, pull))


def test_a_bot_that_approved_hundreds_of_changes_is_no_reviewer_and_fills_no_place(shop):
    robot = shop.forge.state.user("approver[bot]")
    shop.repo.collaborators.add(robot)
    add_reviews(shop, replace(person(shop, robot.login), is_bot=True), count=300)
    pull = shop.open_pull()
    shop.forge.review(pull, robot.login)
    shop.settle()

    assert len(named(shop, pull)) == 3 and robot.login not in named(shop, pull)
    assert not any(who.is_bot for change in shop.graph.changes() for who in change.reviewers)


def test_a_bot_is_known_by_the_forges_word_and_never_by_a_part_of_its_login(stage):
    is_gitlab = stage.forge.kind is ForgeKind.GITLAB
    robot = stage.forge.state.user("project_7_bot_ab12" if is_gitlab else "linter")
    robot.is_bot = not is_gitlab
    stage.repo.collaborators |= {robot, stage.forge.state.user("dev-bot-fan")}
    add_reviews(stage, Person(robot.login), count=5)
    add_reviews(stage, Person("dev-bot-fan"), count=5, first=600)
    pull = opened(stage)
    reasons = {login.removesuffix("[bot]"): why for login, why in dropped(stage, pull).items()}
    assert named(stage, pull) == ["dev-bot-fan"] and reasons == {robot.login: Exclusion.BOT}


def test_the_author_is_never_named_as_an_owner_whoever_caused_the_event(stage):
    commit(stage, "CODEOWNERS", "* @dev-2 @dev-3\n")
    pull = stage.open_pull(author="dev-2", is_draft=True)
    stage.forge.set_draft(pull, False, login="dev-3")
    stage.settle()
    assert named(stage, pull) == ["dev-3"] and dropped(stage, pull) == {"dev-2": Exclusion.AUTHOR}
    assert "Code owners:** `@dev-3`." in comment(stage, pull)


def test_logins_in_settings_and_history_ignore_letter_case(stage):
    stage.forge.rename_user("dev-5", "DeV-5")
    add_reviews(stage, Person("dEv-5"), count=5)
    configure(stage, "ignore: {authors: [DEV-3]}\nreviewers: {pools: [{members: [dev-5]}]}")
    assert named(stage, opened(stage)) == ["DeV-5"]
    assert comment(stage, opened(stage, 1001, author="dev-3")) == ""


def test_history_and_an_opt_out_follow_the_account_and_not_its_old_login(stage):
    add_reviews(stage, person(stage, "dev-5"), count=5)
    add_reviews(stage, person(stage, "dev-6"), count=5, first=600)
    command(stage, stage.open_pull(999, is_draft=True), "dev-6", "opt-out")
    for login in ("dev-5", "dev-6"):
        stage.forge.rename_user(login, f"{login}-renamed")
        stage.repo.collaborators.add(stage.forge.state.user(login))
    stage.seconds_ahead += 601
    assert named(stage, opened(stage)) == ["dev-5-renamed"]

    configure(stage, "reviewers: {pools: [{members: [dev-6, dev-6-renamed]}]}")
    assert named(stage, opened(stage, 1001)) == ["dev-6"]


def test_reviews_by_deleted_accounts_make_no_expert(stage):
    stage.repo.collaborators.add(stage.forge.state.user("ghost"))
    for number in range(1, 4):
        pull = stage.open_pull(number, is_draft=True)
        stage.forge.review(pull, "dev-9").user = None
        stage.forge.review(pull, "dev-7")
    stage.settle()

    assert {who.login for change in stage.graph.changes() for who in change.reviewers} == {"dev-7"}
    stage.seconds_ahead += 60
    assert named(stage, opened(stage)) == ["dev-7"]


def test_absence_holds_within_an_owning_team_and_on_a_reroll_and_then_expires(stage):
    stage.forge.add_team(stage.repo.owner, "ledger", ["dev-4", "dev-5", "dev-6"])
    commit(stage, "CODEOWNERS", "/src/ledger/ @example/ledger\n")
    configure(stage, "reviewers: {count: 1}")
    pull = stage.open_pull(files=NEW_FILES)
    last_day = datetime.fromtimestamp(stage.forge.now() + 2 * DAY, UTC).date()
    command(stage, pull, "dev-4", f"away until {last_day}")
    first = named(stage, pull)
    command(stage, pull, "dev-2", "next")
    second = named(stage, pull)
    command(stage, pull, "dev-2", "next")
    assert sorted(first + second) == ["dev-5", "dev-6"] and named(stage, pull) == second

    command(stage, pull, "dev-2", "next", after=4 * DAY)
    assert named(stage, pull) == ["dev-4"]


def test_a_near_equal_with_fewer_reviews_waiting_comes_first_and_the_comment_says_why(stage):
    for turn in range(21):
        reviewer = person(stage, "dev-6" if turn % 4 == 1 else "dev-5")
        asked = (Request(reviewer, stage.forge.now() - 2 * DAY),)
        add_reviews(stage, reviewer, count=1, days_ago=2 - turn / 99, first=500 + turn, requests=asked)
    assert named(stage, opened(stage, 999)) == ["dev-5", "dev-6"]
    for number, reviewer in enumerate(["dev-5"] * 9 + ["dev-6"], 1):
        waiting = stage.open_pull(number, author="dev-9", files=["README.md"], is_draft=True)
        stage.forge.request_review(waiting, "dev-9", reviewer)
    stage.settle()
    stage.seconds_ahead += 60

    pull = opened(stage)
    assert named(stage, pull)[:2] == ["dev-6", "dev-5"] and LIFTED_REASON in comment(stage, pull)


def test_a_reformatting_of_two_thousand_files_makes_no_expert(shop):
    files = (*AUTH_FILES, *(f"src/auth/old/{number}.py" for number in range(2_000)))
    add_reviews(shop, Person("dev-24"), count=3, files=files, author=Person("dev-23"), days_ago=0.1)
    assert not {"dev-23", "dev-24"} & set(named(shop, opened(shop)))


def test_a_moved_file_counts_under_both_paths_and_takes_its_history_along(shop):
    moved = ["lib/identity/keys.py", "lib/identity/visits.py"]
    pull = shop.open_pull(author="dev-3", files=moved)
    pull.renamed_from = dict(zip(moved, AUTH_FILES, strict=True))
    shop.settle()
    assert {"dev-1", "dev-7"} & set(named(shop, pull)[:2])
    assert set(shop.graph.changes()[-1].files) == {*moved, *AUTH_FILES}

    shop.forge.close(pull, is_merged=True)
    configure(shop, "reviewers: {load_balancing: 0}")
    assert named(shop, opened(shop, 1001, author="dev-4", files=moved))[0] in ("dev-1", "dev-7")


def test_a_bots_backport_is_met_with_silence_and_teaches_nothing(stage):
    add_reviews(stage, Person("dev-7"), count=3, files=SEARCH_FILES, days_ago=5)
    for number in range(1, 6):
        backport = stage.open_pull(number, author="backporter[bot]", files=SEARCH_FILES)
        stage.forge.review(backport, "dev-24")
    stage.settle()
    assert writes(stage) == [] and decision(stage, backport)["quiet"] == "a bot opened it"

    stage.seconds_ahead += 60
    assert named(stage, opened(stage, files=SEARCH_FILES)) == ["dev-7"]


def test_someone_who_is_often_seen_and_never_reviews_is_not_named_but_an_unknown_owner_is(shop):
    at, manager = shop.forge.now() - DAY, person(shop, "manager-1")
    shop.repo.collaborators |= {shop.forge.state.user("manager-1"), shop.forge.state.user("newcomer-1")}
    reviews = (Review(Person("dev-3"), at),)
    shop.graph.put_changes(
        Change(
            Repo(shop.repo.full_name), 500 + n, at, author=manager, files=tuple(NEW_FILES), reviews=reviews
        )
        for n in range(12)
    )
    commit(shop, "CODEOWNERS", "/src/ledger/ @manager-1 @newcomer-1\n")
    pull = opened(shop, files=NEW_FILES)

    assert dropped(shop, pull)["manager-1"] == Exclusion.NEVER_REVIEWS
    assert "newcomer-1" in named(shop, pull) and "manager-1" not in named(shop, pull)
