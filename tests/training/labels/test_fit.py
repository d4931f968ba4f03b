import json
import shutil
import socket
import subprocess
import sys
from copy import deepcopy
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import onnx
import pytest
import torch
from scipy.special import expit
from transformers import PreTrainedModel

from coralbot.domain import LATEST_TIME, Person, UserError
from coralbot.domain.labels import LabelRequest
from coralbot.exporters.onnx import check_parity
from coralbot.models.labels.blend import NetworkScores
from coralbot.models.labels.effort import shipped_probability
from coralbot.models.labels.inputs import prompt_arrays
from coralbot.models.labels.labeller import Labeller
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.model_registry import ModelKind
from coralbot.training.labels.blend_fit import (
    BIAS_SCALE,
    NECESSITY_MIX,
    TAG_PRIOR,
    beats_guessing,
    calibrate_necessity,
    failed_answers,
    regression,
)
from coralbot.training.labels.encoders import load_encoder
from coralbot.training.labels.examples import common_tags, requests_from, targets_of
from coralbot.training.labels.fit import agreement_of, exported, smallest_accurate, untrained
from coralbot.training.labels.loop import Checkpoint, StepReport, tune
from coralbot.training.labels.presets import PRESETS, ablate
from tests.label_histories import labelled_history, run
from tests.tiny_encoder import write_tiny_encoder, write_tiny_roberta

REQUESTS = requests_from(labelled_history(48, with_code=True), LATEST_TIME, frozenset())
TAGS = common_tags(REQUESTS, 1)
TARGETS = targets_of(REQUESTS, TAGS)


def tuned(preset, checkpoint=None, progress=lambda _: None):
    eager = untrained(REQUESTS, len(REQUESTS), TAGS, [], preset)
    tune(eager.network, eager.prompts, TARGETS, preset, checkpoint, progress)
    return eager


@pytest.fixture
def preset(encoder):
    return replace(PRESETS["default"], encoder=encoder, epochs=2, dropout=0.1)


def interrupt(_):
    raise KeyboardInterrupt


@pytest.mark.parametrize(("top_layers", "epochs"), [(0, 25), (1, 60)])
def test_the_network_alone_learns_tags_from_text(preset, top_layers, epochs):
    preset = replace(preset, learning_rate=0.02, top_rate=0.02, new_rate=0.02, tunes_embeddings=True)
    eager = tuned(replace(preset, epochs=epochs, dropout=0, top_layers=top_layers))
    arrays = prompt_arrays(eager.prompts, eager.network.code_width)
    logits = eager.network.cpu()(**{name: torch.from_numpy(array) for name, array in arrays.items()})
    assert np.mean(logits[:, :-1].argmax(1).numpy() == TARGETS[:, :-1].argmax(1)) > 0.6


@torch.no_grad()
def test_split_layers_compute_what_the_whole_encoder_does(tmp_path):
    name = write_tiny_encoder(tmp_path, layers=3)
    whole, split = load_encoder(name, 100), load_encoder(name, 100, top_layers=2)
    ids, wanted = torch.tensor([[2, 9, 8, 7, 3], [2, 6, 3, 0, 0]]), torch.tensor([0, 2])
    below = split.body(input_ids=ids, attention_mask=ids > 0)[0]
    expected = whole.body(input_ids=ids, attention_mask=ids > 0)[0][:, wanted]
    assert (len(split.body.encoder.layer), len(split.top)) == (1, 2)
    torch.testing.assert_close(split.top(below, ids > 0, wanted), expected)


def test_frozen_layers_read_each_request_once_and_stay_as_they_were(preset):
    network, calls = (eager := untrained(REQUESTS, len(REQUESTS), TAGS, [], preset)).network, []
    network.encoder.register_forward_hook(lambda *_: calls.append(1))
    before = deepcopy(network)
    tune(network, eager.prompts, TARGETS, preset, None, lambda _: None)
    assert len(calls) == len(REQUESTS)
    torch.testing.assert_close(network.encoder.state_dict(), before.encoder.state_dict())
    assert not torch.equal(network.top[0].output.dense.weight, before.top[0].output.dense.weight)


