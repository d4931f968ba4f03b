"""What only GitLab does. All that both forges do is in test_contract.py."""

import json
import time
from collections import Counter
from datetime import UTC, datetime
from types import SimpleNamespace

import flask
import msgspec
import pytest

from coralbot.config import load_settings
from coralbot.domain import Access, ForgeKind, Person, Repo, Review, UserError, WorkItem
from coralbot.domain.sync import TenantStatus
from coralbot.forges.errors import ForgeError, Intercepted, QuotaReserved, RateLimited, Refused
from coralbot.forges.gitlab import changes, schemas
from coralbot.forges.gitlab.api import Quota
from coralbot.forges.gitlab.server import GitLabServer, archive_for
from coralbot.sandbox.gitlab.access import FREE, PREMIUM
from coralbot.sandbox.gitlab.sandbox import GitLabSandbox
from coralbot.webhooks.threaded import ThreadedServer
from tests.certificates import private_authority
from tests.forges.bench import HOST, START, Bench
from tests.stage import only_on


@pytest.fixture
def bench(clean_settings, tmp_path, monkeypatch):
    with Bench.of(ForgeKind.GITLAB, tmp_path, monkeypatch) as bench:
        yield bench


def only_at(ending, reply):
    return lambda response: reply(response) if flask.request.path.endswith(ending) else None


def test_a_new_merge_request_costs_five_requests(bench):
    bench.read(bench.open_pull(1))
    pull = bench.open_pull(2, body="Fixes #7")
    bench.site.label(pull, "dev-1", "bug")
    bench.requests.clear()
    assert bench.host.tenant_of(bench.repo) and bench.read(pull).change.work_items
    root = f"GET /projects/{bench.home.id}/merge_requests/2"
    assert sorted(bench.requests) == [
        root,
        f"{root}/diffs",
        f"{root}/notes",
        f"{root}/resource_label_events",
        "POST /gitlab/api/graphql",
    ]


def test_a_diff_that_is_not_ready_is_retried_for_a_while_and_never_taken_as_whole(bench):
    old = bench.open_pull(1)
    bench.now = int(time.time())
    new, empty = bench.open_pull(2), bench.open_pull(3, files=[])
    old.is_diff_ready = new.is_diff_ready = False
    with pytest.raises(ForgeError, match="not yet made the diff") as error:
        bench.read(new)
    assert type(error.value) is ForgeError
    assert bench.read(old).is_partial and not bench.read(empty).is_partial
    assert 2 not in [change.number for change in bench.forge.history(bench.repo, None).changes]


def test_an_approval_outlives_the_push_that_wipes_it(bench):
    pull = bench.open_pull()
    bench.later(bench.site.review, pull, "dev-2")
    bench.later(bench.site.push, pull, ["b.py"])
    assert bench.site.shapes.approvals(pull)["approved_by"] == []
    assert bench.read(pull).change.reviews == (Review(bench.person("dev-2"), START + 600, "approved"),)


def test_an_approval_counts_before_its_note_is_written(bench):
    pull = bench.open_pull()
    bench.later(bench.site.review, pull, "dev-2")
    bench.tamper = only_at("/notes", lambda response: flask.jsonify([]))
    assert bench.read(pull).change.reviews == (Review(bench.person("dev-2"), START + 600, "approved"),)


def test_a_peers_first_inline_comment_is_a_review_and_typed_activity_is_not(bench):
    pull = bench.open_pull()
    for login in ("dev-2", "dev-1", "dev-2"):
        bench.later(bench.site.comment_inline, pull, login, "Why?")
    bench.site.comment(pull, "dev-3", "approved this merge request")
    bench.site.comment(pull, "dev-3", "removed review request for @dev-4")
    read = bench.read(pull)
    assert read.change.reviews == (Review(bench.person("dev-2"), START + 600, "commented"),)
    assert read.withdrawn == ()


def test_internal_notes_are_never_read(bench):
    pull = bench.open_pull()
    bench.site.comment_internally(pull, "dev-2", "/suggest-reviewers")
    read = bench.read(pull)
    assert read.notes == read.change.comments == ()


