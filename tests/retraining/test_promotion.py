import errno
import json
import os
import shutil
import sqlite3
from dataclasses import replace

import numpy as np
import pytest

from coralbot.cli.data import with_current_rules
from coralbot.domain import LATEST_TIME
from coralbot.domain.state import PostedReviewer
from coralbot.models.reviewers.recommender import Recommender
from coralbot.retraining import gate
from coralbot.sandbox.sample import generate_history
from coralbot.storage.model_registry import ModelKind
from coralbot.storage.snapshots import read_snapshot
from coralbot.storage.state import BotState
from coralbot.storage.state.schema import PullKey
from tests.label_histories import run
from tests.retraining.bundles import good_network, published_model, upside_down_network, write_candidate

NEW = replace(generate_history(100)[-1], number=999)


class Operator:
    def __init__(self, data, tenant, folder):
        self.data, self.tenant, self.folder = data, tenant, folder
        self.recommender = Recommender(tenant)

    def run(self, *arguments):
        return run(*arguments, "--data", self.data.root, "--tenant", self.tenant.name)

    def candidate(self, network=None, **altered):
        assert self.run("snapshot", "--out", self.folder / "snapshot.db").exit_code == 0
        return write_candidate(self.folder / "snapshot.db", self.folder / "bundle.npz", network, **altered)

    def bring(self, network=None):
        return self.run("models", "import", self.candidate(network))

    def states(self):
        return [model["state"] for model in json.loads(self.run("models", "list", "--json").stdout)["models"]]

    def served(self):
        """By one recommender throughout, as in a worker that is never restarted."""
        return self.recommender.suggest(NEW, NEW.created_at + 1, 1)[0].probability


@pytest.fixture
def operator(data, tenant, tmp_path):
    return Operator(data, tenant, tmp_path)


def test_a_good_candidate_serves_at_once_and_a_worse_one_is_refused_with_its_figures(operator):
    shipped = operator.served()
    assert "is live" in operator.bring().stdout
    promoted = operator.served()
    refusal = operator.bring(upside_down_network())
    assert (refusal.exit_code, operator.states()) == (1, ["live", "refused"])
    assert "for the current model, on 30 newer changes" in refusal.stdout
    assert shipped != promoted == operator.served()
    figure = operator.tenant.registry.find("2").figures["MRR"]
    assert figure.candidate < 0.3 < figure.current == figure.default
    assert f"MRR {figure.candidate:.3f} / {figure.current:.3f}" in operator.run("models", "list").stdout


def test_a_candidate_that_has_seen_every_change_is_kept_for_the_operator_to_promote(operator):
    result = operator.run("models", "import", operator.candidate(learned_before=NEW.created_at + 1))
    assert ("there are 0" in result.stdout, operator.states()) == (True, ["unjudged"])
    assert "There is no model '2'" in operator.run("models", "promote", "2").stderr
    operator.run("models", "promote", "1")
    assert operator.states() == ["live"]


def test_rollbacks_go_back_to_the_shipped_weights_and_never_to_a_rolled_back_model(operator):
    served = [operator.served()]
    for shift in (0.01, 0.02):
        operator.bring(good_network(shift))
        served.append(operator.served())
    operator.run("models", "rollback")
    operator.bring(good_network(0.03))
    for expected in (served[1], served[0]):
        operator.run("models", "rollback")
        assert operator.served() == expected
    assert operator.states() == ["rolled back"] * 3
    assert "nothing to roll back" in operator.run("models", "rollback").stderr


def truncate(path):
    os.truncate(path, path.stat().st_size // 2)


def flip_a_bit(path):
    content = bytearray(path.read_bytes())
    content[len(content) // 2] ^= 1
    path.write_bytes(content)


def rewritten(name, change):
    def rewrite(path):
        with np.load(path) as archive:
            arrays = dict(archive)
        np.savez(path, **arrays | {name: change(arrays[name])})

    return rewrite


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (truncate, "damaged"),
        (flip_a_bit, "damaged"),
        (rewritten("network.last", lambda array: array * np.nan), "not numbers"),
        (rewritten("network.last", lambda array: array * 1.1), "does not answer as the network did"),
        (rewritten("features", lambda array: array[1:]), "trained on other features"),
        (rewritten("format", lambda number: number + 1), "a newer coralbot"),
    ],
)
def test_an_unsound_bundle_is_refused_with_the_cause_and_leaves_nothing(operator, spoil, cause):
    spoil(bundle := operator.candidate())
    assert cause in operator.run("models", "import", bundle).stderr
    assert (operator.states(), list(operator.tenant.bundles.glob("*"))) == ([], [])


def test_a_bundle_from_another_tenants_graph_is_refused(operator, data, tmp_path):
    other = Operator(data, data.tenant("other"), tmp_path)
    other.tenant.graph.put_changes(generate_history(100))
    assert "another tenant's graph" in operator.run("models", "import", other.candidate()).stderr


@pytest.mark.parametrize("spoil", [truncate, flip_a_bit, os.remove])
def test_a_bundle_damaged_after_promotion_gives_way_to_the_one_before(operator, spoil):
    operator.bring()
    previous = operator.served()
    operator.bring(good_network(0.02))
    assert operator.served() != previous
    spoil(operator.tenant.live_bundle())
    assert operator.served() == previous
    status = run("status", "--data", operator.data.root).stdout
    assert "number 1 serves" in status and "damaged or missing" in status


