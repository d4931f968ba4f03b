"""Members, outsiders, groups, co-authors and stand-in accounts on GitLab."""

import flask
import pytest

from coralbot.domain import Access, ForgeKind, Person
from coralbot.domain.pulls import NoteKind
from coralbot.forges.errors import TeamHidden
from coralbot.forges.gitlab import events
from coralbot.sandbox.gitlab.access import GUEST
from coralbot.sandbox.gitlab.shapes import GHOST
from coralbot.sandbox.state import Commit
from tests.forges.bench import HOST

pytestmark = pytest.mark.parametrize("bench", [ForgeKind.GITLAB], indirect=True, ids=str)


def make_public(bench):
    bench.home.is_private = False
    bench.repo = bench.forge.repository(bench.repo).repo


def outsiders(pull):
    change = pull.change
    acts = [(x.user, x.is_by_outsider) for x in (*change.reviews, *change.comments)]
    acts += [(change.author, change.is_by_outsider), *((x.author, x.is_by_outsider) for x in pull.notes)]
    return [person.login for person, is_outsider in acts if is_outsider]


def test_only_a_public_project_has_outsiders_and_history_agrees(bench):
    bench.site.roles[bench.home, bench.site.state.user("guest")] = GUEST
    pull = bench.open_pull(author="newcomer")
    for login in ("dev-2", "guest", "stranger"):
        bench.later(bench.site.review, pull, login)
        bench.later(bench.site.comment, pull, login, "Fine")
    assert outsiders(bench.read(pull)) == []
    make_public(bench)
    read, page = bench.read(pull), bench.forge.history(bench.repo, None)
    assert outsiders(read) == ["stranger", "stranger", "newcomer", "stranger"]
    assert (page.changes, page.notes) == ((read.change,), {1: read.notes})
    accounts = [
        bench.forge.accounts(bench.repo, [bench.person(x)])[0] for x in ("dev-2", "guest", "stranger")
    ]
    assert [account.is_member for account in accounts] == [True, True, False]


def test_membership_is_remembered_until_the_project_changes(bench):
    make_public(bench)
    pull = bench.open_pull()
    bench.later(bench.site.comment, pull, "dev-2", "Fine")
    costs = []
    for login in ("dev-2", "dev-2", "stranger"):
        bench.site.comment(pull, login, "Again")
        bench.requests.clear()
        bench.read(pull)
        costs.append(len(bench.requests))
    assert costs[1] == 5 and costs[2] <= 8
    bench.site.remove_member(bench.home, "dev-2")
    bench.forge.repository(bench.repo)
    assert "dev-2" in outsiders(bench.read(pull))


@pytest.mark.parametrize("is_private", [False, True])
def test_a_webhook_with_a_new_visibility_is_not_answered_from_memory(bench, is_private):
    bench.home.is_private = not is_private
    pull = bench.open_pull()
    bench.read(pull)
    bench.site.set_private(bench.home, is_private)
    assert b'"project_update"' in bench.site.outbox[-1].body
    bench.site.comment(pull, "dev-2", "Hello")
    [event] = events.read_delivery(bench.site.outbox[-1].headers, bench.site.outbox[-1].body).events
    assert bench.forge.pull_request(event.repo, 1).change.repo.is_private is is_private


def test_notes_of_every_kind_are_heard_read_and_reacted_to(bench):
    make_public(bench)
    pull = bench.open_pull()
    bench.site.outbox.clear()
    written = [
        bench.later(bench.site.comment, pull, "dev-2", "/one"),
        bench.later(bench.site.comment_inline, pull, "dev-2", "/two"),
        bench.later(bench.site.review, pull, "dev-2", "COMMENTED", "/three"),
    ]
    heard = [events.read_delivery(hook.headers, hook.body) for hook in bench.site.outbox]
    sender = f"gitlab#{bench.person('dev-2').id}"
    assert [(x.outsider, x.text, len(x.events)) for x in heard if x.text] == [
        (sender, x.body, 1) for x in written
    ]
    for note in bench.read(pull).notes:
        bench.forge.react(bench.read(pull), note, True)
    assert all(each.reactions for each in written)
    assert [(note.body, note.kind, note.is_edited) for note in bench.read(pull).notes] == [
        ("/one", NoteKind.CONVERSATION, False),
        ("/two", NoteKind.DIFF, False),
        ("/three", NoteKind.CONVERSATION, False),
    ]
    bench.home.is_private = True
    bench.site.comment(pull, "dev-2", "Hello")
    delivery = events.read_delivery(bench.site.outbox[-1].headers, bench.site.outbox[-1].body)
    assert delivery.events and not (delivery.outsider or delivery.text)