def test_a_reaction_is_no_edit_though_it_moves_a_commands_time(bench):
    pull = bench.open_pull()
    liked, edited = (bench.site.comment(pull, "dev-1", "/suggest-reviewers next") for _ in range(2))
    liked.reactions.append((bench.site.state.user("dev-2"), "+1"))
    bench.site.edit_comment(pull, edited, "dev-2", "/suggest-reviewers opt-out")
    assert [note.is_edited for note in bench.read(pull).notes] == [False, True]
    bench.tamper = only_at("/graphql", lambda response: {"errors": [{"message": "No such field"}]})
    assert [note.is_edited for note in bench.read(pull).notes] == [True, True]


@only_on(ForgeKind.GITLAB)
def test_polling_finds_a_command_typed_too_soon_to_move_the_merge_requests_time(stage, monkeypatch):
    monkeypatch.setenv("CORALBOT_GITLAB__POLLING", "true")
    stage.forge.sends_webhooks, stage.settings = False, load_settings()
    stage.worker = stage.new_worker(stage.data)
    pull = stage.open_pull()
    stage.seconds_ahead += 10
    stage.worker.periodic.run_due("sweep")
    stage.settle()
    assert stage.graph.count_changes() == 1
    before, command = pull.updated_at, stage.forge.comment(pull, "dev-3", "/suggest-reviewers opt-out")
    assert pull.updated_at == before
    stage.sweep()
    assert command.reactions


def test_one_note_can_add_reviewers_and_remove_several():
    body, at = "requested review from @a and removed review request for @B.c, @d-e, and @f", datetime.now(UTC)
    assert changes.removed_reviewers([schemas.Note(1, at, at, body, system=True)]) == ["b.c", "d-e", "f"]


def test_a_token_account_is_a_bot_and_a_person_called_ghost_is_somebody(bench):
    assert bench.read(bench.open_pull(1, author="project_7_bot_ab12")).change.is_by_bot
    assert bench.read(bench.open_pull(2, author="ghost")).change.author == bench.person("ghost")
    assert bench.forge.accounts(bench.repo, [Person("ghost1", HOST, 2)])[0] is None


def test_the_free_tier_keeps_the_present_reviewer_and_takes_only_one(bench):
    bench.site.is_free_tier = True
    pull, (two, three, four) = bench.open_pull(), map(bench.person, ["dev-2", "dev-3", "dev-4"])
    assert bench.forge.request_reviewers(bench.read(pull), [two, three]) == [two]
    assert bench.forge.request_reviewers(bench.read(pull), [four]) == []
    assert bench.read(pull).requested == (two,)


def test_a_scoped_label_never_pushes_out_a_persons_choice(bench):
    pull = bench.open_pull()
    bench.site.label(pull, "dev-2", "priority::low")
    added = bench.forge.add_labels(bench.read(pull), ["priority::high", "team::auth", "team::search", "bug"])
    assert added == ["team::auth", "bug"]
    assert [label.name for label in pull.labels] == ["priority::low", "team::auth", "bug"]


def test_issues_and_merge_requests_are_numbered_apart(bench):
    bench.site.open_issue(bench.home, 1, "dev-2", "First issue", "")
    pulls = [bench.open_pull(1, body="Closes #1"), bench.open_pull(2)]
    bench.site.open_issue(bench.home, 2, "dev-2", "Second issue", "")
    assert [bench.read(pull).change.title for pull in pulls] == ["Tidy", "Tidy"]
    titles = [item.title for number in (1, 2) for item in bench.forge.work_items(f"example/shop#{number}")]
    assert titles == ["First issue", "Second issue"]
    assert len(bench.forge.updated_since(bench.repo, START)) == 4


def test_a_server_without_the_hierarchy_gives_the_issue_alone(bench):
    task, story = (bench.site.open_issue(bench.home, number, "dev-2", "Slow", "") for number in (1, 2))
    bench.site.set_parent(task, story)
    bench.site.has_hierarchy = False
    assert bench.forge.work_items("example/shop#1") == [
        WorkItem("example/shop#1", "Slow", "", None, START, START, participants=bench.written_by("dev-2"))
    ]


def test_a_proxy_that_bars_graphql_stops_nothing(bench):
    bench.tamper = only_at("/graphql", lambda response: ("<html>No</html>", 403))
    assert bench.read(bench.open_pull()).change.author == bench.person("dev-1")


def test_a_confidential_issue_gives_no_text(bench):
    task, story = (bench.site.open_issue(bench.home, number, "dev-2", "Breach", "") for number in (1, 2))
    bench.site.set_parent(task, story)
    bench.site.confidential.add(story)
    assert [item.parent for item in bench.forge.work_items("example/shop#1")] == [None, None]
    assert bench.forge.work_items("example/shop#2") == [WorkItem("example/shop#2", updated_at=START)]


