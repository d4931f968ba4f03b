"""Reading and writing one pull request."""

import gzip
import json

import msgspec
import pytest

from coralbot.config.forges import GitHubSettings
from coralbot.domain import Label, Person
from coralbot.domain.labels import Term
from coralbot.forges import http
from coralbot.forges.content import MAX_DIFF_CHARACTERS, bounded_diff
from coralbot.forges.errors import ForgeError, RateLimited, Refused
from coralbot.forges.github import schemas
from coralbot.forges.github.app import WRITE_LIMITS, GitHubApp
from coralbot.forges.github.changes import PullParts
from coralbot.forges.github.names import MAX_LINKED_ISSUES, closed_issues
from coralbot.forges.github.pulls import to_pull_request
from coralbot.models.labels.changes import paths_in
from coralbot.sandbox.state import Commit


@pytest.mark.parametrize(
    ("body", "keys"),
    [
        ("Fixes #7", ["acme/api#7"]),
        ("CLOSED: #7\r\nresolves Acme/Web.js#8, fix #7", ["acme/api#7", "acme/web.js#8"]),
        ("Fixes https://forge.example/acme/web/issues/9.", ["acme/web#9"]),
        ("Fixes #7, #8", ["acme/api#7"]),
        ("Fixes https://elsewhere.example/acme/web/issues/9", []),
        ("See #7; prefixes #8; fixes #9th; fixes ../..#1", []),
        ("<!-- Fixes #1 --> `fixes #2`\n```\nfixes #3\n```", []),
    ],
)
def test_closing_keywords_link_issues(body, keys):
    assert closed_issues(body, "acme/api", "forge.example") == keys


def test_linked_issues_are_bounded():
    body = " ".join(f"Fixes #{number}" for number in range(1, 500))
    assert len(closed_issues(body, "acme/api", "forge.example")) == MAX_LINKED_ISSUES


def test_a_diff_is_bounded_in_whole_lines_and_one_long_file_leaves_room_for_others():
    long = "@@ -0,0 +1,500000 @@" + "\n+total += 1" * 500_000
    unusable = [("logo.png", None), ("app.min.js", "@@ -0,0 +1 @@\n+" + "x" * 9_000), ("a\n+++ b/c", long)]
    diff = bounded_diff([*unusable, *((f"{number}.py", long) for number in range(20))])
    assert len(diff) <= MAX_DIFF_CHARACTERS and paths_in(diff) == ["0.py", "1.py", "2.py", "3.py"]
    assert {line for line in diff.splitlines() if line[:2] not in ("di", "--", "++", "@@")} == {"+total += 1"}


def test_a_fresh_pull_request_costs_five_requests(rig):
    rig.read(rig.open_pull(1))
    assert rig.cost(lambda: rig.read(rig.open_pull(2))) == 5


def test_our_comment_is_found_though_the_count_is_stale(rig):
    pull = rig.open_pull()
    for _ in range(129):
        rig.github.comment(pull, "other-app[bot]", "Built")
    posted = rig.forge.post_comment(rig.read(pull), "Hello")
    rig.tamper = lambda reply: "changed_files" in reply.json and {**reply.json, "comments": 0}
    assert [note.id for note in rig.read(pull).notes if note.is_ours] == [posted]


def test_notes_say_who_wrote_them_and_whether_they_were_edited(rig):
    pull = rig.open_pull()
    rig.github.edit_comment(pull, rig.github.comment(pull, "dev-2", "a"), "dev-2", "b")
    rig.github.comment(pull, "coralbot", "A person with the App's name")
    rig.github.comment(pull, "dev-3", "Gone").user = None
    assert [(note.author, note.is_edited, note.is_ours) for note in rig.read(pull).notes] == [
        (rig.person("dev-2"), True, False),
        (rig.person("coralbot"), False, False),
        (None, False, False),
    ]


