"""The protocol's reads and writes against both sandboxes, expecting the same values."""

from dataclasses import replace

import pytest

from coralbot.config import load_settings
from coralbot.domain import (
    Access,
    Change,
    Comment,
    Label,
    LabelEdit,
    Note,
    Person,
    Repo,
    Request,
    Review,
    WorkItem,
)
from coralbot.domain.labels import Term
from coralbot.domain.pulls import NoteKind
from coralbot.domain.sync import RecentUpdate
from coralbot.forges.errors import Refused, TeamHidden
from coralbot.forges.hosts import connect
from tests.forges.bench import HOST, START

PATCH = "@@ -0,0 +1 @@\n+cached = token"


def busy_pull(bench, number=50):
    """Each act comes ten minutes after the last."""
    site, later = bench.site, bench.later
    site.open_issue(bench.home, number + 1, "dev-3", "Tokens are slow", "Cache them")
    body, files = f"Fixes #{number + 1}", ["new.py", "b.py"]
    pull = site.open_pull(bench.home, number, "dev-1", "Cache tokens", body, files, patches={"b.py": PATCH})
    pull.renamed_from["new.py"] = "old.py"
    later(site.label, pull, "dev-2", "bug")
    later(site.label, pull, "dev-2", "wrong")
    later(site.unlabel, pull, "dev-3", "wrong")
    later(site.review, pull, "dev-2", "CHANGES_REQUESTED")
    later(site.comment_inline, pull, "dev-2", "Why?")
    later(site.comment, pull, "dev-3", "Thanks")
    later(site.review, pull, "dev-3", "APPROVED")
    later(site.review, pull, "dev-4", "COMMENTED")
    later(site.push, pull, files)
    return pull


def the_bot(bench):
    return replace(bench.person(bench.site.state.bot.login), is_bot=True)


def live_and_imported(bench, pull):
    imported = bench.forge.history(bench.repo, None).changes
    return bench.read(pull).change, next(each for each in imported if each.number == pull.number)


def test_a_pull_request_reads_the_same(bench):
    pull = busy_pull(bench)
    one, two, three, four = (bench.person(f"dev-{number}") for number in (1, 2, 3, 4))
    read = bench.read(pull)

    assert read.change == Change(
        bench.repo,
        50,
        created_at=START,
        updated_at=START + 5_400,
        title="Cache tokens",
        body="Fixes #51",
        author=one,
        files=("new.py", "old.py", "b.py"),
        renames=(("old.py", "new.py"),),
        diff=f"diff --git a/b.py b/b.py\n--- a/b.py\n+++ b/b.py\n{PATCH}\n",
        reviews=(
            Review(two, START + 2_400, "changes_requested"),
            Review(three, START + 4_200, "approved"),
            Review(four, START + 4_800, "commented"),
        ),
        comments=(Comment(two, START + 3_000, inline=True), Comment(three, START + 3_600)),
        labels=(Label("bug", START + 600, two),),
        work_items=(WorkItem("example/shop#51"),),
        base_branch="main",
        head_branch="feature",
        additions=1,
        deletions=0,
    )
    assert read.label_edits == (
        LabelEdit("bug", START + 600, two),
        LabelEdit("wrong", START + 1_200, two),
        LabelEdit("wrong", START + 1_800, three, is_removal=True),
    )
    assert read.notes == (
        Note(pull.review_comments[0].id, "Why?", False, two, START + 3_000, kind=NoteKind.DIFF),
        Note(pull.comments[0].id, "Thanks", False, three, START + 3_600),
    )
    assert read.url == bench.site.url_of(pull)
    assert not (read.is_partial or read.is_locked or read.requested or read.withdrawn)


@pytest.mark.parametrize("is_merged", [False, True])
def test_drafts_closings_and_merges_are_told_apart(bench, is_merged):
    pull = bench.open_pull(is_draft=True)
    assert bench.read(pull).change.is_draft
    bench.site.set_draft(pull, False)
    bench.later(bench.site.close, pull, is_merged)
    change = bench.read(pull).change
    assert (change.is_draft, change.is_merged, change.closed_at) == (False, is_merged, START + 600)


