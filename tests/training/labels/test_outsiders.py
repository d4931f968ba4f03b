"""Only members teach the label model."""

from dataclasses import replace

import pytest

from coralbot.domain import LATEST_TIME, Comment, Label, Person, Repo, Review
from coralbot.domain.accounts import RepoRules
from coralbot.exporters.bundle import write_label_bundle
from coralbot.models.bundles import read_origin
from coralbot.models.labels.predictor import read_predictor
from coralbot.retraining.gate import Gate
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.model_registry import ModelKind, ModelState
from coralbot.storage.snapshots import TrainingInputs
from coralbot.training.holdout import label_changes, label_requests
from coralbot.training.labels.workflow import Overrides
from tests.changes import graph_of
from tests.label_histories import MAINTAINER, labelled_history

HISTORY = labelled_history()
STRANGER, ACCOMPLICE = Person("stranger"), Person("accomplice")
LATER = HISTORY[-1].created_at + 600
SPAM = replace(
    HISTORY[-1],
    number=999,
    author=STRANGER,
    is_by_outsider=True,
    is_merged=False,
    closed_at=LATER,
    reviews=(Review(ACCOMPLICE, LATER, "changes_requested", is_by_outsider=True),),
    comments=(Comment(ACCOMPLICE, LATER, inline=True, is_by_outsider=True),),
    labels=(Label("area/junk", LATER, STRANGER), Label("area/litter", LATER, ACCOMPLICE)),
)


def examples(changes, before=LATEST_TIME):
    return label_requests(changes, TrainingInputs(""), before)


def test_changes_that_only_outsiders_dealt_with_teach_nothing():
    spam = [replace(SPAM, number=1_000 + number) for number in range(65)]
    told_off = replace(SPAM, comments=(Comment(MAINTAINER, LATER),))
    assert examples([*HISTORY, *spam, told_off]) == examples(HISTORY)
    assert len(examples(HISTORY)) == len(HISTORY)


@pytest.mark.parametrize(
    ("act", "tags", "is_necessary"),
    [
        ({"is_merged": True}, (), False),
        ({"reviews": (*SPAM.reviews, Review(MAINTAINER, LATER, "approved"))}, (), False),
        ({"comments": (*SPAM.comments, Comment(MAINTAINER, LATER, inline=True))}, (), True),
        ({"labels": (*SPAM.labels, Label("bug", LATER, MAINTAINER))}, ("bug",), False),
    ],
    ids=["merged", "reviewed", "inline comment", "labelled"],
)
def test_an_outsiders_change_teaches_what_members_did_once_they_have_done_it(act, tags, is_necessary):
    (example,) = examples([replace(SPAM, **act)])
    assert (example.tags, example.necessary) == (tags, is_necessary)
    assert examples([replace(SPAM, **act)], before=LATER) == []


def test_outsiders_approvals_and_comments_change_nothing_on_members_changes():
    visited = [
        replace(
            change,
            reviews=(*change.reviews, Review(STRANGER, change.created_at, "approved", is_by_outsider=True)),
            comments=(*change.comments, Comment(STRANGER, change.created_at, True, is_by_outsider=True)),
        )
        for change in HISTORY
    ]
    assert examples(visited) == examples(HISTORY)


@pytest.mark.parametrize("kind", [ModelKind.LABELS, ModelKind.PUBLIC_LABELS])
def test_changes_on_ignored_branches_teach_nothing(kind):
    repo = Repo("example/site", is_private=False)
    ordinary, release, merge = (replace(change, repo=repo) for change in HISTORY[:3])
    graph = graph_of(
        [ordinary, replace(release, base_branch="release"), replace(merge, is_from_default_branch=True)]
    )
    graph.use_repo_rules(repo, RepoRules(("release",), ()))
    assert [change.number for change in label_changes(graph, kind)] == [ordinary.number]


def test_the_gate_refuses_a_model_that_stops_labelling(trained, tmp_path):
    """The bot has tagged the newest changes, so Brier's score sees none of their right tags."""
    data, bot = DataFolder(tmp_path / "data"), Person("coralbot[bot]", is_bot=True)
    tenant, bundle = data.tenant("local"), DataFolder(trained).tenant("local").live_bundle(ModelKind.LABELS)
    tagged = [replace(one, labels=(replace(one.labels[0], user=bot, is_ours=True),)) for one in HISTORY[150:]]
    tenant.graph.put_changes([*HISTORY[:150], *tagged])
    gate, good = Gate.of(data, tenant, Overrides(), keep_bundles=3), read_predictor(bundle)
    origin = replace(
        read_origin(bundle), lineage=gate.training_inputs.lineage, learned_before=HISTORY[150].created_at
    )

    def admit(predictor, waiver=None):
        write_label_bundle(predictor.manifest, predictor, tmp_path / "bundle.npz", origin)
        return gate.admit(tmp_path / "bundle.npz", 0, waiver)

    admit(good, "the first")
    timid = good.weights.tags.copy()
    timid[-1] -= 20
    refused = admit(replace(good, weights=replace(good.weights, tags=timid)))
    assert refused.state is ModelState.REFUSED and "it would rightly label 0 of" in refused.note
    assert admit(good).state is not ModelState.REFUSED
