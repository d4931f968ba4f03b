import pytest

from coralbot.config import load_settings
from coralbot.domain import DAY
from coralbot.domain.balance import LIFTED


def comments_on(stage, numbers):
    pulls = [stage.open_pull(number) for number in numbers]
    stage.settle()
    return [stage.bot_comments(pull)[0].body for pull in pulls]


@pytest.mark.parametrize(("strength", "is_balanced"), [("0", False), ("20", True)])
def test_those_named_lately_yield_to_others_for_a_week(stage, monkeypatch, strength, is_balanced):
    monkeypatch.setenv("CORALBOT_REVIEWERS__LOAD_BALANCING", strength)
    stage.settings = load_settings()
    stage.worker = stage.new_worker(stage.data)
    stage.load_history()

    first, *later = comments_on(stage, range(1000, 1004))
    assert LIFTED not in first
    assert any(LIFTED in comment for comment in later) == is_balanced

    stage.seconds_ahead = 8 * DAY
    assert LIFTED not in comments_on(stage, [1004])[0]
