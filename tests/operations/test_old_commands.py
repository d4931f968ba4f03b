"""A restore or a jump of the clock loses the record of which commands ran."""

import pytest

from coralbot.config.reviewers import Mode
from coralbot.domain import DAY
from coralbot.storage.data_folder import DataFolder
from tests.bot.scenes import named
from tests.operations.commands import run


def say(stage, pull, text, login="dev-2"):
    stage.seconds_ahead += 60
    note = stage.forge.comment(pull, login, text)
    stage.settle()
    return note


def remove_reviewers(stage, pull):
    assert pull.requested
    stage.seconds_ahead += 60
    for user in list(pull.requested):
        stage.forge.request_review(pull, "dev-2", user.login, is_removal=True)
    stage.settle()


def back_up(stage):
    assert run(stage.data, "backup", stage.folder / "backup.zip").exit_code == 0


def restore(stage):
    """Only sweeps reach the restored folder."""
    stage.data = DataFolder(stage.folder / "restored")
    assert run(stage.data, "restore", stage.folder / "backup.zip").exit_code == 0
    stage.worker = stage.new_worker(stage.data)
    stage.exchanges.clear()
    stage.sweep()


@pytest.fixture
def pull(shop):
    pull = shop.open_pull()
    shop.settle()
    return pull


@pytest.mark.parametrize("deleted", ["nothing", "reply", "reaction"])
def test_a_restore_runs_no_old_command_but_runs_one_that_was_missed(shop, pull, deleted):
    back_up(shop)
    note = say(shop, pull, "/suggest-reviewers assign")
    remove_reviewers(shop, pull)
    if deleted == "reply":
        shop.forge.delete_comment(pull, shop.bot_comments(pull)[-1], "dev-2")
    if deleted == "reaction":
        note.reactions.clear()
    before = [each.body for each in shop.bot_comments(pull)]
    missed = shop.forge.comment(pull, "dev-2", "/suggest-reviewers help")
    missed.reactions.append((shop.forge.state.user("dev-3"), "+1"))
    restore(shop)
    *old, new = [each.body for each in shop.bot_comments(pull)]
    assert not pull.requested and old == before and "What it does" in new
    assert note.reactions == [(shop.forge.state.bot, "+1")]


def test_after_a_restore_assign_requests_whom_a_lost_next_named(shop, pull):
    back_up(shop)
    first = named(shop, pull)
    say(shop, pull, "/suggest-reviewers next")
    restore(shop)
    assert shop.writes == []
    shop.forge.comment(pull, "dev-2", "/suggest-reviewers assign")
    shop.sweep()
    requested = {user.login for user in pull.requested}
    assert requested and requested <= set(named(shop, pull)) - set(first)


def test_a_restore_does_not_repeat_the_requests_of_request_mode(shop):
    shop.settings = shop.settings.model_copy(update={"mode": Mode.REQUEST})
    shop.worker = shop.new_worker(shop.data)
    back_up(shop)
    pull = shop.open_pull()
    shop.settle()
    remove_reviewers(shop, pull)
    restore(shop)
    assert not pull.requested


def test_a_jump_of_the_clock_runs_no_old_command(shop, pull):
    say(shop, pull, "/suggest-reviewers assign")
    remove_reviewers(shop, pull)
    for jump in (40 * DAY, -40 * DAY):
        shop.seconds_ahead += jump
        shop.sweep()
    shop.exchanges.clear()
    say(shop, pull, "Thanks")
    assert not pull.requested and shop.writes == []
