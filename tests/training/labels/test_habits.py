"""Whole trainings on histories with other bots' labels, new labels and tick boxes."""

import random
from dataclasses import replace

import numpy as np

from coralbot.config import LabelSettings
from coralbot.domain import Label, Person
from coralbot.models.labels.labeller import Labeller
from coralbot.models.labels.manifest import THRESHOLDS
from coralbot.operations.training_status import labelling_status
from coralbot.retraining.pipeline import train_and_admit
from coralbot.storage.data_folder import DataFolder
from coralbot.training.labels.blend_fit import TAG_PRIOR, held_out_counts
from tests.label_histories import MAINTAINER, labelled_history, run

OURS, ACTION = Person("coralbot", is_bot=True), Person("github-actions", is_bot=True)


def train(data, encoder, history):
    """Train through the gate, and return the live model's probability of each tag on a change."""
    tenant = DataFolder(data).tenant("local")
    tenant.graph.put_changes(history)
    result = run("train-labels", "--data", data, "--encoder", encoder, "--epochs", 1)
    assert result.exit_code == 0, result.output
    labeller = Labeller(tenant)
    return lambda change: dict(labeller.forecast(change).tags)


def test_an_actions_areas_are_learned_and_the_tick_decides_the_kind(tmp_path, encoder):
    rng, kinds = random.Random(0), {"bug": "It mends something", "feature": "It adds something"}

    def filled_in(change, kind):
        boxes = [f"- [{'x' if each == kind else ' '}] {words}" for each, words in kinds.items()]
        labels = replace(change.labels[0], user=ACTION), Label(kind, change.created_at, MAINTAINER)
        return replace(change, body="\n".join([change.body, "## Kind of change", *boxes]), labels=labels)

    *past, new = labelled_history(201)
    chances = train(tmp_path, encoder, [filled_in(each, rng.choice(list(kinds))) for each in past])
    for kind in kinds:
        sure = {tag for tag, chance in chances(filled_in(new, kind)).items() if chance >= 0.8}
        assert sure == {new.labels[0].name, kind}

    # The 30 newest changes were held out, and each has one kind.
    measured = labelling_status(DataFolder(tmp_path).tenant("local"), LabelSettings()).measured
    of_kinds = [tag for tag in measured if tag.name in kinds]
    assert sum(tag.right for tag in of_kinds) == sum(tag.applied for tag in of_kinds) == 30


def test_a_new_label_is_learned_from_changes_that_all_carry_one_of_ours(tmp_path, encoder, monkeypatch):
    def as_flake(change):
        flake = Label("kind/flake", change.created_at + 90, MAINTAINER)
        return replace(change, title="Fix a flaky test", labels=(*change.labels, flake))

    *history, new = labelled_history(321)
    with monkeypatch.context() as back_then:
        back_then.setitem(train_and_admit.__kwdefaults__, "clock", lambda: history[200].created_at - 1)
        train(tmp_path, encoder, history[:200])
    later = [replace(x, labels=(replace(x.labels[0], user=OURS, is_ours=True),)) for x in history[200:]]
    chances = train(tmp_path, encoder, [x if n % 4 else as_flake(x) for n, x in enumerate(later)])
    assert chances(as_flake(new))["kind/flake"] >= 0.8 > 0.2 >= chances(new)["kind/flake"]
    assert chances(new)[new.labels[0].name] >= 0.8


def test_held_out_counts_leave_out_unknown_answers_and_count_mistakes():
    truth = np.array([[1, 0]] * 36 + [[0, 0]] * 2 + [[np.nan, 0]] * 2, np.float32)
    signals = np.zeros((40, 2, len(TAG_PRIOR) - 1), np.float32)
    signals[:, 0, :3], signals[:, 1, :3] = 3, -6
    sure, never = (counts[THRESHOLDS.index(0.8)] for counts in held_out_counts(signals, truth))
    assert (sure, never) == ((38, 36), (0, 0))
