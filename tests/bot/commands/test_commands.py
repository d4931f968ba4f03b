import re

from coralbot.bot.writer import MAX_GUEST_REACTIONS, MAX_GUEST_REPLIES
from coralbot.domain import DAY, Exclusion, ForgeKind, Person, Repo
from coralbot.domain.state import Preferences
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
    reactions,
    replies,
    reply_to,
    requested,
    restart,
    writes,
)
from tests.stage import AUTH_FILES, SEARCH_FILES


def preferences(stage, login):
    return instance(stage).preferences.get(person(stage, login).key)


def test_only_the_author_and_those_with_write_access_may_ask_and_not_too_often(shop):
    shop.repo.readers |= {shop.forge.state.user(login) for login in ("guest-1", "guest-2")}
    pull = opened(shop, author="guest-1")
    assert reactions(command(shop, pull, "guest-2", "5")) == ["confused"] and len(named(shop, pull)) == 3
    assert reactions(command(shop, pull, "guest-1", "5")) == ["ok"] and len(named(shop, pull)) == 5
    assert reactions(command(shop, pull, "dev-9", "1", after=0)) == ["confused"]
    assert reactions(command(shop, pull, "dev-9", "1")) == ["ok"] and len(named(shop, pull)) == 1
    assert len(replies(shop, pull)) == 2


def test_a_command_runs_once_through_lost_replies_redelivery_and_a_restart(shop):
    pull = opened(shop)
    first = named(shop, pull)
    shop.tamper = lambda reply: shop.exchanges[-1].method in ("PATCH", "PUT") and ("", 502)
    note = command(shop, pull, "dev-2", "next")
    second = named(shop, pull)
    shop.tamper = lambda reply: is_comment_post() and ("", 502)
    shop.wait_out(10)
    restart(shop)
    shop.wait_out(10)
    shop.forge.outbox += shop.sent
    shop.settle()

    assert named(shop, pull) == second and not set(first) & set(second)
    assert reactions(note) == ["ok"] and len(replies(shop, pull)) == 1 and len(writes(shop)) == 4
    assert "now name" in replies(shop, pull)[0]


def test_a_sweep_finds_a_lost_command_for_days_and_a_lost_opt_out_for_a_month(shop):
    pull, notes = opened(shop), []
    shop.forge.sends_webhooks = False
    for words, days in (("limit 4", 2), ("opt-out", 26), ("next", 3), ("help", 0)):
        notes.append(shop.forge.comment(pull, "dev-9", f"/suggest-reviewers {words}"))
        shop.seconds_ahead += days * DAY
    shop.sweep()
    assert list(map(reactions, notes)) == [[], ["ok"], [], ["ok"]]
    assert preferences(shop, "dev-9") == Preferences(is_opted_out=True)


def test_the_later_written_preference_wins_though_it_is_handled_first(stage):
    earlier, later = opened(stage, 1, is_draft=True), opened(stage, 2, is_draft=True)
    stage.forge.comment(earlier, "dev-1", "/suggest-reviewers opt-out\n/suggest-reviewers limit 4")
    late, stage.forge.outbox = stage.forge.outbox, []
    command(stage, later, "dev-1", "opt-in")
    stage.forge.outbox += late
    stage.settle()
    assert preferences(stage, "dev-1") == Preferences(most_open_reviews=4)


def test_no_settings_file_can_stop_or_override_a_preference(shop):
    pull = opened(shop, is_draft=True)
    cases = [
        ("mode: [", "dev-1", ["ok"]),
        ("commands: {enabled: false}", "dev-7", ["ok"]),
        ("mode: shadow", "dev-13", []),
    ]
    for settings, login, acknowledgement in cases:
        configure(shop, settings)
        assert reactions(command(shop, pull, login, "opt-out")) == acknowledgement
        command(shop, pull, "dev-2")
        assert comment(shop, pull) == ""

    configure(shop, "reviewers: {pools: [{members: [dev-1, dev-7, dev-13, dev-19]}]}")
    assert named(shop, opened(shop, 1001)) == ["dev-19"]


