import os

import pytest

from coralbot.domain import Change, Person, Repo, Review, UserError, WorkItem
from coralbot.importers.git import read_branch, read_clone
from coralbot.importers.git.changes import changes_up_to
from coralbot.importers.git.clone import Clone


def person(name):
    return Person(f"{name}@example.com", "git", name=name)


def reviewers(change):
    return [reviewer.login for reviewer in change.reviewers]


def titles(changes):
    return [change.title for change in changes]


def open_branch(tree, name, *files, who="dev-2"):
    tree.git("switch", "--create", name)
    tree.commit(f"Work on {name}", *files, who=who)
    tree.git("switch", "-")


def test_a_commit_is_a_change(tree):
    message = "Cache tokens\n\nFixes #7\n\nReviewed-by: dev-2 <dev-2@example.com>\nChange-Id: I12"
    landed = tree.commit(message, "auth/tokens.py", options=["--date=1600000000 +0000"])
    [change] = read_clone(tree.path)
    assert change == Change(
        repo=Repo("api", "git", int(tree.git("rev-parse", "HEAD")[:12], 16)),
        number=2**52 + int(tree.git("rev-parse", "HEAD")[:13], 16),
        created_at=1_600_000_000,
        title="Cache tokens",
        body="Fixes #7",
        author=person("dev-1"),
        closed_at=landed,
        is_merged=True,
        files=("auth/tokens.py",),
        reviews=(Review(person("dev-2"), landed, "approved"),),
        work_items=(WorkItem("api#7"),),
        base_branch="main",
        additions=1,
        deletions=0,
    )


def test_lines_are_counted_for_the_newest_changes_and_never_in_a_partial_clone(tree, monkeypatch):
    monkeypatch.setattr("coralbot.importers.git.changes.MAX_CHANGES_WITH_SIZES", 3)
    tree.write("a.py", "1\n2\n3\n")
    tree.commit("Start")
    tree.write("a.py", "1\n4\n")
    tree.write("logo.png", "\0")
    tree.commit("Edit", "odd\n9\t9\tname")
    tree.git("mv", "a.py", "b.py")
    tree.commit("Move")
    tree.commit("Nothing")
    sizes = [(each.additions, each.deletions) for each in read_clone(tree.path)]
    assert sizes == [(None, None), (2, 2), (0, 0), (0, 0)]
    tree.git("config", "uploadpack.allowFilter", "true")
    assert {each.additions for each in read_clone(tree.clone("partial", "--filter=blob:none").path)} == {None}


def test_the_base_branch_is_unknown_off_the_default_branch(tree):
    tree.commit("Start", "a.py")
    tree.git("switch", "--create", "release")
    tree.commit("Fix", "a.py")
    assert {each.base_branch for each in read_clone(tree.path)} == {""}


def test_without_trailers_there_is_authorship_alone(tree):
    tree.commit("Start", "a.py", options=["--author=dev-2 <dev-2@example.com>", "--date=4000000000 +0000"])
    [change] = read_clone(tree.path)
    assert (change.author, change.reviews) == (person("dev-2"), ())
    assert change.created_at == change.closed_at


def test_mailmap_applies_to_authors_and_trailers(tree):
    tree.write(".mailmap", "dev-2 <dev-2@example.com> <old@example.com>\n")
    tree.commit("Start", who="old")
    tree.commit("Next\n\nReviewed-by: old <OLD@example.com>\nApproved-by: dev-2 <dev-2@example.com>", "a.py")
    for path in (tree.path, tree.clone("bare.git", "--bare").path):
        first, second = read_clone(path)
        assert [first.author] == [review.user for review in second.reviews] == [person("dev-2")]


