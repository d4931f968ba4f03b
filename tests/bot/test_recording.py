import random

import pytest

from coralbot.domain import DAY, Comment, ForgeKind
from coralbot.domain.labels import Term
from coralbot.storage.data_folder import DataFolder
from tests.stage import SEARCH_FILES, only_on


def item_edges(graph, relation):
    return {(row[0][2], row[2][2]) for row in graph.describe() if len(row) == 4 and row[1] == relation}


@only_on(ForgeKind.GITHUB)
def test_reviews_comments_and_the_merge_are_recorded(stage):
    forge, pull = stage.forge, stage.open_pull(is_draft=True)
    forge.review(pull, "dev-3", "CHANGES_REQUESTED")
    forge.review(pull, "dev-4", "PENDING")
    forge.review(pull, "linter[bot]")
    forge.review(pull, "dev-5").user = None
    forge.review(pull, "ghost")
    inline = forge.comment_inline(pull, "dev-6", "Why?")
    forge.comment(pull, "dev-7", "Thanks").user = None
    forge.comment(pull, "linter[bot]", "Passed")
    forge.close(pull, is_merged=True)
    stage.settle()

    (change,) = stage.graph.changes()
    assert [(review.user.login, review.user.is_bot, review.state) for review in change.reviews] == [
        ("dev-3", False, "changes_requested"),
        ("linter[bot]", True, "approved"),
    ]
    (comment,) = change.comments
    assert comment == Comment(comment.user, inline.created_at, inline=True)
    assert (comment.user.host, comment.user.id) == ("127.0.0.1", inline.user.id)
    assert (change.repo.id, change.is_merged, change.closed_at) == (stage.repo.id, True, pull.closed_at)


def test_every_page_of_files_and_reviews_is_read(stage):
    pull = stage.open_pull(files=[f"src/file_{number}.py" for number in range(450)], is_draft=True)
    for _ in range(101):
        stage.forge.review(pull, "dev-3", "COMMENTED")
    del stage.forge.outbox[1:]
    stage.settle()

    (change,) = stage.graph.changes()
    assert (len(change.files), len(change.reviews)) == (450, 101)


def test_linked_issues_follow_their_edits_and_parents(stage):
    forge = stage.forge
    issue = forge.open_issue(stage.repo, 7, "dev-3", "Tokens", "")
    epic = forge.open_issue(forge.add_repo("example/Plans", []), 1, "dev-3", "Security", "")
    stage.open_pull(body="Fixes #7, and closes example/unseen#3")
    stage.settle()
    assert item_edges(stage.graph, "ITEM_WORD") == {("example/shop#7", "tokens")}
    assert stage.graph.has_work_item("example/unseen#3")

    forge.edit(issue, "Sessions", "")
    forge.set_parent(issue, epic)
    stage.settle()
    assert item_edges(stage.graph, "PARENT_OF") == {("example/shop#7", "example/plans#1")}
    assert {word for _, word in item_edges(stage.graph, "ITEM_WORD")} == {"sessions", "security"}


@only_on(ForgeKind.GITHUB)
def test_a_deleted_issue_leaves_the_graph(stage):
    """GitLab announces no deletion, and answers as it does for an issue that is hidden."""
    issue = stage.forge.open_issue(stage.repo, 7, "dev-3", "Tokens", "")
    stage.forge.set_parent(issue, stage.forge.open_issue(stage.repo, 8, "dev-3", "Security", ""))
    stage.open_pull(body="Fixes #7")
    stage.settle()
    assert item_edges(stage.graph, "PARENT_OF")

    stage.forge.delete_issue(issue)
    stage.settle()
    assert item_edges(stage.graph, "ITEM_WORD") == item_edges(stage.graph, "PARENT_OF") == set()


def test_an_issue_that_nothing_links_to_costs_no_request(stage):
    stage.forge.open_issue(stage.repo, 7, "dev-3", "Tokens", "")
    stage.settle()
    assert stage.jobs.counts().done == 1 and stage.exchanges == []


