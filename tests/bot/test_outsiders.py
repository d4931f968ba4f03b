"""What people who are no members of a public repository can learn, change and cost."""

import time

import pytest

from coralbot.bot import outsiders
from coralbot.bot.commands import parsing
from coralbot.bot.messages.replies import MEMBERS_ONLY, why_unknown
from coralbot.domain import Exclusion, ForgeKind, Person, Repo, SkipReason
from tests.bot.scenes import (
    add_reviews,
    command,
    comment,
    commit,
    configure,
    decision,
    dropped,
    instance,
    named,
    opened,
    person,
    replies,
    reply_to,
    writes,
)
from tests.stage import AUTH_FILES, PEOPLE, SEARCH_FILES, only_on

TEAM = [f"dev-{number}" for number in range(11, 19)]


@pytest.fixture
def public(stage):
    stage.forge.set_private(stage.repo, False)
    stage.sweep()
    return stage


@pytest.fixture
def public_shop(public):
    public.load_history()
    return public


def own_with_team(stage, is_secret=False):
    stage.forge.add_team(stage.repo.owner, "security", TEAM, is_secret)
    commit(stage, "CODEOWNERS", "* @example/security\n")


def test_an_outsider_is_named_only_where_the_settings_allow_it(public_shop):
    add_reviews(public_shop, person(public_shop, "stranger"))
    pull = opened(public_shop)
    assert len(named(public_shop, pull)) == 3
    assert dropped(public_shop, pull)["stranger"] == Exclusion.NOT_A_MEMBER

    configure(public_shop, "reviewers: {outsiders: true}")
    assert "stranger" in named(public_shop, opened(public_shop, 1001))


def test_a_member_who_only_reads_is_named_until_they_are_removed(public_shop):
    public_shop.repo.readers.add(public_shop.forge.state.user("reader"))
    add_reviews(public_shop, person(public_shop, "reader"))
    assert "reader" in named(public_shop, opened(public_shop))

    public_shop.forge.remove_member(public_shop.repo, "reader")
    public_shop.wait_out(601)
    assert "reader" not in named(public_shop, opened(public_shop, 1001))


@pytest.mark.parametrize(("settings", "names"), [("", 3), ("reviewers: {outsiders: true}", 0)])
def test_outsiders_reviews_fill_no_place_by_default(public_shop, settings, names):
    configure(public_shop, settings)
    pull = opened(public_shop, is_draft=True)
    for login in ("a1", "a2", "a3"):
        public_shop.forge.review(pull, login, "COMMENTED")
    public_shop.forge.set_draft(pull, False)
    public_shop.settle()
    assert len(named(public_shop, pull)) == names


def test_an_outsider_sees_no_more_names_than_the_count(public):
    own_with_team(public)
    pull = opened(public, author="stranger")
    first = named(public, pull)
    assert len(first) == 3

    command(public, pull, "stranger", "10", after=61)
    command(public, pull, "stranger", "next", after=61)
    for number in range(3):
        public.forge.push(pull, [f"other/{number}.py"])
        public.wait_out(61)
    everything = "".join([comment(public, pull), *replies(public, pull)])
    assert {login for login in TEAM if f"[{login}]" in everything.replace("\\", "")} == set(first)

    command(public, pull, "dev-3", "8")
    assert set(named(public, pull)) == set(TEAM)


def test_an_outsider_cannot_ask_who_else_is_in_a_team(public):
    own_with_team(public)
    pull = opened(public, author="stranger")
    shown = named(public, pull)
    other_member = next(login for login in TEAM if login not in shown)
    for login in (other_member, "dev-1", "nobody-at-all"):
        public.seconds_ahead += 61
        assert reply_to(public, pull, "stranger", f"why @{login}") == MEMBERS_ONLY
    public.seconds_ahead += 61
    assert reply_to(public, pull, "stranger", f"why @{shown[0]}").startswith("Suggested: ")


def test_a_secret_team_is_not_expanded_in_public(public):
    own_with_team(public, is_secret=True)
    pull = opened(public)
    assert named(public, pull) == []
    assert any("named nobody for @example/security" in action for action in decision(public, pull)["actions"])


def test_a_secret_team_is_expanded_in_a_private_repository(stage):
    own_with_team(stage, is_secret=True)
    assert set(named(stage, opened(stage))) < set(TEAM) and named(stage, stage.repo.issues[1000])


