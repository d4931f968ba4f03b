"""The line on review effort, with no trained model."""

import pytest

from coralbot.domain import DAY, Comment
from tests.bot.scenes import add_reviews, comment, labels, person, restart, writes

PATH = "src/auth/session.py"
LINE = "Expect discussion: 640 lines added, and 8 of the last 10 changes to `src/auth` drew comments."


def patch_of(lines):
    return "\n".join([f"@@ -0,0 +1,{lines} @@", *(f"+if token{n}: return key{n}" for n in range(lines))])


def open_pull(stage, lines):
    patches = {PATH: patch_of(lines)}
    pull = stage.forge.open_pull(stage.repo, 1000, "dev-5", "Add sessions", "", [PATH], patches=patches)
    stage.settle()
    return pull


def push(stage, pull, lines):
    pull.patches[PATH] = patch_of(lines)
    stage.forge.push(pull, [PATH])
    stage.wait_out(600)


@pytest.fixture(autouse=True)
def history(stage):
    reviewer = person(stage, "dev-3")
    inline = (Comment(reviewer, stage.forge.now() - 2 * DAY, inline=True),)
    add_reviews(stage, reviewer, 30, ["docs/index.md"], days_ago=9, additions=20)
    add_reviews(stage, reviewer, 2, [PATH], days_ago=5, first=600, additions=20)
    add_reviews(stage, reviewer, 8, [PATH], days_ago=3, first=700, additions=20, comments=inline)


def test_the_shipped_weights_give_causes_and_never_a_label(stage):
    restart(stage, "labels: {in_depth_threshold: 0}")
    pull = open_pull(stage, 640)
    assert comment(stage, pull).endswith(f"**Review effort**\n\n{LINE}")
    assert labels(pull) == [] and len(writes(stage)) == 1
    assert "review effort: from the shipped weights" in stage.status()


def test_the_line_follows_a_push_that_changes_the_size_much(stage):
    pull = open_pull(stage, 640)
    push(stage, pull, 650)
    assert LINE in comment(stage, pull)
    push(stage, pull, 1_300)
    assert "1,300 lines added" in comment(stage, pull)
    push(stage, pull, 1)
    assert "Review effort" not in comment(stage, pull)


def test_show_effort_hides_the_line_and_keeps_tags_and_labels(stage, model):
    pull = open_pull(stage, 640)
    assert "Review effort" in comment(stage, pull)
    restart(stage, "labels: {show_effort: false}")
    push(stage, pull, 640)
    assert "Review effort" not in comment(stage, pull) and "`area/auth`" in comment(stage, pull)
    assert "review/in-depth" in labels(pull)


def test_the_shipped_weights_alone_are_not_worth_a_comment(stage):
    stage.repo.collaborators.clear()
    assert comment(stage, open_pull(stage, 640)) == ""
