from coralbot.domain.labels import Forecast
from tests.bot.scenes import comment, instance, is_comment_post, labels, opened, restart
from tests.stage import SEARCH_FILES

IN_DEPTH = "review/in-depth"
BOTH = ["area/auth", IN_DEPTH]


def test_a_label_that_a_person_adds_between_the_read_and_the_write_stays(shop, model):
    pull = shop.open_pull()
    shop.tamper = lambda reply: is_comment_post() and shop.forge.label(pull, "dev-3", "hold")
    shop.settle()
    assert labels(pull) == ["hold", *BOTH]


def test_a_removed_label_stays_off_across_pushes_restarts_and_retraining(shop, model):
    pull = opened(shop)
    for name in BOTH:
        shop.forge.unlabel(pull, "dev-3", name)
    shop.forge.push(pull, SEARCH_FILES)
    shop.settle()
    assert labels(pull) == []

    restart(shop)
    model.answer = Forecast((("area/auth", 1.0), ("area/search", 0.9)), 1.0)
    shop.forge.set_draft(pull, True)
    shop.forge.set_draft(pull, False)
    shop.settle()
    assert labels(pull) == ["area/search"]
    record = {each.name: bool(each.removed_at) for each in instance(shop).added_labels.of_tenant(shop.tenant)}
    assert record == {"area/auth": True, IN_DEPTH: True, "area/search": False}


def test_a_label_that_was_deleted_is_not_applied_or_created_again(shop, model):
    assert labels(opened(shop)) == BOTH
    for name in BOTH:
        shop.forge.delete_label(shop.repo, name)
    assert labels(opened(shop, 1001)) == []

    restart(shop)
    pull = opened(shop, 1002)
    assert labels(pull) == [] and "area/auth" not in comment(shop, pull)
    assert labels(shop.repo) == ["bug", "area/search"]