def test_absence_limits_status_and_opt_outs_have_names_for_the_operator_and_one_word_in_public(shop):
    logins = ["dev-1", "dev-7", "dev-13", "dev-19"]
    configure(shop, f"reviewers: {{pools: [{{members: [{', '.join(logins)}]}}]}}")
    other = shop.open_pull(999, is_draft=True)
    shop.forge.request_review(other, "dev-2", "dev-13")
    for login, words in zip(logins, ["opt-out", "away until in 2 weeks", "limit 1"], strict=False):
        shop.forge.comment(other, login, f"/suggest-reviewers {words}")
    shop.forge.state.user("dev-19").is_busy = True
    shop.settle()
    pull = opened(shop)

    reasons = [Exclusion.OPTED_OUT, Exclusion.AWAY, Exclusion.AT_LIMIT, Exclusion.BUSY]
    assert [dropped(shop, pull)[login] for login in logins] == reasons
    asked = "\n/suggest-reviewers ".join(f"why @{login}" for login in logins)
    assert reply_to(shop, pull, "dev-2", asked) == "\n\n".join(f"`{each}` is unavailable." for each in logins)

    shop.forge.close(other, is_merged=True)
    shop.forge.comment(other, "dev-1", "/suggest-reviewers opt-in")
    command(shop, other, "dev-7", "back")
    command(shop, pull, "dev-2")
    assert sorted(named(shop, pull)) == sorted(logins[:3])


def test_a_named_person_who_bows_out_is_replaced_at_once(shop):
    pull = opened(shop)
    leaver, *others = named(shop, pull)
    command(shop, pull, leaver, "away until tomorrow")
    assert len(named(shop, pull)) == 3 and set(named(shop, pull)) & {leaver, *others} == set(others)

    shop.forge.set_draft(pull, True)
    command(shop, pull, others[0], "opt-out")
    assert others[0] not in named(shop, pull) and others[1] in named(shop, pull)


def test_a_named_person_without_write_access_can_leave_by_the_comments_last_command(shop):
    reader = shop.forge.state.user("dev-1")
    shop.repo.collaborators.remove(reader)
    shop.repo.readers.add(reader)
    pull = opened(shop)
    assert "dev-1" in named(shop, pull)
    command(shop, pull, "dev-1", re.findall("`/suggest-reviewers (.+?)`", comment(shop, pull))[-1])
    assert "dev-1" not in named(shop, pull)


def test_why_tells_nothing_of_another_private_repository_and_mentions_nobody(shop):
    secret = {
        "repo": Repo("example/takeover"),
        "title": "Tidy takeover look-ups",
        "files": ["takeover/plan.md"],
    }
    shop.repo.collaborators |= {shop.forge.state.user(login) for login in ("dev-30", "dev-31")}
    add_reviews(shop, Person("dev-30"), count=5, **secret)
    pull = opened(shop)
    logins = ["dev-1", "DEV-2", "dev-30", "dev-31", "nobody-1"]
    said = reply_to(shop, pull, "dev-2", "\n/suggest-reviewers ".join(f"why @{login}" for login in logins))

    openings = [
        "Suggested: [dev-1]",
        "`DEV-2` is the author",
        "Not among",
        "`dev-31` is not",
        "`nobody-1` cannot",
    ]
    assert all(map(str.startswith, said.split("\n\n"), openings)) and said.count("\n\n") == 4
    assert "takeover" not in said + comment(shop, pull) and "@" not in said