def test_a_removed_reviewer_is_withdrawn_until_asked_again(rig):
    pull = rig.open_pull()
    for login in ("dev-2", "dev-3", "dev-4"):
        rig.github.request_review(pull, "dev-1", login)
    for login in ("dev-2", "dev-3"):
        rig.github.request_review(pull, "dev-1", login, is_removal=True)
    rig.github.request_review(pull, "dev-1", "dev-3")
    rig.github.review(pull, "dev-4")
    found = rig.read(pull)
    assert (found.requested, found.withdrawn) == ((rig.person("dev-3"),), (rig.person("dev-2"),))


def test_a_label_says_who_last_applied_it_and_a_removal_is_seen_with_none_left(rig):
    pull = rig.open_pull()
    rig.github.label(pull, "dev-2", "bug")
    rig.github.unlabel(pull, "dev-3", "bug")
    assert [(edit.user.login, edit.is_removal) for edit in rig.read(pull).label_edits] == [
        ("dev-2", False),
        ("dev-3", True),
    ]
    rig.github.label(pull, "dev-4", "bug")
    assert rig.read(pull).change.labels == (Label("bug", pull.events[-1].created_at, rig.person("dev-4")),)


def test_a_rename_counts_both_paths_and_a_copy_does_not(rig):
    pull = rig.open_pull(files=["new/a.py"])
    pull.renamed_from["new/a.py"] = "old/a.py"
    change = rig.read(pull).change
    assert (change.files, change.renames) == (("new/a.py", "old/a.py"), (("old/a.py", "new/a.py"),))
    rig.tamper = lambda reply: b"filename" in reply.data and [{**reply.json[0], "status": "copied"}]
    change = rig.read(pull).change
    assert (change.files, change.renames) == (("new/a.py",), ())


@pytest.mark.parametrize(("count", "is_partial"), [(3_000, False), (3_001, True)])
def test_a_list_of_files_is_partial_only_past_githubs_cap(rig, count, is_partial):
    found = rig.read(rig.open_pull(files=[f"{number}.py" for number in range(count)]))
    assert (len(found.change.files), found.is_partial) == (min(count, 3_000), is_partial)


@pytest.mark.parametrize(
    "refusal",
    [
        ({"message": "Too large"}, 422),
        ({"message": "Server Error: Sorry, this diff is taking too long to generate."}, 503),
        ({"message": "Server Error", "errors": [{"field": "diff", "code": "not_available"}]}, 500),
    ],
)
def test_a_diff_that_github_will_not_make_is_partial(rig, refusal):
    rig.intercept = lambda request: refusal if "files" in request.path else None
    assert rig.read(rig.open_pull()).is_partial


def test_an_empty_list_of_files_is_tried_again_only_just_after_opening(rig):
    pull = rig.open_pull()
    pull.is_diff_ready = False
    with pytest.raises(ForgeError, match="not yet made the diff") as raised:
        rig.read(pull)
    assert not isinstance(raised.value, Refused)
    pull.created_at -= 60
    assert (rig.read(pull).change.files, rig.read(pull).is_partial) == ((), False)


def test_a_locked_conversation_or_an_archived_repository_is_locked(rig):
    locked, other = rig.open_pull(1), rig.open_pull(2)
    locked.is_locked = True
    assert (rig.read(locked).is_locked, rig.read(other).is_locked) == (True, False)
    rig.github.set_archived(rig.shop, True)
    assert rig.read(other).is_locked


def test_deleted_accounts_and_mannequins_are_nobody(rig):
    pull = rig.open_pull(author="ghost")
    rig.github.review(pull, "dev-2").user = None
    rig.github.review(pull, "imported").user.is_mannequin = True
    rig.github.review(pull, "ghost")
    rig.github.review(pull, "dev-3", "PENDING")
    assert rig.read(pull).change.people == []


def test_a_pull_request_is_found_by_its_repositorys_id_when_another_has_the_name(rig):
    pull = rig.open_pull()
    rig.github.move_repo(rig.shop, "example/store")
    assert rig.read(pull).change.repo.name == "example/store"
    rig.github.open_pull(rig.github.add_repo("example/shop", []), 1, "dev-2", "Another", "", [])
    assert rig.read(pull).change.title == pull.title
    rig.github.remove_repo(rig.shop)
    with pytest.raises(Refused) as refusal:
        rig.read(pull)
    assert refusal.value.status == 404


