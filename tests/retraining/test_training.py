"""Real trainings, as on a host that has only the snapshot."""

import json
from dataclasses import replace

import pytest
import torch

from coralbot.domain import DAY
from coralbot.models.labels.labeller import Labeller
from coralbot.models.labels.predictor import read_predictor
from coralbot.models.reviewers.network import default_network
from coralbot.models.reviewers.ranker import read_bundle
from coralbot.retraining.scoring import score_predictors, verdict_on
from coralbot.sandbox.sample import generate_history
from coralbot.storage.model_registry import ModelKind, ModelState
from coralbot.storage.snapshots import TrainingInputs, read_snapshot
from coralbot.training import holdout
from coralbot.training.reviewers.ranker_fit import train_reviewers
from coralbot.training.reviewers.recipes import PUBLISHED
from tests.changes import graph_of
from tests.label_histories import labelled_history, run
from tests.tiny_encoder import write_tiny_encoder

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
DEVICES = ["CPU", pytest.param("CUDA", marks=needs_cuda)]


@pytest.fixture(params=DEVICES)
def device(request, monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: request.param == "CUDA")
    return request.param


def there_and_back(data, tmp_path, *options):
    """The other host's coralbot.yaml would be an error, if it were read."""
    snapshot, bundle = tmp_path / "snapshot.db", tmp_path / "bundle.npz"
    run("snapshot", "--data", data.root, "--out", snapshot)
    (tmp_path / "coralbot.yaml").write_text("nonsense: [")
    trained = run("train", snapshot, "--out", bundle, *options)
    assert trained.exit_code == 0, trained.output
    (tmp_path / "coralbot.yaml").unlink()
    assert not (tmp_path / "coralbot-data").exists()
    return json.loads(run("models", "import", bundle, "--data", data.root, "--json").stdout)


def test_coral_trains_on_a_snapshot_and_passes_the_gate_here(data, tenant, tmp_path, device):
    model = there_and_back(data, tmp_path)
    assert model["state"] == "live" and model["device"].startswith(device)
    ranker = read_bundle(tenant.live_bundle())
    assert ranker.coral is None and (ranker.network.first != default_network().first).any()


def test_a_label_model_trains_on_a_snapshot_and_a_worse_one_would_be_refused(data, tmp_path, device):
    tenant, history = data.tenant("local"), labelled_history()
    tenant.graph.put_changes(history)
    encoder = write_tiny_encoder(tmp_path / "encoder")
    model = there_and_back(data, tmp_path, "--model=labels", "--encoder", encoder, "--epochs=1")
    assert model["state"] == "live" and model["device"].startswith(device)
    assert all(figure["candidate"] < figure["default"] for figure in model["figures"].values())
    assert Labeller(tenant).forecast(history[-1]).tags[0][0] == history[-1].labels[0].name

    live = read_predictor(tenant.live_bundle(ModelKind.LABELS))
    requests = holdout.label_requests(history, read_snapshot(tmp_path / "snapshot.db")[1])
    muddled = replace(live, manifest=replace(live.manifest, tags=live.manifest.tags[::-1]))
    dumb = replace(live, manifest=replace(live.manifest, off={"necessity": "it did not beat guessing"}))
    for worse, measure in ((muddled, "tags error"), (dumb, "necessity error")):
        verdict = verdict_on(score_predictors(requests, model["learned_before"], worse, live))
        assert verdict.state is ModelState.REFUSED and measure in verdict.note


def weights_after(history, tmp_path, before, named=None):
    training_inputs = TrainingInputs("", named or {}, learn_before={ModelKind.REVIEWERS: before})
    recipe = replace(PUBLISHED, max_epochs=5)
    trained = train_reviewers(
        graph_of(history), training_inputs, recipe, tmp_path / "bundle.npz", lambda _: None
    )
    return (
        trained.example_count,
        trained.ranker.network.direct.tolist(),
        trained.ranker.coral.messages.tolist(),
    )


def test_a_candidate_learns_nothing_from_its_validation_set_and_knows_whom_the_bot_named(tmp_path):
    history = generate_history(100)
    before = history[70].created_at
    named = {history[0].repo.key: {one.number: {"@dev-1": one.created_at - DAY} for one in history[55:]}}
    learned = weights_after(history, tmp_path, before, named)
    assert learned == weights_after(history[:70], tmp_path, before, named)
    assert learned[0] == 70
    assert learned[1] != weights_after(history, tmp_path, before)[1]


def test_train_by_hand_is_judged_unless_forced(data, tenant):
    def train(*options):
        return json.loads(run("train", "--data", data.root, "--json", *options).stdout)

    assert train()["figures"]["MRR"]["changes"] == 30
    assert train("--force")["figures"] == {}
    assert "newer than the live model" in train()["note"]
