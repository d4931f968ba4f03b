from dataclasses import replace

import pytest

from coralbot.domain import Access, Person
from coralbot.forges.errors import TeamHidden


def test_an_account_has_its_access_and_its_logins_own_case(rig):
    rig.shop.readers.add(rig.github.state.user("Reader"))
    rig.github.state.user("outsider")
    found = [rig.forge.accounts(rig.repo, [Person(login)])[0] for login in ("DEV-1", "reader", "outsider")]
    assert [(each.person, each.access) for each in found] == [
        (rig.person("dev-1"), Access.WRITE),
        (rig.person("Reader"), Access.READ),
        (rig.person("outsider"), Access.NONE),
    ]
    assert found[0].profile_url == f"{rig.github.url}/dev-1"


def test_an_account_follows_its_id_when_another_takes_the_login(rig):
    person = rig.person("dev-2")
    rig.github.rename_user("dev-2", "dev-20")
    rig.github.state.user("dev-2")
    account = rig.forge.accounts(rig.repo, [person])[0]
    assert (account.person.login, account.person.id, account.access) == ("dev-20", person.id, Access.WRITE)
    del rig.github.state.users["dev-20"]
    assert rig.forge.accounts(rig.repo, [person])[0] is None


def test_a_suspended_account_is_not_active(rig):
    rig.github.state.user("dev-2").is_blocked = True
    accounts = [rig.forge.accounts(rig.repo, [rig.person(login)])[0] for login in ("dev-1", "dev-2")]
    assert [account.is_active for account in accounts] == [True, False]


def test_a_managed_user_whose_login_became_a_hash_is_not_active(rig):
    people = [rig.person("dev-1"), rig.person("dev-2")]
    rig.github.rename_user("dev-1", "decade_acme")
    rig.github.rename_user("dev-2", f"{'0a1b2c3d' * 4}_acme")
    assert [rig.forge.accounts(rig.repo, [person])[0].is_active for person in people] == [True, False]


def test_off_enterprise_server_an_account_costs_one_request(rig):
    rig.github.access.enterprise_version = None
    rig.forge.repositories()
    assert rig.cost(lambda: rig.forge.accounts(rig.repo, [rig.person("dev-1")])[0]) == 1


def test_unknown_access_is_no_access(rig):
    rig.intercept = lambda request: ({"message": "No"}, 403) if "permission" in request.path else None
    assert rig.forge.accounts(rig.repo, [rig.person("dev-1")])[0].access is Access.NONE


@pytest.mark.parametrize("person", [Person("dev-1", "git"), Person(".."), Person("a/b"), Person("Dev One")])
def test_what_is_no_login_here_costs_no_request(rig, person):
    assert rig.forge.accounts(rig.repo, [person])[0] is None
    assert rig.exchanges == []


def test_busy_people_are_found_in_one_request(rig):
    for login in ("dev-2", "dev-3"):
        rig.github.state.user(login).is_busy = True
    former_holder = Person("dev-3", rig.repo.host, 7)
    people = [rig.person("dev-1"), Person('no"body'), rig.person("dev-2"), former_holder]
    assert rig.forge.busy(people) == {people[2].key}
    assert (rig.cost(lambda: rig.forge.busy(people)), rig.cost(lambda: rig.forge.busy([]))) == (1, 0)


def test_a_status_that_has_expired_is_not_busy(rig):
    person = rig.person("dev-2")
    for year, busy in [(2001, set()), (2999, {person.key})]:
        status = {"indicatesLimitedAvailability": True, "expiresAt": f"{year}-01-01T00:00:00Z"}
        reply = {"data": {"user0": {"id": person.id, "status": status}}}
        rig.intercept = lambda request, reply=reply: reply if "graphql" in request.path else None
        assert rig.forge.busy([person]) == busy


@pytest.mark.parametrize("reply", [("", 404), ("", 502), "<html>", {"errors": [{"type": "RATE_LIMITED"}]}])
def test_without_graphql_nobody_is_known_to_be_busy(rig, reply):
    rig.github.state.user("dev-2").is_busy = True
    rig.intercept = lambda request: reply if "graphql" in request.path else None
    assert rig.forge.busy([rig.person("dev-2")]) == set()


@pytest.mark.parametrize(
    ("owner", "logins"),
    [
        ("@Example/Auth", ["dev-2", "dev-3"]),
        ("@DEV-4", ["dev-4"]),
        ("dev-5@example.com", ["dev-5"]),
        *((owner, []) for owner in ("@nobody", "x@example.com", "@@owner", "@example/..")),
    ],
)
def test_an_owner_stands_for_its_members(rig, owner, logins):
    rig.github.add_team(rig.shop.owner, "auth", ["dev-2", "dev-3"])
    assert rig.forge.members(rig.repo, owner) == [rig.person(login) for login in logins]


def test_without_the_members_permission_teams_are_hidden_and_all_else_works(rig):
    rig.github.add_team(rig.shop.owner, "auth", ["dev-2"])
    del rig.github.access.permissions["members"]
    with pytest.raises(TeamHidden, match="Members permission"):
        rig.forge.members(rig.repo, "@example/auth")
    assert rig.forge.members(rig.repo, "@dev-2") == [rig.person("dev-2")]


def test_a_secret_team_is_hidden_in_public_and_another_organisations_everywhere(rig):
    rig.github.add_team(rig.shop.owner, "auth", ["dev-2"])
    rig.github.add_team(rig.shop.owner, "security", ["dev-3"], is_secret=True)
    rig.github.add_team(rig.github.add_repo("rival/plans", []).owner, "auth", ["dev-9"])
    public = replace(rig.repo, is_private=False)
    assert rig.forge.members(public, "@example/auth") == [rig.person("dev-2")]
    assert rig.forge.members(rig.repo, "@example/security") == [rig.person("dev-3")]
    for repo, team, cause in [
        (public, "@Example/Security", "secret"),
        (rig.repo, "@rival/auth", "another organisation"),
        (rig.repo, "@example/none", "does not exist"),
    ]:
        with pytest.raises(TeamHidden, match=cause):
            rig.forge.members(repo, team)


@pytest.mark.parametrize(("is_private", "costs"), [(True, [1, 1, 1]), (False, [1, 2, 2])])
def test_members_are_told_from_outsiders_and_only_a_public_reader_costs_more(rig, is_private, costs):
    rig.github.access.enterprise_version, rig.shop.is_private = None, is_private
    rig.shop.readers.add(rig.github.state.user("reader"))
    [listing], found = rig.forge.repositories(), []
    people = map(rig.person, ["dev-1", "reader", "outsider"])
    assert [
        rig.cost(lambda who=who: found.append(rig.forge.accounts(listing.repo, [who])[0])) for who in people
    ] == costs
    assert [account.is_member for account in found] == [True, True, False]


@pytest.mark.parametrize(("permission", "access"), [("maintain", Access.WRITE), ("triage", Access.READ)])
def test_a_role_given_in_place_of_a_permission_is_understood(rig, permission, access):
    rig.tamper = lambda reply: "permission" in reply.json and {**reply.json, "permission": permission}
    assert rig.forge.accounts(rig.repo, [rig.person("dev-1")])[0].access is access
