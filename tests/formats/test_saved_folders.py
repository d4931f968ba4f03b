"""Data folders that earlier versions wrote must open, and serve, in this one."""

import json
import tarfile
import time
from contextlib import ExitStack

import pytest

from coralbot.models.reviewers.ranker import Ranker
from coralbot.models.reviewers.recommender import suggest_from
from coralbot.storage.database import open_database
from coralbot.storage.graph import Graph
from coralbot.storage.snapshots import read_snapshot
from tests.bot.scenes import decision, labels, named, run_explain
from tests.changes import graph_of
from tests.formats.save import (
    ANSWERED,
    CHANGES,
    DATABASES,
    SAVED,
    answer,
    formats,
    open_queued_pull,
    stage_in,
)

ARCHIVES = sorted(SAVED.glob("*.tar.xz"))
REMEDY = "Run `python -m tests.formats.save`, and commit the archive."


def facts_in(archive):
    with tarfile.open(archive) as packed:
        return json.load(packed.extractfile("facts.json"))


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def facts(request, tmp_path):
    with tarfile.open(request.param) as packed:
        packed.extractall(tmp_path, filter="data")
    return facts_in(request.param)


def test_a_folder_of_todays_formats_is_saved():
    assert formats() in [facts_in(archive)["formats"] for archive in ARCHIVES], REMEDY


def test_each_database_migrates_to_the_schema_of_a_new_one(facts, tmp_path):
    paths = list((tmp_path / "data").rglob("*.db"))
    assert len(paths) >= 4
    for path in paths:
        old, new = (open_database(each, DATABASES[path.name]) for each in (path, None))
        assert old.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        assert old.schema == new.schema, f"A migration was edited. If it was never released: {REMEDY}"


def test_the_bot_answers_its_queued_webhook_with_its_models_and_remembers_the_rest(facts, tmp_path):
    with ExitStack() as stack:
        stage = stage_in(tmp_path, stack)
        stage.repo.id, stage.repo.owner.id = facts["ids"]["repo"], facts["ids"]["owner"]
        stage.seconds_ahead = facts["saved_at"] + 1 - time.time()
        status = answer(stage, "status")
        assert (status["changes"], status["jobs"]["pending"]) == (CHANGES + 1, 1)
        pull = open_queued_pull(stage)
        stage.forge.outbox.clear()
        stage.start_in_process(stack)

        reviewers, label_model = (model["bundle"] for model in facts["models"])
        if "retrain_reviewer_models" not in facts["formats"]["models.db"]:
            reviewers = "the default weights"
        said = decision(stage, pull)
        assert (said["model"], said["label_model"]) == (reviewers, label_model)
        assert named(stage, pull)[0] == "dev-4" and "area/search" in labels(pull)
        (tenant,) = answer(stage, "status")["tenants"]
        assert not any(tenant["training"][kind]["damage"] for kind in ("reviewers", "labels"))

        earlier = run_explain(stage, f"{stage.forge.url_of(pull).rpartition('/')[0]}/{ANSWERED}", "--json")
        assert facts["comment"] in [each["comment"] for each in json.loads(earlier.stdout)["decisions"]]
        assert answer(stage, "report", "--since=2000-01-01")["period"]["seen"]["followed"]["count"] == 1
        assert answer(stage, "export", "--out=history.jsonl")["changes"] == CHANGES + 2


def test_its_snapshot_opens_whole_and_is_left_as_it_is(facts, tmp_path):
    before = (tmp_path / "snapshot.db").read_bytes()
    graph, _ = read_snapshot(tmp_path / "snapshot.db")
    assert len(graph.changes()) == CHANGES + 1
    assert edges_of_changes(graph) == edges_of_changes(graph_of(graph.changes()))
    assert (tmp_path / "snapshot.db").read_bytes() == before


def test_its_graph_has_the_edges_and_gives_the_ranking_of_a_new_one(facts, tmp_path):
    (path,) = (tmp_path / "data").rglob("graph.db")
    old = Graph.open(path)
    changes = old.changes()
    new = graph_of(changes)
    assert edges_of_changes(old) == edges_of_changes(new)
    rankings = [suggest_from(each, Ranker(), changes[-1], changes[-1].created_at, 10) for each in (old, new)]
    assert len(rankings[0]) == 10
    assert [(each.person, each.reason) for each in rankings[0]] == [
        (each.person, each.reason) for each in rankings[1]
    ]


def edges_of_changes(graph):
    return {each for each in graph.describe() if len(each) == 4 and each[0][0] == "CHANGE"}