def test_a_pool_of_another_tenants_team_names_nobody(public_shop):
    other = public_shop.forge.add_repo("bigcorp/vault", TEAM)
    public_shop.forge.add_team(other.owner, "security", TEAM)
    configure(public_shop, "reviewers: {pools: [{members: [bigcorp/security]}]}")
    pull = opened(public_shop)
    assert named(public_shop, pull) == []
    assert set(dropped(public_shop, pull).values()) == {Exclusion.POOL_HIDDEN}


def test_an_outsiders_commands_cause_few_writes_across_all_pull_requests(public_shop):
    pulls = [opened(public_shop, number, "stranger") for number in (1000, 1001, 1002)]
    public_shop.exchanges.clear()
    for pull in pulls:
        for _ in range(19):
            public_shop.forge.comment(pull, "stranger", "/suggest-reviewers back")
    public_shop.forge.comment(pulls[-1], "stranger", "/suggest-reviewers opt-out")
    public_shop.settle()
    public_shop.sweep()
    assert 0 < len(writes(public_shop)) <= 2 * outsiders.COMMAND_WRITES_FOR_EACH[0].uses
    assert instance(public_shop).preferences.get(person(public_shop, "stranger").key).is_opted_out

    note = command(public_shop, pulls[0], "dev-3", "help")
    assert note.reactions


def test_many_outsiders_together_leave_a_reserve_of_writes(public_shop):
    pull = opened(public_shop)
    public_shop.exchanges.clear()
    for number in range(19):
        public_shop.forge.comment(pull, f"stranger-{number}", "/suggest-reviewers back")
    public_shop.settle()
    assert len(writes(public_shop)) == outsiders.COMMAND_WRITES_FOR_ALL[0].uses


def test_an_outsiders_pull_requests_are_answered_up_to_an_hourly_cap(public_shop, monkeypatch):
    monkeypatch.setattr(outsiders, "SUGGESTION_WRITES_FOR_EACH", (outsiders.RateLimit(2, outsiders.HOUR),))
    public_shop.worker = public_shop.new_worker(public_shop.data)
    pulls = [opened(public_shop, number, "stranger") for number in (1000, 1001, 1002)]
    assert [bool(comment(public_shop, pull)) for pull in pulls] == [True, True, False]
    assert decision(public_shop, pulls[-1])["quiet"] == SkipReason.OUTSIDER_CAPPED
    assert comment(public_shop, opened(public_shop, 1003, "another-stranger"))


def test_a_flood_of_comments_is_left_to_the_sweep(public_shop):
    pull = opened(public_shop)
    statuses = []
    for _ in range(25):
        public_shop.forge.comment(pull, "stranger", "ping")
        statuses += public_shop.forge.deliver(public_shop.webhook_url)
    assert statuses == [202] * 20 + [200] * 5

    assert command(public_shop, pull, "stranger", "opt-out").reactions


@only_on(ForgeKind.GITHUB)
def test_comments_leave_the_last_of_the_quota_to_suggestions(public_shop):
    pull = opened(public_shop)
    quota = public_shop.forge.access.quota(public_shop.repo.owner, "core")
    quota.used = quota.limit - 100
    for _ in range(10):
        public_shop.forge.comment(pull, "stranger", "ping")
        public_shop.settle()
    assert quota.remaining >= 90
    assert comment(public_shop, opened(public_shop, 1001))


def test_a_plain_comment_costs_at_most_8_requests_whatever_is_linked(public_shop):
    forge = public_shop.forge
    for number in range(5000, 5010):
        forge.set_parent(
            *(forge.open_issue(public_shop.repo, n, "dev-1", "Task", "") for n in (number, number + 99))
        )
    pull = opened(public_shop, author="stranger", body="\n".join(f"Fixes #{5000 + n}" for n in range(20)))
    public_shop.exchanges.clear()
    forge.comment(pull, "stranger", "ping")
    public_shop.settle()
    assert 0 < len(public_shop.exchanges) <= 8


@pytest.mark.parametrize("length", [5, 200])
def test_a_comment_that_only_quotes_a_command_is_parsed_once(public_shop, monkeypatch, length):
    parsed, in_prose = [], parsing.in_prose
    monkeypatch.setattr(parsing, "in_prose", lambda *given: parsed.append(1) or in_prose(*given))
    pull = opened(public_shop)
    public_shop.forge.comment(pull, "stranger", "```\n/suggest-reviewers\n```\n" + "[a](*b* _c " * length)
    for _ in range(3):
        public_shop.forge.comment(pull, "dev-3", "ok")
        public_shop.settle()
    assert len(parsed) == 1


