from coralbot.domain import DAY
from coralbot.domain.balance import LIGHTER_LOAD_REASON
from tests.bot.scenes import comment, configure, opened


def test_those_named_lately_yield_to_others_for_a_week_unless_balancing_is_off(shop):
    def is_balanced(number):
        return LIGHTER_LOAD_REASON in comment(shop, opened(shop, number))

    configure(shop, "reviewers: {load_balancing: 0}")
    assert not any(map(is_balanced, range(1000, 1003)))
    configure(shop, "reviewers: {load_balancing: 20}")
    assert is_balanced(1003)
    shop.seconds_ahead += 8 * DAY
    assert not is_balanced(1004)
