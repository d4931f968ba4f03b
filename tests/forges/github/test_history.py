import gzip
import time
from dataclasses import replace

import flask
import graphql
import pytest

from coralbot.domain import Repo
from coralbot.forges.errors import ForgeError, QuotaReserved, RateLimited, Refused
from coralbot.forges.github import history, queries
from coralbot.sandbox.github.graphql_api import default_schema, points, schema_text


def pages(archive, repo, cursor=None):
    found = [archive.history(repo, cursor)]
    while found[-1].cursor:
        found.append(archive.history(repo, found[-1].cursor))
    return found


def numbers(found):
    return [change.number for page in found for change in page.changes]


def open_many(rig, count):
    rig.github.sends_webhooks = False
    return [rig.open_pull(number) for number in range(1, count + 1)]


def size_asked(request):
    return request.json["variables"].get("size", 0) if "graphql" in request.path else 0


def sizes_asked(rig):
    queries_sent = (seen.body["variables"] for seen in rig.exchanges if seen.path == "/api/graphql")
    return [variables["size"] for variables in queries_sent if "size" in variables]


@pytest.fixture(scope="module")
def githubs_schema(shared):
    with gzip.open(shared / "forges/github/schema.graphql.gz", "rt") as file:
        return graphql.build_schema(file.read(), assume_valid=True)


def test_every_query_is_valid_on_github(githubs_schema):
    fixed = [
        text
        for text in vars(queries).values()
        if isinstance(text, str) and text.startswith(("query", "mutation"))
    ]
    built = [
        *queries.NEXT_PAGE.values(),
        queries.statuses(2),
        queries.last_updates(2),
        queries.commits_and_issues(True),
        queries.issues(2, True),
        queries.issues(1, False),
    ]
    assert len(fixed) == 9
    assert [graphql.validate(githubs_schema, graphql.parse(query)) for query in fixed + built] == [[]] * 21
    assert graphql.validate(githubs_schema, graphql.parse(queries.PULLS.replace("isDraft", "isWip")))


def test_the_sandboxs_schema_is_a_part_of_githubs(githubs_schema):
    assert graphql.find_breaking_changes(default_schema(), githubs_schema) == []
    for name, ours in default_schema().type_map.items():
        for field, definition in getattr(ours, "fields", {}).items():
            assert str(definition.type) == str(githubs_schema.type_map[name].fields[field].type)


def test_the_sandbox_charges_by_githubs_formula():
    # 1 + 100 + 100 * 50 fetches.
    query = "{ a(first: 100) { nodes { b(first: 50) { nodes { c(first: 60) { id } } } } } }"
    assert points(graphql.parse(query), {}) == 51
    assert points(graphql.parse("{ user { login } }"), {}) == 1
    with pytest.raises(graphql.GraphQLError, match="500,000"):
        points(graphql.parse(query.replace("50", "100")), {})


def test_history_gives_the_same_changes_as_the_live_path(rig):
    github, shop = rig.github, rig.shop
    issue, by_hand = (github.open_issue(shop, number, "dev-3", "Slow", "") for number in (1, 2))
    merged, draft = (
        rig.open_pull(3, "Fixes #1, fixes #99", ["a.py", "b.py"]),
        rig.open_pull(4, author="up[bot]"),
    )
    merged.renamed_from["b.py"], merged.patches["a.py"] = "old.py", "@@ -0,0 +1 @@\n+a"
    for linked in (by_hand, issue):
        github.link_by_hand(merged, linked)
    for login, state in [("dev-2", "CHANGES_REQUESTED"), ("lint[bot]", "COMMENTED"), ("dev-3", "PENDING")]:
        github.review(merged, login, state)
        github.comment(merged, login, "Hm")
        github.comment_inline(merged, login, "Why?")
        github.label(merged, login, state)
    github.review(merged, "dev-4").user = None
    github.review(merged, "imported").user.is_mannequin = True
    github.unlabel(merged, "dev-5", "PENDING")
    github.close(merged, is_merged=True)
    github.set_draft(draft, True)
    github.close(draft, is_merged=False)

    live = tuple(replace(rig.read(pull).change, diff="") for pull in (draft, merged))
    assert rig.forge.history(rig.repo, None).changes == rig.archive.history(rig.repo, None).changes == live
    assert (live[0].author.login, live[1].renames) == ("up[bot]", (("old.py", "b.py"),))
    assert [item.key[12:] for item in live[1].work_items] == ["#1", "#99", "#2"]


