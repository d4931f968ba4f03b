"""The experiment's statistics, on generated pull requests."""

import math
import random
from dataclasses import replace
from itertools import islice

import pytest
from scipy.stats import CensoredData, ecdf

from coralbot.domain import DAY, HOUR
from coralbot.operations.report.experiment import analyse
from coralbot.operations.report.history import Pull
from coralbot.operations.report.survival import SurvivalCurve, Wait
from coralbot.operations.report.text import conclusion
from tests.changes import START
from tests.operations.experiment_trials import ALWAYS, entering, has_false_claim, planted_trial, reading


def generated(spread=1.0, hours=6, count=2_000, start=START):
    """Twelve a day, with log-normal waits. One in twenty closes with no review."""
    rng, pulls = random.Random(0), []
    for number in range(count):
        opened = start + number * 2 * HOUR
        at = opened + round(hours * HOUR * rng.lognormvariate(0, spread))
        reviewers = {} if rng.random() < 0.05 else {f"@dev-{rng.randrange(10)}": at}
        approvers = {person: rng.random() < 0.5 for person in reviewers}
        fields = {"reviewers": reviewers, "approvers": approvers, "is_merged": bool(reviewers)}
        pulls.append(Pull("acme/api", number, opened, at + HOUR, **fields))
    return pulls


def entered(pulls, count, share=0.5, gain=0.0):
    return list(islice(entering(pulls, random.Random(1), share, gain), count))


@pytest.mark.filterwarnings("ignore:The confidence interval is undefined")
def test_the_curve_and_its_variance_agree_with_scipy():
    rng = random.Random(0)
    waits = [Wait(rng.randrange(50), rng.random() < 0.7) for _ in range(200)]
    ended, open_ = ([each.seconds for each in waits if each.has_ended == flag] for flag in (True, False))
    theirs, ours = ecdf(CensoredData(ended, right=open_)).cdf, SurvivalCurve(waits).ended_within(20)
    assert ours.value == pytest.approx(theirs.evaluate(20))
    high = theirs.confidence_interval(0.95).high.evaluate(20)
    assert ours.value + 1.959964 * math.sqrt(ours.variance) == pytest.approx(high)
    logs = SurvivalCurve([Wait(seconds, True) for seconds in (1, 100, 10**6)]).mean_log(10, 1_000)
    assert math.exp(logs.value) == pytest.approx(100)
    assert logs.variance == pytest.approx(2 * math.log(10) ** 2 / 9)


def test_with_no_effect_few_runs_claim_one_however_often_the_report_is_read():
    pulls = generated(spread=2)
    assert sum(has_false_claim(pulls, seed, range(80, 401, 80)) for seed in range(60)) <= 4


def test_a_planted_gain_is_found_at_the_predicted_size():
    pulls = generated()
    sizes, found = zip(*(planted_trial(pulls, seed) for seed in range(15)), strict=True)
    assert sum(found) >= 12 and max(sizes) < 2_500


def test_the_sentence_gives_the_result_or_the_weeks_still_needed():
    pulls = generated()
    assert conclusion(reading(entered(pulls, 10))).startswith("Nothing can be concluded yet")
    early = reading(entered(pulls, 400))
    assert early.weeks_needed == pytest.approx((early.pull_requests_needed - 400) / 84, abs=1.1)
    assert f"needs about {early.weeks_needed} more weeks" in conclusion(early)
    assert reading(entered(pulls, 400, share=0.1)).weeks_needed > 2 * early.weeks_needed
    assert "no clear effect" in conclusion(reading(entered(pulls, 2_500)))

    faster = reading(entered(pulls, 2_000, gain=0.5))
    for times in (faster.first_review_hours, faster.merge_hours):
        assert times.low < -0.5 < times.high < 0
    assert faster.reviewed_within_a_day.low > 0 and "shortened" in conclusion(faster)
    assert "lengthened" in conclusion(reading(entered(pulls, 2_000, gain=-1)))


def test_an_experiment_that_has_stopped_promises_no_weeks():
    pulls = entered(generated(), 200)
    stopped = analyse(pulls, ALWAYS, pulls[-1].created_at + 60 * DAY)
    assert stopped.weeks_needed is None and "none has entered" in conclusion(stopped)


def test_pull_requests_left_waiting_count_against_their_group():
    def neglected(pull):
        is_neglected = not pull.assignment.is_held_out and pull.number % 2
        return replace(pull, reviewers={}, closed_at=None, is_merged=False) if is_neglected else pull

    assert reading(list(map(neglected, entered(generated(), 400)))).verdict == "slower"


def test_different_shares_in_a_quick_and_a_slow_repository_are_no_effect():
    quick, slow = entered(generated(hours=1), 800, share=0.1), entered(generated(hours=30), 800, share=0.6)
    found = reading(sorted(quick + slow, key=lambda pull: pull.created_at))
    assert found.first_review_hours.low < 0 < found.first_review_hours.high
    assert analyse(entered(generated(), 100, share=1), ALWAYS, START) is None


def test_a_guardrail_that_moves_is_in_the_sentence():
    def rubber_stamped(pull):
        reviewers = pull.reviewers | {"@dev-0": pull.closed_at}
        approvers = dict.fromkeys(reviewers, False)
        return (
            pull if pull.assignment.is_held_out else replace(pull, reviewers=reviewers, approvers=approvers)
        )

    sentence = conclusion(reading(list(map(rubber_stamped, entered(generated(), 400)))))
    for warning in ("more reviewers", "more approvals come with no comment", "falls on the busiest"):
        assert warning in sentence
