import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from coralbot.importers.git import messages
from coralbot.importers.git.clone import GitCommit

ADDRESS = "dev-2@example.com"


def commit(message, parents=("a",)):
    subject, _, body = message.partition("\n")
    return GitCommit("c", parents, ("dev-1", "dev-1@example.com"), 0, 0, subject, body)


@pytest.mark.parametrize(
    ("trailer", "contacts"),
    [
        (f"REVIEWED-BY: Dev Two <{ADDRESS}>", [("Dev Two", ADDRESS)]),
        (f'  approved-by:"Two, Dev" <{ADDRESS}> # the docs', [("Two, Dev", ADDRESS)]),
        (f"Reviewed-by: Dev Two\n <{ADDRESS}>", [("Dev Two", ADDRESS)]),
        (f"Reviewed-by: <{ADDRESS}>, dev-3 <3@example.com>", [("", ADDRESS), ("dev-3", "3@example.com")]),
        (f"Reviewed-by: Dev Two ({ADDRESS})", [("Dev Two", ADDRESS)]),
        ("Reviewed By: dev-2, dev-3 and dev-4", [("dev-2", ""), ("dev-3", ""), ("dev-4", "")]),
        ("Reviewed-by: Dev Two (@dev-2)", [("dev-2", "")]),
        ("Reviewed By: #core_team, dev-2!, O12 Core Owners, #web", [("dev-2", "")]),
        ("Reviewed-by: @acme/core @dev-2", [("dev-2", "")]),
        ("Reviewed-by:", []),
        ("Reviewed-by: nobody", []),
        (f"Signed-off-by: Dev Two <{ADDRESS}>", []),
    ],
)
def test_trailers_are_read_in_any_paragraph_and_leave_the_text(trailer, contacts):
    found = commit(f"Title\n\nWhy.\n\n{trailer}\n\nMore.")
    assert messages.reviewers(found) == contacts
    assert messages.title_and_body(found) == ("Title", "Why.\n\nMore.")


@pytest.mark.parametrize(
    ("message", "names", "title"),
    [
        ("Auto merge of #12 - dev-1:cache, r=dev-2,dev-3\n\nCache", ["dev-2", "dev-3"], "Cache"),
        ("Merge #12\n\n12: Cache r=dev-2 a=dev-1\n\nWhy.", ["dev-2"], "Cache"),
        ("Bug 7 - Cache r=dev-2,#core,web-reviewers a=dev-4 DONTBUILD", ["dev-2"], "Bug 7 - Cache DONTBUILD"),
        ("Cache. r=dev-2, r=dev-3.", ["dev-2", "dev-3"], "Cache"),
        ("Cache; r=dev-2, dev-3 (#12)", ["dev-2", "dev-3"], "Cache"),
        ("Cache, r=me", [], "Cache"),
        ("Draw with r=radius", [], "Draw with r=radius"),
        ("Hash with n=2, r=8", [], "Hash with n=2, r=8"),
    ],
)
def test_reviewers_after_r_are_read_and_leave_the_text(message, names, title):
    found = commit(message)
    assert messages.reviewers(found) == [(name, "") for name in names]
    assert messages.title_and_body(found)[0] == title
    assert "dev-2" not in messages.title_and_body(found)[1]


def test_prose_that_resembles_a_trailer_stays():
    body = "Non-goal: speed.\n\nNote: it was reviewed by reading."
    assert messages.prose(f"{body}\n\nAuto-Submit: dev-2 <{ADDRESS}>\nTryBot-Result: ok") == body


@pytest.mark.parametrize(
    "message",
    [
        "Merge pull request #12 from acme/cache\n\nCache tokens\n\nWhy.",
        "Merge branch 'main' into 'main'\n\nCache tokens\n\nWhy.\n\nSee merge request acme/api!12",
        "Merge pull request 'Cache tokens' (#12) from cache into main\n\nWhy.",
        "Merged in cache (pull request #12)\n\nCache tokens\n\nWhy.\n\nApproved-by: dev-2",
        "Merged PR 12: Cache tokens\n\nWhy.",
        "Merge acme/api#12: Cache tokens\n\nWhy.",
        "Cache tokens (#12)\n\nWhy.",
        "Cache tokens\n\nWhy.\n\nPR-URL: https://forge.example/acme/api/pull/12",
    ],
)
def test_each_forges_wording_gives_the_pull_request(message):
    merge = commit(message, parents=("a", "b"))
    assert messages.pull_request_number(merge) == 12
    assert messages.title_and_body(merge) == ("Cache tokens", "Why.")
    assert not messages.merges_main_line(merge)


@pytest.mark.parametrize(
    ("subject", "expected"),
    [
        ("Merge branch 'main' into cache", True),
        ("Merge remote-tracking branch 'upstream/master'", True),
        ("Merge branch 'master' of forge.example:acme/api", True),
        ("Merge branch 'stable' of forge.example:acme/api into stable", True),
        ("Merge remote-tracking branch 'origin/stable' into stable", True),
        ("Merge branch 'cache'", False),
        ("Merge branch 'fix/main' into 'main'", False),
    ],
)
def test_merges_of_the_main_line(subject, expected):
    assert messages.merges_main_line(commit(subject, parents=("a", "b"))) is expected


@pytest.mark.parametrize(
    ("message", "keys"),
    [
        ("Title\n\nFixes #7, #8 and acme/web#9.", ["acme/api#7", "acme/api#8", "acme/web#9"]),
        ("Title\n\nCloses https://forge.example/acme/team/web/-/issues/4", ["acme/team/web#4"]),
        ("[API-3] Title\n\nTask-number: API-4\nBUG=b:55", ["API-3", "API-4", "b:55"]),
        ("Fix UTF-8 (#12)\n\nThe prefix #3, and a fix #12ab34.", []),
    ],
)
def test_work_items(message, keys):
    assert messages.work_item_keys(commit(message), "acme/api") == keys


PIECES = [
    "Reviewed-by:",
    "approved by :",
    "\n",
    "\n\n",
    " ",
    "<",
    ">",
    "@",
    "a",
    ",",
    ADDRESS,
    "Fixes ",
    "#7",
]


@settings(max_examples=200)
@given(st.lists(st.sampled_from(PIECES), max_size=12).map("".join))
def test_any_message_gives_contacts_that_fit_one_line_and_prose_without_its_reviewers(text):
    found = commit(f"Title\n\n{text}\nReviewed-by: dev-9 <dev-9@example.com>")
    *others, last = messages.reviewers(found)
    assert last == ("dev-9", "dev-9@example.com")
    assert all((name or email) and not set(email) & set("<>\n") for name, email in others)
    title, body = messages.title_and_body(found)
    assert title == "Title" and "dev-9" not in body
