import pytest

from coralbot.config.reviewers import ExperimentSettings
from coralbot.domain import DAY, Change, Repo
from tests.bot.scenes import (
    command,
    comment,
    configure,
    explained,
    instance,
    named,
    names_in,
    opened,
    requested,
    run_explain,
    writes,
)
from tests.stage import AUTH_FILES, SEARCH_FILES


def groups(stage):
    return {each.number: each.is_held_out for each in instance(stage).assignments.of_tenant(stage.tenant)}


def held_out(share, repo):
    experiment = ExperimentSettings(holdout=share)
    return {number for number in range(4000) if experiment.holds_out(Change(repo, number, 0))}


@pytest.mark.parametrize("share", [0, 0.1, 0.5, 1])
def test_the_hash_holds_out_the_share_and_survives_a_rename(share):
    numbers = held_out(share, Repo("acme/shop", "host", 1))
    assert len(numbers) == pytest.approx(4000 * share, rel=0.1)
    assert numbers == held_out(share, Repo("acme/store", "host", 1))


def test_each_repository_has_its_own_holdout():
    first, second = (held_out(0.5, Repo("acme/shop", "host", number)) for number in (1, 2))
    assert len(first & second) == pytest.approx(1000, rel=0.1)


def test_both_groups_are_recorded_and_only_the_treated_one_is_written_to(shop):
    configure(shop, "mode: request\nexperiment: {holdout: 0.5}")
    pulls = [opened(shop, number) for number in range(1000, 1008)]
    assert groups(shop) == {pull.number: not (comment(shop, pull) or requested(pull)) for pull in pulls}
    assert set(groups(shop).values()) == {True, False}


def test_a_pull_request_keeps_its_group_when_the_share_changes(shop):
    configure(shop, "experiment: {holdout: 1}")
    silent = opened(shop)
    configure(shop, "experiment: {holdout: 0.000001}")
    treated = opened(shop, 1001)
    before = instance(shop).assignments.of_tenant(shop.tenant)
    for share in (0, 1):
        configure(shop, f"experiment: {{holdout: {share}}}")
        names = named(shop, treated)
        for pull in (silent, treated):
            shop.forge.push(pull, AUTH_FILES if share else SEARCH_FILES)
        shop.settle()
        assert shop.bot_comments(silent) == [] and named(shop, treated) != names
    assert instance(shop).assignments.of_tenant(shop.tenant) == before
    assert [(each.is_held_out, each.share) for each in before] == [(True, 1), (False, 0.000001)]


def test_a_command_works_in_the_holdout_and_nothing_else_does(shop, model):
    configure(shop, "mode: request\nexperiment: {holdout: 1}")
    pull = shop.open_pull()
    command(shop, pull, "dev-2")
    names, count = named(shop, pull), len(writes(shop))
    assert names and requested(pull) == [] and pull.labels == [] and groups(shop) == {1000: True}

    shop.forge.push(pull, SEARCH_FILES)
    shop.settle()
    assert len(writes(shop)) == count and names_in(explained(shop, pull)["comment"]) != names
    command(shop, pull, "dev-2", "assign")
    assert requested(pull) and explained(shop, pull)["experiment"]["is_held_out"]
    text = run_explain(shop, shop.forge.url_of(pull)).output
    assert "Experiment: held out" in text and "(held out: nothing was written)" in text


def test_only_pull_requests_that_the_bot_would_start_on_are_entered(shop):
    earlier = opened(shop, 1000)
    for number, mode in ((1001, "shadow"), (1002, "command")):
        configure(shop, f"mode: {mode}\nexperiment: {{holdout: 1}}")
        opened(shop, number)
    configure(shop, "experiment: {holdout: 1}")
    shop.forge.push(earlier, SEARCH_FILES)
    draft = opened(shop, 1003, is_draft=True)
    shop.forge.review(shop.open_pull(1004), "dev-3")
    shop.settle()
    assert groups(shop) == {}

    shop.forge.set_draft(draft, False)
    shop.settle()
    assert groups(shop) == {1003: True}


def test_a_held_out_pull_request_gets_no_reminder_or_further_request(shop):
    configure(shop, "mode: request\nfollow_up: {skip_weekends: false}\nexperiment: {holdout: 1}")
    pull = opened(shop)
    shop.forge.request_review(pull, "dev-2", "dev-24")
    shop.settle()
    for _ in range(4):
        shop.wait_out(DAY + 1)
    assert writes(shop) == []
    command(shop, pull, "dev-2", "help")
    assert requested(pull) == ["dev-24"] and len(shop.bot_comments(pull)) == 1