def test_deleted_accounts_are_nobody_and_pending_reviews_are_not_reviews(bench):
    pull = bench.open_pull()
    bench.site.review(pull, "dev-2").user = None
    bench.site.comment(pull, "dev-2", "Gone").user = None
    bench.site.review(pull, "dev-3", "PENDING")
    pull.user = None
    read = bench.read(pull)
    assert (read.change.people, [note.author for note in read.notes]) == ([], [None])


def test_bots_are_known_by_the_forges_flag_and_their_talk_is_left_out(bench):
    bench.site.state.user("approver").is_bot = True
    pull = bench.open_pull()
    for login in ("approver", "abbot"):
        bench.site.review(pull, login)
        bench.site.comment(pull, login, "Fine")
    change = bench.read(pull).change
    assert [review.user.is_bot for review in change.reviews] == [True, False]
    assert [comment.user.login for comment in change.comments] == ["abbot"]


def test_a_dismissed_approval_is_still_a_review(bench):
    pull = bench.open_pull()
    bench.site.review(pull, "dev-2", "DISMISSED")
    assert bench.read(pull).change.reviews == (Review(bench.person("dev-2"), START, "dismissed"),)


def test_long_lists_are_paged(bench):
    pull = bench.open_pull(files=[f"src/{number}.py" for number in range(450)])
    for number in range(129):
        bench.site.comment(pull, "dev-2", f"Remark {number}")
    ours = bench.forge.post_comment(bench.read(pull), "Ours")
    read = bench.read(pull)
    assert (len(read.change.files), read.is_partial) == (450, False)
    assert [(place, note.id) for place, note in enumerate(read.notes, 1) if note.is_ours] == [(130, ours)]


def test_a_list_of_files_that_the_forge_cut_is_partial(bench):
    assert bench.read(bench.open_pull(files=[f"src/{number}.py" for number in range(3_100)])).is_partial


def test_what_is_gone_is_refused(bench):
    pull = bench.open_pull()
    bench.read(pull)
    for vanish in (lambda: None, lambda: bench.site.remove_repo(bench.home)):
        vanish()
        with pytest.raises(Refused) as refusal:
            bench.forge.pull_request(bench.repo, 404)
        assert refusal.value.status == 404
    assert bench.forge.repository(bench.repo) is None and bench.host.tenant_of(bench.repo) is None


def test_history_gives_what_pull_request_does_newest_first_and_resumes_after_a_restart(bench):
    pulls = [busy_pull(bench, number) for number in (2, 4)]
    bench.site.close(pulls[0], is_merged=True)
    epic = bench.site.open_issue(bench.home, 1, "dev-3", "Speed", "")
    bench.site.set_parent(bench.home.issues[3], epic)
    for number in range(10, 120):
        bench.now += 60 * (number % 13 == 0 or number > 110)
        bench.open_pull(number)

    pages = [bench.forge.history(bench.repo, None)]
    while pages[-1].cursor:
        pages.append(
            connect(load_settings())[bench.kind].forge(bench.tenant).history(bench.repo, pages[-1].cursor)
        )
    changes = [change for page in pages for change in page.changes]

    assert [change.number for change in changes] == [*range(119, 9, -1), 4, 2]
    assert len(pages) > 1 and pages[0].total == 112
    gaps = {gap.number: gap for page in pages for gap in page.gaps}
    if gaps:
        changes[-2:] = bench.forge.filled(bench.repo, [(each, gaps[each.number]) for each in changes[-2:]])
    live = [bench.read(pull).change for pull in reversed(pulls)]
    # GitHub's history has neither patches nor the old paths that come with them.
    without_diffs = [
        replace(each, diff="", renames=(), files=set(each.files) - {"old.py"}) for each in changes[-2:] + live
    ]
    assert without_diffs[:2] == without_diffs[2:]
    linked = {item for page in pages for item in page.work_items}
    assert linked == {*bench.forge.work_items("example/shop#3"), *bench.forge.work_items("example/shop#5")}
    assert len(linked) == 3


