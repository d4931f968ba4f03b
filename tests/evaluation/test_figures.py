from dataclasses import replace

import pytest

from coralbot.domain import Comment, Person, Request, Review
from coralbot.evaluation.metrics import asking_one, busiest_share, calibration, outcomes, summarise
from coralbot.evaluation.results import measure
from coralbot.evaluation.splits import Split, slice_test_set
from tests.evaluation.histories import at, change, dev, prediction


def test_the_best_placed_reviewer_counts_within_the_top_ten():
    everyone = range(1, 13)
    reviewers = [(1, 9), (3,), (7,), (10,), (11,)]
    predictions = [prediction(change(0, *each), everyone) for each in reviewers]
    found = summarise(outcomes([*predictions, prediction(change(0, 1), [])]))
    assert (found.n, found.top1, found.top3, found.top5, found.top7) == (6, 1 / 6, 2 / 6, 2 / 6, 3 / 6)
    assert found.mrr == pytest.approx((1 + 1 / 3 + 1 / 7 + 1 / 10) / 6)


def test_people_match_by_id_under_a_new_name():
    tested = change(0, reviews=(Review(Person("new-name", id=7), at(1)),))
    named = prediction(tested, [1])
    named.suggestions[0] = replace(named.suggestions[0], person=Person("old-name", id=7))
    assert summarise(outcomes([named])).top1 == 1


def test_intervals_are_seeded_and_near_the_binomial_ones():
    rows = outcomes([prediction(change(0, 1), [1 + place % 2]) for place in range(400)])
    assert summarise(rows) == summarise(rows)
    assert summarise(rows).intervals["top1"] == pytest.approx((0.451, 0.549), abs=0.006)


def test_outcomes_that_all_agree_still_give_an_interval():
    right, wrong = (outcomes([prediction(change(0, 1), [named])] * 20) for named in (1, 2))
    assert summarise(right).intervals["top1"] == pytest.approx((0.832, 1), abs=0.001)
    assert summarise(wrong).intervals["top1"] == pytest.approx((0, 0.168), abs=0.001)
    assert summarise(right - right, lowest=-1).intervals["top1"] == pytest.approx((-0.168, 0.168), abs=0.001)


def test_pairing_finds_a_gap_that_separate_intervals_would_hide():
    tested = [change(day, 1) for day in range(200)]
    predicted = {
        name: [prediction(each, [1 if place < right else 2]) for place, each in enumerate(tested)]
        for name, right in [("better", 110), ("worse", 100)]
    }
    better, worse = measure(Split(tested, tested), predicted, calibrated=()).rankers
    assert worse.overall.intervals["top1"][1] > better.overall.top1
    assert worse.difference.overall.top1 == pytest.approx(-0.05)
    assert worse.difference.overall.intervals["top1"][1] < 0
    assert worse.difference.never_touched is None
    assert better.difference is better.calibration is None


def test_the_busiest_share_counts_first_places_over_all_changes():
    assert busiest_share([prediction(change(0, 1), each) for each in ([1, 2], [1], [2, 1], [])]) == 0.5


def test_calibration_compares_stated_chances_with_what_happened():
    stated = {1: 0.8, 2: 0.2, 3: 0.2, 4: 0.1}
    found = calibration([prediction(change(0, 1), stated), prediction(change(1, 2, 4), stated)])
    assert [(each.n, each.reviewed) for each in found.top3.bins] == [(4, 0.25), (2, 0.5)]
    assert found.top3.error == pytest.approx((4 * 0.05 + 2 * 0.3) / 6)
    assert found.first.error == pytest.approx(0.3)


def test_a_cutoff_trades_coverage_for_precision():
    found = calibration([prediction(change(0, 1), {1: 0.6, 2: 0.2}), prediction(change(1, 1), {2: 0.2})] * 20)
    cutoffs = {each.probability: (each.coverage, each.precision) for each in found.cutoffs}
    assert (cutoffs[0.2], cutoffs[0.5], cutoffs[0.7]) == ((1, 1 / 3), (0.5, 1), (0, None))
    assert calibration([prediction(change(0, 1), {1: 0.6})] * 19).cutoffs[0].precision is None
    assert calibration([prediction(change(0, 1), [])]) is None


