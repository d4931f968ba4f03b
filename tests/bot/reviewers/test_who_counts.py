"""Robots, coding agents, release branches, approvals in comments, co-authors and code owners."""

from dataclasses import replace

import pytest

from coralbot.bot.notes import change_to_store
from coralbot.domain import DAY, Change, Exclusion, ForgeKind, Note, Person, Repo, SkipReason, WorkItem
from coralbot.domain.pulls import NoteKind
from coralbot.models.reviewers.recommender import Recommender
from coralbot.sandbox.state import Commit
from tests.bot.scenes import (
    add_reviews,
    comment,
    commit,
    configure,
    decision,
    dropped,
    instance,
    named,
    opened,
    person,
    reactions,
    requested,
    restart,
)
from tests.stage import only_on

REQUEST_ONE = "mode: request\nreviewers: {count: 1}"


def stored(stage, pull):
    return stage.graph.change(Repo(pull.repo.full_name), pull.number)


def reviewers(stage, pull):
    return [each.login for each in stored(stage, pull).reviewers]


def backfill_again(stage):
    """Leaves it to a backfill to find whatever happened since the last delivery."""
    stage.forge.outbox.clear()
    repo = stage.queue.repos.of(stage.tenant)[0].listing.repo
    stage.queue.forget_repo(stage.tenant, repo)
    stage.sweep()


def test_a_robot_with_an_ordinary_account_is_not_named_and_fills_no_place(shop):
    shop.repo.collaborators.add(shop.forge.state.user("ci-approver"))
    add_reviews(shop, person(shop, "ci-approver"), count=60)
    assert "ci-approver" in named(shop, opened(shop))

    restart(shop, f"{REQUEST_ONE}\naccounts: {{bots: ['ci-*']}}")
    pull = shop.open_pull(1001)
    shop.forge.review(pull, "ci-approver")
    shop.settle()
    assert len(requested(pull)) == 1 and requested(pull) != ["ci-approver"]


def test_a_coding_agents_pull_request_is_its_assignees(shop):
    restart(shop, "accounts: {agents: ['coder*']}")
    shop.forge.state.user("coder[bot]").is_bot = True
    favourite = named(shop, opened(shop))[0]
    pull = shop.open_pull(1001, "coder[bot]")
    pull.assignees.append(shop.forge.state.user(favourite))
    shop.settle()
    assert len(named(shop, pull)) == 3 and favourite not in named(shop, pull)

    bump = opened(shop, 1002, "dependabot[bot]")
    assert decision(shop, bump)["quiet"] == SkipReason.BY_BOT


@pytest.mark.parametrize(
    ("settings", "base", "head", "is_from_fork", "is_ignored"),
    [
        ("", "release", "main", False, True),
        ("", "main", "main", True, False),
        ("ignore: {base_branches: ['release/*']}", "release/2", "fix", False, True),
        ("ignore: {head_branches: ['backport-*']}", "main", "backport-7", False, True),
        ("ignore: {head_branches: ['backport-*']}", "main", "fix", False, False),
    ],
)
def test_ignored_branches_get_nothing_unasked_and_teach_nothing(
    stage, settings, base, head, is_from_fork, is_ignored
):
    configure(stage, settings)
    pull = stage.open_pull()
    pull.base_branch, pull.head_branch, pull.is_from_fork = base, head, is_from_fork
    stage.settle()
    assert (decision(stage, pull)["quiet"] == SkipReason.IGNORED_BRANCH) is is_ignored

    stage.forge.review(pull, "dev-4")
    stage.wait_out(5)
    assert ("dev-4" in named(stage, opened(stage, 1001))) is not is_ignored


@pytest.mark.parametrize(
    "body",
    ["/lgtm", "/approve", "LGTM", "lgtm!", "Thanks, LGTM.", "r+", "@bors r+ rollup", "ACK 1a2b3c4", "utACK",
     "re-ACK 1a2b3c4d", "Code review ACK", "Nice.\n\n**LGTM**"],
)  # fmt: skip
def test_these_comments_are_approvals(body):
    assert approvers_after(body) == ["dev-3"]