def test_a_forks_default_branch_is_not_the_projects(bench):
    pull = bench.open_pull()
    pull.head_branch, pull.base_branch, pull.assignees = "main", "release", [bench.site.state.user("dev-3")]
    change = bench.read(pull).change
    assert (change.head_branch, change.base_branch, change.is_from_default_branch) == (
        "main",
        "release",
        True,
    )
    assert change.assignees == (bench.person("dev-3"),)
    pull.is_from_fork = True
    assert not bench.read(pull).change.is_from_default_branch


@pytest.mark.parametrize("version", [(15, 7), (19, 2)])
def test_co_authors_are_in_commits_and_trailers_but_not_in_merges(bench, version):
    bench.site.version, pull = version, bench.open_pull()
    two, three, four, five = (bench.site.state.user(f"dev-{number}") for number in (2, 3, 4, 5))
    assert bench.forge.co_authors(bench.read(pull)) == []
    private_address = f"Tidy\n\nCo-Authored-By: Five <{five.id}-dev-5@users.noreply.example.com>"
    pull.commits += [Commit(two, [three]), Commit(four, is_merge=True), Commit(two, message=private_address)]
    assert [person.login for person in bench.forge.co_authors(bench.read(pull))] == [
        "dev-2",
        "dev-3",
        "dev-5",
    ]


def test_code_owners_are_required_only_on_a_protected_branch_of_a_paid_tier(bench):
    pull = bench.open_pull()
    pull.base_branch = "release/1/2"

    def is_required(*protected):
        bench.home.code_owner_branches = set(protected)
        return bench.forge.requires_code_owners(bench.read(pull))

    assert is_required("main", "release/*") and not is_required("main") and not is_required()
    bench.site.is_free_tier = True
    assert not is_required("release/*")


def test_a_group_is_hidden_from_other_tenants_and_if_private_from_public_projects(bench):
    bench.site.add_team(bench.site.add_repo("rival/vault", []).owner, "security", ["dev-9"])
    bench.site.add_team(bench.home.owner, "open", ["dev-2"])
    bench.site.add_team(bench.home.owner, "secret", ["dev-3"], is_secret=True)
    for name in ("@rival/security", "rival"):
        with pytest.raises(TeamHidden, match="another tenant"):
            bench.forge.members(bench.repo, name)
    assert bench.forge.members(bench.repo, "@example/secret") == [bench.person("dev-3")]
    make_public(bench)
    assert bench.forge.members(bench.repo, "@example/open") == [bench.person("dev-2")]
    with pytest.raises(TeamHidden, match="is private"):
        bench.forge.members(bench.repo, "@example/secret")


def test_a_group_that_the_bot_cannot_read_is_not_taken_for_an_empty_one(bench):
    bench.site.add_team(bench.home.owner, "secret", ["dev-3"], is_secret=True)
    bench.site.has_joined_groups = False
    with pytest.raises(TeamHidden, match="has not joined"):
        bench.forge.members(bench.repo, "@example/secret")
    # Someone who is only in one of its projects can see a private group, and not its members.
    bench.site.has_joined_groups = True
    bench.tamper = lambda _: ({"message": "403"}, 403) if flask.request.path.endswith("/members") else None
    with pytest.raises(TeamHidden, match="has not joined"):
        bench.forge.members(bench.repo, "@example/secret")


@pytest.mark.parametrize(
    "login", ["ann_placeholder_user_1", "ann_placeholder_x7k2", "import_user_namespace_9_ab"]
)
def test_an_imports_placeholder_is_nobody_even_where_it_was_stored(bench, login):
    make_public(bench)
    bench.site.state.user(login).is_mannequin = True
    pull = bench.open_pull(author=login)
    bench.site.review(pull, login)
    assert bench.read(pull).change.people == []
    assert bench.forge.accounts(bench.repo, [bench.person(login)])[0] is None


@pytest.mark.parametrize(
    ("version", "login"), [((17, 0), "ghost"), ((19, 2), "ghost"), ((19, 2), "ghost_acme")]
)
def test_each_versions_ghost_is_nobody(bench, version, login, monkeypatch):
    monkeypatch.setattr(GHOST, "login", login)
    bench.site.version, pull = version, bench.open_pull()
    pull.user = None
    assert bench.read(pull).change.author is None
    assert bench.forge.accounts(bench.repo, [Person(login, HOST, GHOST.id)])[0] is None


def test_an_old_server_hides_no_member_of_an_invited_group(bench):
    bench.site.version = (16, 11)
    bench.site.invited.add((bench.home, bench.site.state.user("partner")))
    accounts = [bench.forge.accounts(bench.repo, [bench.person(x)])[0] for x in ("partner", "stranger")]
    assert [(x.access, x.is_member) for x in accounts] == [(Access.READ, True), (Access.NONE, False)]
    make_public(bench)
    assert not bench.read(bench.open_pull(author="partner")).change.is_by_outsider


def test_a_members_account_spends_none_of_the_tight_limit_on_users(bench):
    assert bench.forge.accounts(bench.repo, [bench.person("dev-2")])[0].access is Access.WRITE
    assert not any(request.startswith("GET /users/") for request in bench.requests)