def test_a_name_or_handle_is_matched_to_the_one_address_it_can_mean(tree):
    tree.commit("One", who="Dev Two", email="dev-2@example.com")
    tree.commit("Two", who="Dev Three", email="33+dev-3@users.noreply.github.com")
    tree.commit("Three\n\nReviewed-by: dev two\nReviewed-by: @dev-3 @dev-4\nReviewed-by: dev-1")
    expected = ["dev-2@example.com", "33+dev-3@users.noreply.github.com", "dev-4"]
    assert reviewers(read_clone(tree.path)[-1]) == expected


@pytest.mark.parametrize(
    ("who", "email", "is_bot"),
    [
        ("updater[bot]", "ci@example.com", True),
        ("Updater", "49+updater[bot]@users.noreply.github.com", True),
        ("Token", "project_7_bot_ab12@noreply.gitlab.example", True),
        ("dev-bot", "robot@example.com", False),
    ],
)
def test_bots(tree, who, email, is_bot):
    tree.commit("Bump", who=who, email=email)
    assert read_clone(tree.path)[0].is_by_bot is is_bot


def test_a_merged_pull_request_is_one_change_with_the_branch_author(tree):
    tree.commit("Start", "README", who="dev-3", email="home@example.com")
    tree.git("switch", "--create", "cache")
    opened = tree.commit("Add a cache\n\nReviewed-by: dev-4 <dev-4@example.com>", "cache.py", who="dev-2")
    tree.git("switch", "main")
    tree.commit("Meanwhile\n\nReviewed-by: dev-6 <dev-6@example.com>", "other.py")
    tree.git("switch", "cache")
    tree.merge("main", who="dev-5")
    tree.commit("Fix a typo", "typo.py", who="dev-5")
    tree.commit("Test it\n\nCloses #3", "test_cache.py", who="dev-2")
    tree.git("switch", "main")
    merged = tree.merge("cache", "Merge pull request #12 from dev-2/main", "Cache tokens", who="dev-3")

    *earlier, change = read_clone(tree.path)
    assert titles(earlier) == ["Start", "Meanwhile"]
    assert (change.number, change.title, change.author) == (12, "Cache tokens", person("dev-2"))
    assert change.body == "Add a cache\n\nFix a typo\n\nTest it\n\nCloses #3"
    assert (change.created_at, change.closed_at) == (opened, merged)
    assert change.files == ("cache.py", "test_cache.py", "typo.py")
    assert change.reviewers == {person("dev-4"): merged, person("dev-3"): merged}
    assert change.work_items == (WorkItem("api#3"),)


def test_a_merge_robot_is_no_reviewer_and_those_it_names_are(tree):
    tree.commit("Start", "README", who="Dev One", email="dev-1@example.com")
    for number, flags in [(1, ", r=dev-1"), (2, "")]:
        open_branch(tree, f"topic-{number}", f"{number}.py")
        tree.merge(f"topic-{number}", f"Auto merge of #{number} - dev-2:topic{flags}", "Cache", who="robot")
    assert [reviewers(change) for change in read_clone(tree.path)] == [[], ["dev-1@example.com"], []]
    tree.commit("Release", "VERSION", who="robot")
    assert reviewers(read_clone(tree.path)[1]) == ["dev-1@example.com"]


def test_a_rollup_gives_each_pull_request_its_own_reviewer(tree):
    tree.commit("Start", "README")
    tree.git("switch", "--create", "rollup")
    for number in (3, 4):
        open_branch(tree, f"topic-{number}", f"{number}.py")
        tree.merge(f"topic-{number}", f"Rollup merge of #{number} - dev-2:topic, r=dev-{number}")
    tree.git("switch", "main")
    tree.merge("rollup", "Auto merge of #5 - dev-1:rollup, r=dev-1", who="robot")
    found = [(change.number, reviewers(change)) for change in read_clone(tree.path)[1:]]
    assert found == [(3, ["dev-3"]), (4, ["dev-4"])]


