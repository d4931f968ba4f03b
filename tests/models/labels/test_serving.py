import json
import shutil
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from coralbot.domain import UserError
from coralbot.domain.labels import Term
from coralbot.exporters.bundle import write_label_bundle
from coralbot.models.labels.labeller import Labeller
from coralbot.models.labels.predictor import read_predictor
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.model_registry import ModelKind
from tests.label_histories import diff_of, labelled_history, run

LARGE = replace(
    labelled_history()[-1],
    number=999,
    title="Cache invoice look-ups",
    body="Each invoice waited for its refund.",
    files=("src/billing/invoice.py", "tests/billing/test_invoice.py", "src/billing/refund.py"),
    diff=diff_of("src/billing/invoice.py", "invoice = load(key)", "cached = invoice"),
)


@pytest.fixture(scope="module")
def labeller(trained):
    return Labeller(DataFolder(trained).tenant("local"))


@pytest.fixture
def tenant(trained, tmp_path):
    """A copy, to change."""
    return DataFolder(shutil.copytree(trained, tmp_path / "data")).tenant("local")


def test_a_forecast_ranks_tags_and_tells_large_changes_from_small(labeller):
    forecast = labeller.forecast(LARGE)
    assert labeller.why_off() == {}
    assert sorted(dict(forecast.tags)) == sorted(labeller.tags())
    assert forecast.tags[0][0] == "area/billing"
    assert forecast.tags[0][1] > 0.8 > 0.2 > forecast.tags[1][1]
    assert forecast.necessity > 0.5 > labeller.forecast(replace(LARGE, files=LARGE.files[:1])).necessity


def test_a_forecast_does_not_read_the_answers(labeller):
    assert labeller.forecast(LARGE) == labeller.forecast(replace(LARGE, labels=(), comments=(), reviews=()))


@pytest.mark.parametrize(
    "fields",
    [
        {"diff": diff_of("src/billing/invoice.py", *["total = total + price * count"] * 170_000)},
        {"diff": "diff --git a/a.png b/a.png\nGIT binary patch\n" + "\0\x01\ufffd" * 9_000},
        {"body": ""},
        {"title": "缓存发票查询", "body": "每张发票都在等待退款。"},
        {"title": "half a pair \ud83d", "body": "```python\nx = '\ud83d'\n```", "author": None},
    ],
    ids=["5 MB diff", "binary file", "empty description", "Chinese", "broken Unicode"],
)
def test_an_odd_request_is_still_answered_from_its_paths(labeller, fields):
    assert labeller.forecast(replace(LARGE, **fields)).tags[0][0] == "area/billing"


def test_it_abstains_where_nothing_is_familiar(labeller):
    forecast = labeller.forecast(replace(LARGE, title="缓存发票查询", body="", files=(), diff=""))
    assert (forecast.tags, forecast.necessity) == ((), None)


def test_tags_come_in_the_repositorys_own_spelling(tenant):
    tenant.graph.put_label_descriptions(LARGE.repo, [Term("Area: Billing", "")])
    assert Labeller(tenant).forecast(LARGE).tags[0][0] == "Area: Billing"


def test_a_new_bundle_is_picked_up_and_an_answer_that_is_off_is_not_given(tenant):
    labeller = Labeller(tenant)
    before = labeller.forecast(LARGE)
    assert before.tags
    predictor = read_predictor(tenant.live_bundle(ModelKind.LABELS))
    path = tenant.new_bundle_path(0, ModelKind.LABELS)
    write_label_bundle(replace(predictor.manifest, off={"tags": "it did not beat guessing"}), predictor, path)
    tenant.promote(path, 0, ModelKind.LABELS)
    forecast = labeller.forecast(LARGE)
    assert (forecast.tags, labeller.tags(), labeller.why_off()) == (
        (),
        [],
        {"tags": "it did not beat guessing"},
    )
    assert forecast.necessity == before.necessity


def test_a_label_bundle_holds_no_pickle_and_is_not_the_reviewers(tenant):
    with np.load(tenant.live_bundle(ModelKind.LABELS), allow_pickle=False) as archive:
        assert {archive[name].dtype.kind for name in archive} <= set("fiu")
    assert tenant.live_bundle() is None
    assert not list(tenant.folder.glob("*checkpoint*"))


def test_a_damaged_bundle_is_named(tenant):
    tenant.live_bundle(ModelKind.LABELS).write_text("not a bundle")
    with pytest.raises(UserError, match=r"Cannot read the model .*train-labels"):
        Labeller(tenant).forecast(LARGE)


def test_an_untrained_tenant_gives_no_labels(tmp_path):
    tenant = DataFolder(tmp_path).tenant("local")
    assert Labeller(tenant).forecast(LARGE).tags == ()
    result = run("label", "--data", tmp_path, "--title", "Fix it")
    assert result.exit_code == 0
    assert "by the shipped weights" in result.stdout and "no model is trained yet" in result.stdout


def test_label_reads_paths_from_a_diff_and_says_what_necessity_means(trained):
    result = run(
        "label", "--data", trained, "--title", LARGE.title, "--diff", "-", "--count", 1, input=LARGE.diff
    )
    tag, necessity, *_ = result.stdout.splitlines()
    assert tag.endswith("%  area/billing")
    assert necessity.startswith("Chance that its review draws inline comments or a change request: ")


def test_label_needs_something_to_read(trained):
    assert "at least one of --title" in run("label", "--data", trained).stderr


def test_serving_needs_no_training_library(trained):
    script = (
        "import sys; from coralbot.cli import main; main(standalone_mode=False);"
        "assert not {'torch', 'transformers', 'sklearn', 'onnx'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, "label", "--data", trained, "--diff", "-", "--json"]
    result = subprocess.run(command, input=LARGE.diff, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert json.loads(result.stdout)["tags"][0]["name"] == "area/billing"