@pytest.mark.parametrize(
    "body",
    ["/lgtm cancel", "/approve cancel", "NACK", "Concept ACK", "not LGTM yet", "LGTM?", "> LGTM", "ack",
     "```\nLGTM\n```", "ACKNOWLEDGED", "What does r+ do", "BACK soon", "ACK is sent twice here",
     "Log:\n\n    ACK"],
)  # fmt: skip
def test_these_comments_are_not_approvals(body):
    assert approvers_after(body) == []


def test_an_outsiders_or_the_authors_comment_is_no_approval():
    assert approvers_after("LGTM", is_by_outsider=True) == []
    assert approvers_after("LGTM", "dev-2") == []


def test_an_ack_on_the_diff_is_no_approval():
    assert approvers_after("ACK", kind=NoteKind.DIFF) == []


def test_a_cancelled_approval_is_dismissed():
    change = Change(Repo("example/shop"), 1, 0, author=Person("dev-2"))
    notes = [Note(at, body, False, Person("dev-3"), at) for at, body in enumerate(["/lgtm", "/lgtm cancel"])]
    assert [review.state for review in change_to_store(change, notes).reviews] == ["dismissed"]


def approvers_after(body, login="dev-3", **fields):
    change = Change(Repo("example/shop"), 1, 0, author=Person("dev-2"))
    note = Note(1, body, is_ours=False, author=Person(login), at=5, **fields)
    return [review.user.login for review in change_to_store(change, [note]).reviews]


@pytest.mark.parametrize("is_live", [True, False], ids=["live", "backfill"])
def test_an_approval_in_a_comment_is_a_review_and_a_command_is_no_evidence(stage, is_live):
    stage.seconds_ahead -= 0 if is_live else 40 * DAY
    pull = stage.open_pull()
    stage.forge.comment(pull, "dev-3", "/lgtm")
    stage.forge.comment(pull, "dev-4", "/suggest-reviewers opt-out")
    stage.forge.comment_inline(pull, "dev-5", "/suggest-reviewers opt-out")
    stage.forge.review(pull, "dev-6", "COMMENTED", "/suggest-reviewers opt-out")
    stage.seconds_ahead = 0
    stage.settle() if is_live else backfill_again(stage)

    assert reviewers(stage, pull) == ["dev-3"]
    assert [each.user.login for each in stored(stage, pull).comments] == ["dev-3"]
    for login in ("dev-4", "dev-5", "dev-6"):
        assert instance(stage).preferences.get(person(stage, login).key).is_opted_out


def test_a_command_in_a_diff_comment_or_a_review_is_answered(shop):
    pull = opened(shop)
    first, second, _ = named(shop, pull)
    inline = shop.forge.comment_inline(pull, first, "/suggest-reviewers opt-out")
    review = shop.forge.review(pull, second, "COMMENTED", "/suggest-reviewers opt-out")
    shop.settle()
    assert reactions(inline) == reactions(review) == ["ok"]
    assert not {first, second} & set(named(shop, pull))


def test_co_authors_are_not_suggested(shop):
    first, second, _ = named(shop, opened(shop))
    user = shop.forge.state.user
    pull = shop.open_pull(1001)
    pull.commits += [Commit(user(first)), Commit(user("dev-2"), [user(second)])]
    shop.settle()
    assert not {first, second} & set(named(shop, pull))
    assert dropped(shop, pull)[first] == dropped(shop, pull)[second] == Exclusion.CO_AUTHOR


@pytest.mark.parametrize("is_enforced", [True, False])
def test_a_code_owner_is_shown_where_none_is_requested(shop, is_enforced):
    if is_enforced:
        shop.repo.code_owner_branches.add("main")
    commit(shop, "CODEOWNERS", "* @dev-20\n")
    pull = shop.open_pull()
    for login in ("dev-21", "dev-22", "dev-23"):
        shop.forge.request_review(pull, "dev-2", login)
    shop.settle()
    assert named(shop, pull) == ["dev-20"]
    assert ("must approve" in comment(shop, pull)) is is_enforced