def test_requests_beyond_the_cache_train_the_same(preset, monkeypatch):
    cached = tuned(preset)
    monkeypatch.setattr("coralbot.training.labels.loop.MAX_CACHED_PROMPTS", 10)
    torch.testing.assert_close(tuned(preset).network.state_dict(), cached.network.state_dict())


def test_progress_gives_the_time_left_at_the_latest_pace(monkeypatch):
    said, clock = [], SimpleNamespace(monotonic=lambda: now)
    monkeypatch.setattr("coralbot.training.labels.loop.time", clock)
    now = 0
    report = StepReport("Step", steps=103, done=40, progress=said.append)
    for loss in (1.0, 2.0, 3.0):
        now += 10
        report.add(loss, ends_epoch=False)
    assert said == ["Step 43 of 103: loss 2.000, about 10 min left"]


def test_eight_bits_are_served_unless_they_raise_the_loss(preset, monkeypatch):
    eager = tuned(ablate(preset, "a"))
    full = exported(eager)
    small, _ = smallest_accurate(full, eager.parsed, TARGETS)
    for part in ("network", "code_encoder"):
        assert len(getattr(small, part).read()) < len(getattr(full, part).read())
    np.testing.assert_allclose(small.scores(eager.parsed).tags, full.scores(eager.parsed).tags, atol=0.05)

    with torch.no_grad():
        eager.network.bias += 3
    spoilt = exported(replace(eager, code_encoder=None)).network
    monkeypatch.setattr(
        "coralbot.training.labels.fit.quantise", lambda each: spoilt if each is full.network else each
    )
    assert smallest_accurate(full, eager.parsed, TARGETS)[0] is full


def test_a_resumed_run_ends_where_an_unbroken_one_does(preset, tmp_path):
    checkpoint, said = Checkpoint(tmp_path / "checkpoint.pt", "this run"), []
    with pytest.raises(KeyboardInterrupt):
        tuned(preset, checkpoint, interrupt)
    assert replace(checkpoint, run="another run").load() is None
    resumed = tuned(preset, checkpoint, said.append)
    assert said[0] == "Resuming from step 3 of 6"
    torch.testing.assert_close(resumed.network.state_dict(), tuned(preset).network.state_dict())


def test_a_damaged_checkpoint_is_named(tmp_path):
    (tmp_path / "checkpoint.pt").write_text("half a file")
    with pytest.raises(UserError, match=r"checkpoint\.pt.*Delete it"):
        Checkpoint(tmp_path / "checkpoint.pt", "run").load()


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
def test_training_uses_the_gpu(preset):
    assert tuned(preset).network.bias.is_cuda


def test_two_processes_train_one_model(encoder, tmp_path):
    tenant = DataFolder(tmp_path).tenant("local")
    tenant.graph.put_changes(labelled_history())
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    torchrun = [
        "-m",
        "torch.distributed.run",
        "--nproc-per-node=2",
        "--master-addr=127.0.0.1",
        f"--master-port={port}",
    ]
    train = [
        "-m",
        "coralbot",
        "train-labels",
        "--data",
        tmp_path,
        "--encoder",
        encoder,
        "--epochs=1",
        "--json",
    ]
    result = subprocess.run([sys.executable, *torchrun, *train], capture_output=True, text=True, timeout=300)
    assert result.returncode == 0, result.stderr
    assert "Step 6 of 6" in result.stderr, "170 requests, 16 to a process and step"
    assert [str(path) for path in tenant.bundles.iterdir()] == [json.loads(result.stdout)["bundle"]]
    assert len(Labeller(tenant).tags()) == 6


def test_the_paper_preset_takes_steps_and_exports_with_a_parity_check(tmp_path):
    bert = write_tiny_encoder(tmp_path / "bert", with_head=True)
    preset = replace(
        PRESETS["paper"], encoder=bert, code_encoder=write_tiny_roberta(tmp_path / "code"), epochs=1
    )
    eager = tuned(preset)
    networks = exported(eager)
    assert networks.code_encoder is not None
    assert networks.scores(eager.parsed[:2]).tags.shape == (2, len(TAGS))
    with torch.no_grad():
        eager.network.bias += 0.01
    with pytest.raises(UserError, match="differs from the trained one"):
        check_parity(
            eager.network, networks.network, [prompt_arrays(eager.prompts[:1], eager.network.code_width)]
        )


