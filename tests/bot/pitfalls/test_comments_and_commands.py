from coralbot.bot import context
from coralbot.bot.messages import MARKER
from coralbot.bot.messages.replies import reply_marker
from coralbot.domain import Person
from tests.bot.scenes import (
    add_reviews,
    command,
    comment,
    instance,
    is_comment_post,
    named,
    opened,
    reactions,
    replies,
    reply_to,
    requested,
    writes,
)
from tests.stage import SEARCH_FILES


def test_a_post_that_fails_after_succeeding_is_found_on_the_second_page(shop):
    pull = shop.open_pull()
    shop.forge.sends_webhooks = False
    for _ in range(130):
        shop.forge.comment(pull, "dev-3", "A remark")
    shop.forge.sends_webhooks = True
    shop.tamper = lambda reply: is_comment_post() and ("", 502)
    shop.settle()
    assert shop.jobs.counts().pending == 1

    shop.forge.close(pull, is_merged=True)
    shop.wait_out(10)
    assert len(writes(shop)) == 1 and shop.jobs.counts().pending == 0
    assert len(instance(shop).suggestions.of_tenant(shop.tenant)) == len(named(shop, pull)) == 3

    shop.forge.delete_comment(pull, shop.bot_comments(pull)[0], "dev-2")
    shop.forge.reopen(pull)
    shop.settle()
    assert shop.bot_comments(pull) == []


def test_pasted_markers_are_not_taken_for_the_bots(shop):
    pull = shop.open_pull()
    copies = [shop.forge.comment(pull, login, MARKER) for login in ("dev-3", "another-app[bot]")]
    note = shop.forge.comment(pull, "dev-2", "/suggest-reviewers help")
    shop.forge.comment(pull, "dev-3", reply_marker(note.id))
    shop.settle()
    assert [copy.body for copy in copies] == [MARKER] * 2
    assert len(named(shop, pull)) == 3 and len(replies(shop, pull)) == 1


def test_no_bot_can_command_it_and_its_writes_are_capped(shop, monkeypatch):
    monkeypatch.setattr(context, "MAX_WRITES", 5)
    pull = opened(shop)
    assert "/suggest-reviewers" in comment(shop, pull)
    for login in (shop.forge.state.bot.login, "another-app[bot]"):
        shop.repo.collaborators.add(shop.forge.state.user(login))
        shop.forge.comment(pull, login, "/suggest-reviewers next")
    shop.forge.push(pull, pull.files)
    shop.settle()
    assert len(writes(shop)) == 1

    for _ in range(4):
        command(shop, pull, "dev-2", "help")
    shop.forge.push(pull, pull.files)
    shop.settle()
    assert len(writes(shop)) == 5


def test_only_a_command_that_starts_a_line_of_a_new_comments_prose_runs(shop):
    pull = opened(shop)
    for form in ("> {}", "```\n{}\n```", "<!--\n{}\n-->", "`{}`", "Try {}", "    {}"):
        shop.forge.comment(pull, "dev-2", form.format("/suggest-reviewers next"))
    shop.forge.edit_comment(
        pull, shop.forge.comment(pull, "dev-1", "Hm"), "dev-3", "/suggest-reviewers opt-out"
    )
    shop.settle()
    assert len(writes(shop)) == 1

    note = shop.forge.comment(pull, "dev-2", "They are all out.\r\n\r\n/suggest-reviewers next\r\n")
    shop.settle()
    assert reactions(note) == ["ok"]


def test_a_file_name_with_a_line_break_starts_no_line_with_a_slash(stage):
    files = ["notes\n/close/a.md"]
    add_reviews(stage, Person("dev-7"), count=5, files=files)
    pull = opened(stage, author="dev-3", files=files)
    said = [comment(stage, pull), reply_to(stage, pull, "dev-3", "why @dev-7")]
    assert all("/close" in text for text in said)

    said += [reply_to(stage, pull, "dev-3", words) for words in ("help", "/close")]
    assert not any(line.lstrip().startswith("/") for text in said for line in text.splitlines())
    assert pull.closed_at is None


def test_a_quick_action_of_the_same_name_is_none_of_the_bots_business(shop):
    pull = opened(shop, files=SEARCH_FILES)
    for text in ("/assign", "/assign @dev-3", "/help", "/next", "/assign_reviewer @dev-3"):
        shop.forge.comment(pull, "dev-2", text)
    shop.settle()
    assert len(writes(shop)) == 1 and requested(pull) == []

    command(shop, pull, "dev-2", "assign")
    assert requested(pull) == named(shop, pull)