@pytest.mark.parametrize("has_graphql", [True, False])
def test_work_items_come_with_their_ancestors_and_a_deleted_one_is_blank(rig, has_graphql):
    task, epic, gone = (rig.github.open_issue(rig.shop, number, "dev-1", "Slow", "") for number in (1, 2, 3))
    rig.github.set_parent(task, epic)
    rig.github.delete_issue(gone)
    rig.intercept = lambda request: ("", 404) if "graphql" in request.path and not has_graphql else None
    items = rig.forge.work_items(*(f"example/shop#{number}" for number in (1, 2, 3)), "example/none#4")
    assert [(item.key[-2:], item.title, item.parent) for item in items] == [
        ("#1", "Slow", "example/shop#2"),
        ("#2", "Slow", None),
        ("#3", "", None),
    ]


@pytest.mark.parametrize("key", ["PROJ-12", "shop#1", "group/team/shop#1", "example/shop#99999999999"])
def test_an_imported_key_that_names_no_github_issue_is_left_out(rig, key):
    rig.github.open_issue(rig.shop, 1, "dev-1", "Slow", "")
    assert [item.key for item in rig.forge.work_items(key, "example/shop#1")] == ["example/shop#1"]


def test_twenty_issues_with_seven_ancestors_each_cost_one_request(rig):
    rig.github.sends_webhooks = False
    issues = [rig.github.open_issue(rig.shop, number, "dev-1", "Slow", "") for number in range(1, 161)]
    for issue, parent in zip(issues, issues[20:], strict=False):
        rig.github.set_parent(issue, parent)
    rig.forge.repositories()
    rig.exchanges.clear()
    assert rig.forge.work_items() == []
    assert len(rig.forge.work_items(*(f"example/shop#{number}" for number in range(1, 21)))) == 160
    assert len(rig.exchanges) == 1


@pytest.mark.parametrize(
    ("head", "is_from_fork", "is_from_default"),
    [("main", False, True), ("main", True, False), ("fix", False, False)],
)
def test_branches_and_assignees_read_the_same_live_and_in_history(rig, head, is_from_fork, is_from_default):
    pull = rig.open_pull()
    pull.base_branch, pull.head_branch, pull.is_from_fork = "release", head, is_from_fork
    pull.assignees.append(rig.github.state.user("dev-2"))
    change = rig.read(pull).change
    assert (change.base_branch, change.head_branch) == ("release", head)
    assert (change.is_from_default_branch, change.assignees) == (is_from_default, (rig.person("dev-2"),))
    assert rig.forge.history(rig.repo, None).changes == (change,)


def test_a_pull_request_from_a_deleted_fork_is_read(rig):
    pull = rig.open_pull()
    pull.head_branch = "main"
    rig.tamper = lambda reply: "head" in reply.json and {**reply.json, "head": {"ref": "main", "repo": None}}
    assert not rig.read(pull).change.is_from_default_branch


def test_co_authors_are_those_of_its_commits_but_for_merges(rig):
    pull = rig.open_pull()
    two, three, four = (rig.github.state.user(f"dev-{number}") for number in (2, 3, 4))
    pull.commits += [Commit(two, [three]), Commit(four, is_merge=True), Commit(two)]
    found = rig.read(pull)
    assert rig.forge.co_authors(found) == [rig.person("dev-2"), rig.person("dev-3")]
    rig.intercept = lambda request: ("", 404) if "graphql" in request.path else None
    assert rig.forge.co_authors(found) == []


@pytest.mark.parametrize("uses_rulesets", [False, True])
def test_code_owners_are_required_by_classic_protection_or_a_ruleset(rig, uses_rulesets):
    rig.github.uses_rulesets = uses_rulesets
    rig.shop.code_owner_branches.add("release/1 #2")
    pulls = [rig.open_pull(1), rig.open_pull(2)]
    pulls[0].base_branch = "release/1 #2"
    found = [rig.read(pull) for pull in pulls]
    assert [rig.forge.requires_code_owners(each) for each in found] == [True, False]
    rig.intercept = lambda request: ({"message": "Upgrade"}, 403) if "rules" in request.path else None
    assert rig.forge.requires_code_owners(found[0]) is not uses_rulesets