def test_a_masked_language_head_is_used_only_if_it_was_pretrained(encoder, tmp_path):
    assert load_encoder(encoder, 100).head is None
    assert load_encoder(write_tiny_encoder(tmp_path, with_head=True), 100).head is not None


def test_an_encoder_that_cannot_serve_is_named(encoder, tmp_path):
    with pytest.raises(UserError, match="Cannot load the encoder"):
        load_encoder(str(tmp_path), 100)
    with pytest.raises(UserError, match="reads 512 tokens"):
        load_encoder(encoder, 600)


def test_eight_bits_agree_only_where_both_answers_stay():
    exact = NetworkScores(np.array([[1, 0]] * 4), np.array([1, 1, -1, -1]))
    rough = NetworkScores(np.array([[2, 1], [0, 1], [1, 0], [1, 0]]), np.array([2, 1, 1, -2]))
    assert agreement_of(exact, rough) == 0.5


@pytest.mark.parametrize(("strength", "wins"), [(0, False), (3, True)])
def test_only_opinions_that_know_something_beat_guessing(strength, wins):
    rng = np.random.default_rng(0)
    targets = (rng.random((200, 5)) < 0.3).astype(np.float32)
    hints = strength * (2 * targets[..., None] - 1)
    tags = hints[:, :-1] + rng.normal(size=(200, 4, len(TAG_PRIOR) - 1))
    necessity = hints[:, -1] + rng.normal(size=(200, len(NECESSITY_MIX)))
    assert beats_guessing(NetworkScores(tags, necessity), targets) == {"tags": wins, "necessity": wins}


@pytest.mark.parametrize(("shift", "is_off"), [(0, False), (3, True)])
def test_effort_that_is_worse_than_the_shipped_weights_is_switched_off(shift, is_off):
    requests = [LabelRequest("", "Tidy", additions=2 ** (n % 12)) for n in range(300)]
    shipped = np.array([shipped_probability(request) for request in requests])
    outcomes = np.random.default_rng(0).random(300) < shipped
    necessity = np.outer(np.log(shipped / (1 - shipped)) + shift, np.ones(3)) / NECESSITY_MIX.sum()
    scores = NetworkScores(np.zeros((300, 0, len(TAG_PRIOR) - 1)), necessity + shift / 2)
    parsed = [SimpleNamespace(request=request) for request in requests]
    failed = failed_answers(parsed, scores, outcomes[:, None].astype(np.float32))
    assert ("worse than the shipped weights" in failed.get("necessity", "")) is is_off


@pytest.mark.parametrize(("still_open", "is_shifted"), [(0, True), (200, False)])
def test_a_low_rate_among_closed_requests_shifts_effort_only_if_open_ones_cannot_explain_it(
    still_open, is_shifted
):
    truth = np.array([1] * 40 + [0] * 160 + [np.nan] * still_open)
    _, bias = calibrate_necessity(np.zeros(len(truth)), truth)
    assert bias < -1 if is_shifted else bias == 0


@pytest.mark.parametrize(
    ("history", "reason"),
    [
        (labelled_history(30), "needs 100 requests, and found 30"),
        ([replace(each, labels=(), closed_at=None) for each in labelled_history()], "no topical label"),
    ],
)
def test_too_little_data_switches_labelling_off_and_says_why(tmp_path, history, reason):
    tenant = DataFolder(tmp_path).tenant("local")
    tenant.graph.put_changes(history)
    assert reason in run("train-labels", "--data", tmp_path, "--encoder", "never-loaded").stdout
    labeller = Labeller(tenant)
    assert reason in labeller.why_off()["tags"]
    forecast = labeller.forecast(history[0])
    assert (labeller.tags(), forecast.tags, forecast.necessity) == ([], (), None)


def test_retraining_after_the_bot_has_tagged_most_requests_is_as_sure_as_before(tmp_path, encoder):
    bot, history = Person("coralbot[bot]", is_bot=True), labelled_history(400)
    tagged = [
        replace(one, labels=tuple(replace(label, user=bot) for label in one.labels)) for one in history[150:]
    ]
    tenant = DataFolder(tmp_path).tenant("local")
    tenant.graph.put_changes(history[:150] + tagged[:-20])
    assert run("train-labels", "--data", tmp_path, "--encoder", encoder, "--epochs", 1).exit_code == 0
    assert np.mean([Labeller(tenant).forecast(one).tags[0][1] for one in history[-20:]]) > 0.8