def test_assign_keeps_the_present_reviewers_and_reports_what_the_forge_really_did(shop):
    pull = shop.open_pull()
    shop.forge.request_review(pull, "dev-2", "dev-24")
    shop.settle()
    names = named(shop, pull)
    assert len(names) == 2
    if shop.forge.kind is ForgeKind.GITLAB:
        shop.forge.is_free_tier = True
    else:
        shop.repo.collaborators &= {shop.forge.state.user("dev-24")}
    assert reply_to(shop, pull, "dev-2", "assign").startswith(f"Could not add [{names[0]}]")
    assert requested(pull) == ["dev-24"]

    shop.forge.is_free_tier = False
    shop.repo.collaborators |= {shop.forge.state.user(login) for login in names}
    assert reply_to(shop, pull, "dev-2", "assign").startswith(f"A review is requested from [{names[0]}]")
    assert requested(pull) == ["dev-24", *names]
    assert all(each.requested_at for each in instance(shop).suggestions.of_tenant(shop.tenant))


def test_a_mistake_gets_one_hint_and_an_ambiguous_date_a_question(stage):
    pull = opened(stage)
    notes = [command(stage, pull, "dev-2", "nxet") for _ in range(2)]
    assert replies(stage, pull) == ["Did you mean `/suggest-reviewers next`?"]
    assert list(map(reactions, notes)) == [["confused"]] * 2
    assert "?" in reply_to(stage, pull, "guest-1", "away until 03/04")
    assert preferences(stage, "guest-1") == Preferences()


def test_strangers_can_neither_flood_a_thread_nor_lock_its_author_out(shop):
    pull = opened(shop)
    mistakes = ["nxet", "asign", "limit x", "99", "hepl", "next", "help", "opt-out"]
    for number in range(40):
        shop.forge.comment(pull, f"guest-{number % 4}", f"/suggest-reviewers {mistakes[number % 8]}")
    del shop.forge.outbox[1:]
    shop.settle()
    assert len(replies(shop, pull)) == MAX_GUEST_REPLIES
    assert len(writes(shop)) == 1 + MAX_GUEST_REPLIES + MAX_GUEST_REACTIONS
    assert "now name" in reply_to(shop, pull, "dev-2", "next")


def test_a_reply_that_the_forge_refuses_does_not_block_later_events(shop):
    pull = opened(shop)
    shop.tamper = lambda reply: is_comment_post() and pull.comments.pop() and ({"message": "Locked"}, 403)
    assert reactions(command(shop, pull, "dev-2", "help")) == ["confused"]
    assert shop.jobs.counts().pending == 0


def test_assign_requests_those_who_are_shown_and_no_more_after_a_push_or_when_repeated(shop):
    pull = opened(shop, is_draft=True)
    command(shop, pull, "dev-2", "3")
    shown = sorted(named(shop, pull))
    shop.forge.push(pull, [*AUTH_FILES[:1], *SEARCH_FILES])
    for _ in range(2):
        command(shop, pull, "dev-2", "assign")
        assert sorted(requested(pull)) == sorted(named(shop, pull)) == shown

    shop.tamper = lambda reply: is_comment_post() and ("", 502)
    note = command(shop, pull, "dev-2", "assign\n/suggest-reviewers next")
    shop.wait_out(10)
    assert reactions(note) == ["ok"] and sorted(requested(pull)) == shown != sorted(named(shop, pull))


def test_a_command_is_no_evidence_that_its_writer_knows_the_files(stage):
    pull = stage.open_pull(is_draft=True)
    stage.forge.comment(pull, "dev-3", "The look-up in /src can go")
    command(stage, pull, "dev-4", "limit 5", after=0)
    assert [each.user.login for each in stage.graph.changes()[-1].comments] == ["dev-3"]


def test_the_reviews_that_the_bot_has_just_requested_count_against_a_limit(shop):
    restart(shop, "mode: request\nreviewers: {load_balancing: 0}")
    add_reviews(shop, person(shop, "dev-1"))
    command(shop, shop.open_pull(999, is_draft=True), "dev-1", "limit 1")
    first, second = opened(shop), opened(shop, 1001)
    assert "dev-1" in requested(first) and dropped(shop, second)["dev-1"] == Exclusion.AT_LIMIT