def test_closed_private_work_changes_nothing_in_a_public_comment(public_shop):
    """Nor does the bot's own record of whom it named in private, which counts as load."""
    forge = public_shop.forge
    configure(public_shop, "mode: shadow\nreviewers: {load_balancing: 100}")
    pull = opened(public_shop)
    before = decision(public_shop, pull)["named"]

    secret = forge.add_repo("example/secret", PEOPLE)
    forge.announce_repo(secret)
    forge.commit(secret, "CODEOWNERS", f"* @{before[0]['login']}\n")
    public_shop.settle()
    private = Repo("example/secret", "127.0.0.1", secret.id)
    add_reviews(public_shop, person(public_shop, "dev-20"), repo=private, title="Tidy look-ups")
    for number in range(1, 7):
        other = forge.open_pull(secret, number, "dev-2", "Tidy look-ups", "", AUTH_FILES)
        public_shop.settle()
        assert before[0]["login"] in named(public_shop, other)
        forge.close(other, is_merged=True)
    public_shop.settle()

    forge.push(pull, AUTH_FILES)
    public_shop.settle()
    after = decision(public_shop, pull)["named"]
    assert [(each["login"], each["why"]) for each in after] == [
        (each["login"], each["why"]) for each in before
    ]
    assert [each["probability"] for each in after] == pytest.approx(
        [each["probability"] for each in before], abs=0.005
    )


def test_why_tells_nothing_of_a_persons_private_activity(public_shop):
    hidden, private = person(public_shop, "hidden-author"), Repo("example/secret", "127.0.0.1", 9)
    public_shop.repo.collaborators.add(public_shop.forge.state.user("hidden-author"))
    add_reviews(public_shop, person(public_shop, "dev-20"), count=60, repo=private, author=hidden)
    reply = reply_to(public_shop, opened(public_shop), "dev-2", "why @hidden-author")
    assert reply == why_unknown("hidden-author")


def test_opening_more_pull_requests_shows_an_outsider_no_more_of_a_team(public):
    own_with_team(public)
    shown = {
        login for number in range(1000, 1004) for login in named(public, opened(public, number, "stranger"))
    }
    assert len(shown) == 3


def test_an_outsiders_reviewer_who_opts_out_is_replaced(public_shop):
    configure(public_shop, "reviewers: {count: 1}")
    pull = opened(public_shop, author="stranger")
    (first,) = named(public_shop, pull)
    command(public_shop, pull, first, "opt-out")
    (second,) = named(public_shop, pull)
    assert second != first


def test_many_outsiders_pull_requests_leave_a_reserve_of_writes(public_shop, monkeypatch):
    monkeypatch.setattr(outsiders, "SUGGESTION_WRITES_FOR_ALL", (outsiders.RateLimit(2, outsiders.HOUR),))
    public_shop.worker = public_shop.new_worker(public_shop.data)
    pulls = [opened(public_shop, number, f"stranger-{number}") for number in (1000, 1001, 1002)]
    assert [bool(comment(public_shop, pull)) for pull in pulls] == [True, True, False]
    assert comment(public_shop, opened(public_shop, 1003))


def test_a_repository_that_turns_private_stops_informing_public_answers(public):
    forge = public.forge
    other = forge.add_repo("example/other", ["dev-20"])
    other.is_private = False
    forge.announce_repo(other)
    public.sweep()
    repo = Repo("example/other", "127.0.0.1", other.id, is_private=False)
    add_reviews(public, Person("dev-20"), repo=repo, title="Tidy look-ups", updated_at=int(time.time()) - 9)
    assert named(public, opened(public, files=SEARCH_FILES)) == ["dev-20"]

    forge.set_private(other, True)
    public.sweep()
    assert named(public, opened(public, 1001, files=SEARCH_FILES)) == []


def test_outsiders_reviews_teach_the_ranking_nothing(public):
    past = [opened(public, number) for number in range(1, 4)]
    for pull in past:
        public.forge.review(pull, "dev-7")
        for number in range(25):
            public.forge.review(pull, f"stranger-{number}")
        public.forge.close(pull, is_merged=True)
    public.wait_out(5)
    public.wait_out(5)
    pull = opened(public)
    assert named(public, pull) == ["dev-7"]
    assert dropped(public, pull) == {}


def test_a_flood_of_edits_is_left_to_the_sweep(public_shop):
    pull = public_shop.open_pull(author="stranger")
    pull.is_from_fork = True
    public_shop.settle()
    statuses = []
    for number in range(25):
        public_shop.forge.edit(pull, f"Title {number}", "")
        statuses += public_shop.forge.deliver(public_shop.webhook_url)
    assert statuses == [202] * 20 + [200] * 5