def busy_day(stage):
    """Yields after each thing that someone does."""
    forge = stage.forge
    issues = [
        forge.open_issue(stage.repo, n, "dev-3", f"Broken {word}", "") for n, word in enumerate("xyz", 1)
    ]
    yield (first := stage.open_pull(10, body="Fixes #1", is_draft=True))
    yield (second := stage.open_pull(11, author="dev-5", body="Closes #2", is_draft=True))
    yield stage.open_pull(12, author="updater[bot]", body="Fixes #3")
    yield forge.set_parent(issues[0], issues[2])
    yield forge.review(first, "dev-7")
    yield (remark := forge.comment(first, "dev-8", "Soon gone"))
    yield forge.comment_inline(second, "dev-9", "Why?")
    yield forge.push(first, SEARCH_FILES)
    yield forge.edit(issues[1], "Slow refunds", "They take a week")
    yield forge.delete_comment(first, remark, "dev-8")
    yield forge.edit(first, "Rank synonyms", "Fixes #2")
    yield forge.close(second, is_merged=True)


@pytest.mark.parametrize("seed", range(2))
def test_late_shuffled_and_repeated_events_give_the_graph_of_a_fresh_import(stage, seed):
    rng, late = random.Random(seed), []
    for _ in busy_day(stage):
        late += stage.forge.outbox
        stage.forge.outbox = rng.choices(late, k=2)
        stage.settle()
    stage.forge.outbox = rng.sample(late, len(late))
    stage.settle()

    fresh = DataFolder(stage.folder / "fresh")
    worker = stage.new_worker(fresh)
    stage.seconds_ahead += 60
    worker.periodic.run_due("sweep", "retention")
    while worker.run_next():
        pass
    assert stage.graph.count_changes() == 3
    assert stage.graph.describe() == fresh.tenant(stage.tenant).graph.describe()


def test_patches_become_the_diff_and_a_binary_file_has_none(stage):
    pull = stage.open_pull(files=["logo.png", "src/a.py"], is_draft=True)
    pull.patches["src/a.py"] = "@@ -1 +1 @@\n-old\n+new"
    stage.settle()
    headers = "diff --git a/src/a.py b/src/a.py\n--- a/src/a.py\n+++ b/src/a.py\n"
    assert stage.graph.changes()[0].diff == headers + "@@ -1 +1 @@\n-old\n+new\n"


def test_each_label_is_recorded_with_who_last_applied_it(stage):
    forge, pull = stage.forge, stage.open_pull(is_draft=True)
    for name in ("bug", "docs", "renamed since"):
        forge.label(pull, forge.state.bot.login, name)
    forge.unlabel(pull, "dev-3", "bug")
    forge.label(pull, "dev-4", "bug")
    pull.labels[1].name = "another name"
    if forge.kind is ForgeKind.GITLAB:
        # Its events hold the label itself, where GitHub's hold the name that it had then.
        pull.events[2].label_name = "another name"
    stage.settle()

    labels = list(stage.graph.changes()[0].labels)
    renamed = labels.pop(1)
    assert renamed.name == "another name" and renamed.user.is_bot
    assert [(label.name, label.user.login, label.user.is_bot, label.at) for label in labels] == [
        ("docs", forge.state.bot.login, True, pull.events[1].created_at),
        ("bug", "dev-4", False, pull.events[-1].created_at),
    ]


def test_label_descriptions_cost_one_request_a_day(stage):
    label = stage.forge.create_label(stage.repo, "bug", "A fault")
    stage.open_pull(1)
    stage.settle()
    label.description = "Something is broken"
    stage.open_pull(2)
    stage.settle()
    assert stage.graph.label_descriptions() == [Term("bug", "A fault")]

    stage.open_pull(3)
    stage.wait_out(DAY)
    assert stage.graph.label_descriptions() == [Term("bug", "Something is broken")]
    assert sum(seen.path.endswith("/labels") for seen in stage.exchanges) == 2