def test_an_empty_repository_has_one_empty_page(bench):
    page = bench.forge.history(bench.repo, None)
    assert (page.changes, page.cursor, page.total) == ((), None, 0)


def test_a_read_only_token_gives_the_same_history(bench):
    busy_pull(bench)
    archive = bench.archive()
    assert archive.repository(Repo("Example/Shop", HOST)).repo == bench.repo
    assert archive.history(bench.repo, None) == bench.forge.history(bench.repo, None)


def test_touched_since_finds_pull_requests_and_issues(bench):
    old, _ = bench.open_pull(1), bench.open_pull(2)
    bench.later(bench.site.comment, old, "dev-2", "Still wanted")
    bench.later(bench.site.open_issue, bench.home, 3, "dev-2", "Slow", "")
    assert set(bench.forge.updated_since(bench.repo, START + 600)) == {
        RecentUpdate(1, True, START, START + 600),
        RecentUpdate(3, False, START + 1_200, START + 1_200),
    }


def test_work_items_come_with_their_ancestors(bench):
    plans = bench.site.add_repo("example/plans", [])
    task = bench.site.open_issue(bench.home, 1, "dev-3", "Task", "Do it")
    story, epic = (
        bench.site.open_issue(plans, n, "dev-3", title, "") for n, title in ((2, "Story"), (3, "Epic"))
    )
    bench.site.set_parent(task, story)
    bench.site.set_parent(story, epic)
    author = bench.written_by("dev-3")
    assert bench.forge.work_items("example/shop#1") == [
        WorkItem("example/shop#1", "Task", "Do it", "example/plans#2", START, START, participants=author),
        WorkItem("example/plans#2", "Story", "", "example/plans#3", START, START, participants=author),
        WorkItem("example/plans#3", "Epic", "", None, START, START, participants=author),
    ]


def test_an_assignee_is_known_from_the_assignment_also_where_the_issue_is_anothers_parent(bench):
    story, task = (bench.site.open_issue(bench.home, number, "dev-3", "Slow", "") for number in (1, 2))
    bench.site.set_parent(task, story)
    for login in ("dev-3", "dev-2"):
        bench.later(bench.site.assign, story, login)
    items = {item.key: item for item in bench.forge.work_items("example/shop#1", "example/shop#2")}
    author, assignee = items["example/shop#1"].participants
    assert ((author,), assignee.user) == (bench.written_by("dev-3"), bench.person("dev-2"))
    assert bench.now - 60 <= assignee.at <= bench.now


def test_an_issue_with_no_parent_costs_one_request(bench):
    bench.site.open_issue(bench.home, 7, "dev-2", "Slow", "")
    bench.read(bench.open_pull())
    bench.requests.clear()
    assert [item.title for item in bench.forge.work_items("example/shop#7")] == ["Slow"]
    assert len(bench.requests) == 1


def test_another_tenants_private_issues_are_out_of_sight(bench):
    bench.site.open_issue(bench.site.add_repo("rival/plans", []), 1, "dev-9", "Secret", "")
    assert bench.forge.work_items("rival/plans#1") == bench.forge.work_items("example/none#1") == []


def test_the_first_file_that_exists_is_read_as_it_was_saved(bench):
    content = "\ufeffcount: 2\r\n".encode()
    bench.site.commit(bench.home, "docs/My Rules", content)
    bench.site.commit(bench.home, "last", "never")
    bench.home.files["release/1.0"] = {"first": b"old"}
    paths = ["first", "docs/My Rules", "last"]
    assert bench.forge.read_file(bench.repo, paths) == ("docs/My Rules", content)
    assert bench.forge.read_file(bench.repo, paths, "release/1.0") == ("first", b"old")
    assert bench.forge.read_file(bench.repo, ["first"]) is None


