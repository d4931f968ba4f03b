"""Mistakes in extending the stored formats that would otherwise go unnoticed."""

import re

import numpy as np
import pytest

from coralbot.domain import UserError
from coralbot.domain.relations import Relation
from coralbot.exporters.bundle import write_bundle
from coralbot.models.reviewers import ranker
from coralbot.models.reviewers.coral import MAX_EDGE_TYPES
from coralbot.models.reviewers.ranker import Ranker
from coralbot.storage import personal_data
from coralbot.storage.database import open_database
from coralbot.storage.graph.edges import RELATION_BITS, edge_of, unpack_edge
from coralbot.training.reviewers.recipes import PUBLISHED
from tests.formats.save import DATABASES

ABOUT_A_PERSON = re.compile(r"person|login|user|author|reviewer|assignee|member|email|graph_key|^head$")
# Erasure redraws a graph from its changes, and rewrites the links from people.json.
HANDLED_ELSEWHERE = {("graph.db", "links", "person"), ("graph.db", "links", "head")}
FLAGS = {("models.db", "models", "is_personal")}


def test_every_relation_fits_a_packed_edge():
    assert max(Relation) < 2**RELATION_BITS
    for relation in range(1, 32):
        assert unpack_edge(edge_of(60_000_000, relation, 2**32 - 1)) == (relation, 60_000_000, 2**32 - 1)
    assert np.int64(edge_of(2**26 - 1, 31, 2**32 - 1)) > 0


def test_the_published_recipe_fits_the_keys_of_a_bundle():
    assert len(PUBLISHED.edge_types) <= MAX_EDGE_TYPES


def test_every_column_about_a_person_is_exported_and_erased():
    found = {
        (name, table.name, column)
        for name, migrations in DATABASES.items()
        for table in open_database(None, migrations).tables
        for column in table.columns_dict
        if ABOUT_A_PERSON.search(column)
    }
    covered = {("coralbot.db", table, "person") for table in personal_data.PERSON_TABLES}
    assert found - FLAGS == covered | {("coralbot.db", "named", "graph_key")} | HANDLED_ELSEWHERE


def test_a_bundle_with_other_features_is_refused(tmp_path, monkeypatch):
    path = tmp_path / "reviewers.npz"
    write_bundle(Ranker(), path)
    assert ranker.read_bundle(path).coral is None

    first, second, *rest = ranker.feature_names()
    monkeypatch.setattr(ranker, "feature_names", lambda: [second, first, *rest])
    with pytest.raises(UserError, match="other features"):
        ranker.read_bundle(path)
