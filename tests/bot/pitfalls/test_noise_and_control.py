import re

from coralbot.bot.messages.replies import NONE_REMAIN
from coralbot.domain import Exclusion, Person, SkipReason
from tests.bot.scenes import (
    add_reviews,
    command,
    comment,
    configure,
    decision,
    dropped,
    named,
    opened,
    reactions,
    replies,
    reply_to,
    requested,
    restart,
    writes,
)
from tests.stage import AUTH_FILES, PEOPLE, SEARCH_FILES

STRAY_COMMA = "mode: comment\nreviewers:\n  count: 2,\n"


def test_one_command_with_no_write_access_takes_a_person_out_of_every_repository(shop):
    elsewhere = shop.forge.add_repo("other/site", set(PEOPLE) - {"dev-1"})
    pull = opened(shop)
    assert "dev-1" in named(shop, pull)

    note = command(
        shop, shop.forge.open_pull(elsewhere, 1, "dev-3", "Tidy", "", ["a.md"]), "dev-1", "opt-out"
    )
    later = opened(shop, 1001)
    assert reactions(note) == ["ok"] and dropped(shop, later)["dev-1"] == Exclusion.OPTED_OUT
    assert "dev-1" not in named(shop, later)


def test_a_broken_settings_file_leaves_the_last_valid_one_in_force_and_is_reported_once(shop):
    configure(shop, "reviewers: {count: 1}")
    opened(shop, 999)
    configure(shop, STRAY_COMMA)
    restart(shop)
    first = opened(shop)
    restart(shop)
    second = opened(shop, 1001)

    (report,) = replies(shop, first)
    assert report.startswith(f"Line 3 of `{shop.forge.settings_path}`") and replies(shop, second) == []
    assert len(named(shop, first)) == len(named(shop, second)) == 1


def test_a_broken_settings_file_with_no_valid_one_before_it_keeps_the_bot_quiet(shop):
    configure(shop, STRAY_COMMA)
    first, second = opened(shop), opened(shop, 1001)
    assert len(writes(shop)) == 1 and "suggests nothing here" in replies(shop, first)[0]
    assert decision(shop, second)["quiet"] == SkipReason.BAD_SETTINGS
    assert "line 3" in decision(shop, second)["settings_problem"]

    configure(shop, STRAY_COMMA.replace(",", ""))
    shop.forge.push(second, AUTH_FILES)
    shop.settle()
    assert len(named(shop, second)) == 2


def test_a_wrong_base_branch_brings_no_names_or_pings_until_it_is_changed(shop, model):
    configure(shop, "mode: request\nreviewers: {pings: true}")
    pull = opened(shop, files=[*AUTH_FILES, *(f"vendor/{number}.c" for number in range(1_400))])
    assert writes(shop) == [] and decision(shop, pull)["quiet"] == SkipReason.TOO_MANY_FILES

    shop.forge.retarget(pull, "release", AUTH_FILES)
    shop.settle()
    assert len(named(shop, pull)) == 3 and requested(pull) == named(shop, pull)[:1]


def test_a_path_that_looks_like_a_mention_or_a_link_is_only_shown(stage):
    files = ["pkg/@dev-9/#12.js"]
    add_reviews(stage, Person("dev-7"), count=5, files=files)
    pull = stage.forge.open_pull(stage.repo, 1000, "dev-3", "Ask @dev-9 about #12", "", files)
    stage.settle()
    text = comment(stage, pull)
    assert "@dev-9" in text and not re.search("[@#]", re.sub("`[^`]*`", "", text))


def test_a_draft_is_met_with_silence_but_a_command_is_answered(shop):
    pull = opened(shop, is_draft=True)
    assert writes(shop) == []
    note = command(shop, pull, "dev-2")
    assert len(named(shop, pull)) == 3 and reactions(note) == ["ok"] and replies(shop, pull) == []


def test_a_draft_that_becomes_ready_gets_its_suggestions_once(shop):
    pull = opened(shop, is_draft=True)
    for is_draft in (False, True, False):
        shop.forge.set_draft(pull, is_draft)
        shop.settle()
    assert len(named(shop, pull)) == 3 and len(writes(shop)) == 1


def test_toggling_draft_with_enough_reviewers_adds_nobody(shop):
    configure(shop, "mode: request\nreviewers: {count: 2}")
    pull = shop.open_pull(is_draft=True)
    for reviewer in ("dev-4", "dev-5"):
        shop.forge.request_review(pull, "dev-2", reviewer)
    for is_draft in (False, True) * 2 + (False,):
        shop.forge.set_draft(pull, is_draft)
        shop.settle()
    assert writes(shop) == [] and decision(shop, pull)["quiet"] == SkipReason.ENOUGH


def test_nobody_is_asked_again_who_reviewed_declined_or_was_removed(shop):
    configure(shop, "mode: request\nreviewers: {request_count: 3}")
    pull = opened(shop)
    approver, decliner, removed = requested(pull)
    shop.forge.review(pull, approver)
    shop.forge.request_review(pull, decliner, decliner, is_removal=True)
    shop.forge.request_review(pull, "dev-2", removed, is_removal=True)
    asked = len(pull.review_requests)
    shop.forge.push(pull, [*AUTH_FILES, SEARCH_FILES[0]])
    shop.settle()
    (successor,) = pull.review_requests[asked:]
    assert successor.reviewer.login not in (approver, decliner, removed)
    assert not {decliner, removed} & set(named(shop, pull))

    command(shop, pull, "dev-2", "assign")
    again = {request.reviewer.login for request in pull.review_requests[asked:]}
    assert again and not again & {approver, decliner, removed}


def test_the_bare_command_is_stable_and_next_gives_new_names_until_none_remain(shop):
    shop.repo.collaborators = {shop.forge.state.user(login) for login in PEOPLE[:8]}
    pull = opened(shop)
    first, text = named(shop, pull), comment(shop, pull)
    add_reviews(shop, Person("dev-5"), count=5)
    assert "still hold" in reply_to(shop, pull, "dev-2") and comment(shop, pull) == text

    seen = first
    while reply_to(shop, pull, "dev-2", "next") != NONE_REMAIN:
        assert not set(named(shop, pull)) & set(seen)
        seen = seen + named(shop, pull)
    assert sorted(seen) == sorted(set(PEOPLE[:8]) - {"dev-2"})

    last = named(shop, pull)
    assert "still hold" in reply_to(shop, pull, "dev-2") and named(shop, pull) == last
