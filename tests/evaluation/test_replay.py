import json
import random
from dataclasses import replace

import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.domain import DAY, Comment, Person, Request, Review
from coralbot.evaluation import replay
from coralbot.evaluation.replay import Replay
from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import suggest_from
from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from tests.changes import change, graph_of, with_details


def slowed(change):
    """Reviews take days, so that at any moment some changes are still waiting for theirs."""
    reviews = tuple(replace(review, at=review.at + 3 * DAY) for review in change.reviews)
    return replace(change, reviews=reviews, closed_at=change.closed_at + 3 * DAY)


HISTORY = [slowed(change) for change in with_details(generate_history(200))]


def rewritten_from(moment, history):
    """Every review, comment, request, decline, closing and change from this moment on is different."""
    rng = random.Random(1)

    def stranger():
        return Person(f"dev-{rng.randrange(20, 60)}")

    def rewrite_request(request):
        if request.at >= moment:
            return Request(stranger(), request.at + 5)
        is_removed = request.removed_at and request.removed_at < moment
        return request if is_removed else replace(request, removed_at=None if request.removed_at else moment)

    def rewrite(change):
        if change.created_at > moment:
            change = replace(
                change, title="Invoice token zeppelin", files=("src/auth/token.py",), author=stranger()
            )
            change = replace(change, body="See #3, @dev-4", base_branch="feature", additions=9_000)
        return replace(
            change,
            reviews=tuple(r if r.at < moment else Review(stranger(), r.at + 5) for r in change.reviews),
            comments=(
                *(c for c in change.comments if c.at < moment),
                Comment(stranger(), max(moment, change.created_at)),
            ),
            requests=tuple(map(rewrite_request, change.requests)),
            closed_at=change.closed_at if change.closed_at < moment else None,
        )

    return [rewrite(change) for change in history[:-10]]


def rankings(history, name):
    return [prediction.suggestions for prediction in Replay(history, history[120:170]).predict(name)]


@pytest.mark.parametrize("name", ["coralbot", "no-coral", "untrained", "coral-published"])
def test_rewriting_the_future_leaves_earlier_rankings_identical(name, monkeypatch):
    monkeypatch.setattr(replay, "REFIT_CHANGES", 29)
    monkeypatch.setitem(replay.CORAL_ALONE, "coral-published", replace(replay.PUBLISHED, max_epochs=10))
    before = rankings(HISTORY, name)
    after = rankings(rewritten_from(HISTORY[150].created_at, HISTORY), name)
    assert all(before)
    assert after[:31] == before[:31]
    assert after[31:] != before[31:]


def test_the_replay_ranks_as_the_bot_would_have():
    (replayed,) = Replay(HISTORY, [HISTORY[150]]).predict("untrained")
    served = suggest_from(graph_of(HISTORY[:150]), Ranker(), HISTORY[150], HISTORY[150].created_at, 10)
    assert replayed.suggestions == [replace(suggestion, reason="") for suggestion in served]


def test_a_replay_can_start_from_the_very_first_change():
    predictions = Replay(HISTORY[:30], HISTORY[:30]).predict("coralbot")
    assert predictions[0].suggestions == []
    assert predictions[-1].suggestions


def test_a_random_split_hides_the_tested_changes_themselves():
    tested = [replace(HISTORY[100], reviews=(Review(Person("dev-99"), HISTORY[100].created_at + 60),))]
    history = [*HISTORY[:100], *tested, *HISTORY[101:]]
    (prediction,) = Replay(history, tested, random_split=True).predict("coral-published")
    assert prediction.suggestions
    assert "dev-99" not in {suggestion.person.login for suggestion in prediction.suggestions}


def test_someone_known_first_by_login_and_then_by_id_is_one_answer(tmp_path):
    graph, account = DataFolder(tmp_path).tenant("local").graph, Person("dev-2", "github.com", 2)
    graph.put_changes([change(number, reviewers=["dev-2"]) for number in range(10)])
    graph.put_changes([change(number, reviewers=[account]) for number in range(10, 25)])
    arguments = ["evaluate", f"--data={tmp_path}", "--ranker=untrained", "--test-share=0.8", "--json"]
    assert json.loads(CliRunner().invoke(main, arguments).stdout)["top1"] == 1