def test_a_phabricator_handle_is_the_author_who_has_it_and_a_group_is_nobody(tree):
    for email in ("dev1@old.example", "dev1@example.com", "dev1@example.com"):
        tree.commit("Work\n\nReviewed By: dev1", who="Dev One", email=email)
    tree.commit("One", who="Sam A", email="sam@a.example")
    tree.commit("Two", who="Sam B", email="sam@b.example")
    tree.commit("Three\n\nReviewed By: dev1, #core_team, sam\nReviewed-by: <dev1@example.com>", who="dev-2")
    changes = read_clone(tree.path)
    assert reviewers(changes[-1]) == ["dev1@example.com", "sam"]
    assert reviewers(changes[1]) == []


def test_reading_another_branch_than_the_default_is_pointed_out(tree, caplog):
    tree.commit("Start")
    clone = tree.clone("clone")
    clone.commit("Unpushed")
    read_clone(clone.path)
    clone.git("switch", "--detach", "origin/main")
    read_clone(clone.path)
    assert not caplog.text
    clone.git("switch", "--create", "topic", "main")
    read_clone(clone.path)
    assert "not the default branch. To read that, check out main." in caplog.text


def test_merging_your_own_branch_is_no_review(tree):
    tree.commit("Start", "README")
    open_branch(tree, "cache", "cache.py")
    tree.merge("cache", who="dev-2")
    change = read_clone(tree.path)[-1]
    assert (change.title, change.body, change.reviews) == ("Work on cache", "", ())


def test_a_pull_on_the_main_line_is_no_change_and_hides_none(tree):
    tree.commit("Start", "README", who="dev-3")
    behind = tree.clone("behind")
    open_branch(tree, "cache", "cache.py")
    tree.merge("cache", "Merge pull request #1 from acme/cache", "Cache", who="dev-3")
    tree.commit("Upstream", "up.py", who="dev-4")
    behind.commit("Local", "local.py")
    behind.git("pull", "--no-rebase", "--no-edit")
    changes = read_clone(behind.path)
    assert titles(changes) == ["Start", "Local", "Cache", "Upstream"]
    assert [reviewers(change) for change in changes] == [[], [], ["dev-3@example.com"], []]


def test_a_branch_that_collects_pull_requests_gives_each_of_them(tree):
    tree.commit("Start", "README")
    tree.git("switch", "--create", "next")
    for number in (1, 2):
        open_branch(tree, f"topic-{number}", f"{number}.py")
        tree.merge(f"topic-{number}", f"Merge pull request #{number} from acme/topic", who="dev-3")
    tree.git("switch", "main")
    tree.merge("next", "Merge pull request #3 from acme/next", "Release")
    changes = read_clone(tree.path)
    assert [(change.number, change.files) for change in changes[1:]] == [(1, ("1.py",)), (2, ("2.py",))]


def test_a_limit_keeps_the_newest_changes(tree):
    tree.commit("Start", "README")
    for number in (1, 2):
        open_branch(tree, f"topic-{number}", f"{number}.py")
        tree.commit(f"Direct {number}", "README")
        tree.merge(f"topic-{number}", f"Merge pull request #{number} from dev-2/topic, r=dev-3")
    empty = tree.git("commit-tree", "-pHEAD", "-pHEAD~1", "-mMerge branch 'main'", "HEAD^{tree}")
    tree.git("merge", "--ff-only", empty)
    clone = Clone.containing(tree.path)
    everything = changes_up_to(clone, empty, None)
    assert len(everything) == 5
    for limit in (1, 2, 4, 5, 99):
        assert changes_up_to(clone, empty, limit) == everything[-limit:]


def test_numbers_are_unique_and_stay_as_history_grows(tree):
    tree.commit("Cache tokens (#12)", "a.py")
    before = read_clone(tree.path)
    tree.commit("Cache tokens again (#12)", "a.py")
    first, second = read_clone(tree.path)
    assert [first] == before
    assert first.number == 12 != second.number