def test_accounts_have_their_access_and_follow_the_id(bench):
    site, two = bench.site, bench.person("dev-2")
    bench.home.readers.add(site.state.user("reader"))
    site.state.user("outsider")
    site.rename_user("dev-2", "renamed")
    site.state.user("dev-2")

    def account(person):
        return bench.forge.accounts(bench.repo, [person])[0]

    assert (account(two).person, account(two).access) == (replace(two, login="renamed"), Access.WRITE)
    assert account(two).profile_url.endswith("/renamed") and account(two).is_active
    assert (account(Person("READER")).person, account(Person("READER")).access) == (
        bench.person("reader"),
        Access.READ,
    )
    assert account(Person("outsider")).access is Access.NONE
    for absent in (Person("nobody"), Person("dev-1", "git"), Person("dev-1", HOST, 999_999)):
        assert account(absent) is None


def test_a_blocked_account_cannot_be_named(bench):
    bench.site.state.user("dev-2").is_blocked = True
    account = bench.forge.accounts(bench.repo, [bench.person("dev-2")])[0]
    assert account is None or not account.is_active


def test_busy_people_are_found(bench):
    bench.site.state.user("dev-2").is_busy = True
    assert bench.forge.busy([bench.person("dev-1"), bench.person("dev-2")]) == {bench.person("dev-2").key}


def test_owners_stand_for_their_members(bench):
    bench.site.add_team(bench.home.owner, "auth", ["dev-2", "dev-3"])
    assert set(bench.forge.members(bench.repo, "@Example/Auth")) == set(map(bench.person, ["dev-2", "dev-3"]))
    assert bench.forge.members(bench.repo, "@DEV-1") == [bench.person("dev-1")]
    for unknown in ("@nobody", "nobody@example.com"):
        assert bench.forge.members(bench.repo, unknown) == []
    with pytest.raises(TeamHidden):
        bench.forge.members(bench.repo, "@example/none")


def test_comments_are_posted_edited_and_reacted_to(bench):
    pull = bench.open_pull()
    theirs = bench.site.comment(pull, "dev-2", "/suggest-reviewers")
    ours = bench.forge.post_comment(bench.read(pull), "First")
    bench.forge.edit_comment(bench.read(pull), ours, "Second")
    for is_understood in (True, True, False):
        bench.forge.react(bench.read(pull), Note(theirs.id, "", is_ours=False), is_understood)

    notes = [(note.id, note.body, note.is_ours, note.is_edited) for note in bench.read(pull).notes]
    assert notes == [(theirs.id, "/suggest-reviewers", False, False), (ours, "Second", True, True)]
    assert theirs.reactions == [(bench.site.state.bot, "+1"), (bench.site.state.bot, "confused")]


def test_requests_keep_the_present_reviewers_and_skip_those_without_access(bench):
    pull = bench.open_pull()
    read = bench.read(pull)
    bench.site.request_review(pull, "dev-1", "dev-2")
    added = bench.forge.request_reviewers(read, [bench.person("dev-3"), bench.person("outsider")])
    assert added == [bench.person("dev-3")]
    assert bench.read(pull).requested == (bench.person("dev-2"), bench.person("dev-3"))


def test_a_removed_reviewer_is_withdrawn_until_asked_again(bench):
    pull = bench.open_pull()
    for login in ("dev-2", "dev-3"):
        bench.site.request_review(pull, "dev-1", login)
        bench.site.request_review(pull, "dev-1", login, is_removal=True)
    bench.site.request_review(pull, "dev-1", "dev-3")
    read = bench.read(pull)
    assert (read.requested, read.withdrawn) == ((bench.person("dev-3"),), (bench.person("dev-2"),))


