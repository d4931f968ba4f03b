import time

import pytest

from coralbot.domain import DAY
from tests.bot.scenes import restart

MONDAY = 4 * DAY


@pytest.fixture
def team(shop):
    """The shop in `request` mode, at 09:00 on a Monday."""
    shop.seconds_ahead += (MONDAY + 9 * 3_600 - time.time()) % (7 * DAY)
    restart(shop, "mode: request")
    return shop
