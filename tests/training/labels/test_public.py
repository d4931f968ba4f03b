"""What a label model may know and say in a public repository."""

import json
import shutil
from dataclasses import replace
from unittest.mock import patch

import numpy as np
import pytest

from coralbot.config import LocalSettings
from coralbot.domain import DAY, Label, Repo
from coralbot.domain.labels import Term
from coralbot.models.labels.labeller import Labeller
from coralbot.models.labels.manifest import read_manifest
from coralbot.models.labels.predictor import read_predictor
from coralbot.retraining.schedule import TrainingScheduler
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.model_registry import ModelKind
from coralbot.training.labels.presets import PRESETS
from tests.bot.scenes import comment, labels
from tests.label_histories import MAINTAINER, labelled_history, run
from tests.stage import eventually

pytestmark = pytest.mark.usefixtures("clean_settings")

SITE, VAULT = Repo("example/site", is_private=False), Repo("example/vault")
PUBLIC = [replace(change, repo=SITE) for change in labelled_history(160)]
PRIVATE = [
    replace(
        change,
        repo=VAULT,
        title="Rotate the initech key",
        body="Agreed with initech.",
        files=("vendors/initech.py",),
        labels=(Label("security", change.created_at + 60, MAINTAINER),),
    )
    for change in PUBLIC[::4]
]
NOW = PUBLIC[-1].created_at + DAY
ORDINARY = replace(PUBLIC[-1], number=999, created_at=NOW)
PROBE = replace(ORDINARY, title="initech", body="", files=())


def train(data, encoder, *options):
    result = run("train-labels", "--data", data, "--encoder", encoder, "--epochs=1", "--json", *options)
    assert result.exit_code == 0, result.output
    return json.loads(result.stdout)


def trained_on(folder, encoder, changes):
    graph = DataFolder(folder).tenant("local").graph
    graph.put_changes(changes)
    graph.put_label_descriptions(SITE, [Term("area/billing", "Invoices and refunds.")])
    graph.put_label_descriptions(VAULT, [Term("security", "Anything about initech.")])
    # Label descriptions reach a model only through the knowledge prefix.
    with patch.dict(PRESETS, default=replace(PRESETS["default"], has_knowledge=True)):
        train(folder, encoder)
    return folder


@pytest.fixture(scope="module")
def public_folder(tmp_path_factory, encoder):
    return trained_on(tmp_path_factory.mktemp("public"), encoder, PUBLIC)


@pytest.fixture(scope="module")
def mixed_folder(tmp_path_factory, encoder):
    return trained_on(tmp_path_factory.mktemp("mixed"), encoder, PUBLIC + PRIVATE)


@pytest.fixture
def public(public_folder, tmp_path):
    return DataFolder(shutil.copytree(public_folder, tmp_path / "public")).tenant("local")


@pytest.fixture
def mixed(mixed_folder, tmp_path):
    return DataFolder(shutil.copytree(mixed_folder, tmp_path / "mixed")).tenant("local")


def data_of(tenant):
    return tenant.folder.parent.parent


def as_released(tenant):
    """The released format names no sources."""
    path = tenant.live_bundle(ModelKind.LABELS)
    with np.load(path) as archive:
        arrays = dict(archive)
    manifest = json.loads(arrays["manifest"].tobytes())
    del manifest["public_sources"]
    np.savez(path, **arrays | {"manifest": np.frombuffer(json.dumps(manifest).encode(), np.uint8)})


def run_schedule(tenant, **training):
    """Run all that the worker would queue now."""
    retraining = TrainingScheduler(DataFolder(data_of(tenant)), LocalSettings(training=training), lambda: NOW)

    def is_idle():
        retraining.poll(lambda: ["local"])
        return not retraining.is_running

    eventually(is_idle)


def test_private_history_changes_nothing_in_a_public_forecast(public, mixed):
    alone, beside = Labeller(public), Labeller(mixed)
    assert beside.forecast(ORDINARY).tags[0][0] == ORDINARY.labels[0].name
    assert not beside.forecast(PROBE).tags
    for change in PUBLIC[-10:]:
        assert beside.forecast(change) == alone.forecast(change)
    for bundle in (public.live_bundle(ModelKind.LABELS), mixed.live_bundle(ModelKind.PUBLIC_LABELS)):
        predictor = read_predictor(bundle)
        learned = repr([predictor.manifest, predictor.lexicon, predictor.networks.reader.terms])
        assert "Invoices and refunds" in learned and "initech" not in learned


def test_a_private_repository_gets_the_model_that_learned_from_all(mixed):
    assert Labeller(mixed).forecast(replace(PRIVATE[-1], number=999)).tags[0][0] == "security"
    ask = "label", "--data", data_of(mixed), "--title=initech", "--file=vendors/initech.py", "--repo"
    assert "security" in run(*ask, VAULT.name).stdout and "security" not in run(*ask, SITE.name).stdout


def test_a_tenant_with_one_kind_of_repository_trains_once(public, trained):
    for tenant in (public, DataFolder(trained).tenant("local")):
        assert [len(tenant.registry.models(kind)) for kind in ModelKind] == [0, 1, 0]
    TrainingScheduler(DataFolder(data_of(public)), LocalSettings(), lambda: NOW).request("local", "a test")
    assert [bool(public.trainings.of(kind).reason) for kind in ModelKind] == [True, True, False]