@pytest.mark.parametrize("is_hidden", [False, True])
def test_a_request_to_a_team_is_left_out_whether_or_not_the_token_may_see_the_team(rig, is_hidden):
    pull = rig.open_pull()
    for login in ("dev-2", "dev-3"):
        rig.github.request_review(pull, "dev-1", login)

    def with_a_team(request):
        if not size_asked(request):
            return None
        reply = rig.github.graphql.run_query()
        (node,) = reply["data"]["repository"]["pullRequests"]["nodes"]
        node["events"]["nodes"][0]["requested_reviewer"] = None if is_hidden else {}
        path = ["repository", "pullRequests", "nodes", 0, "events", "nodes", 0, "requested_reviewer"]
        return reply | ({"errors": [{"type": "FORBIDDEN", "path": path}]} if is_hidden else {})

    rig.intercept = with_a_team
    (change,) = rig.forge.history(rig.repo, None).changes
    assert [request.user.login for request in change.requests] == ["dev-3"]


def test_without_graphql_the_live_path_goes_without_links_made_by_hand(rig):
    pull = rig.open_pull(body="Fixes #7")
    rig.github.link_by_hand(pull, rig.github.open_issue(rig.shop, 2, "dev-1", "Slow", ""))
    rig.intercept = lambda request: ("", 404) if "graphql" in request.path else None
    assert [item.key for item in rig.read(pull).change.work_items] == ["example/shop#7"]


def test_lists_that_overflow_are_paged(rig):
    (pull,) = open_many(rig, 1)
    pull.files = [f"{number}.py" for number in range(250)]
    for number in range(130):
        rig.github.review(pull, f"dev-{number}")
        rig.github.comment(pull, f"dev-{number}", "Hm")
        rig.github.comment_inline(pull, f"dev-{number}", "Why?")
        rig.github.label(pull, "dev-2", f"label-{number}")
    (change,) = rig.forge.history(rig.repo, None).changes
    assert change == rig.read(pull).change
    assert [len(each) for each in (change.files, change.reviews, change.comments)] == [250, 130, 260]


def test_history_is_newest_first_and_resumes_in_another_client_after_newer_ones_arrive(rig):
    open_many(rig, 70)
    first = rig.forge.history(rig.repo, None)
    rig.open_pull(71)
    assert first.total == 70
    assert numbers([first, *pages(rig.archive, rig.repo, first.cursor)]) == list(range(70, 0, -1))


def test_linked_issues_come_with_their_ancestors_and_unseen_ones_cost_nothing(rig):
    github = rig.github
    plans, secret = github.add_repo("example/plans", []), github.add_repo("other/secret", [])
    task, epic, hidden = (
        github.open_issue(repo, 1, "dev-1", "Slow", "Very") for repo in (rig.shop, plans, secret)
    )
    github.set_parent(task, epic)
    github.set_parent(epic, hidden)
    pull = rig.open_pull(2, "Fixes #1, fixes #2, fixes #9999999999, fixes other/secret#1")
    github.link_by_hand(pull, hidden)
    items = rig.forge.history(rig.repo, None).work_items
    assert [(item.key, item.parent) for item in items] == [
        ("example/shop#1", "example/plans#1"),
        ("example/plans#1", None),
    ]
    assert sum(seen.path == "/api/graphql" for seen in rig.exchanges) == 2
    assert list(items) == rig.forge.work_items("example/shop#1")


def test_a_server_from_before_sub_issues_gives_issues_without_parents(rig):
    rig.github.graphql.schema = graphql.build_schema(schema_text().replace("  parent: Issue\n", ""))
    rig.github.open_issue(rig.shop, 1, "dev-1", "Slow", "")
    rig.open_pull(2, "Fixes #1")
    assert [item.title for item in rig.forge.history(rig.repo, None).work_items] == ["Slow"]


@pytest.mark.parametrize(
    "failure", [("", 502), ("", 504), {"data": {"repository": None}, "errors": [{"message": "Too much"}]}]
)
def test_the_page_shrinks_until_github_can_answer(rig, failure):
    open_many(rig, 80)
    rig.intercept = lambda request: failure if size_asked(request) > 15 else None
    assert numbers(pages(rig.forge, rig.repo)) == list(range(80, 0, -1))
    assert sizes_asked(rig) == [25] + [12] * 7