@pytest.mark.parametrize(
    ("earlier", "is_never_touched"),
    [
        (change(0, 1), False),
        (change(0, author=1), False),
        (change(0, comments=(Comment(dev(1), at(1)),)), False),
        (change(0, 1, files=["other.py"]), True),
        (change(0, 1, repo="acme/web"), True),
        (change(0, 1, reviewed=5), True),
        (change(0, 3), True),
    ],
)
def test_never_touched_means_that_no_reviewer_had_acted_on_any_file(earlier, is_never_touched):
    tested = change(5, 1, 2, files=["a.py", "b.py"])
    assert slice_test_set(Split([earlier, tested], [tested])).never_touched == [0] * is_never_touched


def test_a_team_is_whoever_acted_in_the_repository_in_the_year_before():
    history = [
        change(0, *range(1, 24)),
        change(1, 24),
        change(2, *range(25, 100)),
        change(3, 100),
        change(4, 1, repo="acme/web"),
        change(5, 1),
        change(400, 1),
    ]
    slices = slice_test_set(Split(history, history))
    assert slices.team_sizes == {"under 25": [0, 1, 4, 6], "25 to 100": [2, 3], "over 100": [5]}
    assert slices.repositories == {"acme/api": [0, 1, 2, 3, 5, 6], "acme/web": [4]}


@pytest.mark.parametrize(
    ("earlier", "is_first", "is_new"),
    [
        (change(0, 1), False, False),
        (change(0, 1, repo="acme/web"), False, False),
        (change(0, 3), False, True),
        (change(0, 1, reviewed=5), False, True),
        (change(0, comments=(Comment(dev(1), at(1)),)), False, True),
        (change(0, 0, 1, author=3), True, True),
        (change(6, 1), True, True),
    ],
)
def test_an_author_and_their_reviewers_are_new_by_what_came_before(earlier, is_first, is_new):
    tested = change(5, 1, 2)
    slices = slice_test_set(Split([earlier, tested], [tested]))
    assert (bool(slices.first_change), bool(slices.new_to_author)) == (is_first, is_new)


def test_a_change_without_an_author_is_in_neither_author_slice():
    tested = [change(0, 1, author=None)]
    slices = slice_test_set(Split(tested, tested))
    assert slices.first_change == slices.new_to_author == []


def asked(*others):
    """dev-1 and dev-2 are asked at once. dev-1 reviews after exactly a day, and dev-2 after two."""
    reviews = (Review(dev(1), at(1)), Review(dev(2), at(2)), Review(dev(4), at(0.01)))
    return change(0, reviews=reviews, requests=(Request(dev(1), at(0)), Request(dev(2), at(0)), *others))


@pytest.mark.parametrize(
    ("ranking", "ranked"), [([9, 1, 2], 1), ([2, 1], 0), ([], 0.5), ([*range(10, 20), 1], 0.5)]
)
def test_asking_one_picks_the_best_ranked_of_those_who_were_asked(ranking, ranked):
    found = asking_one([prediction(asked(), ranking)] * 20)
    assert (found.n, found.ranked, found.random, found.hindsight) == (20, ranked, 0.5, 1)
    assert found.intervals["gain"][0] < found.gain == ranked - 0.5 <= found.intervals["gain"][1]


@pytest.mark.parametrize(
    ("third", "random"),
    [
        (Request(dev(3), at(0), by=dev(0), removed_at=at(0.5)), 1 / 3),
        (Request(dev(4), at(0)), 2 / 3),
        (Request(dev(3), at(1 / 24)), 1 / 2),
        (Request(dev(3), at(0), by=dev(3)), 1 / 2),
        (Request(dev(4), at(0.01)), 1 / 2),
        (Request(dev(0), at(0)), 1 / 2),
        (Request(Person("ci", is_bot=True), at(0)), 1 / 2),
    ],
    ids=["declined", "answered", "late", "volunteer", "had reviewed", "author", "bot"],
)
def test_asking_one_counts_early_requests_of_peers_who_had_yet_to_review(third, random):
    assert asking_one([prediction(asked(third), [])] * 20).random == pytest.approx(random)


def test_asking_one_needs_twenty_changes_with_a_choice():
    alone = change(0, 1, requests=(Request(dev(1), at(0)),), reviewed=1)
    assert asking_one([prediction(asked(), [1])] * 19 + [prediction(alone, [1])] * 20) is None