@only_on(ForgeKind.GITHUB)
def test_a_refused_request_falls_to_the_next_candidate(shop):
    configure(shop, "mode: request\nreviewers: {count: 1, load_balancing: 0}")
    add_reviews(shop, person(shop, "dev-1"), count=5)
    (favourite,) = named(shop, opened(shop))
    # The bot's cache still holds their access.
    shop.repo.collaborators.discard(shop.forge.state.user(favourite))
    pull = opened(shop, 1001)
    assert len(requested(pull)) == 1 and requested(pull) == named(shop, pull) != [favourite]
    assert dropped(shop, pull)[favourite] == Exclusion.REFUSED


def test_the_ranker_and_the_graph_get_the_people_who_were_on_the_issue_at_the_opening(shop, monkeypatch):
    ranked, rank = [], Recommender.rank

    def watched(self, change, *arguments, **options):
        ranked.append(change)
        return rank(self, change, *arguments, **options)

    monkeypatch.setattr(Recommender, "rank", watched)
    issue = shop.forge.open_issue(shop.repo, 7, "dev-3", "Tokens", "")
    shop.forge.assign(issue, "dev-4")
    opened(shop, body="Closes #7")
    for change in (ranked[-1], shop.graph.changes()[-1]):
        assert [each.login for each in change.work_items[0].people] == ["dev-3", "dev-4"]


def test_a_deleted_issue_leaves_the_graph_with_no_event_on_it(stage):
    issue = stage.forge.open_issue(stage.repo, 7, "dev-1", "Pasted by mistake", "a password")
    stage.forge.close(opened(stage, body="Closes #7"), is_merged=True)
    stage.settle()
    assert [item.body for item in stage.graph.work_items()] == ["a password"]

    stage.forge.delete_issue(issue)
    stage.forge.outbox.clear()
    stage.sweep()
    assert [item.body for item in stage.graph.work_items()] == [""]


@only_on(ForgeKind.GITHUB)
def test_a_polling_bot_spends_the_reserve_on_its_sweeps(shop, monkeypatch):
    monkeypatch.setenv("CORALBOT_GITHUB__POLLING", "true")
    restart(shop)
    shop.forge.sends_webhooks = False
    quota = shop.forge.access.quota(shop.repo.owner, "core")
    quota.used = quota.limit * 9 // 10
    shop.sweep()
    pull = shop.open_pull()
    shop.sweep()
    assert named(shop, pull)


@only_on(ForgeKind.GITLAB)
def test_a_placeholders_history_reaches_the_person_it_is_reassigned_to(stage):
    stage.forge.state.user("ann_placeholder_user_1").is_mannequin = True
    stage.seconds_ahead = -40 * DAY
    pull = stage.open_pull()
    review = stage.forge.review(pull, "ann_placeholder_user_1")
    stage.seconds_ahead = 0
    backfill_again(stage)
    assert reviewers(stage, pull) == []

    review.user = stage.forge.state.user("dev-3")
    stage.seconds_ahead += 14 * DAY
    stage.sweep()
    assert reviewers(stage, pull) == ["dev-3"]


def test_history_that_an_older_version_imported_is_read_again(stage):
    stage.seconds_ahead = -40 * DAY
    pull = stage.open_pull()
    stage.forge.comment(pull, "dev-3", "/lgtm")
    stage.seconds_ahead = 0
    stage.forge.outbox.clear()
    stage.sweep()
    assert stored(stage, pull) is None

    (progress,) = stage.queue.backfills.of(stage.tenant)
    stage.queue.backfills.put(stage.tenant, replace(progress, version=1))
    stage.sweep()
    assert reviewers(stage, pull) == ["dev-3"]


def test_the_sweep_leaves_an_imported_ticket_alone(stage):
    ticket = WorkItem("TASK-7", "Rotate keys", updated_at=1)
    stage.graph.put_changes([Change(Repo("example/shop"), 1, 1, work_items=(ticket,))])
    stage.sweep()
    assert list(stage.graph.work_items()) == [ticket]
    assert stage.jobs.delayed() == []