def test_the_page_grows_at_once_at_first_and_only_after_a_while_once_it_has_failed(rig, monkeypatch):
    monkeypatch.setattr(history, "PAGES_BEFORE_GROWING", 2)
    open_many(rig, 130)
    failures = iter([None, ("", 504)])
    rig.intercept = lambda request: next(failures, None) if size_asked(request) else None
    pages(rig.forge, rig.repo)
    assert sizes_asked(rig) == [25, 50, 25, 25, 25, 50]


@pytest.mark.parametrize("status", [422, 500, 503])
def test_a_rename_whose_diff_fails_keeps_its_new_path(rig, status):
    open_many(rig, 3)[1].renamed_from["src/a.py"] = "old.py"
    rig.intercept = lambda request: ({"message": "No"}, status) if "files" in request.path else None
    assert [change.files for change in rig.forge.history(rig.repo, None).changes] == [("src/a.py",)] * 3


@pytest.mark.parametrize("status", [406, 422, 500, 503])
def test_a_pull_request_that_neither_api_gives_is_skipped_but_not_in_an_outage(rig, caplog, status):
    open_many(rig, 3)[1].files = ["huge.bin"]
    rig.tamper = lambda reply: b"huge.bin" in reply.data and ("", 504)
    rig.intercept = lambda request: ({"message": "No"}, status) if request.path.endswith("pulls/2") else None
    assert numbers(pages(rig.forge, rig.repo)) == [3, 1]
    assert "example/shop#2 is left out" in caplog.text
    rig.intercept = lambda request: ({"message": "Down"}, 503) if "/repos/" in request.path else None
    with pytest.raises(ForgeError, match="Down"):
        pages(rig.forge, rig.repo)


@pytest.mark.parametrize(
    ("reply", "wait"),
    [
        (({"errors": [{"message": "Slow down"}]}, 200, {"Retry-After": "90"}), 90),
        (({"errors": [{"message": "You have exceeded a secondary rate limit"}]}, 200), 60),
        (({"message": "You have exceeded a secondary rate limit"}, 200), 60),
        (({"message": "Busy"}, 503, {"Retry-After": "90"}), 90),
    ],
)
def test_a_secondary_limit_is_obeyed_at_once(rig, reply, wait):
    rig.intercept = lambda request: reply if size_asked(request) else None
    with pytest.raises(RateLimited) as limited:
        rig.forge.history(rig.repo, None)
    assert (limited.value.seconds, len(sizes_asked(rig))) == (wait, 1)


def test_a_pull_request_too_heavy_for_graphql_is_read_by_rest(rig):
    open_many(rig, 5)[2].files = ["huge.bin"]
    rig.tamper = lambda reply: b"huge.bin" in reply.data and b'"repository"' in reply.data and ("", 502)
    found = pages(rig.forge, rig.repo)
    assert numbers(found) == [5, 4, 3, 2, 1]
    assert [change.files for page in found for change in page.changes][2] == ("huge.bin",)


def test_an_outage_is_an_error_and_never_an_empty_history(rig):
    open_many(rig, 1)
    rig.intercept = lambda request: {"errors": [{"message": "Down"}]} if size_asked(request) else None
    with pytest.raises(ForgeError, match="Down"):
        rig.forge.history(rig.repo, None)


def test_history_follows_the_id_and_refuses_what_is_gone(rig):
    open_many(rig, 1)
    rig.github.move_repo(rig.shop, "example/store")
    rig.github.add_repo("example/shop", [])
    assert rig.forge.history(rig.repo, None).changes[0].repo.name == "example/store"
    with pytest.raises(Refused) as refusal:
        rig.forge.history(Repo("example/none"), None)
    assert refusal.value.status == 404


def test_history_leaves_a_reserve_for_live_events_until_the_hour_is_up(rig):
    (pull,) = open_many(rig, 1)
    rig.github.state.user("dev-2").is_busy = True
    rig.github.access.quota(rig.shop.owner, "graphql").used = 3_999
    rig.forge.history(rig.repo, None)
    with pytest.raises(QuotaReserved) as reserved:
        rig.forge.history(rig.repo, None)
    assert 3_000 < reserved.value.seconds <= 3_601
    assert rig.read(pull) and rig.forge.busy([rig.person("dev-2")])
    rig.github.clock = lambda: time.time() + 3_601
    assert rig.forge.history(rig.repo, None).changes


def test_a_personal_token_spends_all_and_then_meets_the_limit_that_comes_with_status_200(rig):
    open_many(rig, 1)
    rig.github.access.quota(None, "graphql").used = 4_994
    assert all(rig.archive.history(rig.repo, None).changes for _ in range(2))
    with pytest.raises(RateLimited) as limited:
        rig.archive.history(rig.repo, None)
    assert (type(limited.value), rig.exchanges[-1].status) == (RateLimited, 200)
    assert limited.value.seconds > 3_000