def test_the_first_file_that_exists_is_read_whatever_its_size(rig):
    large = b"\xef\xbb\xbf* @dev-2\r\n" * 100_000
    rig.github.commit(rig.shop, "docs/CODEOWNERS", large)
    rig.shop.files["release/1 #2"] = {"CODEOWNERS": b""}
    paths = ["CODEOWNERS", "docs/CODEOWNERS"]
    assert rig.forge.read_file(rig.repo, paths) == ("docs/CODEOWNERS", large)
    assert rig.forge.read_file(rig.repo, paths, "release/1 #2") == ("CODEOWNERS", b"")
    assert rig.forge.read_file(rig.repo, paths, "gone") is None


def test_one_bad_name_does_not_keep_the_others_from_being_asked(rig):
    pull = rig.open_pull()
    rig.github.request_review(pull, "dev-1", "dev-5")
    people = [Person("DEV-2"), Person("outsider"), Person("dev-1"), Person("dev-3")]
    assert rig.forge.request_reviewers(rig.read(pull), people) == [people[0], people[3]]
    assert [user.login for user in pull.requested] == ["dev-5", "dev-2", "dev-3"]


def test_an_archived_label_is_neither_offered_nor_created_again(rig):
    rig.github.create_label(rig.shop, "old").archived_at = 1
    assert [rig.forge.create_label(rig.repo, Term(name, "Why")) for name in ("Old", "new")] == [False, True]
    assert list(rig.forge.repo_labels(rig.repo).values()) == [Term("new", "Why")]


def test_a_label_that_the_app_may_not_create_is_no_failure(rig):
    rig.github.access.new_labels_need_issues_write = True
    assert not rig.forge.create_label(rig.repo, Term("review/in-depth", "Why"))
    rig.github.access.permissions["issues"] = "write"
    assert rig.forge.create_label(rig.repo, Term("review/in-depth", "Why"))


class Clock:
    now = 0.0

    def monotonic(self):
        return self.now

    def sleep(self, seconds):
        self.now += seconds


def test_writes_are_a_second_apart_unless_that_is_turned_off(rig, monkeypatch):
    monkeypatch.setattr(http, "time", clock := Clock())
    found = rig.read(rig.open_pull())
    for forge, seconds in [(rig.forge, 0), (GitHubApp(GitHubSettings(**rig.options)).forge("github-1"), 2)]:
        forge.edit_comment(found, forge.post_comment(found, "Hello"), "Hi")
        forge.add_labels(found, ["bug"])
        assert clock.now == seconds


def test_the_write_after_five_hundred_goes_back_to_the_queue_for_the_rest_of_the_hour(monkeypatch):
    monkeypatch.setattr(http, "time", Clock())
    writes = http.Throttle(WRITE_LIMITS)
    for _ in range(500):
        writes.before_write()
    with pytest.raises(RateLimited) as limited:
        writes.before_write()
    assert limited.value.seconds == 3_600 - 499


def test_githubs_example_pull_requests_become_changes(shared):
    with gzip.open(shared / "forges/github/webhook-examples.json.gz") as file:
        (examples,) = (event["examples"] for event in json.load(file) if event["name"] == "pull_request")
    for example in examples:
        pull = msgspec.convert(example["pull_request"], schemas.Pull)
        change = to_pull_request(pull, PullParts(), ()).change
        assert (change.repo.host, change.number) == ("github.com", example["number"])


@pytest.mark.parametrize(("login", "user"), [("coralbot[bot]", "coralbot[bot]"), ("dev-2", None)])
def test_a_renamed_label_that_a_bot_added_never_passes_for_a_persons(rig, login, user):
    pull = rig.open_pull()
    rig.github.label(pull, login, "bug")
    pull.labels[0].name = "defect"
    [label] = rig.read(pull).change.labels
    assert (label.name, label.user and label.user.login) == ("defect", user)
