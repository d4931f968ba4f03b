import re

import pytest

from coralbot.config import RepoSettings
from coralbot.config.repo_file import InvalidRepoSettings, read_repo_settings
from coralbot.domain import Repo, SkipReason
from tests.bot.scenes import (
    command,
    comment,
    commit,
    configure,
    decision,
    explained,
    filled_tables,
    instance,
    labels,
    named,
    names_in,
    opened,
    person,
    requested,
    writes,
)
from tests.stage import AUTH_FILES, SEARCH_FILES


def mentions(text):
    return re.findall(r"@([\w-]+)", text)


def test_shadow_mode_writes_nothing_of_any_kind_and_keeps_its_names_apart(shop, model):
    configure(shop, "mode: shadow")
    pull = opened(shop)
    assert "would have added area/auth, review/in-depth" in decision(shop, pull)["actions"]
    unseen = names_in(explained(shop, pull)["comment"])
    for words in ("next", "assign", "help", "nxet", "limit 9"):
        shop.forge.comment(pull, "dev-2", f"/suggest-reviewers {words}")
    configure(shop, "mode: shadow,")
    opened(shop, 1001)
    assert writes(shop) == [] and len(unseen) == 3
    assert all(each.is_shadow for each in instance(shop).suggestions.of_tenant(shop.tenant))

    configure(shop, "mode: comment")
    shop.forge.push(pull, AUTH_FILES)
    shop.settle()
    # The second pull request is new evidence, which may swap two close matches.
    assert set(named(shop, pull)) == set(unseen)
    assert len(shop.bot_comments(pull)) == 1 and requested(pull) == []


def test_command_mode_speaks_only_when_asked(shop, model):
    configure(shop, "\ufeffmode: Command\r\n")
    pull = opened(shop)
    assert writes(shop) == [] and decision(shop, pull)["quiet"] == SkipReason.COMMAND_MODE
    command(shop, pull, "dev-2")
    assert len(named(shop, pull)) == 3


def test_request_mode_fills_the_places_left_and_records_it_though_the_reply_is_lost(shop):
    configure(shop, "mode: request\nreviewers: {request_count: 3}")
    pull = shop.open_pull()
    shop.forge.request_review(pull, "dev-2", "dev-24")
    shop.tamper = lambda reply: len(pull.requested) > 1 and ("", 502)
    shop.settle()
    shop.tamper = lambda reply: None
    shop.wait_out(10)

    assert requested(pull) == ["dev-24", *named(shop, pull)] and len(requested(pull)) == 3
    record = {each.person for each in instance(shop).suggestions.of_tenant(shop.tenant) if each.requested_at}
    assert record == {person(shop, login).key for login in named(shop, pull)} and len(writes(shop)) == 2


def test_with_pings_each_person_is_mentioned_once(shop):
    configure(shop, "reviewers: {pings: true}")
    pull = opened(shop)
    first = named(shop, pull)
    assert mentions(comment(shop, pull)) == first

    command(shop, pull, "dev-2", "4")
    assert set(mentions(comment(shop, pull))) == set(named(shop, pull)) - set(first) != set()


def test_ignored_paths_authors_and_titles(shop):
    configure(
        shop, "ignore: {paths: [src/auth/], authors: [dev-9], titles: [WIP]}\nreviewers: {load_balancing: 0}"
    )
    quiet = {
        SkipReason.IGNORED_PATHS: shop.open_pull(1001),
        SkipReason.IGNORED_AUTHOR: shop.open_pull(1002, author="dev-9", files=SEARCH_FILES),
        SkipReason.IGNORED_TITLE: shop.forge.open_pull(
            shop.repo, 1003, "dev-2", "[wip] Index", "", SEARCH_FILES
        ),
    }
    shop.settle()
    assert writes(shop) == [] and [decision(shop, pull)["quiet"] for pull in quiet.values()] == list(quiet)
    assert "src/auth" not in comment(shop, opened(shop, 1004, files=[*AUTH_FILES, *SEARCH_FILES])) != ""


def test_each_feature_has_a_switch_in_the_repository(shop, model):
    shop.forge.state.user("dev-1").is_busy = True
    commit(shop, "CODEOWNERS", "* @dev-24\n")
    configure(shop, "labels: {enabled: false}\nreviewers: {codeowners: false, respect_busy: false}")
    pull = opened(shop)
    assert "dev-1" in named(shop, pull) and "dev-24" not in comment(shop, pull) and labels(pull) == []

    configure(shop, "labels: {tag_threshold: 0.6, in_depth_label: off}\nreviewers: {enabled: false}")
    pull = opened(shop, 1001)
    assert named(shop, pull) == [] and labels(pull) == ["area/auth", "bug"]


def test_forgetting_deletes_the_rows_of_a_repository_or_a_tenant_but_no_preference(shop, model):
    configure(shop, "reviewers: {count: 2}")
    stored, repo = instance(shop), Repo(shop.repo.full_name, "127.0.0.1", shop.repo.id)

    for number, forget in enumerate(
        [lambda: stored.forget_repo(repo), lambda: stored.forget_tenant(shop.tenant)]
    ):
        command(shop, shop.open_pull(1000 + number), "dev-9", "opt-out")
        stored.forget_tenant("github-999")
        assert filled_tables(shop) >= {"threads", "named", "decisions", "handled_notes", "added_labels"}
        forget()
        assert filled_tables(shop) == {"preferences"}


@pytest.mark.parametrize(
    "form", ["ignore: {paths: [%s]}", "reviewers: {pools: [{members: [dev-1], paths: [%s]}]}"]
)
def test_paths_with_too_many_wildcards_to_match_quickly_are_refused(form):
    assert read_repo_settings((form % ", ".join(["a*b*"] * 250)).encode(), RepoSettings())
    with pytest.raises(InvalidRepoSettings, match="at most 500 stars"):
        read_repo_settings((form % ", ".join(["a*b*"] * 251)).encode(), RepoSettings())
