import numpy as np
import pytest

from coralbot.domain import LATEST_TIME, Comment, Label, Person, Review
from coralbot.domain.labels import LabelRequest
from coralbot.training.labels.examples import requests_from, targets_of, validation_split
from coralbot.training.labels.workflow import Overrides, workflow_labels
from tests.changes import change, day

PEER, AUTHOR, BOT = Person("dev-2"), Person("dev-1"), Person("coralbot", is_bot=True)
ACTION = Person("github-actions", is_bot=True)


def learned(*changes, now=LATEST_TIME, workflow=frozenset()):
    return requests_from(changes, now, workflow)


@pytest.mark.parametrize(
    ("fields", "necessary"),
    [
        ({"comments": (Comment(PEER, day(2), inline=True),)}, True),
        ({"reviews": (Review(PEER, day(2), "changes_requested"),)}, True),
        ({"comments": (Comment(PEER, day(2)),), "reviews": (Review(PEER, day(2), "approved"),)}, False),
        ({"comments": (Comment(AUTHOR, day(2), inline=True), Comment(BOT, day(2), inline=True))}, False),
        ({"comments": (Comment(PEER, day(2), inline=True),), "closed_at": None}, None),
    ],
)
def test_necessary_means_feedback_from_another_person_and_is_known_once_closed(fields, necessary):
    assert learned(change(1, **{"closed_at": day(3)} | fields))[0].necessary is necessary


def test_each_label_is_judged_by_who_applied_it():
    labels = (
        Label("bug", user=PEER),
        Label("docs", user=BOT, is_ours=True),
        Label("ci"),
        Label("ui", user=ACTION),
        Label("wip", user=PEER),
    )
    requests = learned(change(1, labels=labels), workflow=frozenset({"wip"}))
    targets = targets_of(requests, ["bug", "docs", "ci", "ui", "wip"])
    np.testing.assert_array_equal(targets, [[1, np.nan, 1, 1, 0, np.nan]])


def test_an_unmarked_label_is_known_as_ours_by_its_account_or_by_the_record_of_what_was_added():
    unmarked = change(1, labels=(Label("docs", user=BOT), Label("bug", user=PEER), Label("ui", user=ACTION)))
    by_account = learned(unmarked, change(2, labels=(Label("ci", user=BOT, is_ours=True),)))[0]
    assert (by_account.tags, by_account.bot_tags) == (("bug", "ui"), ("docs",))

    added = {unmarked.repo.key: {1: ["docs", "bug", "ci"]}}
    (by_record,) = requests_from([unmarked], LATEST_TIME, frozenset(), added)
    assert (by_record.tags, by_record.bot_tags, by_record.removed_tags) == (("bug", "ui"), ("docs",), ("ci",))


def test_requests_that_the_bot_tagged_are_trained_on_and_do_not_validate():
    untagged = [LabelRequest(str(number), "") for number in range(100)]
    tagged = [LabelRequest("kept", "", bot_tags=("bug",)), LabelRequest("removed", "", removed_tags=("bug",))]
    assert validation_split(untagged + tagged) == (untagged[:85] + tagged + untagged[85:], 87)


def test_answers_that_came_after_the_cut_are_not_learned():
    late = change(1, closed_at=day(9), labels=(Label("early", day(2)), Label("late", day(8))))
    (request,) = learned(late, now=day(5))
    assert (request.tags, request.necessary) == (("early",), None)


def recognised(changes, **overrides):
    return workflow_labels(changes, LATEST_TIME, Overrides(**overrides))


def test_workflow_labels_are_known_by_name():
    workflow = {"needs-rebase", "Needs rebase", "do-not-merge/hold", "S-waiting-on-review", "review/in-depth"}
    topics = {"bug", "area/status-page", "t-algebra", "merge-sort", "class-loading", "reviewers"}
    assert recognised([change(1, labels=tuple(map(Label, workflow | topics)))]) == workflow


def test_a_label_that_follows_approval_is_a_workflow_label():
    def shipped(number):
        labels = (Label("bug", day(number)), Label("ship-it", day(number + 0.5)))
        return change(number, labels=labels, reviews=(Review(PEER, day(number + 0.4), "approved"),))

    assert recognised([shipped(number) for number in range(1, 7)]) == {"ship-it"}


def test_a_label_that_comes_off_before_closing_is_a_workflow_label():
    closed = [change(number, closed_at=day(99), labels=(Label("bug"),)) for number in range(40)]
    still_open = [change(number, labels=(Label("bug"), Label("your-turn"))) for number in range(40, 60)]
    assert recognised(closed + still_open) == {"your-turn"}


def test_settings_override_recognition():
    changes = [change(1, labels=(Label("Easy"), Label("stale-cache"), Label("stale")))]
    assert recognised(changes, workflow=["easy"], topics=["stale-cache"]) == {"Easy", "stale"}