@pytest.mark.parametrize("is_removed", [False, True], ids=["turned private", "removed"])
def test_a_model_falls_silent_in_public_when_a_source_is_no_longer_public(public, is_removed):
    labeller, other = Labeller(public), replace(ORDINARY, repo=Repo("example/docs", is_private=False))
    public.graph.put_changes([other])
    assert labeller.forecast(other).tags
    if is_removed:
        public.graph.remove_repo(SITE)
    else:
        public.graph.put_repo(replace(SITE, is_private=True), NOW)
    assert not labeller.forecast(other).tags
    assert labeller.forecast(replace(ORDINARY, repo=VAULT)).tags
    assert "example/site, which is no longer public" in run("status", "--data", data_of(public)).stdout

    run_schedule(public)
    training = public.trainings.of(ModelKind.LABELS if is_removed else ModelKind.PUBLIC_LABELS)
    assert training.outcome.startswith("skipped, since training needs 100")
    run_schedule(public)
    assert public.trainings.of(training.kind) == training, "it is queued once"


def test_a_repository_that_turns_public_loses_the_private_model_at_once(mixed):
    change = replace(PRIVATE[-1], number=999)
    assert "security" not in Labeller(mixed).tags(replace(VAULT, is_private=False))
    mixed.graph.put_repo(replace(VAULT, is_private=False), NOW)
    assert "security" not in Labeller(mixed).tags(change.repo)


def test_a_released_bundle_serves_private_repositories_and_the_schedule_trains_for_public_ones(
    public, encoder
):
    as_released(public)
    public.graph.put_changes(PRIVATE)
    labeller = Labeller(public)
    assert not labeller.forecast(ORDINARY).tags and labeller.forecast(replace(ORDINARY, repo=VAULT)).tags
    assert "may have learned from private data" in labeller.why_off(SITE)["tags"]

    run_schedule(public, label_encoder=str(encoder))
    assert "went live" in public.trainings.of(ModelKind.PUBLIC_LABELS).outcome
    assert labeller.forecast(ORDINARY).tags and not labeller.forecast(PROBE).tags
    assert "public-labels model: number 2 serves" in run("status", "--data", data_of(public)).stdout


def test_a_barred_model_is_no_rival_at_the_gate_and_stays_silent_after_a_rollback(public, encoder):
    as_released(public)
    assert train(data_of(public), encoder)["state"] == "live"
    assert Labeller(public).forecast(ORDINARY).tags
    run("models", "rollback", "--model=labels", "--data", data_of(public))
    assert not Labeller(public).forecast(ORDINARY).tags


def test_rolling_back_the_public_model_does_not_expose_the_private_one(mixed):
    assert run("models", "rollback", "--model=public-labels", "--data", data_of(mixed)).exit_code == 0
    assert not Labeller(mixed).forecast(PROBE).tags
    assert "model 2 was rolled back" in Labeller(mixed).why_off(SITE)["tags"]
    assert "security" in Labeller(mixed).tags(VAULT)


def test_rolling_back_the_only_model_is_given_as_the_cause(public):
    run("models", "rollback", "--model=labels", "--data", data_of(public))
    for said in (
        run("status", "--data", data_of(public)).stdout,
        run("label", "--title=Fix it", "--data", data_of(public)).stdout,
    ):
        assert "model 1 was rolled back" in said and "models promote 1" in said


def test_the_gate_refuses_a_bundle_whose_source_turned_private_during_training(mixed, tmp_path):
    bundle = shutil.copy(mixed.live_bundle(ModelKind.PUBLIC_LABELS), tmp_path / "bundle.npz")
    mixed.graph.put_repo(replace(SITE, is_private=True), NOW)
    result = run("models", "import", bundle, "--data", data_of(mixed))
    assert result.exit_code == 1 and "no longer public" in result.stdout


def test_files_count_as_private_unless_they_are_known_to_be_public(public, encoder, tmp_path):
    questions, glossary = tmp_path / "questions.jsonl", tmp_path / "terms.jsonl"
    questions.write_text('{"id": 1, "title": "initech", "created": "2024-01-01", "body_html": ""}')
    glossary.write_text('{"term": "initech", "definition": "A vendor."}')
    history = tmp_path / "history.jsonl"
    history.write_text('{"repo": "example/unknown", "number": 1, "created_at": "2024-01-01"}')
    for source in (questions, history):
        train_from = "train-labels", source, "--data", data_of(public), "--force"
        assert "is known to be public" in run(*train_from).stderr
        assert "too little data" in run(*train_from, "--public").stdout

    bundle = train(data_of(public), encoder, "--force", "--glossary", glossary)["bundle"]
    assert "initech" not in repr(read_predictor(public.bundles / bundle).networks.reader.terms)
    assert read_manifest(public.bundles / bundle).public_sources == (SITE,)


def test_the_running_bot_follows_a_change_of_visibility(stage, public):
    site = stage.forge.add_repo(SITE.name, ["dev-1", "dev-2"])
    for repo in (stage.repo, site):
        stage.forge.set_private(repo, False)
    stage.forge.announce_repo(site)
    stage.forge.open_pull(site, 1, "dev-2", "Tidy look-ups", "", ["README.md"])
    stage.forge.create_label(stage.repo, tag := ORDINARY.labels[0].name)
    stage.sweep()
    tenant = stage.data.tenant(stage.tenant)
    bundle = shutil.copy(public.live_bundle(ModelKind.LABELS), tenant.new_bundle_path(0, ModelKind.LABELS))
    tenant.promote(bundle, 0, ModelKind.LABELS)

    def open_ordinary(number):
        pull = stage.forge.open_pull(
            stage.repo, number, "dev-2", ORDINARY.title, ORDINARY.body, ORDINARY.files
        )
        stage.settle()
        return pull

    assert tag in labels(open_ordinary(1000))

    stage.forge.set_private(site, True)
    stage.settle()
    pull = open_ordinary(1001)
    assert labels(pull) == [] and tag not in comment(stage, pull)
    assert "labelling is off" in stage.status()