def test_a_full_disk_leaves_the_live_model_and_no_part_of_the_new_one(operator, monkeypatch):
    def fill(source, target):
        target.write_bytes(source.read_bytes()[:100])
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    operator.bring()
    monkeypatch.setattr(shutil, "copyfile", fill)
    assert "No space left" in operator.bring().stderr
    assert list(operator.tenant.bundles.iterdir()) == [operator.tenant.live_bundle()]


def test_a_rollback_while_a_candidate_is_judged_has_it_judged_again(operator, monkeypatch):
    def roll_back_meanwhile(measures):
        if operator.tenant.live_bundle():
            operator.run("models", "rollback")
        return verdict_on(measures)

    operator.bring()
    verdict_on = gate.verdict_on
    monkeypatch.setattr(gate, "verdict_on", roll_back_meanwhile)
    operator.bring()
    assert operator.states() == ["rolled back", "live"]
    assert operator.tenant.registry.find("2").figures["MRR"].current is None


def test_old_bundles_and_snapshots_are_pruned_and_their_figures_stay(operator, monkeypatch):
    monkeypatch.setenv("CORALBOT_TRAINING__KEEP_BUNDLES", "1")
    old, new = (operator.run("snapshot").stdout.strip() for _ in range(2))
    os.utime(old, (0, 0))
    for _ in range(3):
        operator.bring()
    first, *kept = operator.tenant.registry.models(ModelKind.REVIEWERS)
    assert {path.name for path in operator.tenant.bundles.iterdir()} == {model.bundle for model in kept}
    assert [str(path) for path in operator.tenant.snapshots.iterdir()] == [new]
    assert first.figures and "no longer kept" in operator.run("models", "promote", first.id).stderr


def test_discarding_leaves_only_the_default_models_and_bars_a_training_in_flight(operator):
    operator.bring()
    by_default = operator.served()
    in_flight = operator.candidate(good_network(0.02), coral=published_model())
    operator.run("models", "import", in_flight)
    operator.run("snapshot")
    assert operator.served() != by_default
    operator.tenant.discard_personal_models()
    assert (operator.served(), operator.states()) == (by_default, ["live", "discarded"])
    assert "models were discarded" in operator.run("models", "import", in_flight).stderr
    assert "no longer kept" in operator.run("models", "promote", "2").stderr
    assert list(operator.tenant.folder.glob("*/*")) == [operator.tenant.live_bundle()]


@pytest.mark.parametrize("coral", [None, published_model()], ids=["default", "published"])
def test_only_a_model_with_no_embeddings_outlives_its_graph(operator, data, coral):
    assert "is live" in operator.run("models", "import", operator.candidate(coral=coral)).stdout
    operator.tenant.graph.db.close()
    (operator.tenant.folder / "graph.db").unlink()
    data.tenant("local").graph.put_changes(generate_history(10, seed=1))
    assert operator.states() == ["discarded" if coral else "live"]


def test_snapshots_and_promotions_do_not_wait_for_a_long_import(operator):
    with_current_rules(operator.tenant)  # As `coralbot import` does before it writes.
    importer = sqlite3.connect(operator.tenant.folder / "graph.db", isolation_level=None)
    importer.execute("BEGIN IMMEDIATE")
    importer.execute("DELETE FROM changes")
    assert "is live" in operator.bring().stdout
    assert read_snapshot(operator.folder / "snapshot.db")[0].count_changes() == 100
    importer.close()


def test_a_snapshot_is_its_owners_and_holds_diffs_only_for_the_label_model(operator, tmp_path):
    for kind in ModelKind:
        operator.run("snapshot", "--model", kind, "--out", tmp_path / kind)
        assert (tmp_path / kind).stat().st_mode & 0o777 == 0o600
        assert (b"diff --git" in (tmp_path / kind).read_bytes()) == (kind is ModelKind.LABELS)
    assert "not taken for this model" in run("train", tmp_path / "labels", "--out", "bundle.npz").stderr


def test_out_replaces_no_file_of_another_kind(operator):
    graph = operator.tenant.folder / "graph.db"
    assert "left as it is" in operator.run("snapshot", "--out", graph).stderr
    snapshot = operator.run("snapshot").stdout.strip()
    assert "left as it is" in run("train", snapshot, "--out", snapshot).stderr


def test_a_truncated_snapshot_is_named(operator, tmp_path):
    operator.run("snapshot", "--out", tmp_path / "snapshot.db")
    truncate(tmp_path / "snapshot.db")
    assert "not a whole file" in run("train", tmp_path / "snapshot.db", "--out", "bundle.npz").stderr


def test_judges_are_found_however_many_changes_the_bot_has_spoken_on_since(operator, monkeypatch):
    monkeypatch.setattr(gate, "MAX_CHANGES", 100)
    monkeypatch.setattr(gate.recent_changes, "__defaults__", (LATEST_TIME, 100))
    later = [replace(one, number=one.number + 100) for one in generate_history(100, end=1_710_000_000)]
    operator.tenant.graph.put_changes(later)
    named = BotState.open(operator.data).suggestions
    for one in later:
        listed = [PostedReviewer(person.key, person.key, 0.5) for person in one.reviewers]
        named.put(PullKey.of("local", one), False, listed, one.created_at)
    assert "no worse on 30 newer changes" in operator.bring().stdout