def test_renames_and_odd_names(tree):
    names = ["a b.py", "line\nbreak", ":colon", "größe", "-n", "f" * 40]
    tree.commit("Start", *names, os.fsdecode(b"caf\xe9"))
    tree.git("mv", "a b.py", "moved.py")
    tree.commit("Move")
    first, second = read_clone(tree.path)
    assert set(first.files) == {*names, "caf\\xe9"}
    assert second.files == ("a b.py", "moved.py")
    assert second.renames == (("a b.py", "moved.py"),)


def test_a_move_with_edits_is_a_rename_unless_the_files_would_have_to_be_downloaded(tree):
    text = "".join(f"line {number}\n" for number in range(50))
    tree.write("old.py", text)
    tree.commit("Start")
    tree.git("rm", "old.py")
    tree.write("new.py", text + "one more\n")
    tree.commit("Move")
    tree.git("config", "uploadpack.allowFilter", "true")
    partial = tree.clone("partial", "--filter=blob:none", "--no-checkout")
    partial.git("remote", "set-url", "origin", str(tree.path / "gone"))
    whole, without_files = read_clone(tree.path)[1], read_clone(partial.path)[1]
    assert (whole.files, whole.renames) == (("new.py", "old.py"), (("old.py", "new.py"),))
    assert (without_files.files, without_files.renames) == (whole.files, ())


def test_the_users_settings_and_a_hooks_variables_change_nothing(tree, tmp_path, monkeypatch):
    tree.commit("Größe\n\nReviewed-by: dev-2 <dev-2@example.com>", "src/größe.py", "HEAD", "main")
    tree.git("mv", "src/größe.py", "src/size.py")
    tree.commit("Move")
    expected = read_clone(tree.path)
    (tmp_path / "gitconfig").write_text(
        "[log]\nshowSignature\nshowRoot=false\n[format]\npretty=oneline\n[color]\nui=always\n"
        "[diff]\nrenames\nrelative\nexternal=false\n[core]\npager=false\nabbrev=5\nquotePath\n"
        "[i18n]\nlogOutputEncoding=UTF-16\n"
    )
    monkeypatch.setenv("GIT_DIR", str(tmp_path / "elsewhere"))
    assert read_clone(tree.path / "src") == expected
    assert read_clone(tree.path / ".git") == expected


def test_a_shallow_clone_credits_nobody_with_the_whole_tree(tree):
    for number in range(4):
        tree.commit(f"Step {number}", f"{number}.py")
    changes = read_clone(tree.clone("shallow", "--depth=3").path)
    assert [change.files for change in changes] == [("2.py",), ("3.py",)]


def test_an_empty_repository_has_no_changes(tree):
    assert read_clone(tree.path) == []


@pytest.mark.parametrize(
    ("origin", "name"),
    [
        ("https://dev-1:s3/c@ret@forge.example/acme/web.git", "acme/web"),
        ("https://forge.example:8443/acme/team/web/?token=secret", "acme/team/web"),
        ("ssh://git@forge.example:2222/acme/web.git", "acme/web"),
        ("git@forge.example:acme/web.git", "acme/web"),
        ("/srv/git/web.git", "web"),
        ("file:///srv/git/web/.git", "web"),
    ],
)
def test_the_repository_is_named_by_its_origin(tree, origin, name):
    tree.commit("Start")
    tree.git("remote", "add", "origin", origin)
    assert read_clone(tree.path)[0].repo.name == name


def test_a_revision_is_never_an_option(tree, tmp_path):
    tree.commit("One")
    tree.commit("Two")
    (tree.path / "new.py").touch()
    assert titles(read_branch(tree.path, 9, base="main~1")[1]) == ["One"]
    for revision in ("--all", f"--output={tmp_path}/written", "absent", "^main"):
        with pytest.raises(UserError, match="names no commit"):
            read_branch(tree.path, 9, base=revision)


def test_no_clone_and_no_git_are_explained(tree, tmp_path, monkeypatch):
    with pytest.raises(UserError, match="as a git clone"):
        read_clone(tmp_path)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(UserError, match="needs git"):
        read_clone(tree.path)