def test_a_model_that_can_answer_nothing_does_not_replace_one_that_can(trained, tmp_path):
    shutil.copytree(trained, tmp_path / "data")
    (tmp_path / "one.jsonl").write_text('{"repo": "acme/api", "number": 1, "created_at": "2024-01-01"}')
    result = run("train-labels", tmp_path / "one.jsonl", "--data", tmp_path / "data")
    assert "The live model stays" in result.stderr
    assert Labeller(DataFolder(tmp_path / "data").tenant("local")).tags()


def test_a_model_from_another_projects_file_is_judged_on_the_tenants_own_changes(encoder, tmp_path):
    ours, theirs = DataFolder(tmp_path / "ours"), DataFolder(tmp_path / "theirs")
    history = labelled_history(260)
    ours.tenant("local").graph.put_changes(history[:200])
    train = "--encoder", encoder, "--epochs=1"
    run("snapshot", "--data", ours.root, "--out", tmp_path / "snapshot.db")
    run("train", tmp_path / "snapshot.db", "--out", tmp_path / "ours.npz", "--model=labels", *train)
    assert run("models", "import", tmp_path / "ours.npz", "--data", ours.root).exit_code == 0

    theirs.tenant("local").graph.put_changes(
        replace(one, labels=(replace(one.labels[0], name=f"their {one.labels[0].name}"),)) for one in history
    )
    run("export", "--data", theirs.root, "--out", tmp_path / "theirs.jsonl")
    result = run("train-labels", tmp_path / "theirs.jsonl", "--data", ours.root, *train)
    assert "was refused: its tags error" in result.stdout


def test_a_network_that_this_host_cannot_run_is_refused_with_the_cause(trained, tmp_path):
    data = DataFolder(shutil.copytree(trained, tmp_path / "data"))
    with np.load(data.tenant("local").live_bundle(ModelKind.LABELS)) as archive:
        arrays = dict(archive)
    network = onnx.load_from_string(arrays["network"].tobytes())
    network.ir_version = 99
    np.savez(
        tmp_path / "new.npz", **arrays | {"network": np.frombuffer(network.SerializeToString(), np.uint8)}
    )
    result = run("models", "import", tmp_path / "new.npz", "--data", data.root)
    assert result.exit_code == 1 and "IR version" in result.stderr


@pytest.mark.parametrize(("gap", "is_refused"), [(0.3, False), (3, True)])
def test_importing_allows_for_another_processors_rounding_and_no_more(trained, tmp_path, gap, is_refused):
    data = DataFolder(shutil.copytree(trained, tmp_path / "data"))
    with np.load(data.tenant("local").live_bundle(ModelKind.LABELS)) as archive:
        arrays = dict(archive)
    origin = json.loads(arrays["origin"].tobytes())
    origin["probe"][0] += gap
    np.savez(
        tmp_path / "new.npz", **arrays | {"origin": np.frombuffer(json.dumps(origin).encode(), np.uint8)}
    )
    result = run("models", "import", tmp_path / "new.npz", "--data", data.root)
    assert ("does not answer as the network did" in result.stderr) == is_refused
    assert len(data.tenant("local").registry.models(ModelKind.LABELS)) == (1 if is_refused else 2)


def test_an_encoder_is_loaded_without_hub_kernels(encoder, monkeypatch):
    asked = []
    monkeypatch.setattr(
        PreTrainedModel, "set_use_kernels", lambda model, use, *rest, **more: asked.append(use)
    )
    load_encoder(encoder, 100)
    assert asked and not any(asked)


def test_the_regression_minimises_the_penalised_log_loss():
    rng = np.random.default_rng(0)
    values, worth = rng.normal(size=(200, 5)), rng.uniform(0.5, 2, 200)
    truth = (values[:, 0] + rng.normal(size=200) > 1).astype(np.float32)
    fitted = regression(values, truth, 0.3, worth)
    errors = 0.3 * worth * (truth - expit(values @ fitted[:-1] + fitted[-1]))
    np.testing.assert_allclose(fitted, [*errors @ values, BIAS_SCALE**2 * errors.sum()], atol=0.01)