def test_a_project_in_nested_groups_belongs_to_the_top_one(bench):
    deep = bench.site.add_repo("example/web/front/app", ["dev-1"])
    repo = Repo(deep.full_name, HOST, deep.id)
    bench.site.open_issue(deep, 1, "dev-1", "Slow", "")
    pull = bench.site.open_pull(deep, 5, "dev-1", "Tidy", "Fixes #1", ["a.py"])
    assert bench.host.tenant_of(repo) == bench.tenant and bench.tenants() == [bench.tenant]
    assert bench.forge.pull_request(repo, 5).url == bench.site.url_of(pull)
    assert [item.key for item in bench.forge.history(repo, None).work_items] == ["example/web/front/app#1"]


def test_a_public_project_is_served_only_once_the_bot_has_joined_it(bench):
    stranger = bench.site.add_repo("other/public", [])
    stranger.is_private, repo = False, Repo("other/public", HOST, stranger.id, is_private=False)
    bench.site.roles[stranger, bench.site.state.bot] = 0
    assert bench.host.tenant_of(repo) is None and bench.tenants() == [bench.tenant]
    assert bench.archive().repository(Repo("other/public")).repo == repo


def test_membership_through_an_invited_group_counts(bench):
    bench.tamper = only_at(f"/{bench.home.id}", lambda response: {**response.json, "permissions": {}})
    assert bench.host.tenant_of(bench.repo) == bench.tenant


def test_a_tenant_cannot_read_a_project_that_has_left_it(bench):
    pull = bench.open_pull()
    bench.read(pull)
    bench.site.move_repo(bench.home, "other/shop")
    with pytest.raises(Refused, match="out of the bot's reach"):
        bench.read(pull)


def test_a_guest_has_no_access_and_roles_and_addresses_stand_for_members(bench):
    two, three = (bench.site.state.user(login) for login in ("dev-2", "dev-3"))
    bench.site.roles |= {(bench.home, two): 10, (bench.home, three): 40}
    assert bench.forge.accounts(bench.repo, [bench.person("dev-2")])[0].access is Access.NONE
    assert bench.forge.members(bench.repo, "@@Maintainers") == [bench.person("dev-3")]
    assert bench.forge.members(bench.repo, "dev-4@example.com") == [bench.person("dev-4")]
    assert bench.forge.members(bench.repo, "@@guest") == bench.forge.members(bench.repo, "@..") == []


def test_history_goes_by_time_and_not_by_offset(bench):
    for number in range(1, 211):
        bench.later(bench.open_pull, number)
    asked = []
    bench.tamper = only_at("/merge_requests", lambda response: asked.append(flask.request.args["page"]))
    page = bench.forge.history(bench.repo, None)
    numbers = [change.number for change in page.changes]
    while page.cursor:
        bench.later(bench.open_pull, 1_000 + len(numbers))
        page = bench.forge.history(bench.repo, page.cursor)
        numbers += [change.number for change in page.changes]
    assert numbers == list(range(210, 0, -1)) and set(asked) == {"1"} and page.total == 210


def test_a_merge_request_that_gitlab_cannot_give_holds_up_no_other_but_an_outage_does(bench, caplog):
    for number in range(1, 5):
        bench.later(bench.open_pull, number)
    fault = {"message": "500 Internal Server Error"}, 500
    bench.tamper = lambda _: (
        fault
        if flask.request.path.endswith(("/graphql", "/3/diffs")) and b"Users" not in flask.request.data
        else None
    )
    assert [change.number for change in bench.forge.history(bench.repo, None).changes] == [4, 2, 1]
    assert "example/shop!3" in caplog.text
    first_works = iter([None])
    diffs_fail = only_at("/diffs", lambda response: next(first_works, fault))
    bench.tamper = lambda response: fault if b"History" in flask.request.data else diffs_fail(response)
    with pytest.raises(ForgeError, match="500"):
        bench.forge.history(bench.repo, None)


def test_background_work_leaves_a_reserve_for_live_events(bench):
    bench.now = int(time.time())
    pull = bench.open_pull()
    bench.site.quota = (2_000, 390)
    with pytest.raises(QuotaReserved) as reserved:
        bench.forge.history(bench.repo, None)
    assert 1 <= reserved.value.seconds <= 60
    # Under polling, sweeps are the live events.
    assert bench.forge.updated_since(bench.repo, 0)
    bench.requests.clear()
    bench.forge.keep_reserve(0.1)
    with pytest.raises(QuotaReserved):
        bench.forge.keep_reserve(0.2)
    assert bench.requests == []
    assert bench.read(pull).change.number == 1
    bench.site.quota = (2_000, 1_000)
    assert bench.forge.history(bench.repo, None).changes


