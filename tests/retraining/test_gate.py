from dataclasses import replace

import numpy as np
import pytest

from coralbot.domain import DAY, Person, Review
from coralbot.domain.state import PostedReviewer
from coralbot.models.reviewers.network import default_network
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import suggest_from
from coralbot.retraining.scoring import GateScores, score_rankers, verdict_on
from coralbot.sandbox.sample import generate_history
from coralbot.storage.model_registry import ModelState
from coralbot.storage.snapshots import read_named
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey
from coralbot.training.exposure import Exposures
from coralbot.training.holdout import MAX_VALIDATION_CHANGES, MIN_VALIDATION_CHANGES, reviewer_split
from tests.changes import change, graph_of
from tests.retraining.bundles import upside_down_network

NOBODY = Exposures({})


def pass_rate(gain, spread, size):
    rng = np.random.default_rng(0)
    panels = (
        GateScores(0.6 + rng.normal(gain, spread, size), [0.6] * size, [0.5] * size) for _ in range(200)
    )
    return np.mean([verdict_on({"MRR": marks}).state is ModelState.LIVE for marks in panels])


def naming(pairs, delay=0):
    """Each change's people are named as it is opened."""
    named = {}
    for one, people in pairs:
        named.setdefault(one.repo.key, {})[one.number] = {p.key: one.created_at + delay for p in people}
    return Exposures(named)


@pytest.mark.parametrize("size", [MIN_VALIDATION_CHANGES, MAX_VALIDATION_CHANGES])
def test_noise_seldom_blocks_an_equal_model_or_lets_in_a_much_worse_one(size):
    assert pass_rate(0, 0.2, size) > 0.85
    assert pass_rate(-0.15, 0.3, size) < 0.06


def test_more_judges_catch_a_smaller_loss():
    assert pass_rate(-0.04, 0.1, MAX_VALIDATION_CHANGES) < 0.01


def test_beating_the_current_model_is_not_enough():
    verdict = verdict_on({"MRR": GateScores([0.5] * 30, [0.4] * 30, [0.6] * 30)})
    assert verdict.state is ModelState.REFUSED
    assert "0.500 against 0.600 for the untrained default" in verdict.note


def test_with_too_few_judges_even_a_better_model_is_not_promoted():
    assert verdict_on({"MRR": GateScores([1] * 29, [], [0] * 29)}).state is ModelState.UNJUDGED


def test_the_right_order_with_wrong_probabilities_is_refused():
    history = generate_history(80)
    timid = replace(default_network(), calibration=np.array([0, 0, 0, -9], np.float32))
    verdict = verdict_on(score_rankers(graph_of(history), history[-30:], NOBODY, Ranker(timid), None))
    assert verdict.figures["MRR"].candidate == verdict.figures["MRR"].default
    assert (verdict.state, verdict.note[:21]) == (ModelState.REFUSED, "its probability error")


@pytest.mark.parametrize(
    ("per_day", "validation"), [(0.2, MIN_VALIDATION_CHANGES), (3, 91), (100, MAX_VALIDATION_CHANGES)]
)
def test_a_month_is_held_out_within_bounds(per_day, validation):
    changes = [change(number, on=number / per_day, reviewers=["dev-2"]) for number in range(2_000)]
    split = reviewer_split(changes, NOBODY, live_before=0)
    assert (split.validation, split.learn_before) == (validation, changes[-validation].created_at)


def test_no_judge_is_a_change_that_the_live_model_has_seen():
    history = generate_history(200)
    split = reviewer_split(history, NOBODY, live_before=history[-10].created_at)
    assert (split.validation, split.learn_before) == (10, history[-10].created_at)
    assert "newer than the live model" in split.shortfall


def test_a_review_is_prompted_only_by_a_naming_before_it():
    one, reviewer, other = change(1, reviewers=["dev-2", "dev-3"]), Person("dev-2"), Person("dev-4")
    assert naming([(one, [reviewer])]).organic_reviewers(one) == {"@dev-3"}
    late = naming([(one, [reviewer, other])], delay=DAY)
    assert (late.organic_reviewers(one), late.is_unexposed(one)) == ({"@dev-2", "@dev-3"}, True)


def test_a_change_is_exposed_whether_or_not_the_named_person_reviewed():
    one = change(1, reviewers=["dev-2"])
    assert not any(naming([(one, [Person(login)])]).is_unexposed(one) for login in ("dev-2", "dev-3"))


def test_what_shadow_mode_would_have_said_prompts_nobody(data):
    named = BotState.open(data).suggestions
    for number, is_shadow in ((1, True), (2, False)):
        named.put(PullKey("local", "shop", number), is_shadow, [PostedReviewer("@dev-2", "@dev-2", 0.5)], 100)
    assert (read_named(data, "local"), read_named(data, "other")) == ({"shop": {2: {"@dev-2": 100}}}, {})


def test_agreeing_with_the_bot_earns_nothing():
    """A bad model served, and whomever it named reviewed as well."""
    history, bad = generate_history(100), Ranker(upside_down_network())
    graph = graph_of(history)
    pairs = [(one, [suggest_from(graph, bad, one, one.created_at, 1)[0].person]) for one in history[-40:]]
    obeyed = [replace(one, reviews=(*one.reviews, Review(people[0], one.closed_at))) for one, people in pairs]
    assert verdict_on(score_rankers(graph, obeyed, NOBODY, Ranker(), bad)).state is ModelState.REFUSED
    assert verdict_on(score_rankers(graph, obeyed, naming(pairs), Ranker(), bad)).state is ModelState.LIVE


def test_where_nearly_all_reviews_are_prompted_the_rest_validate_and_all_earlier_changes_teach():
    history = generate_history(500)
    prompts = naming((one, one.reviewers if one.number % 10 else [one.author]) for one in history[100:])
    split = reviewer_split(history, prompts, live_before=0)
    assert (split.shortfall, split.validation) == (None, MIN_VALIDATION_CHANGES)
    assert split.examples == sum(min(one.reviewers.values()) < split.learn_before for one in history) > 200
