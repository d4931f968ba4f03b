from dataclasses import replace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralbot.domain import Suggestion
from coralbot.domain.balance import DEFAULT_STRENGTH, LIGHTER_LOAD_REASON, balance
from coralbot.evaluation.metrics import balanced, load_curve
from tests.evaluation.histories import change, dev, prediction

CLOSE = prediction(change(0), {1: 0.5, 2: 0.48, 3: 0.05}).suggestions


def logins(suggestions):
    return [suggestion.person.login for suggestion in suggestions]


def test_a_close_match_with_less_to_do_is_lifted_and_says_why():
    first, second, third = balance(CLOSE, {dev(1).key: 5})
    assert first == replace(CLOSE[1], reason=f"reviewed here; {LIGHTER_LOAD_REASON}")
    assert (second, third) == (CLOSE[0], CLOSE[2])


def test_open_reviews_are_load_too():
    assert logins(balance([replace(CLOSE[0], open_reviews=5), *CLOSE[1:]], {}))[0] == "dev-2"


@pytest.mark.parametrize("scale", [1, 10, 1_000])
def test_a_quiet_and_a_busy_repository_are_balanced_alike(scale):
    named = {dev(1).key: 6 * scale, dev(2).key: 2 * scale}
    assert logins(balance(CLOSE, named)) == ["dev-2", "dev-1", "dev-3"]
    assert balance(CLOSE, {each.person.key: 6 * scale for each in CLOSE}) == CLOSE


@given(st.lists(st.tuples(st.floats(0, 1), st.integers(0, 500)), max_size=14), st.floats(0, 1e6))
def test_balancing_only_reorders(people, strength):
    ranking = [Suggestion(dev(n), p, "", load) for n, (p, load) in enumerate(sorted(people, reverse=True))]
    assert balance(ranking, {}, 0) == ranking
    found = balance(ranking, {}, strength)
    assert len(found) == len(ranking)
    assert {replace(each, reason="") for each in found} == set(ranking)
    assert found[10:] == ranking[10:]


@pytest.mark.parametrize(("day", "first"), [(0, "dev-1"), (1, "dev-4"), (7, "dev-4"), (7.1, "dev-1")])
def test_a_replay_counts_the_top_three_of_the_seven_days_before(day, first):
    stated = {1: 0.5, 2: 0.5, 3: 0.5, 4: 0.49, 5: 0.1, 6: 0.1}
    *_, later = balanced([prediction(change(opened, 1), stated) for opened in (0, 0, 0, day)], 1)
    assert logins(later.suggestions)[0] == first


def test_the_curve_runs_from_no_balancing_to_a_wider_spread():
    stated = {number: 0.5 - number / 20 for number in range(1, 9)}
    curve = load_curve([prediction(change(day, 1), stated) for day in range(40)], chosen=0.33)
    assert (curve[0].strength, curve[0].top3, curve[0].busiest_share) == (0, 1, 1)
    assert curve[-1].top3 < 1
    assert curve[-1].busiest_share < 0.75
    assert {0.33, DEFAULT_STRENGTH} <= {point.strength for point in curve}
