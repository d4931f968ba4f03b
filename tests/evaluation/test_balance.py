import pytest
from hypothesis import given
from hypothesis import strategies as st

from coralbot.domain.choice import DEFAULT_STRENGTH, Area, AreaKind, Chooser, Workload, best_balanced
from coralbot.evaluation.metrics import balanced, load_curve
from coralbot.evaluation.replay import Replay
from tests.evaluation.histories import change, dev, prediction

CLOSE = {"a": 0.5, "b": 0.4}


def logins(suggestions):
    return [suggestion.person.login for suggestion in suggestions]


@pytest.mark.parametrize("scale", [1, 10, 50])
def test_only_turns_beyond_a_persons_usual_share_count(scale):
    turns = ["a"] * 8 * scale + ["b"] * 2 * scale
    assert best_balanced(CLOSE, Workload({"a": 0.8, "b": 0.2}, turns), DEFAULT_STRENGTH) == "a"
    assert best_balanced(CLOSE, Workload({"a": 0.5, "b": 0.5}, turns), DEFAULT_STRENGTH) == "b"


@pytest.mark.parametrize("load", [Workload(waiting={"a": 1}), Workload(declines={"a": 1})])
def test_waiting_requests_and_declines_count_unless_the_strength_is_0(load):
    assert [best_balanced(CLOSE, load, strength) for strength in (0, DEFAULT_STRENGTH, 100)] == [
        "a",
        "b",
        "b",
    ]


def test_someone_lifted_for_load_covers_what_the_closer_match_would_have():
    areas = [Area((path,), {"a": 0.8, "b": 0.1}) for path in ("x", "y")]
    chooser = Chooser(Area(("x", "y"), areas[0].probabilities), areas, "ab", Workload(waiting={"a": 30}))
    first, second = chooser.in_order_to_ask(chooser.by_priority("ab"))
    assert (first.key, first.files, second.is_needed) == ("b", ("x", "y"), False)


def test_the_replacement_for_an_area_knows_that_area():
    areas = [Area(("x",), {"a": 0.6, "b": 0.5}), Area(("y",), {"gone": 0.8, "c": 0.08, "a": 0.01})]
    whole = Area(("x", "y"), {"a": 0.5, "b": 0.4, "gone": 0.2, "c": 0.01})
    chooser = Chooser(whole, areas, "abc", kept="ab", present="a")
    assert [each.key for each in chooser.by_priority("abc") if each.is_needed] == ["a", "c"]


people = st.sampled_from("abcdef")
chances = st.dictionaries(people, st.floats(0, 1))
areas = st.builds(
    Area, st.just(("x",)), chances, st.sampled_from(AreaKind), st.none() | st.frozensets(people, min_size=1)
)


@given(chances, st.lists(areas, max_size=4), st.lists(people, unique=True), st.floats(0, 100))
def test_only_the_available_are_chosen_once_each_and_every_area_with_a_member_gets_one(
    whole, areas, available, strength
):
    chooser = Chooser(Area(("x",), whole), areas, available, Workload(waiting={"a": 400}), strength)
    keys = [each.key for each in chooser.in_order_to_ask(chooser.by_priority([]))]
    assert len(set(keys)) == len(keys) and set(keys) <= set(available)
    for area in areas:
        assert not set(area.members or ()) & set(available) or set(area.members) & set(keys)


@pytest.mark.parametrize(("day", "first"), [(1, "dev-2"), (90, "dev-2"), (90.1, "dev-1")])
def test_a_replay_counts_the_first_names_of_the_ninety_days_before(day, first):
    *_, later = balanced([prediction(change(opened, 1), {1: 0.5, 2: 0.49}) for opened in (0, day)], 1)
    assert logins(later.suggestions)[0] == first


def test_a_balanced_replay_covers_each_area_and_a_plain_one_scores_the_ranking():
    code = [f"src/{number}.py" for number in range(8)]
    history = [change(day / 4, 1 + day % 4, files=code) for day in range(60, 140)]
    history += [change(day + 0.1, 9, files=["docs/a.md"], author=None) for day in range(8)]
    tested = change(36, 9, files=[*code, "docs/a.md"])
    (plain,) = Replay([*history, tested], [tested], with_areas=True).predict("untrained")
    (chosen,) = balanced([plain], DEFAULT_STRENGTH)
    assert dev(9).login not in logins(plain.suggestions)[:3] and logins(chosen.suggestions)[1] == "dev-9"


def test_the_curve_runs_from_no_balancing_to_a_wider_spread():
    stated = {number: 0.5 - number / 20 for number in range(1, 9)}
    curve = load_curve([prediction(change(day, 1), stated) for day in range(40)], chosen=0.33)
    assert (curve[0].strength, curve[0].top3, curve[0].busiest_share) == (0, 1, 1)
    assert curve[-1].busiest_share < 0.75
    assert {0.33, DEFAULT_STRENGTH} <= {point.strength for point in curve}