def test_an_hours_quota_less_the_reserve_covers_twenty_thousand_pull_requests(rig):
    for pull in open_many(rig, 200):
        pull.body = f"Fixes #{pull.number + 1_000}"
        pull.files *= 1 if pull.number % 50 else 150
        for login in ("dev-2", "dev-3", "dev-4"):
            rig.github.review(pull, login)
            rig.github.comment_inline(pull, login, "Why?")
    assert len(numbers(pages(rig.forge, rig.repo))) == 200
    assert rig.github.access.quota(rig.shop.owner, "graphql").used * 100 <= 4_000


def test_one_request_finds_the_issues_and_pull_requests_touched_lately(rig):
    rig.github.clock = lambda: 1_000
    _, touched = open_many(rig, 2)
    rig.github.clock = lambda: 2_000
    rig.github.close(touched, is_merged=True)
    rig.github.open_issue(rig.shop, 3, "dev-1", "Slow", "")
    found = rig.forge.updated_since(rig.repo, 2_000)
    assert {(each.number, each.is_change, each.created_at) for each in found} == {
        (2, True, 1_000),
        (3, False, 2_000),
    }
    assert rig.cost(lambda: rig.forge.updated_since(rig.repo, 2_000)) == 1


def test_sweeping_a_quiet_repository_costs_no_quota_and_misses_nothing(rig):
    def updated_since(since):
        return [each.number for each in rig.forge.updated_since(rig.repo, since)]

    rig.github.clock = lambda: 1_000
    rig.open_pull(1)
    quota = rig.github.access.quota(rig.shop.owner, "core")
    assert [updated_since(since) for since in (900, 1_000, 1_100)] == [[1], [1], []]
    assert quota.used == 1
    rig.github.clock = lambda: 1_300
    rig.open_pull(2)
    assert [updated_since(since) for since in (1_200, 1_300)] == [[2], [2]]
    assert quota.used == 2
    assert updated_since(0) == [2, 1]


def test_a_long_sweep_is_paged_and_the_next_starts_afresh(rig):
    rig.github.clock = lambda: 1_000
    open_many(rig, 101)
    assert len(rig.forge.updated_since(rig.repo, 0)) == 101
    assert rig.forge.updated_since(rig.repo, 2_000) == rig.exchanges[-1].reply == []


def test_quota_headers_with_a_decimal_point_are_read(rig):
    figures = {"limit": "50.0", "remaining": "9.0", "reset": f"{int(time.time()) + 600}.0"}
    rig.github.access.describe_quota = lambda resource: figures
    assert rig.forge.repositories()
    with pytest.raises(QuotaReserved, match="last 9 "):
        rig.forge.keep_reserve(0.2)


def test_the_reserve_is_kept_only_when_asked_for_and_until_the_quota_renews(rig, monkeypatch):
    rig.github.access.hourly_limits["core"] = 10
    rig.forge.keep_reserve(0.2)
    for _ in range(8):
        rig.forge.repositories()
    rig.forge.keep_reserve(0.2)
    rig.forge.updated_since(rig.repo, 0)
    rig.exchanges.clear()
    with pytest.raises(QuotaReserved):
        rig.forge.keep_reserve(0.2)
    assert rig.exchanges == []
    rig.forge.keep_reserve(0.05)
    assert rig.forge.updated_since(rig.repo, 0) == []
    later = time.time() + 3_602
    monkeypatch.setattr(time, "time", lambda: later)
    rig.forge.keep_reserve(0.2)


def test_history_is_read_without_the_permission_to_see_branches(rig):
    open_many(rig, 1)
    del rig.github.access.permissions["contents"]
    assert numbers(pages(rig.forge, rig.repo)) == [1]


@pytest.mark.parametrize(
    "give_up",
    [
        lambda: ("", 500),
        lambda: flask.Response(iter(['{"data": {']), headers={"Content-Length": "1000"}),
    ],
    ids=["status 500", "cut short"],
)
def test_other_ways_of_timing_out_also_shrink_the_page(rig, give_up):
    def too_large(request):
        if "graphql" in request.path and request.json["variables"].get("size", 0) > 20:
            return give_up()
        return None

    open_many(rig, 2)
    rig.intercept = too_large
    assert len(rig.archive.history(rig.repo, None).changes) == 2