def test_all_tenants_share_one_limit_on_writes(bench):
    host = GitLabServer(load_settings().gitlab.model_copy(update={"throttle_writes": True}))
    other = bench.site.add_repo("other/api", [])
    bench.site.open_pull(other, 1, "dev-1", "Tidy", "", ["a.py"])
    first, second = host.forge(bench.tenant), host.forge(bench.site.tenant_of(other))
    pull = bench.read(bench.open_pull())
    for _ in range(60):
        first.post_comment(pull, "Hello")
    with pytest.raises(RateLimited):
        second.post_comment(second.pull_request(Repo("other/api", HOST, other.id), 1), "Hello")
    assert other.issues[1].comments == []


@pytest.mark.parametrize(
    ("reply", "error"),
    [
        (({"message": "401 Unauthorized"}, 401), ForgeError),
        (({"error": "insufficient_scope"}, 403), ForgeError),
        (({"message": "403 Forbidden - Your account has been blocked."}, 403), ForgeError),
        (({"message": "403 Forbidden - You (@bot) must accept the Terms of Service."}, 403), ForgeError),
        (({"message": "403 Forbidden - Your password expired."}, 403), ForgeError),
        (({"message": "403 Forbidden - Your primary email address is not confirmed."}, 403), ForgeError),
        (("Forbidden", 403), Intercepted),
        (("404 page not found", 404), Intercepted),
        (("<html>Sign in</html>", 200), ForgeError),
        (("<html>Down</html>", 503), ForgeError),
        (("Retry later", 429, {"Retry-After": "tomorrow"}), RateLimited),
    ],
)
def test_trouble_with_the_token_or_the_server_is_not_taken_for_a_removal(bench, reply, error):
    bench.tamper = lambda response: reply
    with pytest.raises(ForgeError) as raised:
        bench.forge.repository(bench.repo)
    assert type(raised.value) is error and len(bench.requests) == 1
    assert bench.site.bot_token not in str(raised.value)


def test_a_redirect_to_another_site_is_not_followed_nor_taken_for_a_removal(bench):
    elsewhere, visits = flask.Flask(__name__), []
    elsewhere.before_request(lambda: visits.append(flask.request.path) or ({"message": "404 Not Found"}, 404))
    with ThreadedServer(elsewhere) as other:
        bench.tamper = lambda response: flask.redirect(other.url + flask.request.path, 301)
        with pytest.raises(ForgeError, match="own address"):
            bench.forge.repository(bench.repo)
    assert visits == []


def test_a_link_to_the_next_page_cannot_lead_elsewhere(bench):
    def behind_a_proxy(response):
        if link := response.headers.get("Link"):
            response.headers["Link"] = link.replace("/gitlab/", "/internal/")

    bench.tamper = behind_a_proxy
    assert len(bench.read(bench.open_pull(files=map(str, range(150)))).change.files) == 150


def test_a_token_that_cannot_be_sent_is_refused_without_being_shown(bench):
    with pytest.raises(UserError, match="GitLab's token") as error:
        archive_for(bench.site.site_url, "glpat-one\ntwo")
    assert "glpat" not in str(error.value)


def test_a_private_authority_is_trusted_only_once_it_is_named(clean_settings, tmp_path, monkeypatch):
    ca_file, context = private_authority(tmp_path)
    monkeypatch.setenv("CORALBOT_GITLAB__CA_FILE", str(ca_file))
    with Bench.of(ForgeKind.GITLAB, tmp_path, monkeypatch, GitLabSandbox(tls=context)) as bench:
        with pytest.raises(ForgeError, match="certificate"):
            bench.archive().repositories()
        assert bench.requests == []
        assert archive_for(bench.site.site_url, bench.site.token, ca_file).repositories()
        pull = bench.open_pull()
        bench.forge.post_comment(bench.read(pull), "Over TLS")
        assert bench.read(pull).url.startswith("https://") and pull.comments[0].body == "Over TLS"


