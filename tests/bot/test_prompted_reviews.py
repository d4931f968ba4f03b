"""The graph marks the reviews that the bot may have caused, so that the ranker can discount them."""

import re

from coralbot.domain import DAY
from coralbot.domain.relations import prompted_reviews, requests_and_declines
from tests.bot.scenes import restart
from tests.stage import PEOPLE


def stored(stage, pull):
    return next(change for change in stage.graph.changes() if change.number == pull.number)


def prompted(stage, pull):
    return {person.login for _, person, _ in prompted_reviews(stored(stage, pull))}


def suggested(stage, pull):
    comment = stage.bot_comments(pull)[0]
    return [login for login in PEOPLE if re.search(rf"[\[@]{login}\b", comment.body)]


def review(stage, pull, *logins):
    for login in logins:
        stage.forge.review(pull, login)
    stage.wait_out(60)
    assert {each.login for each in stored(stage, pull).reviewers} >= set(logins)


def test_a_review_by_someone_suggested_is_prompted_and_another_is_not(shop):
    pull = shop.open_pull()
    shop.settle()
    first, *_ = suggested(shop, pull)
    assert "dev-24" not in suggested(shop, pull)
    review(shop, pull, first, "dev-24")
    assert prompted(shop, pull) == {first}


def test_a_review_is_prompted_even_if_the_comment_has_since_dropped_the_name(shop):
    pull = shop.open_pull()
    shop.settle()
    first, *_ = suggested(shop, pull)
    shop.forge.comment(pull, "dev-2", "/suggest-reviewers next")
    shop.wait_out(60)
    assert first not in suggested(shop, pull)
    review(shop, pull, first)
    assert prompted(shop, pull) == {first}


def test_the_bots_request_prompts_a_review_and_is_not_learned_as_a_request(shop):
    restart(shop, "mode: request")
    pull = shop.open_pull()
    shop.wait_out(60)
    review(shop, pull, *suggested(shop, pull))
    change = stored(shop, pull)
    asked = {request.user.login for request in change.requests}
    assert asked and asked <= prompted(shop, pull)
    assert requests_and_declines(change) == []


def test_a_suggestion_in_shadow_mode_prompts_nobody(shop):
    restart(shop, "mode: shadow")
    pull = shop.open_pull()
    shop.settle()
    review(shop, pull, *(login for login in PEOPLE if login != "dev-2"))
    assert prompted(shop, pull) == set()


def test_a_backfill_marks_prompted_reviews_again_after_the_graph_is_lost(shop):
    pull = shop.open_pull()
    shop.settle()
    first, *_ = suggested(shop, pull)
    review(shop, pull, first)
    shop.forge.close(pull, is_merged=True)
    shop.wait_out(30 * DAY)
    shop.sweep()

    tenant = shop.data.tenant(shop.tenant)
    shop.graph.db.close()
    for path in tenant.folder.glob(f"{tenant.graph_path.name}*"):
        path.unlink()
    restart(shop)
    shop.sweep()
    shop.graph = shop.data.tenant(shop.tenant).graph
    assert prompted(shop, pull) == {first}
