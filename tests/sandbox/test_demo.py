import json
import os
import re
import signal
import subprocess
from pathlib import Path

import pytest

from coralbot import processes
from coralbot.domain import Change, Comment, ForgeKind, Label, Person, Repo, Review, UserError, WorkItem
from coralbot.sandbox.demo import LabelTraining, run_demo, train_label_model
from coralbot.sandbox.demo_history import hold_back_newest
from coralbot.sandbox.sample import generate_history
from coralbot.storage.data_folder import DataFolder
from tests.tiny_encoder import write_tiny_encoder

REPO = Repo("platform/frameworks/base", "forge.example", 9)
REVIEWER = Person("dev-2", "forge.example", 2)


def test_the_newest_reviewed_change_opens_now_and_nothing_later_is_known():
    earlier = Change(
        REPO,
        1,
        created_at=10,
        closed_at=150,
        is_merged=True,
        reviews=(Review(REVIEWER, 20), Review(REVIEWER, 100)),
        comments=(Comment(REVIEWER, 30), Comment(REVIEWER, 120)),
        labels=(Label("bug", 40, REVIEWER), Label("lgtm", 100, REVIEWER), Label("undated")),
        work_items=(WorkItem("A-1", "Known", updated_at=5), WorkItem("A-2", "Edited later", updated_at=130)),
    )
    newest_reviewed = Change(REPO, 2, created_at=100, reviews=(Review(REVIEWER, 110),))
    history = [Change(REPO, 3, created_at=200), newest_reviewed, earlier]
    rehearsal = hold_back_newest(history, 1_100, ForgeKind.GITHUB)

    assert (rehearsal.held_back.number, rehearsal.held_back.repo) == (2, Repo("platform/frameworks-base"))
    assert rehearsal.past == [
        Change(
            Repo("platform/frameworks-base"),
            1,
            created_at=1_010,
            reviews=(Review(Person("dev-2"), 1_020),),
            comments=(Comment(Person("dev-2"), 1_030),),
            labels=(Label("bug", 1_040, Person("dev-2")), Label("undated")),
            work_items=(WorkItem("A-1", "Known", updated_at=1_005), WorkItem("A-2")),
        )
    ]


@pytest.mark.parametrize(
    ("name", "on_gitlab"), [(REPO.name, REPO.name), ("shop", "shop/shop"), ("a b/.hidden", "a-b/_.hidden")]
)
def test_on_gitlab_a_repository_keeps_its_nested_groups(name, on_gitlab):
    change = Change(Repo(name), 1, created_at=100, reviews=(Review(REVIEWER, 110),))
    assert hold_back_newest([change], 200, ForgeKind.GITLAB).held_back.repo == Repo(on_gitlab)


def test_a_history_with_no_reviews_is_refused():
    with pytest.raises(UserError, match="has a reviewer"):
        hold_back_newest([Change(REPO, 1, created_at=10)], 100, ForgeKind.GITHUB)


def start_demo(tmp_path, *arguments):
    """Among settings that would stop the bot if the demo read them."""
    Path("coralbot.yaml").write_text("not: [valid")
    (tmp_path / "tmp").mkdir()
    mine = {"CORALBOT_DATA": "mine", "CORALBOT_GITHUB__TYPO": "1", "TMPDIR": str(tmp_path / "tmp")}
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return processes.start(["demo", *arguments], env={**os.environ, **mine}, **pipes)


def test_the_demo_shows_the_comment_and_the_labels_of_the_trained_bot(clean_settings, tmp_path):
    write_tiny_encoder(tmp_path / "encoder")
    with start_demo(tmp_path, "--json", "--encoder=encoder") as demo:
        output, log = demo.communicate(timeout=600)
    assert demo.returncode == 0, log.decode()

    result = json.loads(output)
    assert result["is_generated"] and result["model"]
    assert len(set(re.findall(r"\[(dev-\d+)\]", result["comment"])) - {result["pull_request"]["author"]}) == 3
    assert result["label_model"] and "- `area/search` (" in result["comment"]
    assert "area/search" in result["applied_labels"]
    assert not Path("mine").exists() and not list(tmp_path.glob("tmp/coralbot-*"))


def test_the_demo_comments_on_a_merge_request(clean_settings, tmp_path):
    with start_demo(tmp_path, "--forge=gitlab", "--no-labels") as demo:
        output, log = demo.communicate(timeout=600)
    assert demo.returncode == 0, log.decode()
    assert len(log.splitlines()) <= 6 and b'"level"' not in log
    assert re.search(rb"Merge request: example/shop!\d+", output)
    assert re.search(rb"\[dev-\d+\]\(http://127.0.0.1:\d+/gitlab/dev-\d+\)", output)


@pytest.mark.parametrize(
    ("history", "cause"),
    [([Change(REPO, 1, created_at=10)], "has no labels"), (generate_history(120), "needs an encoder")],
)
def test_without_labels_or_an_encoder_the_demo_says_so_and_goes_on(tmp_path, history, cause):
    (tmp_path / "empty").mkdir()
    training, said = LabelTraining(str(tmp_path / "empty")), []
    assert train_label_model(history, training, DataFolder(tmp_path / "data"), "local", said.append) is None
    assert cause in said[-1] and "reviewers alone" in said[-1]


def test_an_interrupted_demo_stops_its_children_and_cleans_up(clean_settings, tmp_path):
    with start_demo(tmp_path, "--no-labels") as demo:
        next(line for line in demo.stderr if line.startswith(b"Training"))
        demo.send_signal(signal.SIGTERM)
        # Its children hold these pipes too, so they end only when all have.
        output, log = demo.communicate(timeout=120)
    assert (demo.returncode, output) == (1, b"") and b"Traceback" not in log
    assert not list(tmp_path.glob("tmp/coralbot-*"))


def test_without_the_train_extra_the_shipped_weights_comment(monkeypatch):
    monkeypatch.setattr("coralbot.sandbox.demo.has_train_extra", lambda: False)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    said = []
    outcome = run_demo(generate_history(count=60), ForgeKind.GITHUB, LabelTraining(None, []), said.append)
    assert (outcome.model, outcome.label_model) == (None, None) and "Suggested reviewers" in outcome.comment
    assert "Training." not in said
