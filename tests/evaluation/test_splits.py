import pytest

from coralbot.domain import Person, Review, UserError
from coralbot.evaluation.splits import split_history
from tests.evaluation.histories import at, change

BOT = Person("ci[bot]", is_bot=True)
HISTORY = [change(day, 1) for day in range(52)]


def test_the_newest_share_is_tested_rounding_down():
    assert split_history(HISTORY[::-1], 0.2).tested == HISTORY[42:]
    assert split_history(HISTORY, 1).tested == HISTORY


def test_changes_opened_together_keep_their_order():
    together = [change(0, 1, number=number) for number in (3, 1, 2)]
    assert split_history(together, 1).history == together


def test_only_a_persons_change_with_a_peers_review_is_tested():
    untested = [
        change(1),
        change(2, 1, author=BOT),
        change(3, reviews=(Review(BOT, at(3)),)),
        change(4, 1, author=1),
    ]
    split = split_history([HISTORY[0], *untested], 1)
    assert split.tested == HISTORY[:1]
    assert len(split.history) == 5


def test_validation_tests_the_fifth_before_the_test_set_and_drops_all_that_follows():
    split = split_history([*HISTORY, change(45.5)], 0.2, is_validation=True)
    assert split.history == HISTORY[:42]
    assert split.tested == HISTORY[34:42]


def test_a_random_split_is_seeded_and_its_validation_avoids_its_test_set():
    tested = split_history(HISTORY, 0.2, is_random=True).tested
    assert tested == split_history(HISTORY, 0.2, is_random=True).tested
    assert tested == sorted(set(tested), key=HISTORY.index) != HISTORY[42:]
    assert len(tested) == 10
    validation = split_history(HISTORY, 0.2, is_random=True, is_validation=True)
    assert set(validation.history) == set(HISTORY) - set(tested)


@pytest.mark.parametrize(
    ("history", "share", "is_validation", "message"),
    [
        ([], 0.2, False, "no change has a reviewer"),
        ([change(0)], 1, False, "no change has a reviewer"),
        (HISTORY[:4], 0.2, False, "Raise --test-share"),
        (HISTORY, 1, True, "nothing to validate on"),
    ],
)
def test_having_nothing_to_test_is_explained(history, share, is_validation, message):
    with pytest.raises(UserError, match=message):
        split_history(history, share, is_validation=is_validation)
