import subprocess

import pytest

from coralbot.domain import Person, UserError, WorkItem
from coralbot.importers.git import read_branch


@pytest.fixture
def started(tree):
    tree.write(".gitignore", "*.log\n")
    tree.write(".mailmap", "dev-2 <dev-2@example.com> <old@example.com>\n")
    tree.commit("Start", "src/edited.py", "src/moved.py", "src/untouched.py")
    return tree


def test_the_branch_is_its_commits_and_all_that_is_uncommitted(started):
    started.git("switch", "--create", "cache")
    started.commit("Add a cache\n\nFixes #7\n\nReviewed-by: dev-3", "cache.py", who="dev-4")
    started.git("switch", "main")
    started.commit("Meanwhile", "other.py")
    started.git("switch", "cache")
    started.merge("main")
    started.commit("Test it", "test_cache.py", who="dev-4")
    started.git("mv", "src/moved.py", "moved.py")
    for name in ("src/edited.py", "new folder/untracked.py", "ignored.log"):
        started.write(name)

    change, history = read_branch(started.path / "src", 10)
    assert set(change.files) == {
        *("cache.py", "test_cache.py"),
        *("moved.py", "src/moved.py", "src/edited.py", "new folder/untracked.py"),
    }
    assert (change.title, change.body) == ("Add a cache", "Fixes #7\n\nTest it")
    assert (change.author.login, change.reviews, change.closed_at) == ("dev-4@example.com", (), None)
    assert change.work_items == (WorkItem("api#7"),)
    assert change.created_at > started.now
    assert [past.title for past in history] == ["Start", "Meanwhile"]
    assert read_branch(started.path, 1)[1] == history[1:]


def test_the_author_is_the_configured_user_through_mailmap(started):
    started.git("config", "user.email", "old@example.com")
    started.write("src/edited.py")
    change, history = read_branch(started.path, 10)
    assert change.author == Person("dev-2@example.com", "git", name="dev-2")
    assert (change.title, change.files, len(history)) == ("", ("src/edited.py",), 1)


def test_the_default_branch_is_origins_whatever_its_name(started):
    started.git("branch", "--move", "stable")
    clone = started.clone("clone")
    clone.commit("Unpushed", "cache.py")
    clone.git("branch", "main")
    change, history = read_branch(clone.path, 10)
    assert (change.title, change.files) == ("Unpushed", ("cache.py",))
    assert [past.title for past in history] == ["Start"]


def test_with_no_usual_name_the_default_is_the_only_other_branch_or_must_be_named(started):
    started.git("branch", "--move", "stable")
    started.git("switch", "--create", "cache")
    started.commit("Add a cache", "cache.py")
    assert read_branch(started.path, 10)[0].files == ("cache.py",)
    started.git("branch", "third")
    with pytest.raises(UserError, match="which branch is the default"):
        read_branch(started.path, 10)
    assert read_branch(started.path, 10, base="stable")[0].files == ("cache.py",)


def test_each_lack_of_a_branch_is_explained(started, tmp_path):
    with pytest.raises(UserError, match="Nothing has changed since main"):
        read_branch(started.path, 10)
    with pytest.raises(UserError, match="as a git clone"):
        read_branch(tmp_path, 10)
    with pytest.raises(UserError, match="no work tree"):
        read_branch(started.clone("bare.git", "--bare").path, 10)
    started.git("switch", "--orphan", "pages")
    with pytest.raises(UserError, match="has no commits"):
        read_branch(started.path, 10)
    started.commit("Publish", "index.html")
    with pytest.raises(UserError, match="No history is shared with main"):
        read_branch(started.path, 10)


def test_titles_paths_and_names_stay_text_and_none_becomes_an_argument_of_git(started, monkeypatch):
    texts = ["--output=TEXT", "$(touch TEXT)", ":(glob)TEXT*", "-TEXT %H%x00"]
    for text in texts:
        started.commit(f"{text}\n\nReviewed-by: {text} <{text}@example.com>", text, who=f"a {text} b")
    started.git("update-ref", "refs/heads/--TEXT", "HEAD")
    started.git("symbolic-ref", "HEAD", "refs/heads/--TEXT")
    started.write("--exec=TEXT")
    commands, run = [], subprocess.run
    monkeypatch.setattr(
        subprocess, "run", lambda command, **options: commands.append(command) or run(command, **options)
    )

    change, history = read_branch(started.path, 10)
    assert change.files == ("--exec=TEXT",)
    assert [(past.title, past.files) for past in history[1:]] == [(text, (text,)) for text in texts]
    assert [past.reviews[0].user.name for past in history[1:]] == texts
    assert commands and not any("TEXT" in argument for command in commands for argument in command)