def test_replies_captured_from_gitlab_become_a_change(shared):
    def captured(name):
        return json.loads((shared / f"forges/gitlab/api-responses/{name}.json").read_text())

    project = schemas.Project(
        3, "example/shop", "https://example.com/example/shop", schemas.Namespace(1, "example")
    )
    notes = [note for each in captured("discussions.gitlab4j") for note in each["notes"]]
    notes = msgspec.convert([captured("note.gitlab4j"), *notes], list[schemas.Note])
    diffs = msgspec.convert(captured("diff.gitlab4j"), list[schemas.Diff])
    approvals = msgspec.convert(captured("approvals.gitlab4j"), schemas.Approvals).approved_by
    people = {id: Person(f"dev-{id}", "example.com", id) for id in (1, 2, 1755902)}
    merges = (
        msgspec.convert(captured(f"merge_request.{x}"), schemas.MergeRequest)
        for x in ("gitlab4j", "atlantis")
    )
    merged, opened = (
        changes.to_change(changes.MergeRequestData(project, x, diffs, notes, [], approvals, people))
        for x in merges
    )

    assert (merged.number, merged.is_merged, merged.closed_at) == (1, True, 1_480_785_814)
    assert (opened.number, opened.closed_at, opened.author.id) == (13, None, 1755902)
    assert (len(opened.files), len(opened.comments), list(merged.reviewers)) == (2, 4, [people[2]])


@pytest.mark.parametrize("barring", ["barring_address", "barring_legacy_tokens"])
def test_a_group_that_refuses_stops_no_other_tenant(bench, barring):
    for name in ("strict/web/app", "strict/web/front/app"):
        strict = bench.site.add_repo(name, [])
    getattr(bench.site, barring).add(strict.owner)
    assert bench.tenants() == [bench.tenant, bench.site.tenant_of(strict)]
    assert [each.repo for each in bench.forge.repositories()] == [bench.repo]


def test_a_group_with_an_allow_list_has_not_removed_the_bot(bench):
    strict = bench.site.add_repo("strict/web/front/app", [])
    bench.site.barring_address.add(strict.owner)
    assert bench.host.forge(bench.site.tenant_of(strict)).standing() is TenantStatus.SUSPENDED


@pytest.mark.parametrize("plan", [FREE, PREMIUM], ids=["free", "premium"])
def test_an_import_leaves_a_fifth_of_each_hour_to_live_events(plan, monkeypatch):
    clock, used, quota = SimpleNamespace(now=0.0), Counter(), Quota()
    monkeypatch.setattr("coralbot.forges.gitlab.api.time", SimpleNamespace(time=lambda: clock.now))
    while clock.now < 2 * 3_600:
        try:
            quota.before_import(10)
        except QuotaReserved as reserved:
            clock.now += reserved.seconds
            continue
        for _ in range(10):
            clock.now += 0.05
            periods = [(seconds, int(clock.now // seconds + 1) * seconds) for seconds in plan]
            used.update(periods)
            left, limit, resets_at = min((plan[x[0]] - used[x], plan[x[0]], x[1]) for x in periods)
            quota.count_request(limit, left, resets_at)
    assert all(0.7 < used[3_600, end] / plan[3_600] < 0.82 for end in (3_600, 7_200))


def test_the_hourly_limit_is_met_though_no_minute_is_full(bench):
    bench.site.plan, bench.now = {60: 4, 3_600: 5}, int(time.time()) // 3_600 * 3_600 + 3_600
    for _ in range(5):
        bench.now += 60
        assert bench.forge.repository(bench.repo)
    with pytest.raises(QuotaReserved):
        bench.forge.keep_reserve(0.2)
    with pytest.raises(RateLimited) as limit:
        bench.forge.repository(bench.repo)
    assert limit.value.seconds == 3_300


def test_the_reserve_is_free_again_once_its_period_is_over(bench):
    bench.site.quota = (2_000, 0)
    bench.now = int(time.time()) - 61
    bench.open_pull()
    assert bench.forge.history(bench.repo, None).changes


def test_a_note_whose_editor_is_the_ghost_was_only_reacted_to(bench):
    pull = bench.open_pull()
    command = bench.site.comment(pull, "dev-1", "/suggest-reviewers next")
    bench.forge.react(bench.read(pull), bench.read(pull).notes[0], True)
    ghost = {"data": {f"note{command.id}": {"lastEditedBy": {"username": "ghost", "name": "Ghost"}}}}
    bench.tamper = only_at("/graphql", lambda response: ghost)
    assert not bench.read(pull).notes[0].is_edited
