"""Citations, mentions, review requests and base branches."""

from dataclasses import replace

import pytest

from coralbot.domain import Person, Repo, Request, Review, WorkItem
from coralbot.domain.relations import Relation, requests_and_declines
from coralbot.storage.graph.neighbourhoods import find_query
from coralbot.storage.graph.related import MAX_CITED, MAX_MENTIONED, find_referenced, mentioned_people
from tests.changes import change, day, graph_of

BOT, ASKED = Person("helper[bot]", is_bot=True), Person("dev-2")
HISTORY = [
    *(change(n, author="dev-3", title=f"Add part {n}") for n in range(1, 21)),
    change(21, author=BOT),
    change(22, base_branch="main", head_branch="feature"),
    change(23, repo=Repo("acme/web")),
    change(30),
    change(40),
]


@pytest.mark.parametrize(
    ("fields", "numbers"),
    [
        ({"title": "Finish #3", "body": "After !4 (and #3), and Acme/API#5."}, [3, 4, 5]),
        ({"body": "https://github.com/acme/api/pull/3/files"}, [3]),
        ({"body": "https://gitlab.com/acme/api/-/merge_requests/3"}, [3]),
        ({"body": "https://review.example.com/c/acme/api/+/3"}, [3]),
        ({"body": "acme/web#3, https://github.com/acme/web/pull/4 and #23"}, []),
        ({"body": "not-acme/api#3 and https://github.com/megacme/api/pull/4"}, []),
        ({"body": "The colour #3fa, page#4 and #12345678901234567890"}, []),
        ({"body": "Closes #3, after !4", "work_items": (WorkItem("acme/api#3"),)}, [4]),
        ({"body": "Closes #3, after !3", "work_items": (WorkItem("acme/api#3"),)}, [3]),
        ({"body": "It&#3;s fixed in <a>#4</a>"}, []),
        ({"body": "A bot's #21, this #30, the later #40 and the unknown #99"}, []),
        ({"title": 'Revert "Add part 7"'}, [7]),
        ({"base_branch": "feature", "body": "#3"}, [22, 3]),
        ({"body": " ".join(f"#{n}" for n in range(1, 21))}, list(range(1, MAX_CITED + 1))),
    ],
)
def test_a_change_refers_to_earlier_changes_of_its_own_repository(fields, numbers):
    assert find_referenced(graph_of(HISTORY), change(30, **fields), day(31)) == numbers


@pytest.mark.parametrize(
    ("body", "logins"),
    [
        ("@dev-2, please. cc (@Dev_3) and @dev.4.", ["dev-2", "Dev_3", "dev.4"]),
        ("dev-2@example.com, `@property`, node_modules/@types and a lone @", []),
        ("@dev-2 " * 50, ["dev-2"] * MAX_MENTIONED),
    ],
    ids=["mentions", "none", "many"],
)
def test_mentions_are_logins_on_the_changes_own_host(body, logins):
    new = change(1, repo=Repo("acme/api", "gitlab.com", 1), body=body)
    assert mentioned_people(new) == [Person(login, "gitlab.com") for login in logins]


def test_a_mention_finds_the_account_with_that_login():
    repo, account = Repo("acme/api", "github.com", 1), Person("Dev-2", "github.com", 2)
    graph = graph_of([change(1, repo=repo, reviewers=[account])])
    query = find_query(graph, change(2, repo=repo, body="cc @dev-2"), day(2))
    assert query.mentioned == [graph.nodes.find_identity(account)]


REQUESTED, DECLINED = (Relation.REQUESTS, ASKED, day(2)), (Relation.DECLINED_BY, ASKED, day(4))
REMOVED = Request(ASKED, day(2), None, day(4), ASKED)


@pytest.mark.parametrize(
    ("asking", "fields", "acts"),
    [
        (Request(ASKED, day(2)), {}, [REQUESTED]),
        (Request(ASKED, day(0)), {}, [(Relation.REQUESTS, ASKED, day(1))]),
        (REMOVED, {}, [REQUESTED, DECLINED]),
        (REMOVED, {"reviews": (Review(ASKED, day(3)),)}, [REQUESTED]),
        (REMOVED, {"reviews": (Review(ASKED, day(5)),)}, [REQUESTED, DECLINED]),
        (replace(REMOVED, by=BOT), {}, [DECLINED]),
        (replace(REMOVED, removed_by=BOT), {}, [REQUESTED]),
        (replace(REMOVED, user=BOT), {}, []),
        (REMOVED, {"author": ASKED}, []),
        (REMOVED, {"author": BOT}, []),
    ],
    ids=[
        "asked",
        "dated before the opening",
        "declined",
        "removed after a review",
        "reviewed after declining",
        "asked by a bot",
        "removed by a bot",
        "of a bot",
        "of the author",
        "on a bot's change",
    ],
)
def test_only_peoples_requests_and_declines_count(asking, fields, acts):
    assert requests_and_declines(change(1, requests=(asking,), **fields)) == acts


def test_a_branch_belongs_to_its_repository_and_goes_with_its_last_change():
    web = change(2, repo=Repo("acme/web"), base_branch="main")
    graph = graph_of([change(1, base_branch="release"), change(3, base_branch="main"), web])
    graph.put_changes([change(1, base_branch="main")])
    branches = {each[1:] for each in graph.describe() if each[0] == "BRANCH"}
    assert branches == {("@acme/api", "main"), ("@acme/web", "main")}
