"""Review effort before any training. All histories here are generated."""

import json
import math
import subprocess
import sys
from dataclasses import replace

import pytest

from coralbot.domain import Comment, Person, Repo
from coralbot.domain.labels import NO_HISTORY, FolderRecord
from coralbot.models.labels.changes import GraphHistory, request_for, requests_for
from coralbot.models.labels.effort import BIAS, features_of, shipped_weights
from coralbot.models.labels.labeller import Labeller
from coralbot.storage.data_folder import DataFolder
from tests.changes import API, change, day, graph_of
from tests.label_histories import diff_of, labelled_history

PEER = Person("dev-2")
AUTH, DOCS = ("src/auth/token.py",), ("docs/index.md",)
DIFF = diff_of(AUTH[0], *(f"if token{n}: return session{n}" for n in range(40)))
LARGE = change(99, author="dev-7", title="Add sessions", files=AUTH, additions=640, deletions=3, diff=DIFF)


def past(number, files, is_discussed, **fields):
    comments = (Comment(PEER, day(number + 0.1), inline=True),) if is_discussed else ()
    given = {"title": f"Change {number}", "closed_at": day(number + 0.5), "additions": 20} | fields
    return change(number, files=files, comments=comments, **given)


QUIET = [past(number, DOCS, False) for number in range(1, 31)]
DISCUSSED = [past(number, AUTH, number > 32) for number in range(31, 41)]


@pytest.fixture
def tenant(tmp_path):
    return DataFolder(tmp_path).tenant("local")


def test_the_shipped_weights_are_in_the_order_of_the_features():
    assert list(shipped_weights()) == [*features_of(request_for(LARGE)), BIAS]


def test_a_large_change_to_a_discussed_folder_gets_both_causes_and_nothing_that_applies_a_label(tenant):
    tenant.graph.put_changes(QUIET + DISCUSSED)
    forecast = Labeller(tenant).forecast(LARGE)
    assert (forecast.effort.lines_added, forecast.effort.folder) == (640, FolderRecord("src/auth", 10, 8))
    assert forecast.effort.usual == pytest.approx(0.2, abs=0.02)
    assert (forecast.tags, forecast.necessity) == ((), None)


@pytest.mark.parametrize(
    ("history", "new"),
    [
        pytest.param(
            QUIET + DISCUSSED, replace(LARGE, files=DOCS, additions=2, diff=diff_of(DOCS[0], "a")), id="small"
        ),
        pytest.param([past(n, AUTH, True, additions=600) for n in range(1, 41)], LARGE, id="usual here"),
        pytest.param([], replace(LARGE, additions=None), id="size unknown"),
    ],
)
def test_an_ordinary_change_has_no_causes(tenant, history, new):
    tenant.graph.put_changes(history)
    assert not Labeller(tenant).forecast(new).effort.has_causes


def test_a_forecast_follows_a_change_that_is_rewritten(tenant):
    tenant.graph.put_changes(QUIET + DISCUSSED)
    labeller = Labeller(tenant)
    assert labeller.forecast(LARGE).effort.folder.discussed == 8
    tenant.graph.put_changes([past(31, AUTH, True, updated_at=day(50))])
    assert labeller.forecast(LARGE).effort.folder.discussed == 9


def test_private_history_counts_in_a_private_repository_alone(tenant):
    site = Repo("acme/site", is_private=False)
    tenant.graph.put_changes([replace(each, repo=site) for each in QUIET])
    news = [replace(LARGE, repo=repo) for repo in (site, Repo("acme/new"))]
    before = [Labeller(tenant).forecast(new) for new in news]
    tenant.graph.put_changes([past(n, AUTH, True, author="dev-7", title=LARGE.title) for n in range(31, 60)])
    public, private = (Labeller(tenant).forecast(new) for new in news)
    assert public == before[0] and private != before[1]


def test_only_what_had_happened_when_the_change_was_opened_counts():
    late = change(2, closed_at=day(30), comments=(Comment(PEER, day(25), inline=True),))
    history = [past(1, AUTH, True), late, past(3, AUTH, True, author="dev-3"), past(20, AUTH, True)]
    first, *_, last = requests_for(history)
    assert first.history == pytest.approx(NO_HISTORY)
    assert (last.history.recent_author_changes, last.history.recent_author_odds) == (math.log1p(2), 0)
    unfinished = [history[0], replace(late, closed_at=None, comments=()), history[2], past(20, AUTH, False)]
    assert [*requests_for(unfinished)][-1] == last


def test_serving_reads_the_same_features_from_the_graph_as_training_does():
    generated = labelled_history(220)
    history = [replace(each, repo=API) if each.number % 3 else each for each in generated]
    history[::7] = [replace(each, is_by_outsider=True, reviews=(), labels=()) for each in history[::7]]
    stored, requests = GraphHistory(graph_of(history)), list(requests_for(history))
    assert [request_for(each, stored.related_to(each)) for each in history] == requests
    assert any(request.history.folder_odds for request in requests)


def test_label_forecasts_effort_from_a_diff_with_no_model_and_no_model_library(tenant, tmp_path):
    tenant.graph.put_changes(QUIET + DISCUSSED)
    script = (
        "import sys; from coralbot.cli import main; main(standalone_mode=False);"
        "assert not {'torch', 'sklearn', 'onnxruntime'} & set(sys.modules)"
    )
    command = [sys.executable, "-c", script, "label", "--data", tmp_path, "--diff", "-", "--json"]
    diff = diff_of(AUTH[0], *(f"return token{n}" for n in range(1_200)))
    result = subprocess.run(command, input=diff, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    effort = json.loads(result.stdout)["effort"]
    assert (effort["lines_added"], effort["folder"]["discussed"]) == (1_200, 8)
