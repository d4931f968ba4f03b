"""GitLab's import through GraphQL, and its queries against GitLab's own schema."""

import gzip
import time

import flask
import graphql
import pytest

from coralbot.bot.sync.backfill import MIN_GAP_REQUESTS, Backfill
from coralbot.domain import ForgeKind, Label
from coralbot.forges.gitlab import history
from coralbot.sandbox.gitlab.graphql import MAX_COMPLEXITY, complexity, schema
from coralbot.storage.data_folder import DataFolder
from coralbot.storage.queue import Queue
from coralbot.storage.state import BotState
from tests.forges.bench import START

pytestmark = pytest.mark.parametrize("bench", [ForgeKind.GITLAB], indirect=True, ids=str)


@pytest.fixture
def backfill(bench, tmp_path):
    data = DataFolder(tmp_path / "data")
    tenant, backfills = data.tenant(bench.tenant), Queue.open(data).backfills
    return Backfill(bench.forge, bench.repo, tenant, backfills, BotState.open(data))


def add_merged(bench, count):
    """Each has a label and a review, half close an issue, and a tenth move a file."""
    site = bench.site
    site.sends_webhooks = False
    for number in range(1, count + 1):
        body = f"Fixes #{5_000 + number}" if number % 2 else ""
        if body:
            site.open_issue(bench.home, 5_000 + number, "dev-3", "Slow", "")
        pull = bench.later(bench.open_pull, number, ["a.py", "new.py"], body)
        pull.renamed_from = {} if number % 10 else {"new.py": "old.py"}
        site.label(pull, "dev-2", "bug")
        site.review(pull, "dev-2")
        site.close(pull, is_merged=True)


def finish(backfill):
    while not backfill.step(int(time.time())).is_done:
        pass


def test_an_import_can_rank_after_a_request_for_ten_changes_and_ends_within_one_for_two(bench, backfill):
    count, graph = 300, backfill.tenant.graph
    add_merged(bench, count)
    while backfill.step(int(time.time())).cursor:
        pass
    assert graph.count_changes() == count and len(bench.requests) <= count / 10
    assert all(change.reviews and change.files and change.labels for change in graph.changes())

    finish(backfill)
    assert len(bench.requests) <= count / 2
    oldest, *_, newest = graph.changes()
    assert newest.labels == (Label("bug", START + 600 * count, bench.person("dev-2")),)
    assert newest.renames == (("old.py", "new.py"),) and oldest.labels == (Label("bug"),)


def test_an_import_keeps_who_applied_a_label_where_a_live_event_said_so(bench, backfill):
    add_merged(bench, MIN_GAP_REQUESTS + 5)
    live = bench.read(bench.home.issues[1]).change
    backfill.tenant.graph.put_changes([live])
    finish(backfill)
    assert backfill.tenant.graph.changes()[0].labels == live.labels != (Label("bug"),)


def test_a_long_discussion_is_read_in_full(bench):
    pull = bench.open_pull()
    bench.site.review(pull, "dev-2")
    for _ in range(120):
        bench.later(bench.site.comment, pull, "dev-3", "More")
    assert bench.forge.history(bench.repo, None).changes == (bench.read(pull).change,)


def test_without_graphql_pages_are_short_and_nothing_is_lost(bench, backfill):
    add_merged(bench, 23)
    bench.tamper = lambda _: ("<html>No</html>", 403) if "graphql" in flask.request.path else None
    assert backfill.step(int(time.time())).imported == history.MAX_BY_REST
    finish(backfill)
    changes = backfill.tenant.graph.changes()
    assert len(changes) == 23 and all(change.reviews and change.labels[0].user for change in changes)


def test_a_query_that_times_out_is_split(bench):
    add_merged(bench, 30)
    timeout = {"errors": [{"message": "Timeout on MergeRequest.diffStats"}]}
    bench.tamper = lambda _: (
        flask.request.data and flask.request.json["variables"].get("size", 0) > 5 and timeout
    )
    assert len(bench.forge.history(bench.repo, None).changes) == 30
    assert not any(request.endswith("/diffs") for request in bench.requests)


def test_every_query_is_valid_on_gitlab_and_within_its_limit(bench, shared):
    with gzip.open(shared / "forges/gitlab/schema-2023-08.graphql.gz", "rt") as file:
        real = graphql.build_schema(file.read(), assume_valid=True)
    add_merged(bench, 100)
    pull = bench.open_pull(101)
    commands = [bench.site.comment(pull, "dev-2", "/suggest-reviewers") for _ in range(25)]
    for command in commands:
        bench.site.edit_comment(pull, command, "dev-2", command.body)
    sent = []
    bench.tamper = lambda _: flask.request.data and sent.append(flask.request.json)
    bench.forge.history(bench.repo, None)
    bench.forge.work_items(*(f"example/shop#{number}" for number in range(1, 300)))
    bench.forge.busy([bench.person("dev-1")])
    bench.read(pull)
    bench.forge.overview()

    documents = [(graphql.parse(each["query"]), each["variables"]) for each in sent]
    names = {document.definitions[0].name.value for document, _ in documents}
    assert names == {"History", "Items", "Users", "Commits", "Edits", "LastUpdates"}
    assert [error for document, _ in documents for error in graphql.validate(real, document)] == []
    assert max(complexity(*each) for each in documents) <= MAX_COMPLEXITY
    assert complexity(graphql.parse(history._QUERY), {"iids": ["1"], "size": 100}) > MAX_COMPLEXITY

    # A group's work items are newer than this schema.
    assert [
        f"{name}.{field}"
        for name, kind in schema().type_map.items()
        for field, ours in getattr(kind, "fields", {}).items()
        if str(getattr(real.type_map[name].fields.get(field), "type", None)) != str(ours.type)
    ] == ["Group.workItems"]