def test_a_removal_leaves_the_others_and_each_request_says_who_and_when(bench):
    pull, two, three = bench.open_pull(), bench.person("dev-2"), bench.person("dev-3")
    bench.later(bench.site.request_review, pull, "dev-1", "dev-2")
    bench.later(bench.site.request_review, pull, "dev-4", "dev-3")
    before = bench.read(pull)
    bench.later(bench.site.push, pull, pull.files)
    for _ in range(2):
        bench.forge.remove_reviewers(before, [two])
    read = bench.read(pull)
    assert (read.requested, read.withdrawn) == ((three,), (two,))
    assert read.change.requests == (
        Request(two, START + 600, bench.person("dev-1"), bench.now, the_bot(bench)),
        Request(three, START + 1_200, bench.person("dev-4")),
    )
    assert before.change.head_commit not in ("", read.change.head_commit)
    bench.forge.remove_reviewers(read, [three])
    assert bench.read(pull).requested == ()


def test_requests_declines_and_the_bots_own_requests_are_the_same_live_and_imported(bench):
    site, pull = bench.site, bench.open_pull()
    one, two, three = (bench.person(f"dev-{number}") for number in (1, 2, 3))
    bench.later(site.request_review, pull, "dev-1", "dev-2")
    bench.later(site.request_review, pull, "dev-2", "dev-2", True)
    bench.later(bench.forge.request_reviewers, bench.read(pull), [three])
    bench.later(site.review, pull, "dev-3")
    bench.later(site.request_review, pull, "dev-1", "dev-2")
    for change in live_and_imported(bench, pull):
        assert change.requests == (
            Request(two, START + 600, one, START + 1_200, two),
            Request(three, START + 1_800, the_bot(bench)),
            Request(two, START + 3_000, one),
        )


@pytest.mark.parametrize(("began_as_draft", "ready_at"), [(True, START + 600), (False, None)])
def test_only_one_that_began_as_a_draft_has_a_ready_time(bench, began_as_draft, ready_at):
    pull = bench.open_pull(is_draft=began_as_draft)
    for _ in range(4):
        bench.later(bench.site.set_draft, pull, not pull.is_draft)
    assert [change.ready_at for change in live_and_imported(bench, pull)] == [ready_at] * 2


def test_lines_changed_cover_every_file_and_are_unknown_without_a_diff(bench):
    pull = bench.open_pull(files=[f"{number}.py" for number in range(120)])
    pull.patches["119.py"] = "@@ -1,2 +1 @@\n-a\n-b\n+c"
    assert [(each.additions, each.deletions) for each in live_and_imported(bench, pull)] == [(120, 2)] * 2
    lost = bench.open_pull(2)
    lost.is_diff_ready = False
    assert [(each.additions, each.deletions) for each in live_and_imported(bench, lost)] == [(None, None)] * 2


def test_labels_are_listed_created_and_added_beside_the_others(bench):
    site, pull = bench.site, bench.open_pull()
    site.create_label(bench.home, "bug", "It is broken")
    site.create_label(bench.home, "old").archived_at = START
    assert bench.forge.create_label(bench.repo, Term("needs care", "By the bot"))
    assert not bench.forge.create_label(bench.repo, Term("old", ""))
    assert list(bench.forge.repo_labels(bench.repo).values()) == [
        Term("bug", "It is broken"),
        Term("needs care", "By the bot"),
    ]

    read = bench.read(pull)
    site.label(pull, "dev-2", "theirs")
    bench.forge.add_labels(read, ["bug", "needs care"])
    labels = [(label.name, label.user.is_bot) for label in bench.read(pull).change.labels]
    assert labels == [("theirs", False), ("bug", True), ("needs care", True)]

    site.label(pull, "dev-2", "area/50% #1?")
    for name in ("bug", "area/50% #1?", "bug"):
        bench.forge.remove_label(read, name)
    assert [label.name for label in pull.labels] == ["theirs", "needs care"]
