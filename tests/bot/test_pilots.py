from tests.bot.scenes import configure, named, opened, restart, run_explain, writes
from tests.stage import AUTH_FILES


def test_a_pilot_is_live_and_no_other_repository_can_leave_shadow_mode(shop):
    owner = shop.repo.full_name.partition("/")[0]
    pilots = f"{{{owner}/pilot-*: {{mode: comment, reviewers: {{count: 1, pings: true}}}}}}"
    restart(shop, f"mode: shadow\nrepositories: {pilots}")
    configure(shop, "mode: comment\nreviewers: {pings: false}")
    pull = opened(shop)
    assert writes(shop) == []

    shop.forge.move_repo(shop.repo, f"{owner}/pilot-shop")
    shop.settle()
    shop.forge.push(pull, AUTH_FILES)
    shop.settle()
    assert len(named(shop, pull)) == 1 and "@" not in shop.bot_comments(pull)[0].body
    text, own_file = run_explain(shop, shop.forge.url_of(pull)).output, shop.forge.settings_path
    assert f"settings: mode shadow, from coralbot.yaml, which overrules {own_file}" in text
    assert f"settings: reviewers.count, from repositories: {owner}/pilot-*" in text
    assert f"settings: reviewers.pings, from {own_file}" in text
