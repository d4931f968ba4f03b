import json

import pytest
from click.testing import CliRunner

from coralbot.cli import main
from coralbot.domain import Exclusion, ForgeKind
from coralbot.domain.ranking import REVERT_REASON, STACK_REASON
from tests.bot.scenes import (
    add_reviews,
    command,
    comment,
    commit,
    configure,
    dropped,
    named,
    opened,
    person,
    requested,
)
from tests.stage import AUTH_FILES, only_on

GUIDE = ["docs/guide.md"]
BOTH = [*AUTH_FILES, *(f"src/auth/part_{number}.py" for number in range(6)), *GUIDE]


@pytest.fixture
def team(stage):
    """Four people know `src/auth`, and the author. Only dev-9, and less so dev-10, know `docs`."""
    for place, login in enumerate(["dev-5", "dev-6", "dev-7", "dev-8"]):
        add_reviews(stage, person(stage, login), 30 - 5 * place, BOTH[:-1], 5 + place / 4, 100 * place)
    for login, count, first in (("dev-9", 8, 500), ("dev-10", 3, 600)):
        add_reviews(stage, person(stage, login), count, GUIDE, 10, first, author=None)
    return stage


def line_of(stage, pull, login):
    (line,) = (line for line in comment(stage, pull).splitlines() if f". [{login}](" in line)
    return line


def test_the_only_expert_of_a_second_area_is_named_with_their_files(team):
    pull = opened(team, files=BOTH)
    assert named(team, pull) == ["dev-5", "dev-9", "dev-6"]
    assert ", for `src/auth/`: " in line_of(team, pull, "dev-5")
    assert ", for `docs/guide.md`: reviewed 8 of the last 11 changes" in line_of(team, pull, "dev-9")


@only_on(ForgeKind.GITHUB)
def test_request_mode_asks_one_for_each_area_and_replaces_within_the_area(team):
    configure(team, "mode: request")
    assert len(requested(opened(team, 999))) == 1
    configure(team, "mode: request\nreviewers: {load_balancing: 0}")
    pull = opened(team, files=BOTH)
    assert requested(pull) == ["dev-5", "dev-9"] and "`/suggest-reviewers pass`" in comment(team, pull)
    command(team, pull, "dev-9", "pass")
    assert requested(pull) == ["dev-5", "dev-10"]


@only_on(ForgeKind.GITHUB)
def test_the_authors_own_choice_covers_one_area_and_not_the_other(team):
    configure(team, "mode: request")
    pulls = [team.open_pull(999), team.open_pull(files=BOTH)]
    for pull in pulls:
        team.forge.request_review(pull, "dev-2", "dev-8")
    team.settle()
    assert [requested(pull) for pull in pulls] == [["dev-8"], ["dev-8", "dev-9"]]


def test_suggest_chooses_as_the_bot_does(team):
    # `suggest` ranks as of the newest event, and the bot as of now.
    add_reviews(team, person(team, "dev-30"), 1, ["LICENSE"], 0, 900, author=None)
    arguments = ["suggest", f"--data={team.data.root}", "--json", "--author=dev-2", "--title=Tidy look-ups"]
    result = CliRunner().invoke(main, [*arguments, *(f"--file={path}" for path in BOTH)])
    rows = json.loads(result.stdout)["reviewers"]
    assert [row["login"] for row in rows] == named(team, opened(team, files=BOTH))
    assert [row["is_needed"] for row in rows] == [True, True, False] and rows[1]["files"] == GUIDE


def test_one_area_shows_figures_in_order_and_no_paths(team):
    text = comment(team, opened(team))
    assert text.count("%): ") == 3 and ", for " not in text and text.count("/suggest-reviewers") == 1


def test_a_pool_governs_only_its_own_paths(team):
    configure(team, "reviewers: {pools: [{paths: [docs/], members: [dev-20]}]}")
    mixed, only_docs = opened(team, files=BOTH), opened(team, 1001, files=GUIDE)
    assert named(team, mixed) == ["dev-5", "dev-20", "dev-6"]
    assert ", for `docs/guide.md`: is in the pool" in line_of(team, mixed, "dev-20")
    assert named(team, only_docs) == ["dev-20"]
    assert dropped(team, only_docs)["dev-9"] == Exclusion.OUTSIDE_POOL


def test_each_pool_gets_a_member(team):
    pools = "[{paths: [src/], members: [dev-5, dev-6, dev-7]}, {paths: [docs/], members: [dev-20]}]"
    configure(team, f"reviewers: {{count: 2, pools: {pools}}}")
    assert named(team, opened(team, files=BOTH)) == ["dev-5", "dev-20"]


def test_an_owner_who_knows_the_change_comes_first_and_another_follows_the_expert(team):
    for number in range(20):
        add_reviews(
            team,
            person(team, ["dev-6", "dev-5"][number % 2]),
            1,
            days_ago=2 - number / 99,
            first=700 + number,
        )
    assert named(team, opened(team, 999))[0] == "dev-5"
    commit(team, "CODEOWNERS", "/src/ @dev-6\n")
    assert named(team, opened(team))[0] == "dev-6"
    commit(team, "CODEOWNERS", "/src/ @dev-20\n")
    assert named(team, opened(team, 1001))[:2] == ["dev-5", "dev-20"]


@only_on(ForgeKind.GITHUB)
def test_the_best_member_of_a_requested_team_comes_first(team):
    team.forge.add_team(team.repo.owner, "core", ["dev-2", "dev-8", "dev-21"])
    pull = team.open_pull()
    team.forge.request_team_review(pull, "dev-2", "core")
    team.settle()
    assert named(team, pull)[0] == "dev-8" and "is in the requested team" in line_of(team, pull, "dev-8")


@pytest.mark.parametrize(("author", "first"), [("dev-2", "dev-10"), ("dev-4", "dev-5")])
def test_a_stack_keeps_its_reviewer(team, author, first):
    parent = team.open_pull(999, is_draft=True)
    parent.head_branch = "part-one"
    team.forge.request_review(parent, "dev-2", "dev-10")
    team.settle()
    child = team.open_pull(author=author)
    child.base_branch = "part-one"
    team.settle()
    assert named(team, child)[0] == first
    assert (STACK_REASON in comment(team, child)) is (first == "dev-10")


@pytest.mark.parametrize(
    ("title", "body", "is_revert"),
    [
        ('Revert "Speed up"', "", True),
        ('Revert "Renamed (#999)"', "", True),
        ("Undo it", "Reverts example/shop#999", True),
        ("Undo it", "This reverts merge request !999", True),
        ("Undo it", "Reverts example/other#999", False),
    ],
)
def test_a_revert_includes_someone_from_what_it_undoes(team, title, body, is_revert):
    original = team.forge.open_pull(team.repo, 999, "dev-2", "Speed up", "", ["setup.cfg"])
    team.forge.review(original, "dev-22")
    team.forge.close(original, is_merged=True)
    team.wait_out(60)
    revert = team.forge.open_pull(team.repo, 1000, "dev-2", title, body, AUTH_FILES)
    team.settle()
    assert (REVERT_REASON in comment(team, revert)) is is_revert
    assert not is_revert or "dev-22" in named(team, revert)
